//! This network namespace's TCP sockets, from the kernel's `sock_diag` interface.
//!
//! Unlike `/proc/net/tcp`, it finds one socket without listing them all, and it says when each last
//! received and sent data.

use std::{
    fs, io,
    net::{IpAddr, SocketAddr},
    os::fd::OwnedFd,
    time::Duration,
};

use procfs::{
    net::{self, TcpState},
    process::{FDTarget, Process},
};
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

use super::{Connection, ListeningPort, SocketState, Traffic};
use crate::os::{process, socket};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const INET_DIAG_INFO: u16 = 2;
const HEADER_BYTES: usize = 16;
const REQUEST_BYTES: usize = HEADER_BYTES + 56;
/// The size of `inet_diag_msg`, which attributes follow.
const DESCRIPTION_BYTES: usize = 72;
/// The kernel never sends more at once.
const REPLY_BYTES: usize = 32 << 10;
const ONE_REPLY_BYTES: usize = 2 << 10;

const ESTABLISHED: u8 = 1;
const CLOSE_WAIT: u8 = 8;
const LISTEN: u8 = 10;
/// The timer that runs while the kernel remembers a closed connection.
const TIME_WAIT_TIMER: u8 = 3;
const TIME_WAIT: Duration = Duration::from_secs(60);

/// Whether [`connections`] works.
pub(crate) const SHOWS_TRAFFIC: bool = true;

struct Socket {
    port: u16,
    peer_port: u16,
    /// It is the key, and is zero if no process has the socket.
    inode: u64,
    uid: u32,
    state: SocketState,
}

/// Who has a socket open.
#[derive(Clone, Copy)]
pub(crate) struct Holder {
    uid: u32,
    inode: u64,
}

impl Holder {
    /// Whether it is our own user or root.
    pub fn is_trusted(&self) -> bool {
        socket::is_trusted(self.uid)
    }

    /// Only root can look at another user's sockets, so for anyone else it is enough that the process runs as
    /// that user, who could make it do anything.
    pub fn may_be(&self, pid: u32) -> bool {
        let is_of_user = process::status(pid).is_some_and(|status| status.fuid == self.uid);
        let is_hidden = || fs::read_dir(format!("/proc/{pid}/fd")).is_err();
        is_of_user && (keys_of(pid).any(|inode| inode == self.inode) || is_hidden())
    }
}

/// This takes much less time than [`connections`].
pub(crate) fn listeners() -> Vec<ListeningPort> {
    let sockets = in_states(1 << LISTEN).unwrap_or_default();
    sockets
        .into_iter()
        .map(|socket| ListeningPort { port: socket.port, key: socket.inode })
        .collect()
}

/// It works without `sock_diag` too.
pub(crate) fn listener_key(port: u16) -> Option<u64> {
    let mut sockets = [net::tcp(), net::tcp6()].into_iter().flatten().flatten();
    Some(sockets.find(|it| it.state == TcpState::Listen && it.local_address.port() == port)?.inode)
}

pub(crate) fn connections() -> io::Result<Vec<Connection>> {
    let sockets = in_states(!(1 << LISTEN))?.into_iter();
    Ok(sockets
        .map(|Socket { port, peer_port, state, .. }| Connection { port, peer_port, state })
        .collect())
}

/// The key of the socket that has connected from `port` to `server_port`, unless it has been closed.
pub(crate) fn client_key(port: u16, server_port: u16) -> io::Result<Option<u64>> {
    let mut sockets = in_states(!(1 << LISTEN))?.into_iter();
    let socket = sockets.find(|it| (it.port, it.peer_port) == (port, server_port));
    Ok(socket.map(|socket| socket.inode).filter(|&inode| inode != 0))
}

