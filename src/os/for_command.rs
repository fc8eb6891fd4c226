//! The topics that the command needs, besides a server's.

/// Starts and ends a browser that has a debugging pipe.
#[cfg_attr(unix, path = "unix/browser.rs")]
#[cfg_attr(windows, path = "windows/browser.rs")]
pub(crate) mod browser;

/// Starts programs, and takes their statuses.
#[cfg_attr(unix, path = "unix/child.rs")]
#[cfg_attr(windows, path = "windows/child.rs")]
pub(crate) mod child;

#[cfg(windows)]
#[path = "windows/job.rs"]
mod job;

/// The libraries that a command can be made to load.
#[cfg_attr(linux_back_end, path = "linux/libraries.rs")]
#[cfg_attr(not(linux_back_end), path = "portable/libraries.rs")]
pub(crate) mod libraries;

/// The daemon's end of the local socket.
#[cfg_attr(unix, path = "unix/listener.rs")]
#[cfg_attr(windows, path = "windows/listener.rs")]
pub(crate) mod listener;

/// The numbers by which a process in a container knows itself and its threads.
#[cfg_attr(linux_back_end, path = "linux/pid_namespace.rs")]
#[cfg_attr(not(linux_back_end), path = "portable/pid_namespace.rs")]
pub(crate) mod pid_namespace;

/// A named pipe, to which many processes write lines.
#[cfg_attr(unix, path = "unix/pipe.rs")]
#[cfg_attr(windows, path = "windows/pipe.rs")]
pub(crate) mod pipe;

#[path = "resident.rs"]
pub(crate) mod resident;

/// The signals that we are sent. On Windows those are the console's events.
#[cfg_attr(unix, path = "unix/signals.rs")]
#[cfg_attr(windows, path = "windows/signals.rs")]
pub(crate) mod signals;

/// Passes a signal on to a command, unless that has had it already.
#[cfg_attr(unix, path = "unix/witness.rs")]
#[cfg_attr(windows, path = "windows/witness.rs")]
pub(crate) mod witness;
