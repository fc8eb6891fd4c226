//! The kernel's records, in the layout that [`kernel`](super::kernel) asks for.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::PathBuf};

use byteorder::NativeEndian;
use linux_perf_event_reader::{
    BranchSampleFormat, ContextSwitchRecord, CpuMode, Endianness, EventRecord, Mmap2FileId,
    Mmap2Record, PerfEventHeader, RawEventRecord, ReadFormat, RecordIdParseInfo, RecordParseInfo,
    RecordType, SampleFormat, SampleRecord, TaskWasPreempted,
    constants::PERF_RECORD_MISC_MMAP_BUILD_ID,
};

use super::{
    code::REGISTER_MASK,
    cpu_time::ProcessClocks,
    stack::{PythonStack, WaitReason},
};
use crate::sources::system::SchedulingState;

/// It must agree with the attributes that [`kernel`](super::kernel) opens events with.
const LAYOUT: RecordParseInfo = RecordParseInfo {
    endian: Endianness::NATIVE,
    sample_format: SampleFormat::TID
        .union(SampleFormat::TIME)
        .union(SampleFormat::CALLCHAIN)
        .union(SampleFormat::REGS_USER)
        .union(SampleFormat::STACK_USER),
    sample_regs_user: REGISTER_MASK,
    user_regs_count: REGISTER_MASK.count_ones() as u8,
    // The pid, the tid and the time take 16 bytes. They begin a sample and end any other record.
    common_data_offset_from_end: Some(16),
    sample_record_time_offset_from_start: Some(8),
    nonsample_record_time_offset_from_end: Some(8),
    branch_sample_format: BranchSampleFormat::empty(),
    read_format: ReadFormat::empty(),
    sample_regs_intr: 0,
    intr_regs_count: 0,
    id_parse_info: RecordIdParseInfo {
        nonsample_record_id_offset_from_end: None,
        sample_record_id_offset_from_start: None,
    },
};

pub(super) struct PerfRecord {
    pub pid: u32,
    pub tid: u32,
    pub ns: u64,
    pub body: PerfBody,
}

pub(super) enum PerfBody {
    Sample(KernelSample),
    Switch {
        state: SchedulingState,
        cpu: u32,
    },
    Map(Mapping),
    Rename {
        name: String,
        is_exec: bool,
    },
    Start {
        parent_pid: u32,
        parent_tid: u32,
    },
    Exit {
        parent_pid: u32,
    },
    Lost(u64),
    /// The kernel has left out samples, because they came too fast.
    Throttle,
    /// We add this and the rest ourselves.
    Clocks(ProcessClocks),
    /// Like the next, it was read between `since_ns` and the record's time.
    Blocked {
        since_ns: u64,
        wait: WaitReason,
        sample: KernelSample,
    },
    Python {
        since_ns: u64,
        stack: PythonStack,
    },
}

pub(crate) struct KernelSample {
    pub is_in_kernel: bool,
    /// In the order of their bits in the mask. A thread that is exiting may have none.
    pub registers: Vec<u64>,
    /// From the stack pointer up.
    pub stack: Vec<u8>,
    /// What the kernel found by following frame pointers, which may lead beyond `stack`. The
    /// innermost comes first. In code without frame pointers they mean nothing.
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    pub return_addresses: Vec<u64>,
}

/// Memory that can be executed.
#[derive(Clone)]
pub(crate) struct Mapping {
    pub start: u64,
    pub end: u64,
    pub file_offset: u64,
    pub inode: u64,
    pub path: PathBuf,
}

