//! The public API and the protocol, through real servers, real processes and a WebSocket client.

// Most helpers are for the tests that only Linux runs.
#![cfg_attr(not(linux_back_end), allow(dead_code, unused_imports))]

mod client;
#[cfg(target_os = "linux")]
mod daemon;
mod every_system;
mod files;
mod http;
mod layer;
mod macros;
mod memory;
mod options;
mod programs;
mod protocol;
#[cfg(target_os = "linux")]
mod samples;
mod sessions;
mod sockets;
mod start_options;
mod threads;
mod trace;
mod world;
