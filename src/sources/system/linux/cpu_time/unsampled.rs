//! Pieces of CPU time that no stack sample covers, and the choice of their moments.

use std::{ops::Range, sync::Arc};

use crate::{
    model::{self, SampleState, Thread},
    sources::system::linux::{
        names::Work,
        stack::{SampledStack, TimedStack},
    },
};

/// However low the sampling rate is, a span gets its share of the unsampled time in steps of this.
const MAX_PIECE_NS: u64 = 10_000_000;
const KEPT_MOMENTS: usize = 32;

/// All of a piece counts in the span that its thread was in at `at_ns`.
pub(super) struct Unsampled {
    pub thread: Arc<Thread>,
    pub at_ns: u64,
    pub duration_ns: u64,
}

impl Unsampled {
    pub fn into_work(self) -> Work {
        let Self { thread, at_ns: start_ns, duration_ns } = self;
        let (state, stack) = (SampleState::Running, SampledStack::default());
        Work::Sample(thread, TimedStack { start_ns, duration_ns, state, stack })
    }
}

/// The greatest length of a piece.
pub(super) fn piece_ns(period_ns: u64) -> u64 {
    period_ns.min(MAX_PIECE_NS)
}

/// The lengths of the pieces that a time is cut into.
pub(super) fn lengths(total_ns: u64, period_ns: u64) -> impl ExactSizeIterator<Item = u64> {
    let piece_ns = piece_ns(period_ns);
    let count = total_ns.div_ceil(piece_ns) as usize;
    (0..count).map(move |index| piece_ns.min(total_ns - index as u64 * piece_ns))
}

/// A number below `limit` that keeps step with nothing in the program. `seed_ns` is any recent time.
pub(super) fn random_below(limit: u64, seed_ns: u64) -> u64 {
    model::hash((limit, seed_ns)) % limit.max(1)
}

/// For time that a thread ran at unknown moments in a range.
pub(super) fn spread(
    thread: &Arc<Thread>,
    total_ns: u64,
    during: Range<u64>,
    period_ns: u64,
) -> impl Iterator<Item = Unsampled> {
    let lengths = lengths(total_ns, period_ns);
    let step_ns = (during.end - during.start) / lengths.len().max(1) as u64;
    let first_ns = during.start + random_below(step_ns, during.start);
    lengths.zip(0..).map(move |(duration_ns, index)| Unsampled {
        thread: thread.clone(),
        at_ns: first_ns + index * step_ns,
        duration_ns,
    })
}

/// A fair choice of a few of the moments at which threads spent time that the switches do not show.
///
/// Those that have been given time are kept until a new one is noted, since a clock may show the rest
/// of their time later.
#[derive(Default)]
pub(super) struct Moments {
    kept: Vec<(Arc<Thread>, u64)>,
    /// Since time was last shared out.
    noted_count: u64,
}

impl Moments {
    pub fn is_empty(&self) -> bool {
        self.kept.is_empty()
    }

    pub fn note(&mut self, thread: &Arc<Thread>, ns: u64) {
        if self.noted_count == 0 {
            self.kept.clear();
        }
        self.noted_count += 1;
        if self.kept.len() < KEPT_MOMENTS {
            self.kept.push((thread.clone(), ns));
        } else if let Some(moment) = self.kept.get_mut(random_below(self.noted_count, ns) as usize)
        {
            *moment = (thread.clone(), ns);
        }
    }

    pub fn share_out(&mut self, total_ns: u64, period_ns: u64) -> Vec<Unsampled> {
        self.noted_count = 0;
        let Some(&(_, seed_ns)) = self.kept.last() else { return Vec::new() };
        let first = random_below(self.kept.len() as u64, seed_ns ^ total_ns) as usize;
        let moments = self.kept.iter().cycle().skip(first);
        lengths(total_ns, period_ns)
            .zip(moments)
            .map(|(duration_ns, (thread, at_ns))| Unsampled {
                thread: thread.clone(),
                at_ns: *at_ns,
                duration_ns,
            })
            .collect()
    }
}
