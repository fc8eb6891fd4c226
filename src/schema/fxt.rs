//! The numbers of the Fuchsia trace format, whose records are made of little-endian words.

pub(crate) const MAGIC: u64 = 0x0016_5478_4604_0010;
/// In a reference to a string, this bit says that the text follows. The other bits are its length.
pub(crate) const INLINE_STRING: u64 = 0x8000;

/// The names of our blob records. A long payload is split, and all but its last piece are `MORE`.
pub(crate) mod blob_name {
    pub const MARKS: &str = "cdp-trace.marks";
    pub const MANIFEST: &str = "cdp-trace.manifest";
    pub const MORE: &str = "cdp-trace.more";
}

/// A sample is an instant with this argument, which lists its functions from the innermost out.
pub(crate) const STACK_KEY: &str = "stack";

pub(crate) mod record {
    pub const METADATA: u64 = 0;
    pub const INITIALIZATION: u64 = 1;
    pub const STRING: u64 = 2;
    pub const THREAD: u64 = 3;
    pub const EVENT: u64 = 4;
    pub const BLOB: u64 = 5;
    pub const KERNEL_OBJECT: u64 = 7;
    #[cfg(feature = "cli")]
    pub const LARGE: u64 = 15;
    /// Objects in user space, scheduling, logs, a profiler's records and large blobs.
    #[cfg(feature = "cli")]
    pub const OTHER_KINDS: [u64; 5] = [6, 8, 9, 10, LARGE];
}

pub(crate) mod metadata {
    pub const PROVIDER_INFO: u64 = 1;
    #[cfg(feature = "cli")]
    pub const PROVIDER_SECTION: u64 = 2;
    #[cfg(feature = "cli")]
    pub const PROVIDER_EVENT: u64 = 3;
}

pub(crate) mod object {
    pub const PROCESS: u64 = 1;
    pub const THREAD: u64 = 2;
}

pub(crate) mod event {
    pub const INSTANT: u64 = 0;
    pub const COUNTER: u64 = 1;
    #[cfg(feature = "cli")]
    pub const BEGIN: u64 = 2;
    #[cfg(feature = "cli")]
    pub const END: u64 = 3;
    pub const COMPLETE: u64 = 4;
    pub const ASYNC_BEGIN: u64 = 5;
    pub const ASYNC_INSTANT: u64 = 6;
    pub const ASYNC_END: u64 = 7;
    pub const FLOW_BEGIN: u64 = 8;
    #[cfg(feature = "cli")]
    pub const FLOW_STEP: u64 = 9;
    pub const FLOW_END: u64 = 10;
}

pub(crate) mod argument {
    #[cfg(feature = "cli")]
    pub const NULL: u64 = 0;
    #[cfg(feature = "cli")]
    pub const INT32: u64 = 1;
    #[cfg(feature = "cli")]
    pub const UINT32: u64 = 2;
    pub const INT64: u64 = 3;
    pub const UINT64: u64 = 4;
    pub const DOUBLE: u64 = 5;
    pub const STRING: u64 = 6;
    #[cfg(feature = "cli")]
    pub const POINTER: u64 = 7;
    pub const KOID: u64 = 8;
    pub const BOOL: u64 = 9;
}