/// Who has the end at `near` of a connection to `far`. It gives nothing once that end has been closed,
/// because the kernel then says that it is root's.
pub(crate) fn holder_if_quick(near: SocketAddr, far: SocketAddr) -> Option<Holder> {
    let family = if near.ip().to_canonical().is_ipv4() { libc::AF_INET } else { libc::AF_INET6 };
    let mut request = request(family as u8, u32::MAX, libc::NLM_F_REQUEST);
    for (address, port_at, ip_at) in [(near, 24, 28), (far, 26, 44)] {
        request[port_at..][..2].copy_from_slice(&address.port().to_be_bytes());
        match address.ip().to_canonical() {
            IpAddr::V4(ip) => request[ip_at..][..4].copy_from_slice(&ip.octets()),
            IpAddr::V6(ip) => request[ip_at..][..16].copy_from_slice(&ip.octets()),
        }
    }
    // This is the cookie that matches any socket.
    request[64..].fill(0xff);

    let kernel = connect_to_kernel().ok()?;
    rustix::net::send(&kernel, &request, SendFlags::empty()).ok()?;
    let mut reply = [0; ONE_REPLY_BYTES];
    let (len, _) = rustix::net::recv(&kernel, &mut reply[..], RecvFlags::DONTWAIT).ok()?;
    let mut sockets = Vec::new();
    read_reply(&reply[..len], &mut sockets);
    // Where there is no such connection, the kernel answers with a listener on that port.
    let Socket { uid, inode, .. } = sockets.pop().filter(|it| it.peer_port == far.port())?;
    (inode != 0).then_some(Holder { uid, inode })
}

/// Like [`holder_if_quick`], but slow. Some sandboxes and small kernels have no `sock_diag`.
pub(crate) fn holder_by_listing(near: SocketAddr, far: SocketAddr) -> Option<Holder> {
    let plain = |address: SocketAddr| (address.ip().to_canonical(), address.port());
    let mut sockets = [net::tcp(), net::tcp6()].into_iter().flatten().flatten();
    let socket = sockets.find(|socket| {
        (plain(socket.local_address), plain(socket.remote_address)) == (plain(near), plain(far))
    })?;
    (socket.inode != 0).then_some(Holder { uid: socket.uid, inode: socket.inode })
}

/// The inodes of a process's sockets, if we may see them.
pub(crate) fn keys_of(pid: u32) -> impl Iterator<Item = u64> {
    let descriptors = Process::new(pid.cast_signed()).and_then(|process| process.fd());
    descriptors.into_iter().flatten().flatten().filter_map(|descriptor| match descriptor.target {
        FDTarget::Socket(inode) => Some(inode),
        _ => None,
    })
}

fn connect_to_kernel() -> io::Result<OwnedFd> {
    let (family, protocol) = (AddressFamily::NETLINK, Some(netlink::SOCK_DIAG));
    Ok(rustix::net::socket_with(family, SocketType::DGRAM, SocketFlags::CLOEXEC, protocol)?)
}

fn in_states(states: u32) -> io::Result<Vec<Socket>> {
    let kernel = connect_to_kernel()?;
    let mut sockets = Vec::new();
    let mut buffer = vec![0; REPLY_BYTES];
    for family in [libc::AF_INET, libc::AF_INET6] {
        let request = request(family as u8, states, libc::NLM_F_REQUEST | libc::NLM_F_DUMP);
        rustix::net::send(&kernel, &request, SendFlags::empty())?;
        loop {
            let (len, _) = rustix::net::recv(&kernel, &mut buffer[..], RecvFlags::empty())?;
            if read_reply(&buffer[..len], &mut sockets).is_none() {
                break;
            }
        }
    }
    Ok(sockets)
}

