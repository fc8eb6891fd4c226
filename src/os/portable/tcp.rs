//! A list of the sockets of every process that we may inspect. It has only the near end of each, and a socket's key is
//! its process's pid.

use std::{io, iter, net::SocketAddr};

use listeners::{Protocol, SocketState};

use super::{Connection, ListeningPort};
use crate::os::process;

pub(crate) const SHOWS_TRAFFIC: bool = false;

/// The processes that have a socket at some address. There is at least one.
pub(crate) struct Holder(Vec<u32>);

impl Holder {
    pub fn is_trusted(&self) -> bool {
        self.0.iter().all(|&pid| process::is_trusted(pid))
    }

    pub fn may_be(&self, pid: u32) -> bool {
        self.0 == [pid]
    }
}

fn sockets() -> io::Result<impl Iterator<Item = listeners::Listener>> {
    let all = listeners::get_all().map_err(|error| io::Error::other(error.to_string()))?;
    Ok(all
        .into_iter()
        .filter(|it| it.protocol == Protocol::TCP && it.state != SocketState::TimeWait))
}

pub(crate) fn listeners() -> Vec<ListeningPort> {
    let listening = sockets().into_iter().flatten().filter(|it| it.state == SocketState::Listen);
    listening
        .map(|it| ListeningPort { port: it.socket.port(), key: it.process.pid.into() })
        .collect()
}

pub(crate) fn listener_key(port: u16) -> Option<u64> {
    Some(listeners().into_iter().find(|listener| listener.port == port)?.key)
}

pub(crate) fn connections() -> io::Result<Vec<Connection>> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn client_key(port: u16, _server_port: u16) -> io::Result<Option<u64>> {
    let client = sockets()?.find(|it| it.socket.port() == port && it.state != SocketState::Listen);
    Ok(client.map(|it| it.process.pid.into()))
}

pub(crate) fn holder_if_quick(_near: SocketAddr, _far: SocketAddr) -> Option<Holder> {
    None
}

pub(crate) fn holder_by_listing(near: SocketAddr, _far: SocketAddr) -> Option<Holder> {
    let mut pids = Vec::new();
    for socket in sockets().ok()?.filter(|it| it.socket.port() == near.port()) {
        // The connections of a server have its port too, and must not vouch for a client that we cannot see.
        if socket.state == SocketState::Listen {
            return None;
        }
        if socket.socket.ip().to_canonical() == near.ip().to_canonical() {
            pids.push(socket.process.pid);
        }
    }
    (!pids.is_empty()).then_some(Holder(pids))
}

pub(crate) fn keys_of(pid: u32) -> impl Iterator<Item = u64> {
    iter::once(pid.into())
}
