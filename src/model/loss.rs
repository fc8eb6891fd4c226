//! What a trace should have held and does not.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum LossCause {
    ThreadRingFull,
    NoThreadRing,
    TooManyOpenSpans,
    BufferFull,
    BufferWrapped,
    /// The count is a lower bound.
    CorruptRing,
    KernelRingFull,
    HeapRingFull,
    /// The count is of processes.
    ProcessNotFollowed,
    /// The count is a lower bound.
    SamplesPending,
    /// The count is a lower bound.
    Upstream,
    /// The count is not of events: the span itself was recorded.
    PartOfSpan,
    /// A file ends before its trace does. Nobody knows how many events are missing.
    CutShort,
    /// A process ended with spans that it had not sent. Like the next two, it has no count.
    Unsent,
    /// The recording ended while a process was at work.
    CutOff,
    /// A process had spans, and no way to deliver them.
    NotJoined,
    /// It leaves the trace complete, since every span is there.
    LooseFlow,
    /// The count is a lower bound. It also stands for a cause that only a later release knows.
    #[serde(other)]
    Unreadable,
}

impl LossCause {
    /// Of the times of two losses, the one where the trace stops being whole.
    pub fn edge_ns(self, a: u64, b: u64) -> u64 {
        if self == Self::BufferWrapped { a.max(b) } else { a.min(b) }
    }

    /// What happened, and what to do about it.
    pub fn explanation(self) -> &'static str {
        match self {
            Self::ThreadRingFull => {
                "A thread wrote events faster than they were collected. Record fewer categories, or use --lossless."
            }
            Self::NoThreadRing => {
                "A thread could not get a ring, most likely because the limit of 1,024 were tracing."
            }
            Self::TooManyOpenSpans => {
                "Too many async spans were open. Look for a leak, or use `cdp-trace serve --max-open-spans`."
            }
            Self::BufferFull => {
                "The buffer had no room. Use a larger one, fewer categories or a shorter trace."
            }
            Self::BufferWrapped => {
                "Newer events took the place of these. Use a larger buffer to keep more."
            }
            Self::CorruptRing => {
                "A thread's ring held garbage. At least this many events are lost."
            }
            Self::Unreadable => {
                "Some events could not be read. A notice, or the reply to their sender, says why."
            }
            Self::LooseFlow => {
                "These flow events join no two spans of the trace, so they have no arrow to draw."
            }
            Self::CutShort => "A file ended early, because it was cut or its writer was stopped.",
            Self::Unsent => {
                "A process ended before it had sent its last spans. A notice says which. \
                 Let it finish its work, and shut its tracer down or fall idle, before it ends."
            }
            Self::CutOff => {
                "The recording ended while a process may have been in a span. A notice says which. \
                 Have the command wait for it, or record for longer."
            }
            Self::NotJoined => {
                "A process could not join the recording, so its spans are missing. A notice says why."
            }
            Self::KernelRingFull => {
                "Samples or context switches came faster than they were read. Lower --sample-rate."
            }
            Self::HeapRingFull => {
                "A program's allocations were not read for seconds, or it overwrote them. Record again on a less busy machine."
            }
            Self::ProcessNotFollowed => {
                "The kernel did not let us follow this many processes. A notice says why, and what to do."
            }
            Self::SamplesPending => {
                "The latest samples were not ready when the trace was taken. Stop the recording to have \
                 them all, or give the trigger a delay."
            }
            Self::Upstream => "Another tracer lost at least this many. A notice says why.",
            Self::PartOfSpan => {
                "Arguments, entries or async ends of recorded spans found no room. \
                 Record fewer categories."
            }
        }
    }
}

/// The losses of one producer that share a cause and a category.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Loss {
    pub pid: u32,
    pub cause: LossCause,
    /// Empty where it cannot be known.
    pub category: String,
    pub count: u64,
    /// Where the trace stops being whole: the first loss, or the last for a wrapped buffer.
    pub at_ns: u64,
}

impl Loss {
    pub fn total_events(losses: &[Self]) -> u64 {
        losses.iter().map(Self::events).fold(0, u64::saturating_add)
    }

    /// Leaves one for each cause and category. A merged one has a pid of zero.
    pub fn merge_processes(losses: &mut Vec<Self>) {
        losses.sort_by(|a, b| (a.cause, &a.category).cmp(&(b.cause, &b.category)));
        losses.dedup_by(|other, kept| {
            let is_alike = (other.cause, &other.category) == (kept.cause, &kept.category);
            if is_alike {
                (kept.pid, kept.count) = (0, kept.count.saturating_add(other.count));
                kept.at_ns = kept.cause.edge_ns(kept.at_ns, other.at_ns);
            }
            is_alike
        });
    }

    /// How many whole events this stands for.
    pub fn events(&self) -> u64 {
        if self.cause == LossCause::PartOfSpan { 0 } else { self.count }
    }
}
