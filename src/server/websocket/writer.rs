//! The queue of messages to one peer, and what writes them.

use tokio::{
    io::{self, AsyncWrite, AsyncWriteExt, BufWriter},
    sync::{mpsc, watch},
};
use tungstenite::protocol::frame::{
    FrameHeader,
    coding::{CloseCode, Control, Data, OpCode},
};

use crate::bounded::Permit;

/// Short, so that a peer which stops reading holds up its own senders and little memory.
const QUEUED_MESSAGES: usize = 4;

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

pub(super) struct Writer<W> {
    socket: BufWriter<W>,
    messages: mpsc::Receiver<Outgoing>,
    pongs: watch::Receiver<Vec<u8>>,
}

/// Gives the ways to send messages and pongs, and the writer of both.
pub(super) fn new<W: AsyncWrite>(socket: W) -> (Outbox, watch::Sender<Vec<u8>>, Writer<W>) {
    let (outbox, messages) = mpsc::channel(QUEUED_MESSAGES);
    let (pong_sender, pongs) = watch::channel(Vec::new());
    (Outbox(outbox), pong_sender, Writer { socket: BufWriter::new(socket), messages, pongs })
}

impl<W: AsyncWrite + Unpin> Writer<W> {
    /// Writes until there is a close code and the queue is empty, and then closes the socket.
    pub async fn run(
        mut self,
        mut close_code: watch::Receiver<Option<CloseCode>>,
    ) -> io::Result<()> {
        loop {
            tokio::select! {
                biased;
                Ok(()) = self.pongs.changed() => {
                    let payload = self.pongs.borrow_and_update().clone();
                    self.write(OpCode::Control(Control::Pong), &payload).await?;
                }
                Some(message) = self.messages.recv() => {
                    self.write(OpCode::Data(Data::Text), message.text.as_bytes()).await?;
                }
                _ = close_code.changed() => break,
            }
            if self.messages.is_empty() {
                self.socket.flush().await?;
            }
        }
        let code = u16::from(close_code.borrow().unwrap_or(CloseCode::Normal));
        self.write(OpCode::Control(Control::Close), &code.to_be_bytes()).await?;
        self.socket.shutdown().await
    }

    async fn write(&mut self, opcode: OpCode, payload: &[u8]) -> io::Result<()> {
        let mut header = Vec::new();
        FrameHeader { opcode, ..FrameHeader::default() }
            .format(payload.len() as u64, &mut header)
            .map_err(io::Error::other)?;
        self.socket.write_all(&header).await?;
        self.socket.write_all(payload).await
    }
}
