//! Stands between a peer and tungstenite, which reads all that it can and never waits for memory.
//!
//! The meter passes on one message at a time, and each byte only once it has been charged. It reads
//! a frame's header just to know where that message ends, and leaves all else to the library.

use std::{future::pending, io::Cursor};

use tokio::io::{
    self, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader,
};
use tokio_tungstenite::tungstenite::protocol::frame::{FrameHeader, coding::OpCode};

use crate::server::incoming::{MessageCharge, MessageLimits, ReceiveError};

pub(super) const BUFFER_BYTES: usize = 16 << 10;
const MAX_CONTROL_BYTES: u64 = 125;

pub(super) struct Meter<R> {
    socket: BufReader<R>,
    limits: MessageLimits,
}

enum MeterStop {
    Refused(ReceiveError),
    /// The peer has gone, or has sent something that is no frame.
    Unreadable,
}

impl From<ReceiveError> for MeterStop {
    fn from(error: ReceiveError) -> Self {
        Self::Refused(error)
    }
}

impl From<io::Error> for MeterStop {
    fn from(_: io::Error) -> Self {
        Self::Unreadable
    }
}

impl<R: AsyncRead + Unpin> Meter<R> {
    pub fn new(socket: R, limits: MessageLimits) -> Self {
        Self { socket: BufReader::with_capacity(BUFFER_BYTES, socket), limits }
    }

    /// Passes on frames up to the end of the next message. If there is none, it never returns, and
    /// the library says why after it has read what did come.
    pub async fn pass_message(
        &mut self,
        library: &mut (impl AsyncWrite + Unpin),
    ) -> Result<MessageCharge, ReceiveError> {
        let mut charge = MessageCharge::new(&self.limits);
        loop {
            match self.pass_frame(library, &mut charge).await {
                Ok(header) if header.is_final && matches!(header.opcode, OpCode::Data(_)) => {
                    return Ok(charge);
                }
                Ok(_) => {}
                Err(MeterStop::Refused(error)) => return Err(error),
                Err(MeterStop::Unreadable) => {
                    _ = library.shutdown().await;
                    return pending().await;
                }
            }
        }
    }

    /// Reads until the peer hangs up.
    pub async fn discard_rest(&mut self) {
        _ = io::copy_buf(&mut self.socket, &mut io::sink()).await;
    }

    async fn pass_frame(
        &mut self,
        library: &mut (impl AsyncWrite + Unpin),
        charge: &mut MessageCharge,
    ) -> Result<FrameHeader, MeterStop> {
        let mut header_bytes = Vec::new();
        let parsed = loop {
            header_bytes.push(charge.wait_for(self.socket.read_u8()).await??);
            if let Some(parsed) = FrameHeader::parse(&mut Cursor::new(&header_bytes)).transpose() {
                break parsed;
            }
        };
        let Ok((header, len)) = parsed else {
            library.write_all(&header_bytes).await?;
            return Err(MeterStop::Unreadable);
        };
        // The library keeps no ping, and any number of them may come between two messages.
        let is_charged = matches!(header.opcode, OpCode::Data(_)) || len > MAX_CONTROL_BYTES;
        if is_charged {
            charge.expect(len)?;
        }
        library.write_all(&header_bytes).await?;

        let mut left = len as usize;
        while left > 0 {
            let available = charge.wait_for(self.socket.fill_buf()).await??;
            let piece = &available[..available.len().min(left)];
            if piece.is_empty() {
                return Err(MeterStop::Unreadable);
            }
            if is_charged {
                charge.add(piece.len()).await?;
            }
            library.write_all(piece).await?;
            let passed = piece.len();
            self.socket.consume(passed);
            left -= passed;
        }
        Ok(header)
    }
}
