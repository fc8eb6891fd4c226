//! A process's resident memory, read often and cheaply.

#[cfg_attr(any(target_os = "linux", target_os = "android"), path = "linux/resident.rs")]
#[cfg_attr(target_vendor = "apple", path = "macos/resident.rs")]
#[cfg_attr(windows, path = "windows/resident.rs")]
mod system;

pub(crate) use self::system::Gauge;

#[derive(Clone, Default)]
pub(crate) struct Reading {
    /// It changes when the process starts another program.
    pub program: Vec<u8>,
    pub resident_bytes: u64,
    pub peak_bytes: u64,
}
