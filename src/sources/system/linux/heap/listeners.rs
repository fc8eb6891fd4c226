//! The two sockets of a command: one hands a ring to each of its programs, and one takes V8's samples.

use std::{
    fs::{self, Permissions},
    io::{self, BufRead, BufReader, Read, Write},
    os::{
        fd::AsFd,
        unix::{
            fs::PermissionsExt,
            net::{UnixListener, UnixStream},
        },
    },
    path::Path,
    sync::mpsc::Sender,
};

use super::{
    Pipeline, ledger::HeapId, program::HeapProgram, reader::ReaderOrder, ring::HeapRing, spawn,
    tracker::News, v8::Poll,
};
use crate::{os::socket, sources::process_family::is_descendant};

const MAX_POLL_BYTES: u64 = 256 << 20;

pub(super) fn start(ring_socket: &Path, v8_socket: &Path, pipeline: &Pipeline) -> io::Result<()> {
    let Pipeline { orders, news } = pipeline.clone();
    let v8_news = news.clone();
    listen(ring_socket, move |stream, pid| _ = hand_out_ring(&stream, pid, &orders, &news))?;
    listen(v8_socket, move |stream, pid| {
        let news = v8_news.clone();
        _ = spawn(move || read_polls(&stream, pid, &news));
    })
}

/// A descendant may have become another user, and an orphan may no longer be a descendant. Either will do.
fn listen(path: &Path, serve: impl Fn(UnixStream, u32) + Send + 'static) -> io::Result<()> {
    let listener = UnixListener::bind(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o666))?;
    spawn(move || {
        for stream in listener.incoming().flatten() {
            let Ok(peer) = rustix::net::sockopt::socket_peercred(&stream) else { continue };
            let pid = peer.pid.as_raw_pid().cast_unsigned();
            if socket::check_peer(&stream).is_ok() || is_descendant(pid) {
                serve(stream, pid);
            }
        }
    })
}

fn hand_out_ring(
    stream: &UnixStream,
    pid: u32,
    orders: &Sender<ReaderOrder>,
    news: &Sender<News>,
) -> io::Result<()> {
    let ring = HeapRing::create()?;
    let file = ring.writers_file()?;
    _ = orders.send(ReaderOrder::Read(HeapProgram::new(pid, ring, news).into()));
    let outcome = socket::send_with_descriptor(stream, &[0], Some(file.as_fd()));
    if has_given_up(stream) {
        _ = news.send(News::Lost(1));
    }
    outcome
}

/// A program that has waited too long for its ring sends a byte, and goes on unseen.
fn has_given_up(mut stream: &UnixStream) -> bool {
    stream.set_nonblocking(true).is_ok() && stream.read_exact(&mut [0]).is_ok()
}

/// Each line is answered once it has its place among the news, so what Node frees afterwards comes later.
fn read_polls(mut stream: &UnixStream, pid: u32, news: &Sender<News>) {
    let heap = HeapId::next();
    let (mut lines, mut line) = (BufReader::new(stream), Vec::new());
    while lines.by_ref().take(MAX_POLL_BYTES).read_until(b'\n', &mut line).is_ok()
        && line.ends_with(b"\n")
    {
        let poll = serde_json::from_slice::<Poll>(&line).ok();
        _ = news.send(News::V8 { heap, pid, poll: poll.map(Box::new) });
        _ = stream.write_all(b"\n");
        line.clear();
    }
    _ = news.send(News::V8Gone(heap));
}
