//! All that differs between operating systems, outside the sampler.
//!
//! Each module here is one topic, and has the same names on every system, apart from a few that only one
//! system's code calls. Its file comes from one of these folders:
//!
//! | Folder | Is for |
//! |---|---|
//! | `linux/` | Linux |
//! | `unix/` | Linux and macOS alike |
//! | `portable/` | Any system that is not Linux, through POSIX or a library |
//! | `macos/` | The two topics for which POSIX has nothing |
//! | `windows/` | Windows |
//!
//! A build with `CDP_TRACE_PORTABLE=1` has `portable/` on Linux too, so that most of what runs on macOS can be tested
//! there. The cfg `linux_back_end` is then off.
#![allow(unsafe_code)]

pub(crate) mod ancestor_socket;

/// One clock for all processes, which is the one that Chromium uses.
#[cfg_attr(linux_back_end, path = "linux/clock.rs")]
#[cfg_attr(all(unix, not(linux_back_end)), path = "portable/clock.rs")]
#[cfg_attr(windows, path = "windows/clock.rs")]
pub(crate) mod clock;

/// The program that the probe lives in: its threads, its forks and its exit.
#[cfg_attr(unix, path = "unix/host.rs")]
#[cfg_attr(windows, path = "windows/host.rs")]
pub(crate) mod host;

#[cfg(windows)]
#[path = "windows/handles.rs"]
mod handles;

pub(crate) mod memory;

/// The memory of a segment.
#[cfg_attr(unix, path = "unix/shared_memory.rs")]
#[cfg_attr(windows, path = "windows/shared_memory.rs")]
pub(crate) mod shared_memory;

/// A client's end of the local socket.
#[cfg_attr(unix, path = "unix/socket.rs")]
#[cfg_attr(windows, path = "windows/socket.rs")]
pub(crate) mod socket;

#[cfg(feature = "embedded")]
mod for_server;
#[cfg(feature = "embedded")]
pub(crate) use for_server::*;

#[cfg(feature = "cli")]
mod for_command;
#[cfg(feature = "cli")]
pub(crate) use for_command::*;
