//! A figure, how sure it is, and the one rule that judges it.
//!
//! A trace seldom shows everything: a span may not have ended, events may be lost, and CPU time may
//! have no stack. So a figure is a range, from the least to the greatest value that it could have
//! had. The two are equal when everything was seen. Budgets and gates both pass only on the
//! greatest value, and both blame the program only on the least.

use serde::Serialize;

use crate::table::MAX_NAMES;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Figure {
    /// The value of what the trace does show. It lies within the range.
    pub seen: f64,
    /// It is `None` if the figure is exact.
    range: Option<Range>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Range {
    least: f64,
    greatest: Option<f64>,
    cause: Unseen,
}

/// Why a figure is not exact. Its text can follow "since".
#[derive(Clone, Copy, Debug, PartialEq, Serialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Unseen {
    #[error("the trace has losses")]
    Events,
    #[error("the trace has more names than the limit of {MAX_NAMES}")]
    Names,
    #[error("a span had not ended")]
    Ends,
    #[error("no sample fell inside that span")]
    Samples,
    #[error("samples cannot be matched with some of those spans, or with their children")]
    Threads,
    #[error("some of the program's time has no whole stack, and may belong to that function")]
    Stacks,
    #[error("other work was going on in that process, and its samples do not say whose they are")]
    Concurrency,
    #[error("a process ended while its memory was growing")]
    Exit,
    #[error("allocations are sampled")]
    Sampling,
    #[error("the heap of a process could not be seen")]
    Heap,
    #[error(
        "only a cdp_trace::CountingAllocator counts allocations, for the spans of its own threads"
    )]
    Counting,
}

impl Unseen {
    /// What to do so that the figure can be judged.
    pub fn remedy(self) -> &'static str {
        match self {
            Self::Events => "Remove the cause of each loss, and record again",
            Self::Names => "Move ids out of the spans' names, into their arguments",
            Self::Ends => {
                "Let it end before the recording does; `cdp-trace explain` shows where it was"
            }
            Self::Samples => "Judge its total instead, or record with a higher --sample-rate",
            Self::Threads => {
                "Judge a function or the span's total instead. A span has samples only if it ends, \
                 and runs on the threads of a sampled process or has its polls recorded"
            }
            Self::Concurrency => "Judge a function instead, or send the requests one at a time",
            Self::Exit => "Record that program as the command, or judge all the processes together",
            Self::Sampling => "Raise the limit above that range, or run the code more often",
            Self::Heap => {
                "Judge memory.peak instead, or only the other processes. A notice says which it was"
            }
            Self::Counting => {
                "Make that the program's #[global_allocator], or judge allocated instead"
            }
            Self::Stacks => {
                "Judge a span around it instead, or record as root with a higher --sample-rate"
            }
        }
    }
}

/// How a figure stands to a limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Standing {
    Kept,
    Broken,
    NotShown(Unseen),
}

impl Figure {
    pub fn exact(value: f64) -> Self {
        Self { seen: value, range: None }
    }

    /// What was not seen can only add to it.
    pub fn at_least(seen: f64, greatest: Option<f64>, cause: Unseen) -> Self {
        let is_exact = greatest == Some(seen);
        Self { seen, range: (!is_exact).then_some(Range { least: seen, greatest, cause }) }
    }

    /// What was not seen may move it either way.
    pub fn unknown(seen: f64, cause: Unseen) -> Self {
        Self { seen, range: Some(Range { least: f64::NEG_INFINITY, greatest: None, cause }) }
    }

    pub fn least(self) -> f64 {
        self.range.map_or(self.seen, |range| range.least)
    }

    pub fn greatest(self) -> Option<f64> {
        self.range.map_or(Some(self.seen), |range| range.greatest)
    }

    pub fn unseen(self) -> Option<Unseen> {
        self.range.map(|range| range.cause)
    }

    /// Over many runs, the error of sampling shows as their spread, and must not count twice.
    pub fn as_one_of_many(self) -> Self {
        if self.unseen() == Some(Unseen::Sampling) { Self::exact(self.seen) } else { self }
    }

    /// `ceiling` is the least value that is too much.
    pub fn standing(self, ceiling: f64) -> Standing {
        match self.range {
            _ if self.least() >= ceiling => Standing::Broken,
            Some(range) if range.greatest.is_none_or(|greatest| greatest >= ceiling) => {
                Standing::NotShown(range.cause)
            }
            _ => Standing::Kept,
        }
    }
}

/// A whole number has no fraction in JSON, so that a strict reader takes it for an integer.
pub(crate) fn json_number(value: f64) -> serde_json::Value {
    let whole = value as i64;
    if whole as f64 == value { whole.into() } else { value.into() }
}
