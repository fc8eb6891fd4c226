//! The kernel's records, in the layout that [`kernel`](super::kernel) asks for.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::PathBuf};

use perf_event_open_sys::bindings as sys;

use super::unwind::REGISTER_MASK;
use crate::sources::system::State;

pub(super) struct Record {
    pub pid: u32,
    pub tid: u32,
    pub ns: u64,
    pub body: Body,
}

pub(super) enum Body {
    Sample(Sample),
    Switch(State),
    Map(Mapping),
    Rename { name: String, is_exec: bool },
    Start { parent_pid: u32, parent_tid: u32 },
    Exit,
    Lost(u64),
}

pub(super) struct Sample {
    pub is_in_kernel: bool,
    /// In the order of their bits in the mask. A thread that is exiting may have none.
    pub registers: Vec<u64>,
    /// From the stack pointer up.
    pub stack: Vec<u8>,
}

/// Memory that can be executed.
#[derive(Clone)]
pub(super) struct Mapping {
    pub start: u64,
    pub end: u64,
    pub file_offset: u64,
    pub inode: u64,
    pub path: PathBuf,
}

struct Fields<'a>(&'a [u8]);

impl Fields<'_> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    fn u32(&mut self) -> Option<u32> {
        self.take().map(u32::from_ne_bytes)
    }

    fn u64(&mut self) -> Option<u64> {
        self.take().map(u64::from_ne_bytes)
    }

    fn text(&self) -> &OsStr {
        OsStr::from_bytes(self.0.split(|&byte| byte == 0).next().unwrap_or_default())
    }
}

impl Record {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut fields = Fields(bytes);
        let (kind, flags, _) =
            (fields.u32()?, u32::from(u16::from_ne_bytes(fields.take()?)), fields.take::<2>()?);
        // A sample says whose it is first, and any other record last.
        let mut whose = Fields(match kind {
            sys::PERF_RECORD_SAMPLE => fields.0.split_off(..16)?,
            _ => fields.0.split_off(fields.0.len().checked_sub(16)?..)?,
        });
        let (mut pid, mut tid, ns) = (whose.u32()?, whose.u32()?, whose.u64()?);
        let body = match kind {
            sys::PERF_RECORD_SAMPLE => {
                let count = if fields.u64()? == 0 { 0 } else { REGISTER_MASK.count_ones() };
                let registers = (0..count).map(|_| fields.u64()).collect::<Option<_>>()?;
                let room = fields.u64()? as usize;
                let stack = fields.0.split_off(..room)?;
                let stack = stack.get(..fields.u64().unwrap_or(0) as usize)?.to_vec();
                let is_in_kernel =
                    flags & sys::PERF_RECORD_MISC_CPUMODE_MASK == sys::PERF_RECORD_MISC_KERNEL;
                Body::Sample(Sample { is_in_kernel, registers, stack })
            }
            sys::PERF_RECORD_SWITCH => Body::Switch(match flags {
                _ if flags & sys::PERF_RECORD_MISC_SWITCH_OUT_PREEMPT != 0 => State::Preempted,
                _ if flags & sys::PERF_RECORD_MISC_SWITCH_OUT != 0 => State::Asleep,
                _ => State::Running,
            }),
            sys::PERF_RECORD_MMAP2 => {
                let [_, start, len, file_offset, _, inode, _, _] =
                    [(); 8].map(|()| fields.u64().unwrap_or(0));
                let (end, path) = (start.saturating_add(len), fields.text().into());
                Body::Map(Mapping { start, end, file_offset, inode, path })
            }
            sys::PERF_RECORD_COMM => {
                (pid, tid) = (fields.u32()?, fields.u32()?);
                let is_exec = flags & sys::PERF_RECORD_MISC_COMM_EXEC != 0;
                Body::Rename { name: fields.text().to_string_lossy().into(), is_exec }
            }
            sys::PERF_RECORD_FORK | sys::PERF_RECORD_EXIT => {
                let (parent_pid, parent_tid);
                [pid, parent_pid, tid, parent_tid] =
                    [fields.u32()?, fields.u32()?, fields.u32()?, fields.u32()?];
                if kind == sys::PERF_RECORD_EXIT {
                    Body::Exit
                } else {
                    Body::Start { parent_pid, parent_tid }
                }
            }
            sys::PERF_RECORD_LOST => Body::Lost(fields.u64().and_then(|_| fields.u64())?),
            _ => return None,
        };
        Some(Self { pid, tid, ns, body })
    }
}
