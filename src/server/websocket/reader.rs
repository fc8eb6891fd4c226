//! Puts a peer's frames together into messages, and answers its pings.

use std::{io::Cursor, time::Duration};

use tokio::{
    io::{self, AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader},
    sync::{mpsc, watch},
    time::timeout,
};
use tungstenite::protocol::frame::{
    FrameHeader,
    coding::{CloseCode, Control, Data, OpCode},
};

use crate::server::incoming::{IncomingMessage, MessageLimits, ReceiveError};

const BUFFER_BYTES: usize = 32 << 10;
/// How long a large message may wait for those before it to be handled.
const QUEUE_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_CONTROL_BYTES: u64 = 125;

pub(in crate::server) struct Received {
    /// If so, it is valid UTF-8.
    pub is_text: bool,
    pub message: IncomingMessage,
}

/// Why a peer's socket cannot go on.
#[derive(Debug, thiserror::Error)]
pub(in crate::server) enum Fault {
    #[error(transparent)]
    Refused(#[from] ReceiveError),
    #[error("A large message waited {QUEUE_TIMEOUT:?} for its turn. Are the replies being read?")]
    NotReading,
    #[error("A text message must be UTF-8")]
    NotUtf8,
    #[error("That is not the WebSocket protocol: {0}")]
    Protocol(&'static str),
}

/// No more messages will come.
#[derive(Clone, Copy)]
pub(super) struct ReadEnd {
    pub close_code: CloseCode,
}

enum Stop {
    /// The peer has closed the socket with this code, or has gone.
    Closed(CloseCode),
    Fault(Fault),
}

impl From<io::Error> for Stop {
    fn from(_: io::Error) -> Self {
        Self::Closed(CloseCode::Normal)
    }
}

impl From<ReceiveError> for Stop {
    fn from(error: ReceiveError) -> Self {
        Self::Fault(error.into())
    }
}

fn violation<T>(what: &'static str) -> Result<T, Stop> {
    Err(Stop::Fault(Fault::Protocol(what)))
}

impl Fault {
    fn close_code(&self) -> CloseCode {
        match self {
            Self::Refused(ReceiveError::TooLarge(_)) => CloseCode::Size,
            Self::Refused(ReceiveError::NoMemory) => CloseCode::Again,
            Self::Refused(ReceiveError::TooSlow) | Self::NotReading => CloseCode::Policy,
            Self::NotUtf8 => CloseCode::Invalid,
            Self::Protocol(_) => CloseCode::Protocol,
        }
    }
}

struct Frame {
    opcode: OpCode,
    is_final: bool,
    mask: [u8; 4],
    len: u64,
}

pub(super) struct Reader<R> {
    socket: BufReader<R>,
    limits: MessageLimits,
    /// Only the latest ping needs an answer.
    pongs: watch::Sender<Vec<u8>>,
}

impl<R: AsyncRead + Unpin> Reader<R> {
    pub fn new(socket: R, limits: MessageLimits, pongs: watch::Sender<Vec<u8>>) -> Self {
        Self { socket: BufReader::with_capacity(BUFFER_BYTES, socket), limits, pongs }
    }

    /// Returns once the peer has closed the socket, or has gone.
    pub async fn run(
        mut self,
        messages: mpsc::Sender<Result<Received, Fault>>,
        end: watch::Sender<Option<ReadEnd>>,
    ) {
        let stop = loop {
            let received = match self.read_message().await {
                Ok(received) => received,
                Err(stop) => break stop,
            };
            let is_large = received.message.is_large();
            // Once the handler has ended, only the peer's close matters.
            let send = async { _ = messages.send(Ok(received)).await };
            if !is_large {
                send.await;
                continue;
            }
            // Others may be waiting for its memory, so it must not stay in the queue for ever.
            let until_taken = async {
                send.await;
                _ = messages.reserve_many(messages.max_capacity()).await;
            };
            if timeout(QUEUE_TIMEOUT, until_taken).await.is_err() {
                break Stop::Fault(Fault::NotReading);
            }
        };
        match stop {
            Stop::Closed(close_code) => _ = end.send_replace(Some(ReadEnd { close_code })),
            Stop::Fault(fault) => {
                end.send_replace(Some(ReadEnd { close_code: fault.close_code() }));
                _ = messages.send(Err(fault)).await;
                drop(messages);
                // The peer may not read the error until it has sent the rest.
                _ = io::copy_buf(&mut self.socket, &mut io::sink()).await;
            }
        }
    }

    async fn read_message(&mut self) -> Result<Received, Stop> {
        let mut message = IncomingMessage::new(&self.limits);
        let mut is_text = None;
        loop {
            let frame = message.wait_for(self.read_header()).await??;
            match (frame.opcode, is_text) {
                (OpCode::Control(control), _) => {
                    message.wait_for(self.obey(control, &frame)).await??;
                    continue;
                }
                (OpCode::Data(Data::Text), None) => is_text = Some(true),
                (OpCode::Data(Data::Binary), None) => is_text = Some(false),
                (OpCode::Data(Data::Continue), Some(_)) => {}
                _ => return violation("a frame is out of place"),
            }
            self.read_payload(&frame, &mut message).await?;
            if frame.is_final {
                break;
            }
        }
        let is_text = is_text == Some(true);
        if is_text && str::from_utf8(message.bytes()).is_err() {
            return Err(Stop::Fault(Fault::NotUtf8));
        }
        Ok(Received { is_text, message })
    }

    async fn read_header(&mut self) -> Result<Frame, Stop> {
        let mut bytes = Vec::new();
        let (header, len) = loop {
            bytes.push(self.socket.read_u8().await?);
            match FrameHeader::parse(&mut Cursor::new(&bytes)) {
                Ok(Some(parsed)) => break parsed,
                Ok(None) => {}
                Err(_) => return violation("a frame is of an unknown kind"),
            }
        };
        if header.rsv1 || header.rsv2 || header.rsv3 {
            return violation("no extension was agreed on");
        }
        let Some(mask) = header.mask else { return violation("a frame is not masked") };
        Ok(Frame { opcode: header.opcode, is_final: header.is_final, mask, len })
    }

    async fn read_payload(
        &mut self,
        frame: &Frame,
        message: &mut IncomingMessage,
    ) -> Result<(), Stop> {
        message.expect(frame.len)?;
        let start = message.bytes().len();
        let end = start + frame.len as usize;
        while message.bytes().len() < end {
            let available = message.wait_for(self.socket.fill_buf()).await??;
            if available.is_empty() {
                return Err(Stop::Closed(CloseCode::Normal));
            }
            let len = available.len().min(end - message.bytes().len());
            message.append(&available[..len]).await?;
            self.socket.consume(len);
        }
        unmask(&mut message.bytes_mut()[start..], frame.mask);
        Ok(())
    }

    async fn obey(&mut self, control: Control, frame: &Frame) -> Result<(), Stop> {
        if !frame.is_final || frame.len > MAX_CONTROL_BYTES {
            return violation("a control frame is too long");
        }
        let mut payload = vec![0; frame.len as usize];
        self.socket.read_exact(&mut payload).await?;
        unmask(&mut payload, frame.mask);
        match control {
            Control::Ping => _ = self.pongs.send_replace(payload),
            Control::Close => {
                let code = payload.first_chunk().map(|&code| u16::from_be_bytes(code).into());
                let code = code.filter(|code: &CloseCode| code.is_allowed());
                return Err(Stop::Closed(code.unwrap_or(CloseCode::Normal)));
            }
            Control::Pong | Control::Reserved(_) => {}
        }
        Ok(())
    }
}

fn unmask(payload: &mut [u8], mask: [u8; 4]) {
    let (words, rest) = payload.as_chunks_mut();
    for word in words {
        *word = (u32::from_ne_bytes(*word) ^ u32::from_ne_bytes(mask)).to_ne_bytes();
    }
    for (byte, mask_byte) in rest.iter_mut().zip(mask) {
        *byte ^= mask_byte;
    }
}
