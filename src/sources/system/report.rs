//! What the threads that read the kernel have to say to their source.

use std::{io, sync::Arc};

use super::{processes::ProcessSpan, states::SchedulingState};
use crate::{
    collector::Panic,
    event::value::RecordedValue,
    model::{Frame, SampleState, Thread},
};

#[derive(Clone, Copy)]
pub(super) enum SystemGauge {
    Cpu,
    Resident,
    Read,
    Written,
    SystemCpu,
    SystemMemory,
}

impl SystemGauge {
    pub const NAMES: [&str; 6] = [
        "CPU %",
        "resident bytes",
        "I/O bytes read",
        "I/O bytes written",
        "system CPU %",
        "system available bytes",
    ];
}

pub(super) enum SystemReport {
    /// The first processes are being followed, or else none can be.
    Started(io::Result<()>),
    Notice(String),
    Panicked(Panic),
    Lost(u64),
    Throttled,
    /// A notice says which process, and why.
    NotFollowed,
    Sample(NamedSample),
    Process(Box<ProcessSpan>),
    /// Without a state, the thread has ended.
    Switch(Arc<Thread>, u64, Option<SchedulingState>),
    Reading(Arc<Thread>, u64, SystemGauge, RecordedValue<'static>),
}

pub(super) struct NamedSample {
    pub thread: Arc<Thread>,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub state: SampleState,
    /// The innermost comes first. Running time that no stack sample covers has none.
    pub frames: Vec<Arc<Frame>>,
}
