//! This network namespace's TCP sockets, from the kernel's `sock_diag` interface.
//!
//! Unlike `/proc/net/tcp`, it says when each socket last received and sent data.

use std::{io, time::Duration};

use procfs::process::{FDTarget, Process};
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const INET_DIAG_INFO: u16 = 2;
const HEADER_BYTES: usize = 16;
const REQUEST_BYTES: usize = HEADER_BYTES + 56;
/// The size of `inet_diag_msg`, which attributes follow.
const DESCRIPTION_BYTES: usize = 72;
/// The kernel never sends more at once.
const REPLY_BYTES: usize = 32 << 10;

const ESTABLISHED: u8 = 1;
const CLOSE_WAIT: u8 = 8;
const LISTEN: u8 = 10;
/// The timer that runs while the kernel remembers a closed connection.
const TIME_WAIT_TIMER: u8 = 3;
const TIME_WAIT: Duration = Duration::from_secs(60);

pub(super) struct Socket {
    pub port: u16,
    pub peer_port: u16,
    /// It is zero if no process has the socket.
    pub inode: u64,
    pub state: State,
}

#[derive(Clone, Copy)]
pub(super) enum State {
    Listening,
    /// This end may still send.
    Open(Traffic),
    /// It is on its way to being open or closed.
    Changing,
    Closed {
        since: Duration,
    },
}

#[derive(Clone, Copy)]
pub(super) struct Traffic {
    pub since_received: Duration,
    pub since_sent: Duration,
    pub received_segments: u32,
    pub sent_segments: u32,
}

/// This takes much less time than [`connections`].
pub(super) fn listeners() -> io::Result<Vec<Socket>> {
    in_states(1 << LISTEN)
}

pub(super) fn connections() -> io::Result<Vec<Socket>> {
    in_states(!(1 << LISTEN))
}

/// The inodes of a process's sockets, if we may see them.
pub(super) fn inodes_of(pid: u32) -> impl Iterator<Item = u64> {
    let descriptors = Process::new(pid.cast_signed()).and_then(|process| process.fd());
    descriptors.into_iter().flatten().flatten().filter_map(|descriptor| match descriptor.target {
        FDTarget::Socket(inode) => Some(inode),
        _ => None,
    })
}

fn in_states(states: u32) -> io::Result<Vec<Socket>> {
    let kernel = rustix::net::socket_with(
        AddressFamily::NETLINK,
        SocketType::DGRAM,
        SocketFlags::CLOEXEC,
        Some(netlink::SOCK_DIAG),
    )?;
    let mut sockets = Vec::new();
    let mut buffer = vec![0; REPLY_BYTES];
    for family in [libc::AF_INET, libc::AF_INET6] {
        rustix::net::send(&kernel, &request(family as u8, states), SendFlags::empty())?;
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
fn request(family: u8, states: u32) -> [u8; REQUEST_BYTES] {
    let flags = (libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16;
    let mut request = [0; REQUEST_BYTES];
    request[..4].copy_from_slice(&(REQUEST_BYTES as u32).to_ne_bytes());
    request[4..6].copy_from_slice(&SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    request[6..8].copy_from_slice(&flags.to_ne_bytes());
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
        LISTEN => State::Listening,
        ESTABLISHED | CLOSE_WAIT => State::Open(read_traffic(message.get(DESCRIPTION_BYTES..)?)?),
        _ if timer == TIME_WAIT_TIMER => {
            State::Closed { since: TIME_WAIT.saturating_sub(milliseconds_at(message, 52)?) }
        }
        _ => State::Changing,
    };
    Some(Socket {
        port: u16::from_be_bytes(bytes_at(message, 4)?),
        peer_port: u16::from_be_bytes(bytes_at(message, 6)?),
        inode: u32_at(message, 68)?.into(),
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
    fn the_kernel_tells_of_a_listener_and_of_a_request() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let mut client = TcpStream::connect(("127.0.0.1", port)).unwrap();
        let (mut server, client_address) = listener.accept().unwrap();
        client.write_all(b"?").unwrap();
        server.read_exact(&mut [0]).unwrap();

        let listed = listeners().unwrap().into_iter().find(|socket| socket.port == port).unwrap();
        assert!(inodes_of(std::process::id()).any(|inode| inode == listed.inode));
        let is_served =
            |socket: &Socket| (socket.port, socket.peer_port) == (port, client_address.port());
        let served = connections().unwrap().into_iter().find(is_served).unwrap();
        let State::Open(traffic) = served.state else { panic!("the connection is not open") };
        assert_eq!(traffic.received_segments, 1);
        assert_eq!(traffic.sent_segments, 0);
    }
}
