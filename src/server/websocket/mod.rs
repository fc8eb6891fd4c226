//! The server's side of a WebSocket, for clients and for producers.
//!
//! It reads, handles and writes at the same time, so a ping is answered while a command runs.
//! tokio-tungstenite speaks the protocol, with one stream for each direction. That lets the reading
//! one be replaced while a reply is being written, to give back the memory of a large message.

mod meter;
mod reader;
mod writer;

use std::{pin::pin, time::Duration};

use futures_util::FutureExt;
use tokio::{
    io::{self, AsyncRead, AsyncWrite},
    sync::{mpsc, watch},
    time::{sleep, timeout},
};
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;

use self::reader::{MessageReader, ReadEnd};
pub(super) use self::{
    reader::{Received, SocketFault},
    writer::{Outbox, Outgoing},
};
use super::incoming::MessageLimits;

/// How far the reader may get ahead of the handler, to find a ping behind other messages.
const QUEUED_MESSAGES: usize = 16;
/// How long the last messages may take to leave, and the peer to hang up after them.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

/// A peer's messages. After a fault there are no more, and the socket closes.
pub(super) type SocketInbox = mpsc::Receiver<Result<Received, SocketFault>>;

/// Runs `handle` until it returns or the server shuts down. Messages that arrived before the peer
/// went are still handled.
pub(super) async fn serve<F: Future<Output = ()>>(
    socket: impl AsyncRead + AsyncWrite,
    limits: MessageLimits,
    mut shutdown: watch::Receiver<bool>,
    handle: impl FnOnce(SocketInbox, Outbox) -> F,
) {
    let (incoming, outgoing) = io::split(socket);
    let (messages, inbox) = mpsc::channel(QUEUED_MESSAGES);
    let (outbox, pongs, writer) = writer::new(outgoing).await;
    let (read_end, mut has_read_ended) = watch::channel(None);
    let reader = MessageReader::new(incoming, limits, pongs).await;
    let mut reading = pin!(reader.run(messages, read_end).fuse());

    let handling = async {
        tokio::select! {
            () = handle(inbox, outbox) => None,
            _ = shutdown.wait_for(|&is_shutting_down| is_shutting_down) => Some(CloseCode::Away),
        }
    };
    let (close_code, closing) = watch::channel(None);
    let read_end = has_read_ended.clone();
    let handling = handling.map(|own_code| {
        let peer_code = read_end.borrow().map(|end: ReadEnd| end.close_code);
        close_code.send_replace(own_code.or(peer_code).or(Some(CloseCode::Normal)));
    });
    // A peer that has stopped reading must not keep its connection once it has nothing more to say.
    let mut has_handler_ended = closing.clone();
    let write_deadline = async {
        tokio::select! {
            _ = has_read_ended.wait_for(Option::is_some) => {}
            _ = has_handler_ended.wait_for(Option::is_some) => {}
        }
        sleep(CLOSE_TIMEOUT).await;
    };
    let writing = async {
        tokio::select! {
            _ = writer.run(closing) => {}
            () = write_deadline => {}
        }
    };

    let mut serving = pin!(async { tokio::join!(handling, writing) });
    tokio::select! {
        () = &mut reading => drop(serving.await),
        // Closing with bytes unread would reset the connection, and lose the peer its last messages.
        _ = &mut serving => drop(timeout(CLOSE_TIMEOUT, reading).await),
    }
}
