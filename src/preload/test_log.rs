//! The log that `follow_harness.rs` writes and our runner of Rust's tests reads: records, each followed by its bytes.

#[derive(Clone, Copy)]
#[repr(C)]
pub struct LogRecord {
    /// Of the monotonic clock.
    pub ns: u64,
    pub kind: u32,
    pub tid: u32,
    pub numbers: [u32; 2],
    pub byte_count: u64,
}

/// Its numbers are its creator's tid, and its place in the order of creation.
pub const THREAD_BEGAN: u32 = 1;
/// Its bytes are the name.
pub const THREAD_NAMED: u32 = 2;
pub const THREAD_ENDED: u32 = 3;
/// Its numbers are a socket's descriptor and its port. Its bytes are the start of an HTTP request, or some more of it.
pub const SENT: u32 = 4;
/// Its first number is that descriptor.
pub const ANSWERED: u32 = 5;
/// Its bytes are what the main thread wrote to stdout.
pub const PRINTED: u32 = 6;
