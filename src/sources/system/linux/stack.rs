//! A stack that has been unwound, but not yet named.

use std::sync::Arc;

use super::code::CodeAddress;
use crate::model::{Frame, SampleState};

/// In each list the innermost frame comes first. Running time that no sample covers has an empty one.
#[derive(Clone, Default)]
pub(super) struct SampledStack {
    pub wait: Option<WaitReason>,
    pub native: Arc<[CodeAddress]>,
    pub python: Option<PythonStack>,
}

pub(super) type PythonStack = Arc<[SampledPythonFrame]>;

/// Lines count from 1, and 0 is unknown.
pub(super) struct SampledPythonFrame {
    pub function: String,
    pub file: String,
    pub line: u32,
    pub current_line: u32,
}

/// A stack, and the time that it stands for.
pub(super) struct TimedStack {
    pub start_ns: u64,
    pub duration_ns: u64,
    pub state: SampleState,
    pub stack: SampledStack,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum WaitReason {
    Sleep,
    Lock,
    Io,
    Child,
    Unknown,
}

impl WaitReason {
    pub fn frame_name(self) -> &'static str {
        match self {
            Self::Sleep => Frame::SLEEP,
            Self::Lock => Frame::LOCK_WAIT,
            Self::Io => Frame::IO_WAIT,
            Self::Child => Frame::CHILD_WAIT,
            Self::Unknown => Frame::UNREAD_WAIT,
        }
    }
}

impl SampledStack {
    pub fn jit_addresses(&self) -> impl Iterator<Item = u64> {
        self.native.iter().filter_map(|address| match address {
            CodeAddress::Anonymous(address) => Some(*address),
            _ => None,
        })
    }
}
