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
    kernel::PerfRing,
    record::{PerfBody, PerfRecord},
};

/// Beyond this, records are left in the rings, and the kernel counts those that find no room.
const MAX_QUEUED_BYTES: usize = 32 << 20;
/// How soon the thread notices that the rings have gone.
const POLL_TIMEOUT: Duration = Duration::from_millis(100);

pub(super) struct Rings(Arc<Mutex<RecordQueue>>);

struct RecordQueue {
    rings: Vec<PerfRing>,
    records: Vec<PerfRecord>,
    bytes: usize,
}

impl Rings {
    pub fn new(rings: Vec<PerfRing>) -> io::Result<Self> {
        let descriptors = rings.iter().map(|ring| ring.as_fd().try_clone_to_owned());
        let descriptors = descriptors.collect::<io::Result<Vec<_>>>()?;
        let queue = Arc::new(Mutex::new(RecordQueue { rings, records: Vec::new(), bytes: 0 }));
        let shared = Arc::downgrade(&queue);
        thread::Builder::new()
            .name("cdp-trace-rings".into())
            .spawn(move || keep_empty(&descriptors, &shared))?;
        Ok(Self(queue))
    }

    pub fn lock(&self) -> impl std::ops::Deref<Target = [PerfRing]> {
        MutexGuard::map(self.0.lock(), |queue| &mut queue.rings[..])
    }

    /// Adds all that the kernel has written so far.
    pub fn read(&self, records: &mut Vec<PerfRecord>) {
        let mut queue = self.0.lock();
        queue.fill();
        queue.bytes = 0;
        records.append(&mut queue.records);
    }
}

impl RecordQueue {
    fn fill(&mut self) {
        for ring in &mut self.rings {
            let cpu = ring.cpu();
            ring.drain(|bytes| {
                let Some(record) = PerfRecord::parse(bytes, cpu) else { return };
                let stack_bytes = if let PerfBody::Sample(sample) = &record.body {
                    sample.stack.len()
                } else {
                    0
                };
                self.bytes += size_of::<PerfRecord>() + stack_bytes;
                self.records.push(record);
            });
        }
    }
}

fn keep_empty(descriptors: &[OwnedFd], queue: &Weak<Mutex<RecordQueue>>) {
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
