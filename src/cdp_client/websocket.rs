//! The protocol over a WebSocket, on any blocking stream.

use std::io::{ErrorKind, Read, Write};

use tokio_tungstenite::tungstenite::{
    self, HandshakeError, Message, WebSocket, protocol::WebSocketConfig,
};

use super::{
    blocking::Transport,
    message::{CdpError, CdpMessage},
};

trait Duplex: Read + Write {}
impl<T: Read + Write> Duplex for T {}

type Parse<Body> = fn(&[u8]) -> serde_json::Result<CdpMessage<Body>>;

/// It waits for a message for as long as the stream's read timeout.
pub(crate) struct WebSocketTransport<Body> {
    socket: WebSocket<Box<dyn Duplex>>,
    parse: Parse<Body>,
}

impl<Body> WebSocketTransport<Body> {
    /// If the stream's read timeout passes, the error is [`CdpError::Unanswered`].
    pub fn open(
        url: &str,
        stream: impl Read + Write + 'static,
        max_message_bytes: Option<usize>,
        parse: Parse<Body>,
    ) -> Result<Self, CdpError> {
        let config = WebSocketConfig::default()
            .max_message_size(max_message_bytes)
            .max_frame_size(max_message_bytes);
        let stream: Box<dyn Duplex> = Box::new(stream);
        match tungstenite::client::client_with_config(url, stream, Some(config)) {
            Ok((socket, _)) => Ok(Self { socket, parse }),
            Err(HandshakeError::Interrupted(_)) => Err(CdpError::Unanswered("the handshake")),
            Err(HandshakeError::Failure(error)) => Err(error.into()),
        }
    }
}

impl<Body> Transport for WebSocketTransport<Body> {
    type Body = Body;

    fn send(&mut self, command: String) -> Result<(), CdpError> {
        Ok(self.socket.send(command.into())?)
    }

    fn receive(&mut self) -> Result<Option<CdpMessage<Body>>, CdpError> {
        match self.socket.read() {
            Ok(Message::Text(text)) => Ok(Some((self.parse)(text.as_bytes())?)),
            Ok(Message::Close(_)) => Err(CdpError::HungUp),
            Ok(_) => Ok(None),
            Err(tungstenite::Error::Io(error))
                if matches!(
                    error.kind(),
                    ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted
                ) =>
            {
                Ok(None)
            }
            Err(error) => Err(error.into()),
        }
    }
}
