//! The C runtime makes signals of Ctrl-C and Ctrl-Break. Nothing can wait for those, so their flags are polled.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use signal_hook::{
    SigId,
    consts::{SIGBREAK, SIGINT, SIGTERM},
};

pub(crate) const TERMINATE: i32 = SIGTERM;
pub(crate) const KILL: i32 = 9;
pub(crate) const FOR_COMMAND: &[i32] = &[];
pub(crate) const CHILD_ENDED: Option<i32> = None;
const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub(crate) fn init() {}

pub(crate) fn stops() -> Vec<i32> {
    vec![SIGINT, SIGBREAK]
}

pub(crate) struct Signals {
    flags: Vec<(i32, Arc<AtomicBool>, SigId)>,
    handle: Handle,
}

#[derive(Clone, Default)]
pub(crate) struct Handle {
    is_closed: Arc<AtomicBool>,
}

impl Handle {
    pub fn close(&self) {
        self.is_closed.store(true, Relaxed);
    }
}

impl Signals {
    pub fn listen(signals: &[i32]) -> io::Result<Self> {
        let register = |&signal| {
            let has_come = Arc::<AtomicBool>::default();
            Ok((signal, has_come.clone(), signal_hook::flag::register(signal, has_come)?))
        };
        Ok(Self {
            flags: signals.iter().map(register).collect::<io::Result<_>>()?,
            handle: Handle::default(),
        })
    }

    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }
}

impl Iterator for Signals {
    type Item = i32;

    fn next(&mut self) -> Option<i32> {
        while !self.handle.is_closed.load(Relaxed) {
            if let Some((signal, ..)) =
                self.flags.iter().find(|(_, has_come, _)| has_come.swap(false, Relaxed))
            {
                return Some(*signal);
            }
            thread::sleep(POLL_INTERVAL);
        }
        None
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        for &(.., id) in &self.flags {
            signal_hook::low_level::unregister(id);
        }
    }
}

pub(crate) fn may_read_input() -> bool {
    true
}