/// An `nlmsghdr` and an `inet_diag_req_v2`.
fn request(family: u8, states: u32, flags: i32) -> [u8; REQUEST_BYTES] {
    let mut request = [0; REQUEST_BYTES];
    request[..4].copy_from_slice(&(REQUEST_BYTES as u32).to_ne_bytes());
    request[4..6].copy_from_slice(&SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    request[6..8].copy_from_slice(&(flags as u16).to_ne_bytes());
    request[16..19].copy_from_slice(&[family, libc::IPPROTO_TCP as u8, 1 << (INET_DIAG_INFO - 1)]);
    request[20..24].copy_from_slice(&states.to_ne_bytes());
    request
}

/// Returns `None` once the list has ended.
fn read_reply(mut reply: &[u8], sockets: &mut Vec<Socket>) -> Option<()> {
    while !reply.is_empty() {
        if u16::from_ne_bytes(bytes_at(reply, 4)?) != SOCK_DIAG_BY_FAMILY {
            return None;
        }
        let len = u32_at(reply, 0)? as usize;
        sockets.extend(read_socket(reply.get(HEADER_BYTES..len)?));
        reply = reply.get(len.next_multiple_of(4)..)?;
    }
    Some(())
}

/// Reads an `inet_diag_msg` and its attributes.
fn read_socket(message: &[u8]) -> Option<Socket> {
    let [_, state, timer] = bytes_at(message, 0)?;
    let state = match state {
        ESTABLISHED | CLOSE_WAIT => {
            SocketState::Open(read_traffic(message.get(DESCRIPTION_BYTES..)?)?)
        }
        _ if timer == TIME_WAIT_TIMER => {
            SocketState::Closed { since: TIME_WAIT.saturating_sub(milliseconds_at(message, 52)?) }
        }
        _ => SocketState::Changing,
    };
    Some(Socket {
        port: u16::from_be_bytes(bytes_at(message, 4)?),
        peer_port: u16::from_be_bytes(bytes_at(message, 6)?),
        inode: u32_at(message, 68)?.into(),
        uid: u32_at(message, 64)?,
        state,
    })
}

/// Finds the `tcp_info` among the attributes.
fn read_traffic(mut attributes: &[u8]) -> Option<Traffic> {
    while u16::from_ne_bytes(bytes_at(attributes, 2)?) != INET_DIAG_INFO {
        let len = usize::from(u16::from_ne_bytes(bytes_at(attributes, 0)?));
        attributes = attributes.get(len.max(1).next_multiple_of(4)..)?;
    }
    let info = attributes.get(4..)?;
    Some(Traffic {
        since_sent: milliseconds_at(info, 44)?,
        since_received: milliseconds_at(info, 52)?,
        received_segments: u32_at(info, 152)?,
        sent_segments: u32_at(info, 156)?,
    })
}

fn milliseconds_at(bytes: &[u8], offset: usize) -> Option<Duration> {
    Some(Duration::from_millis(u32_at(bytes, offset)?.into()))
}

fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    bytes_at(bytes, offset).map(u32::from_ne_bytes)
}

fn bytes_at<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

#[cfg(test)]
mod tests {
    use std::{
        io::{Read, Write},
        net::{TcpListener, TcpStream},
    };

    use super::*;

    #[test]
    fn a_socket_has_a_holder_only_until_it_is_closed() {
        for find in [holder_if_quick, holder_by_listing] {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let far = listener.local_addr().unwrap();
            let client = TcpStream::connect(far).unwrap();
            let (mut server, near) = listener.accept().unwrap();
            assert_eq!(find(near, far).unwrap().uid, rustix::process::geteuid().as_raw());
            assert!(find(far, "127.0.0.1:1".parse().unwrap()).is_none());

            drop(client);
            assert_eq!(server.read(&mut [0]).unwrap(), 0);
            assert!(find(near, far).is_none());
        }
    }

    #[test]
    fn the_kernel_tells_of_a_listener_and_of_a_request() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let mut client = TcpStream::connect(("127.0.0.1", port)).unwrap();
        let (mut server, client_address) = listener.accept().unwrap();
        client.write_all(b"?").unwrap();
        server.read_exact(&mut [0]).unwrap();

        let listed = listeners().into_iter().find(|socket| socket.port == port).unwrap();
        assert!(keys_of(std::process::id()).any(|key| key == listed.key));
        let is_served =
            |socket: &Connection| (socket.port, socket.peer_port) == (port, client_address.port());
        let served = connections().unwrap().into_iter().find(is_served).unwrap();
        let SocketState::Open(traffic) = served.state else { panic!("the connection is not open") };
        assert_eq!(traffic.received_segments, 1);
        assert_eq!(traffic.sent_segments, 0);
    }
}
