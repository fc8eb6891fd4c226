//! Receives a peer's messages, and has its pings answered.

use std::time::Duration;

use futures_util::{StreamExt, TryFutureExt};
use tokio::{
    io::{self, AsyncRead, DuplexStream, Join, Sink},
    sync::{mpsc, watch},
    time::timeout,
};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        Bytes, Error, Message,
        error::ProtocolError,
        protocol::{Role, WebSocketConfig, frame::coding::CloseCode},
    },
};

use super::meter::{BUFFER_BYTES, Meter};
use crate::server::incoming::{IncomingMessage, MessageLimits, ReceiveError, SMALL_MESSAGE_BYTES};

/// How long a large message may wait for those before it to be handled.
const QUEUE_TIMEOUT: Duration = Duration::from_secs(60);

pub(in crate::server) struct Received {
    /// If so, it is valid UTF-8.
    pub is_text: bool,
    pub message: IncomingMessage,
}

/// Why a peer's socket cannot go on.
#[derive(Debug, thiserror::Error)]
pub(in crate::server) enum SocketFault {
    #[error(transparent)]
    Refused(#[from] ReceiveError),
    #[error("A large message waited {QUEUE_TIMEOUT:?} for its turn. Are the replies being read?")]
    NotReading,
    #[error("A text message must be UTF-8")]
    NotUtf8,
    #[error("That is not the WebSocket protocol: {0}")]
    Protocol(ProtocolError),
}

/// No more messages will come.
#[derive(Clone, Copy)]
pub(super) struct ReadEnd {
    pub close_code: CloseCode,
}

enum ReaderStop {
    /// The peer has closed the socket with this code, or has gone.
    Closed(CloseCode),
    Fault(SocketFault),
}

impl From<Error> for ReaderStop {
    fn from(error: Error) -> Self {
        match error {
            Error::Utf8(_) => Self::Fault(SocketFault::NotUtf8),
            Error::Protocol(error) if error != ProtocolError::ResetWithoutClosingHandshake => {
                Self::Fault(SocketFault::Protocol(error))
            }
            _ => Self::Closed(CloseCode::Normal),
        }
    }
}

impl From<ReceiveError> for ReaderStop {
    fn from(error: ReceiveError) -> Self {
        Self::Fault(error.into())
    }
}

impl SocketFault {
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

/// The library's reading side, and the pipe that feeds it. Its own answers to pings and to a close go
/// nowhere, since the writer sends those.
struct Decoder {
    input: DuplexStream,
    stream: DecodedStream,
}

type DecodedStream = WebSocketStream<Join<DuplexStream, Sink>>;

impl Decoder {
    async fn new() -> Self {
        // The meter has the limits on size.
        let config = WebSocketConfig::default()
            .read_buffer_size(BUFFER_BYTES)
            .max_frame_size(None)
            .max_message_size(None);
        let (output, input) = io::duplex(BUFFER_BYTES);
        let socket = io::join(output, io::sink());
        let stream = WebSocketStream::from_raw_socket(socket, Role::Server, Some(config)).await;
        Self { input, stream }
    }
}

pub(super) struct MessageReader<R> {
    meter: Meter<R>,
    decoder: Decoder,
    /// Only the latest ping needs an answer.
    pongs: watch::Sender<Bytes>,
}

impl<R: AsyncRead + Unpin> MessageReader<R> {
    pub async fn new(socket: R, limits: MessageLimits, pongs: watch::Sender<Bytes>) -> Self {
        Self { meter: Meter::new(socket, limits), decoder: Decoder::new().await, pongs }
    }

    /// Returns once the peer has closed the socket, or has gone.
    pub async fn run(
        mut self,
        messages: mpsc::Sender<Result<Received, SocketFault>>,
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
                break ReaderStop::Fault(SocketFault::NotReading);
            }
        };
        drop(self.decoder);
        match stop {
            ReaderStop::Closed(close_code) => _ = end.send_replace(Some(ReadEnd { close_code })),
            ReaderStop::Fault(fault) => {
                end.send_replace(Some(ReadEnd { close_code: fault.close_code() }));
                _ = messages.send(Err(fault)).await;
                drop(messages);
                // The peer may not read the error until it has sent the rest.
                self.meter.discard_rest().await;
            }
        }
    }

    async fn read_message(&mut self) -> Result<Received, ReaderStop> {
        let Decoder { input, stream } = &mut self.decoder;
        let passing = self.meter.pass_message(input).err_into();
        let (charge, message) = tokio::try_join!(passing, next_data(stream, &self.pongs))?;
        // The library would keep its grown buffer for as long as the socket is open. It holds nothing
        // of the next message, which the meter has yet to pass on.
        if message.len() > SMALL_MESSAGE_BYTES {
            self.decoder = Decoder::new().await;
        }
        let is_text = message.is_text();
        Ok(Received { is_text, message: IncomingMessage::new(message.into_data().into(), charge) })
    }
}

async fn next_data(
    stream: &mut DecodedStream,
    pongs: &watch::Sender<Bytes>,
) -> Result<Message, ReaderStop> {
    loop {
        match stream.next().await.ok_or(Error::ConnectionClosed)?? {
            data @ (Message::Text(_) | Message::Binary(_)) => return Ok(data),
            Message::Ping(payload) => _ = pongs.send_replace(payload),
            Message::Close(frame) => {
                return Err(ReaderStop::Closed(
                    frame.map_or(CloseCode::Normal, |frame| frame.code),
                ));
            }
            Message::Pong(_) | Message::Frame(_) => {}
        }
    }
}
