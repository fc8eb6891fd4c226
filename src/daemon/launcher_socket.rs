//! The abstract socket of a daemon that launches commands. It takes only producers, and only those
//! that are its own descendants or that its usual socket would let in.

use std::{
    io,
    os::{
        linux::net::SocketAddrExt,
        unix::net::{self, SocketAddr},
    },
    process,
    sync::Arc,
};

use tokio::net::{UnixListener, UnixStream};

use super::{describe_process, first_byte, serve_producer};
use crate::{
    probe::link::{
        launcher_socket::{self, ABSENCE},
        socket_path, wire,
    },
    server::{self, Context},
    sources::descendants::is_descendant,
};

/// It must be called within a runtime.
pub(super) fn listen(context: Arc<Context>) -> io::Result<()> {
    let address = SocketAddr::from_abstract_name(launcher_socket::name(process::id()))?;
    let listener = net::UnixListener::bind_addr(&address)?;
    listener.set_nonblocking(true)?;
    let listener = UnixListener::from_std(listener)?;
    tokio::spawn(async move {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(tokio::spawn(greet(stream, context.clone()))),
                Err(_) => tokio::time::sleep(server::ACCEPT_RETRY).await,
            }
        }
    });
    Ok(())
}

async fn greet(stream: UnixStream, context: Arc<Context>) {
    let Ok(peer) = stream.peer_cred() else { return };
    let pid = peer.pid().unwrap_or(0).unsigned_abs();
    if !socket_path::is_trusted(peer.uid()) && !is_descendant(pid) {
        return;
    }
    match (first_byte(&stream).await, context.descendants.get()) {
        (Some(ABSENCE), Some(descendants)) => descendants.note_not_joined(format!(
            "{} keeps spans from this recording. It runs a cdp-trace server of its own, or is of a \
             user whose spans we may not read",
            describe_process(pid)
        )),
        (Some(byte), _) if byte == wire::MAGIC[0] => serve_producer(stream, pid, &context).await,
        _ => {}
    }
}
