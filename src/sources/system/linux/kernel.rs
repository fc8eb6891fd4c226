//! `perf_event_open` and its rings.
#![allow(unsafe_code)]

use std::{
    io,
    os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd},
    sync::atomic::{AtomicU64, Ordering},
};

use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::{bindings as sys, ioctls, perf_event_open};
use rustix::time::{ClockId, clock_getres};

use super::{code::REGISTER_MASK, proc};

/// Deeper stacks lose their outermost frames. The kernel copies only what is in use.
pub(super) const STACK_BYTES: u32 = 32 << 10;

/// What to hear of a thread, and of all that it starts.
#[derive(Clone, Copy)]
pub(super) struct PerfInterest {
    pub period_ns: Option<u32>,
    pub switches: bool,
    /// Whether to sample during system calls too, which takes privilege.
    pub kernel: bool,
    /// Whether [`PerfEvent::lost`] works, which takes Linux 6.0.
    pub counts_losses: bool,
}

fn attributes() -> sys::perf_event_attr {
    let mut it = sys::perf_event_attr {
        type_: sys::PERF_TYPE_SOFTWARE,
        size: size_of::<sys::perf_event_attr>() as u32,
        config: sys::PERF_COUNT_SW_DUMMY.into(),
        sample_type: (sys::PERF_SAMPLE_TID | sys::PERF_SAMPLE_TIME).into(),
        clockid: libc::CLOCK_MONOTONIC,
        ..Default::default()
    };
    it.set_use_clockid(1);
    it.set_sample_id_all(1);
    it.set_exclude_kernel(1);
    it.set_exclude_hv(1);
    it
}

fn open(mut attributes: sys::perf_event_attr, tid: u32, cpu: u32) -> io::Result<OwnedFd> {
    let flags = sys::PERF_FLAG_FD_CLOEXEC.into();
    // SAFETY: the attributes are valid for the size that they give.
    match unsafe {
        perf_event_open(&raw mut attributes, tid.cast_signed(), cpu.cast_signed(), -1, flags)
    } {
        ..0 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, and has no other owner.
        fd => Ok(unsafe { OwnedFd::from_raw_fd(fd) }),
    }
}

pub(super) struct PerfEvent(pub OwnedFd);

impl PerfEvent {
    /// How many of its records found no room. A ring says so too, but only with its next record.
    pub fn lost(&self) -> u64 {
        let mut count_and_lost = [0u64; 2];
        _ = rustix::io::read(&self.0, bytemuck::cast_slice_mut::<_, u8>(&mut count_and_lost));
        count_and_lost[1]
    }
}

impl Drop for PerfEvent {
    /// Closing it would not do, if the program has forked and its child holds a copy.
    fn drop(&mut self) {
        // SAFETY: the descriptor is an open event, and the call touches no memory of ours.
        unsafe { ioctls::DISABLE(self.0.as_raw_fd(), 0) };
    }
}

/// One CPU's records. The kernel moves the head and we the tail, and it overwrites nothing between.
pub(super) struct PerfRing {
    /// An event on our own thread that counts nothing, so that the ring outlives any traced one.
    owner: OwnedFd,
    cpu: u32,
    map: MmapRaw,
    bytes: usize,
}

impl PerfRing {
    /// `bytes` is a power of two, and at least a page.
    pub fn new(cpu: u32, bytes: usize) -> io::Result<Self> {
        let mut attributes = attributes();
        attributes.set_watermark(1);
        attributes.__bindgen_anon_2.wakeup_watermark = bytes as u32 / 4;
        let owner = open(attributes, 0, cpu)?;
        let map = MmapOptions::new().len(rustix::param::page_size() + bytes).map_raw(&owner);
        let map = map.map_err(|error| io::Error::new(io::ErrorKind::OutOfMemory, error))?;
        Ok(Self { owner, cpu, map, bytes })
    }

