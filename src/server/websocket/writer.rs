//! The queue of messages to one peer, and what writes them.

use futures_util::SinkExt;
use tokio::{
    io::{self, AsyncWrite, AsyncWriteExt, Empty, Join},
    sync::{mpsc, watch},
};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        Bytes, Error, Message,
        protocol::{
            CloseFrame, Role, WebSocketConfig,
            frame::{
                Frame,
                coding::{CloseCode, Data, OpCode},
            },
        },
    },
};

use crate::bounded::Permit;

/// Short, so that a peer which stops reading holds up its own senders and little memory.
const QUEUED_MESSAGES: usize = 4;
/// The library copies each frame, so a very large message goes in parts. A usual piece of a trace goes
/// whole, which its client reads faster.
const FRAGMENT_BYTES: usize = 2 << 20;
/// The library's buffer never shrinks, so the stream is replaced after a larger message.
const KEPT_BUFFER_BYTES: usize = 64 << 10;
/// Small messages are gathered up to this size for one write.
const BATCH_BYTES: usize = 8 << 10;

pub(in crate::server) struct Outgoing {
    pub text: String,
    /// A large message keeps its memory until it has been written.
    pub _memory: Option<Permit>,
}

impl From<String> for Outgoing {
    fn from(text: String) -> Self {
        Self { text, _memory: None }
    }
}

#[derive(Clone)]
pub(in crate::server) struct Outbox(mpsc::Sender<Outgoing>);

impl Outbox {
    /// If the peer has gone, the message is dropped.
    pub async fn send(&self, message: impl Into<Outgoing>) {
        _ = self.0.send(message.into()).await;
    }
}

pub(super) struct SocketWriter<W> {
    stream: WebSocketStream<Join<Empty, W>>,
    messages: mpsc::Receiver<Outgoing>,
    pongs: watch::Receiver<Bytes>,
}

/// Gives the ways to send messages and pongs, and the writer of both.
pub(super) async fn new<W: AsyncWrite + Unpin>(
    socket: W,
) -> (Outbox, watch::Sender<Bytes>, SocketWriter<W>) {
    let (outbox, messages) = mpsc::channel(QUEUED_MESSAGES);
    let (pong_sender, pongs) = watch::channel(Bytes::new());
    let stream = open_stream(io::join(io::empty(), socket)).await;
    (Outbox(outbox), pong_sender, SocketWriter { stream, messages, pongs })
}

async fn open_stream<W: AsyncWrite + Unpin>(
    socket: Join<Empty, W>,
) -> WebSocketStream<Join<Empty, W>> {
    let config = WebSocketConfig::default().read_buffer_size(0).write_buffer_size(BATCH_BYTES);
    WebSocketStream::from_raw_socket(socket, Role::Server, Some(config)).await
}

impl<W: AsyncWrite + Unpin> SocketWriter<W> {
    /// Writes until there is a close code and the queue is empty, and then closes the socket.
    pub async fn run(
        mut self,
        mut close_code: watch::Receiver<Option<CloseCode>>,
    ) -> Result<(), Error> {
        loop {
            tokio::select! {
                biased;
                Ok(()) = self.pongs.changed() => {
                    let payload = self.pongs.borrow_and_update().clone();
                    self.stream.send(Message::Pong(payload)).await?;
                }
                Some(Outgoing { text, _memory }) = self.messages.recv() => {
                    let is_large = text.len() > KEPT_BUFFER_BYTES;
                    self.write_text(text.into()).await?;
                    if is_large {
                        self.stream.flush().await?;
                        self.stream = open_stream(self.stream.into_inner()).await;
                    }
                }
                _ = close_code.changed() => break,
            }
            if self.messages.is_empty() {
                self.stream.flush().await?;
            }
        }
        let code = close_code.borrow().unwrap_or(CloseCode::Normal);
        self.stream.close(Some(CloseFrame { code, reason: "".into() })).await?;
        Ok(self.stream.get_mut().shutdown().await?)
    }

    async fn write_text(&mut self, mut text: Bytes) -> Result<(), Error> {
        let mut kind = Data::Text;
        loop {
            let fragment = text.split_to(text.len().min(FRAGMENT_BYTES));
            let frame = Frame::message(fragment, OpCode::Data(kind), text.is_empty());
            self.stream.feed(Message::Frame(frame)).await?;
            if text.is_empty() {
                return Ok(());
            }
            kind = Data::Continue;
        }
    }
}