impl PerfRecord {
    pub fn parse(mut bytes: &[u8], cpu: u32) -> Option<Self> {
        let header = PerfEventHeader::parse::<_, NativeEndian>(&mut bytes).ok()?;
        let record_type = RecordType(header.type_);
        let flags = match record_type {
            // We never ask for build ids, but the kernel can leave this flag set when another
            // profiler does. The library would read the device as a build id, and could panic.
            RecordType::MMAP2 => header.misc & !PERF_RECORD_MISC_MMAP_BUILD_ID,
            _ => header.misc,
        };
        let raw = RawEventRecord::new(record_type, flags, bytes.into(), LAYOUT);
        let common = raw.common_data().ok()?;
        let event = raw.parse().ok()?;
        // The common ids are the running thread's, but these records may be about another thread.
        let (pid, tid) = match &event {
            EventRecord::Comm(comm) => (comm.pid, comm.tid),
            EventRecord::Fork(task) | EventRecord::Exit(task) => (task.pid, task.tid),
            _ => (common.pid?, common.tid?),
        };
        let body = PerfBody::of(event, cpu)?;
        Some(Self {
            pid: pid.cast_unsigned(),
            tid: tid.cast_unsigned(),
            ns: common.timestamp?,
            body,
        })
    }
}

impl PerfBody {
    fn of(event: EventRecord, cpu: u32) -> Option<Self> {
        Some(match event {
            EventRecord::Sample(sample) => Self::Sample(KernelSample::of(sample)?),
            EventRecord::ContextSwitch(switch) => Self::Switch {
                cpu,
                state: match switch {
                    ContextSwitchRecord::In { .. } => SchedulingState::Running,
                    ContextSwitchRecord::Out { preempted: TaskWasPreempted::Yes, .. } => {
                        SchedulingState::Preempted
                    }
                    ContextSwitchRecord::Out { .. } => SchedulingState::Asleep,
                },
            },
            EventRecord::Mmap2(map) => Self::Map(Mapping::of(map)?),
            EventRecord::Comm(comm) => Self::Rename {
                name: String::from_utf8_lossy(&comm.name.as_slice()).into(),
                is_exec: comm.is_execve,
            },
            EventRecord::Fork(task) => Self::Start {
                parent_pid: task.ppid.cast_unsigned(),
                parent_tid: task.ptid.cast_unsigned(),
            },
            EventRecord::Exit(task) => Self::Exit { parent_pid: task.ppid.cast_unsigned() },
            EventRecord::Lost(lost) => Self::Lost(lost.count),
            EventRecord::Throttle(_) => Self::Throttle,
            _ => return None,
        })
    }
}

impl KernelSample {
    /// It stands for a register that could not be read. Zero would mean that a stack ends.
    pub const UNKNOWN_REGISTER: u64 = 1;

    /// For a stack that was copied some other way. The registers are the frame pointer, the link register, which
    /// x86-64 lacks, the stack pointer and the program counter.
    pub fn of_copied_stack(registers: [u64; 4], stack: Vec<u8>) -> Self {
        let mut registers = Vec::from(registers);
        if cfg!(target_arch = "x86_64") {
            registers.remove(1);
        }
        Self { is_in_kernel: false, registers, stack, return_addresses: Vec::new() }
    }

    fn of(sample: SampleRecord) -> Option<Self> {
        let registers = match sample.user_regs {
            Some(registers) => (0..u64::BITS).filter_map(|bit| registers.get(bit.into())).collect(),
            None => Vec::new(),
        };
        let (stack, used_bytes) = sample.user_stack?;
        let stack = stack.as_slice().get(..used_bytes as usize)?.to_vec();
        // The chain begins with a mark for user space, and the program counter.
        let chain = sample.callchain?;
        let return_addresses = (2..chain.len()).filter_map(|index| chain.get(index)).collect();
        let is_in_kernel = sample.cpu_mode == CpuMode::Kernel;
        Some(Self { is_in_kernel, registers, stack, return_addresses })
    }
}

impl Mapping {
    fn of(map: Mmap2Record) -> Option<Self> {
        let Mmap2FileId::InodeAndVersion(file) = map.file_id else { return None };
        Some(Self {
            start: map.address,
            end: map.address.saturating_add(map.length),
            file_offset: map.page_offset,
            inode: file.inode,
            path: OsStr::from_bytes(&map.path.as_slice()).into(),
        })
    }
}
