//! The public API and the protocol, through a real server and a WebSocket client.

mod client;
mod http;
mod layer;
mod macros;
mod memory;
mod options;
mod protocol;
mod sessions;
mod threads;
mod trace;
