//! Empties the kernel's rings on a thread that does nothing else.
//!
//! A ring lasts for some tens of samples. The watcher may be away for longer, opening a large binary
//! or waiting to read the memory of a process that has been preempted.

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
    sync::{Arc, Weak},
    thread,
    time::Duration,
};

use parking_lot::{Mutex, MutexGuard};
use rustix::event::{PollFd, PollFlags, poll};

use super::{
    kernel::Ring,
    record::{Body, Record},
};

/// Beyond this, records are left in the rings, and the kernel counts those that find no room.
const MAX_QUEUED_BYTES: usize = 32 << 20;
/// How soon the thread notices that the rings have gone.
const POLL_TIMEOUT: Duration = Duration::from_millis(100);

pub(super) struct Rings(Arc<Mutex<Queue>>);

struct Queue {
    rings: Vec<Ring>,
    records: Vec<Record>,
    bytes: usize,
}

impl Rings {
    pub fn new(rings: Vec<Ring>) -> io::Result<Self> {
        let descriptors = rings.iter().map(|ring| ring.as_fd().try_clone_to_owned());
        let descriptors = descriptors.collect::<io::Result<Vec<_>>>()?;
        let queue = Arc::new(Mutex::new(Queue { rings, records: Vec::new(), bytes: 0 }));
        let shared = Arc::downgrade(&queue);
        thread::Builder::new()
            .name("cdp-trace-rings".into())
            .spawn(move || keep_empty(&descriptors, &shared))?;
        Ok(Self(queue))
    }

    pub fn lock(&self) -> impl std::ops::Deref<Target = [Ring]> {
        MutexGuard::map(self.0.lock(), |queue| &mut queue.rings[..])
    }

    /// Adds all that the kernel has written so far.
    pub fn read(&self, records: &mut Vec<Record>) {
        let mut queue = self.0.lock();
        queue.fill();
        queue.bytes = 0;
        records.append(&mut queue.records);
    }
}

impl Queue {
    fn fill(&mut self) {
        for ring in &mut self.rings {
            let cpu = ring.cpu();
            ring.drain(|bytes| {
                let Some(record) = Record::parse(bytes, cpu) else { return };
                let stack_bytes =
                    if let Body::Sample(sample) = &record.body { sample.stack.len() } else { 0 };
                self.bytes += size_of::<Record>() + stack_bytes;
                self.records.push(record);
            });
        }
    }
}

fn keep_empty(descriptors: &[OwnedFd], queue: &Weak<Mutex<Queue>>) {
    loop {
        let mut rings: Vec<_> =
            descriptors.iter().map(|ring| PollFd::new(ring, PollFlags::IN)).collect();
        _ = poll(&mut rings, POLL_TIMEOUT.try_into().ok().as_ref());
        // The rings belong to the watcher's thread, and hang up when it ends.
        let has_hung_up = rings.iter().any(|ring| ring.revents().contains(PollFlags::HUP));
        if has_hung_up {
            return;
        }
        let Some(queue) = queue.upgrade() else { return };
        let mut queue = queue.lock();
        if queue.bytes < MAX_QUEUED_BYTES {
            queue.fill();
        }
    }
}