    /// Its records come here until the event is dropped.
    pub fn follow(&self, tid: u32, interest: PerfInterest) -> io::Result<PerfEvent> {
        let mut it = attributes();
        it.read_format = if interest.counts_losses { sys::PERF_FORMAT_LOST.into() } else { 0 };
        it.set_inherit(1);
        it.set_task(1);
        it.set_comm(1);
        it.set_comm_exec(1);
        it.set_context_switch(interest.switches.into());
        if let Some(period_ns) = interest.period_ns {
            it.config = sys::PERF_COUNT_SW_CPU_CLOCK.into();
            it.__bindgen_anon_1.sample_period = period_ns.into();
            it.sample_type |= u64::from(sys::PERF_SAMPLE_REGS_USER | sys::PERF_SAMPLE_STACK_USER);
            it.sample_type |= u64::from(sys::PERF_SAMPLE_CALLCHAIN);
            it.set_exclude_callchain_kernel(1);
            (it.sample_regs_user, it.sample_stack_user) = (REGISTER_MASK, STACK_BYTES);
            it.set_exclude_kernel((!interest.kernel).into());
            it.set_mmap(1);
            it.set_mmap2(1);
        }
        let event = open(it, tid, self.cpu)?;
        // SAFETY: both descriptors are open events, and the call touches no memory of ours.
        match unsafe { ioctls::SET_OUTPUT(event.as_raw_fd(), self.owner.as_raw_fd()) } {
            0 => Ok(PerfEvent(event)),
            _ => Err(io::Error::last_os_error()),
        }
    }

    fn cursor(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: callers give an aligned word of the first page, which the kernel also uses
        // atomically, and which is mapped for as long as `self` lives.
        unsafe { AtomicU64::from_ptr(self.map.as_mut_ptr().add(offset).cast()) }
    }

    pub fn cpu(&self) -> u32 {
        self.cpu
    }

    /// Gives each waiting record to `read`, and then frees their room.
    pub fn drain(&mut self, mut read: impl FnMut(&[u8])) {
        let head = self
            .cursor(std::mem::offset_of!(sys::perf_event_mmap_page, data_head))
            .load(Ordering::Acquire);
        let tail = self.cursor(std::mem::offset_of!(sys::perf_event_mmap_page, data_tail));
        let mut at = tail.load(Ordering::Relaxed);
        while at < head {
            let start = at as usize % self.bytes;
            let piece = |start: usize, len: usize| {
                // SAFETY: it is within the data pages and between the tail and the head, where the
                // kernel has finished writing.
                unsafe {
                    std::slice::from_raw_parts(
                        self.map.as_ptr().add(self.map.len() - self.bytes + start),
                        len,
                    )
                }
            };
            // Records are aligned, so a header is never split.
            let header = piece(start, 8);
            let len = usize::from(u16::from_ne_bytes([header[6], header[7]]))
                .max(8)
                .min((head - at) as usize);
            match self.bytes - start {
                room if len <= room => read(piece(start, len)),
                room => read(&[piece(start, room), piece(0, len - room)].concat()),
            }
            at += len as u64;
        }
        tail.store(head, Ordering::Release);
    }
}

impl AsFd for PerfRing {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.owner.as_fd()
    }
}

/// All of a process's CPU time so far.
pub(super) fn cpu_time_ns(pid: u32) -> Option<u64> {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: each call writes only to the value that it is given.
    let is_read = unsafe {
        libc::clock_getcpuclockid(pid.cast_signed(), &raw mut clock) == 0
            && libc::clock_gettime(clock, &raw mut time) == 0
    };
    is_read.then(|| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

/// The CPU time of the children that we have reaped, and of those that they had.
pub(super) fn own_reaped_time_ns() -> Option<u64> {
    // SAFETY: the structure has only integers.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: the call writes only to the value that it is given.
    let is_read = unsafe { libc::getrusage(libc::RUSAGE_CHILDREN, &raw mut usage) == 0 };
    let ns = |time: libc::timeval| time.tv_sec as u64 * 1_000_000_000 + time.tv_usec as u64 * 1000;
    is_read.then(|| ns(usage.ru_utime) + ns(usage.ru_stime))
}

/// The kernel adds a running thread's time to its process's clock only at each tick of the scheduler.
pub(super) fn clock_lag_ns() -> u64 {
    if proc::has_tickless_cpus() {
        1_000_000_000
    } else {
        clock_getres(ClockId::MonotonicCoarse).tv_nsec as u64
    }
}
