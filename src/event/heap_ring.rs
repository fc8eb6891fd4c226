//! What the library that samples a heap shares with its reader, and with `CountingAllocator`. The library
//! includes this file too, so it needs only `core`.
//!
//! Each program has one ring, in memory that the reader makes. Any thread takes room by advancing
//! [`Header::reserved`], with no lock, so a signal handler or a fork cannot find one held. A record is never split:
//! one that begins near the ring's end runs on into the spare room after it. Its first word is stamped with its
//! position, which tells it from whatever lay there on an earlier lap.

use core::{
    ffi::{CStr, c_void},
    sync::atomic::{AtomicU32, AtomicU64},
};

/// It has the path of the socket that hands out rings.
pub const HEAP_SOCKET_VARIABLE: &CStr = c"CDP_TRACE_HEAP";
/// The library's [`Hooks`]. The number changes with their layout, since a program's copy of this crate may be older.
pub const HOOKS_SYMBOL: &CStr = c"cdp_trace_heap_hooks_1";

/// V8 samples a JavaScript heap once in so many bytes. The addon that starts it includes this file for that alone.
pub const V8_INTERVAL_BYTES: u64 = 16 << 10;

pub const HEADER_BYTES: usize = 4096;
pub const RING_BYTES: usize = 1 << 20;
pub const MAX_STACK_BYTES: usize = 64 << 10;
pub const MAX_RECORD_BYTES: usize = RECORD_BYTES + MAX_STACK_BYTES;
pub const MAPPING_BYTES: usize = HEADER_BYTES + RING_BYTES + MAX_RECORD_BYTES;
/// The stamp, and a [`Record`]. Its stack follows.
pub const RECORD_BYTES: usize = size_of::<u64>() + size_of::<Record>();

#[repr(C)]
pub struct Header {
    /// These two count bytes from the ring's first lap on.
    pub reserved: AtomicU64,
    pub consumed: AtomicU64,
    /// The records for which there was no room, even after a wait.
    pub dropped: AtomicU64,
    /// The [`facts`] that hold of the program.
    pub facts: AtomicU32,
}

pub mod facts {
    /// Its `malloc`, or its C++'s `new`, does not pass through the library.
    pub const HAS_OWN_MALLOC: u32 = 1;
    pub const HAS_COUNTING_ALLOCATOR: u32 = 1 << 1;
    pub const HAS_PYTHON: u32 = 1 << 2;
    /// Its Python is of a version whose frames the library cannot read.
    pub const HAS_UNKNOWN_PYTHON: u32 = 1 << 3;
    pub const HAS_V8: u32 = 1 << 4;
    /// Until this is set, the lack of another says nothing.
    pub const ARE_NOTED: u32 = 1 << 5;
}

/// What a record says.
pub mod kind {
    /// A block was sampled, and the record ends with the machine's stack, from the stack pointer up.
    pub const NATIVE_BLOCK: u32 = 1;
    /// The same, for a block that `CountingAllocator` has counted.
    pub const COUNTED_BLOCK: u32 = 2;
    /// A block was sampled, and the record ends with [Python's frames](super::PythonFrame), the innermost first.
    pub const PYTHON_BLOCK: u32 = 3;
    /// A block that may have been sampled was freed.
    pub const FREE: u32 = 4;
    /// A library may have been unloaded.
    pub const CODE_CHANGED: u32 = 5;
    /// The program has begun to exit.
    pub const EXIT: u32 = 6;
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Record {
    pub kind: u32,
    pub tid: u32,
    /// A multiple of eight.
    pub stack_bytes: u64,
    pub ns: u64,
    pub address: u64,
    pub size: u64,
    /// How many allocated bytes this block stands for.
    pub weight: u64,
    /// The frame pointer, the link register, the stack pointer and the program counter.
    pub registers: [u64; 4],
}

/// The code points of its function's name and then of its file's follow, as `u32`s.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct PythonFrame {
    pub line: u32,
    pub current_line: u32,
    pub function_len: u32,
    pub file_len: u32,
}

/// A record's length can be read once it has this stamp. That matters only if its thread dies before the next.
pub const fn begun_stamp(position: u64) -> u64 {
    position ^ 0x9e37_79b9_7f4a_7c15
}

pub const fn finished_stamp(position: u64) -> u64 {
    !begun_stamp(position)
}

/// Where in the mapping the record at this position lies.
pub const fn offset_of(position: u64) -> usize {
    HEADER_BYTES + (position % RING_BYTES as u64) as usize
}

/// For an allocator that does not, or may not, go through `malloc`.
#[repr(C)]
pub struct Hooks {
    /// Until [`resume`](Self::resume), this thread's calls of `malloc` are not sampled.
    pub pause: extern "C" fn() -> u64,
    /// Takes what `pause` gave, and the block that was allocated meanwhile, if any.
    pub resume: extern "C" fn(paused: u64, block: *mut c_void, size: usize),
    pub freeing: extern "C" fn(block: *mut c_void),
    pub note_counting_allocator: extern "C" fn(),
    /// Has it write to this mapping, which must last for ever. Returns false if it has a ring already.
    pub attach: unsafe extern "C" fn(mapping: *mut c_void) -> bool,
}
