//! One session's rings and events, within what the system allows, and why when it does not.

use std::{io, time::Duration};

use rustix::{
    event::{PollFd, PollFlags, poll},
    io::Errno,
    process::{Resource, getrlimit},
};

use super::{
    kernel::{PerfEvent, PerfInterest, PerfRing},
    proc,
    record::{PerfBody, PerfRecord},
    rings::Rings,
};

/// For all CPUs together. Users may usually lock 8 MiB, and 512 KiB more for each CPU.
const WANTED_RING_BYTES: usize = 4 << 20;
const USUAL_RING_BYTES: usize = 512 << 10;
const MIN_RING_BYTES: usize = 128 << 10;

/// Why the kernel gives no events, and what to do about it.
#[derive(Debug, thiserror::Error)]
pub(super) enum EventError {
    #[error("/proc lists no CPU; mount it")]
    NoCpu,
    #[error("too little memory may be locked; raise `ulimit -l`, or end another profiler")]
    LockedMemory,
    #[error("no file descriptor is left; raise `ulimit -n`")]
    NoDescriptor,
    #[error(
        "each thread takes a file descriptor for each CPU, and too few are left; raise `ulimit -n`"
    )]
    TooFewDescriptors,
    #[error(
        "it is another user's, or is setuid or not dumpable; run cdp-trace as that user or as root"
    )]
    OtherUser,
    #[error(
        "kernel.perf_event_paranoid is {0}; allow it with `sysctl kernel.perf_event_paranoid=2`"
    )]
    Paranoid(i32),
    #[error(
        "perf_event_open is forbidden here ({0}). In a container, add --cap-add PERFMON or \
         allow the call in its seccomp profile; elsewhere, check kernel.perf_event_paranoid"
    )]
    Forbidden(io::Error),
    #[error("perf_event_open failed ({0}); it needs Linux 4.17 or later, with CONFIG_PERF_EVENTS")]
    Unsupported(io::Error),
}

pub(super) struct Events {
    rings: Rings,
    interest: PerfInterest,
    /// For each thread, one on each CPU.
    open: Vec<Vec<PerfEvent>>,
    /// Half of what was free, so that a program that embeds us keeps some.
    max_descriptors: usize,
    /// By the events that have been closed.
    lost: u64,
    /// By the rings.
    reported_lost: u64,
}

impl Events {
    pub fn new(interest: PerfInterest) -> Result<Self, EventError> {
        let cpus = proc::cpus();
        let share = (WANTED_RING_BYTES / cpus.len().max(1)).next_power_of_two();
        let mut bytes = share.max(USUAL_RING_BYTES);
        let rings = loop {
            match cpus.iter().map(|&cpu| PerfRing::new(cpu, bytes)).collect::<io::Result<Vec<_>>>()
            {
                Err(error)
                    if error.kind() == io::ErrorKind::OutOfMemory && bytes > MIN_RING_BYTES =>
                {
                    bytes /= 2
                }
                rings => break rings?,
            }
        };
        if rings.is_empty() {
            return Err(EventError::NoCpu);
        }
        let rings = Rings::new(rings)?;
        let limit = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize);
        let max_descriptors = limit.saturating_sub(proc::open_descriptors()) / 2;
        Ok(Self { rings, interest, open: Vec::new(), max_descriptors, lost: 0, reported_lost: 0 })
    }

    /// Returns whether the thread is still there.
    pub fn follow(&mut self, tid: u32) -> Result<bool, EventError> {
        if (self.open.len() + 1) * self.rings.lock().len() > self.max_descriptors {
            return Err(EventError::TooFewDescriptors);
        }
        let events = self.rings.lock().iter().map(|ring| ring.follow(tid, self.interest)).collect();
        let error = match events {
            Ok(events) => {
                self.open.push(events);
                return Ok(true);
            }
            Err(error) => error,
        };
        match Errno::from_io_error(&error) {
            Some(Errno::SRCH) => Ok(false),
            Some(Errno::INVAL) if self.interest.counts_losses => {
                self.interest.counts_losses = false;
                self.follow(tid)
            }
            Some(Errno::ACCESS | Errno::PERM) if self.interest.kernel => {
                self.interest.kernel = false;
                self.follow(tid)
            }
            Some(Errno::ACCESS | Errno::PERM) => Err(EventError::OtherUser),
            _ => Err(error.into()),
        }
    }

    /// Closes the events of threads that have gone, with all that they started.
    pub fn tidy(&mut self) {
        let gone = self.open.extract_if(.., |events| {
            let mut first = [PollFd::new(&events[0].0, PollFlags::empty())];
            _ = poll(&mut first, Duration::ZERO.try_into().ok().as_ref());
            first[0].revents().contains(PollFlags::HUP)
        });
        self.lost += gone.flatten().map(|event| event.lost()).sum::<u64>();
    }

    /// Adds the last records, with one for any losses that no ring has reported.
    pub fn stop(&mut self, records: &mut Vec<PerfRecord>) {
        self.lost += self.open.drain(..).flatten().map(|event| event.lost()).sum::<u64>();
        self.read(records);
        if let count @ 1.. = self.lost.saturating_sub(self.reported_lost) {
            records.push(PerfRecord { pid: 0, tid: 0, ns: 0, body: PerfBody::Lost(count) });
        }
    }

    pub fn read(&mut self, records: &mut Vec<PerfRecord>) {
        let earlier = records.len();
        self.rings.read(records);
        for record in &records[earlier..] {
            self.reported_lost += if let PerfBody::Lost(count) = record.body { count } else { 0 };
        }
    }
}

impl From<io::Error> for EventError {
    fn from(error: io::Error) -> Self {
        match (Errno::from_io_error(&error), proc::paranoia()) {
            _ if error.kind() == io::ErrorKind::OutOfMemory => Self::LockedMemory,
            (Some(Errno::ACCESS), Some(level @ 3..)) => Self::Paranoid(level),
            (Some(Errno::ACCESS | Errno::PERM | Errno::NOSYS), _) => Self::Forbidden(error),
            (Some(Errno::MFILE), _) => Self::NoDescriptor,
            _ => Self::Unsupported(error),
        }
    }
}
