//! A stack that has been unwound, but not yet named.

use std::sync::Arc;

use super::code::Address;
use crate::model::{Frame, SampleState};

/// In each list the innermost frame comes first. Running time that no sample covers has an empty one.
#[derive(Clone, Default)]
pub(super) struct Stack {
    pub wait: Option<Wait>,
    pub native: Arc<[Address]>,
    pub python: Option<PythonStack>,
}

pub(super) type PythonStack = Arc<[PythonFrame]>;

/// Lines count from 1, and 0 is unknown.
pub(super) struct PythonFrame {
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
    pub stack: Stack,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wait {
    Sleep,
    Lock,
    Io,
    Child,
    Unknown,
}

impl Wait {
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

impl Stack {
    pub fn jit_addresses(&self) -> impl Iterator<Item = u64> {
        self.native.iter().filter_map(|address| match address {
            Address::Anonymous(address) => Some(*address),
            _ => None,
        })
    }
}
