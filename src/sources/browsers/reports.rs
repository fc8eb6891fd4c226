//! What a browser's keeper and the recorder say to each other. Each message is a frame as in
//! [`wire`](crate::probe::link::wire). The recorder sends the categories, and later shuts its side down to ask for
//! the trace of a browser that still runs.

use std::io::{self, Read, Write};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::probe::link::wire;

#[derive(Serialize, Deserialize)]
pub(crate) enum Report {
    /// The browser leads a process group. `launchers` has the process that started it, and then that one's ancestors.
    Started {
        group: u32,
        launchers: Vec<u32>,
    },
    /// Some more of a trace file. A browser has several, which are numbered, if its test traces it too.
    Bytes {
        file: u32,
        bytes: Vec<u8>,
    },
    /// The picture is a JPEG in base64.
    Screenshot {
        ns: u64,
        picture: String,
    },
    /// Playwright is taking its own trace.
    PlaywrightTraces,
    /// Why some of the trace is missing.
    Lost(String),
    Finished,
}

pub(crate) fn send(mut socket: impl Write, message: &impl Serialize) -> io::Result<()> {
    socket.write_all(&wire::frame(message)?)
}

pub(crate) fn receive<T: DeserializeOwned>(mut socket: impl Read) -> io::Result<T> {
    let mut prefix = [0; 4];
    socket.read_exact(&mut prefix)?;
    let mut body = vec![0; wire::body_len(prefix)?];
    socket.read_exact(&mut body)?;
    wire::parse(&body)
}
