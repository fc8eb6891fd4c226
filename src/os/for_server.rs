//! The topics that a server needs, besides the probe's.

/// How a process ended, which need not be our child.
#[cfg_attr(any(target_os = "linux", target_os = "android"), path = "linux/exit.rs")]
#[cfg_attr(target_vendor = "apple", path = "macos/exit.rs")]
#[cfg_attr(windows, path = "windows/exit.rs")]
#[cfg(any(feature = "cli", sampler))]
pub(crate) mod exit;

/// The owners, modes and links of files.
#[cfg_attr(unix, path = "unix/files.rs")]
#[cfg_attr(windows, path = "windows/files.rs")]
pub(crate) mod files;

/// How much memory there is, and fast ways to have more of it.
#[cfg_attr(linux_back_end, path = "linux/machine.rs")]
#[cfg_attr(not(linux_back_end), path = "portable/machine.rs")]
pub(crate) mod machine;

#[path = "process.rs"]
pub(crate) mod process;

/// What an exit status means.
#[cfg_attr(unix, path = "unix/status.rs")]
#[cfg_attr(windows, path = "windows/status.rs")]
pub(crate) mod status;

#[path = "tcp.rs"]
pub(crate) mod tcp;
