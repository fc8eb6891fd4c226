//! What a browser's keeper and the recorder say to each other. Each message is a frame as in
//! [`wire`](crate::probe::link::wire). The recorder sends the categories, and perhaps later one more byte.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};

use crate::probe::link::wire;

/// It asks for the trace of a browser that still runs.
pub(super) const TRACE_IS_WANTED: u8 = 0;

#[derive(Serialize, Deserialize)]
pub(crate) enum KeeperReport {
    /// The browser leads a process group. `ancestors` has the process that started it, and then that one's ancestors.
    Started {
        group: u32,
        ancestors: Vec<u32>,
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
