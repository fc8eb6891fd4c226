//! Numbers the threads of a file, so that no made-up one has a real one's id.

use foldhash::HashSet;

use super::place::LaneId;
use crate::{
    bounded::Aging,
    model::{TID_LIMIT, ThreadId},
};

/// The ids below this need no bookkeeping.
const SERVER_TID: u32 = TID_LIMIT;
const FIRST_BARS_TID: u32 = SERVER_TID + 1;
const FIRST_LANE_TID: u32 = 10_000_000;
const STACKS_OFFSET: u32 = 20_000_000;
const STATES_OFFSET: u32 = 30_000_000;
/// For a thread that has no usual number, or whose usual number is taken.
const FIRST_SPARE_TID: u32 = 1 << 30;

/// Whatever a file shows as a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum DrawnThread {
    Own(ThreadId),
    /// A further row of a thread, counted from 1.
    Overlaps(ThreadId, usize),
    Stacks(ThreadId),
    States(ThreadId),
    Lane(LaneId),
    /// The values of one counter, by its index in the trace.
    Bars(u32),
}

impl DrawnThread {
    fn usual_tid(self) -> Option<u32> {
        let beside = |thread: ThreadId, offset| {
            thread.number().filter(|&tid| tid < SERVER_TID).map(|tid| tid + offset)
        };
        match self {
            // Perfetto takes thread 0 for the main thread, or for the kernel's idle one.
            Self::Own(ThreadId::Number(0) | ThreadId::Unnumbered(_)) | Self::Overlaps(..) => None,
            Self::Own(ThreadId::Number(tid)) => Some(tid),
            Self::Own(ThreadId::Server) => Some(SERVER_TID),
            Self::Stacks(thread) => beside(thread, STACKS_OFFSET),
            Self::States(thread) => beside(thread, STATES_OFFSET),
            Self::Lane(lane) => FIRST_LANE_TID.checked_add(lane.index),
            Self::Bars(index) => FIRST_BARS_TID.checked_add(index),
        }
    }
}

#[derive(Default)]
pub(crate) struct ThreadIds {
    given: Aging<(u32, DrawnThread), u32>,
    /// By pid and tid.
    taken: HashSet<(u32, u32)>,
    spare_count: u32,
}

impl ThreadIds {
    #[inline(always)]
    pub fn tid(&mut self, pid: u32, thread: DrawnThread) -> u32 {
        match thread {
            DrawnThread::Own(ThreadId::Number(tid @ 1..SERVER_TID)) => tid,
            _ => self.given(pid, thread).unwrap_or_else(|| self.give(pid, thread)),
        }
    }

    #[inline(never)]
    pub(super) fn given(&mut self, pid: u32, thread: DrawnThread) -> Option<u32> {
        self.given.get(&(pid, thread)).copied()
    }

    #[cold]
    fn give(&mut self, pid: u32, thread: DrawnThread) -> u32 {
        let spares = std::iter::repeat_with(|| {
            let tid = FIRST_SPARE_TID + self.spare_count % FIRST_SPARE_TID;
            self.spare_count = self.spare_count.wrapping_add(1);
            tid
        });
        let mut candidates = thread.usual_tid().into_iter().chain(spares);
        let tid = candidates.find(|&tid| self.taken.insert((pid, tid))).unwrap_or_default();
        *self.given.get_or_insert_with((pid, thread), || tid)
    }

    pub(super) fn forget_unused(&mut self) {
        for ((pid, _), tid) in self.given.forget_unused() {
            self.taken.remove(&(pid, tid));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn real_and_made_up_threads_never_share_a_number() {
        let real = |tid| DrawnThread::Own(ThreadId::Number(tid));
        let threads = [
            real(STACKS_OFFSET + 7),
            DrawnThread::Stacks(ThreadId::Number(7)),
            DrawnThread::Own(ThreadId::Server),
            real(SERVER_TID),
            real(0),
            real(FIRST_SPARE_TID),
            real(7),
        ];
        let mut ids = ThreadIds::default();
        let tids = threads.map(|thread| ids.tid(1, thread));
        assert_eq!(tids.iter().collect::<HashSet<_>>().len(), threads.len());
        assert_eq!([tids[0], tids[2], tids[6]], [STACKS_OFFSET + 7, SERVER_TID, 7]);
        assert_eq!(threads.map(|thread| ids.tid(1, thread)), tids);
    }
}
