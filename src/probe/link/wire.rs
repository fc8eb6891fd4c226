//! The messages between a producer and a daemon, as described in `protocol/producer.md`.

use std::io::{self, Read};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::event::{
    demand::Demand,
    memory_dump::{DumpRequest, MemoryDump},
};

/// Covers the messages, the segment's layout and the records in it.
pub(crate) const VERSION: u32 = 1;
/// No HTTP request begins like this, so clients can share the socket.
pub(crate) const MAGIC: [u8; 8] = *b"\0cdptrc\n";
pub(crate) const MAX_MESSAGE_BYTES: usize = 16 << 20;

/// What each side says first. It is the one thing that no version may change.
pub(crate) type Greeting = [u8; 12];

pub(crate) fn greeting() -> Greeting {
    let mut greeting = Greeting::default();
    greeting[..8].copy_from_slice(&MAGIC);
    greeting[8..].copy_from_slice(&VERSION.to_le_bytes());
    greeting
}

/// `peer` is "the daemon" or "the program".
pub(crate) fn check_greeting(greeting: Greeting, peer: &str) -> io::Result<()> {
    let [magic @ .., a, b, c, d] = greeting;
    match u32::from_le_bytes([a, b, c, d]) {
        _ if magic != MAGIC => Err(invalid(format!("{peer} does not speak cdp-trace's protocol"))),
        VERSION => Ok(()),
        version => Err(invalid(format!(
            "{peer} speaks version {version} of the producer protocol and this side version \
             {VERSION}; build both with the same release of cdp-trace"
        ))),
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum FromProducer {
    /// The first message, which brings the segment's descriptor. Later it renames the target.
    Hello {
        target: String,
    },
    /// The call sites are as the `Configure` with this serial asked.
    Configured {
        serial: u64,
    },
    Dumped(MemoryDump),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum FromDaemon {
    Configure {
        serial: u64,
        uses_cycle_counter: bool,
        demand: Demand,
    },
    Dump(DumpRequest),
    /// Why the daemon is about to hang up.
    Refused(String),
}

/// The message with its length in front.
pub(crate) fn frame(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut frame = postcard::to_extend(message, vec![0; 4]).map_err(invalid)?;
    let prefix = u32::try_from(frame.len() - 4).unwrap_or(u32::MAX).to_le_bytes();
    body_len(prefix)?;
    frame[..4].copy_from_slice(&prefix);
    Ok(frame)
}

pub(crate) fn receive<T: DeserializeOwned>(mut socket: impl Read) -> io::Result<T> {
    let mut prefix = [0; 4];
    socket.read_exact(&mut prefix)?;
    let mut body = vec![0; body_len(prefix)?];
    socket.read_exact(&mut body)?;
    parse(&body)
}

pub(crate) fn body_len(prefix: [u8; 4]) -> io::Result<usize> {
    match u32::from_le_bytes(prefix) as usize {
        len @ ..=MAX_MESSAGE_BYTES => Ok(len),
        len => Err(invalid(format!("a message of {len} bytes is over the limit of 16 MiB"))),
    }
}

pub(crate) fn parse<T: DeserializeOwned>(body: &[u8]) -> io::Result<T> {
    postcard::from_bytes(body).map_err(|error| invalid(format!("a malformed message: {error}")))
}

pub(crate) fn invalid(reason: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.to_string())
}
