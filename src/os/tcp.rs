//! This machine's TCP sockets, and which processes have them.
//!
//! A socket's *key* is what [`keys_of`] gives for each process that has the socket.

#[cfg_attr(linux_back_end, path = "linux/tcp.rs")]
#[cfg_attr(not(linux_back_end), path = "portable/tcp.rs")]
mod system;

use std::time::Duration;

pub(crate) use self::system::*;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ListeningPort {
    pub port: u16,
    pub key: u64,
}

pub(crate) struct Connection {
    pub port: u16,
    pub peer_port: u16,
    pub state: SocketState,
}

#[derive(Clone, Copy)]
#[cfg_attr(not(linux_back_end), expect(dead_code))]
pub(crate) enum SocketState {
    /// This end may still send.
    Open(Traffic),
    /// It is on its way to being open or closed.
    Changing,
    Closed {
        since: Duration,
    },
}

#[derive(Clone, Copy)]
pub(crate) struct Traffic {
    pub since_received: Duration,
    pub since_sent: Duration,
    pub received_segments: u32,
    pub sent_segments: u32,
}

/// `host` is as a URL has it, so an IPv6 address is in brackets.
pub(crate) fn is_loopback_host(host: &str) -> bool {
    let ip = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    host == "localhost" || ip.is_ok_and(|ip| ip.is_loopback())
}
