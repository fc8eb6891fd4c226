//! Streaming writers for traces. None holds more than a small part of its output.

pub(crate) mod console;
pub(crate) mod json;
pub(crate) mod proto;

use std::io::{self, Write};

use flate2::{Compression, write::GzEncoder};

use crate::collector::Trace;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Format {
    Json(json::Flavor),
    Proto,
}

/// All that decides a file's bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Encoding {
    pub format: Format,
    pub gzip: bool,
}

impl Encoding {
    pub fn is_text(self) -> bool {
        matches!(self.format, Format::Json(_)) && !self.gzip
    }

    pub fn write(self, trace: &Trace, out: &mut dyn Write) -> io::Result<()> {
        if self.gzip {
            let mut gzip = GzEncoder::new(out, Compression::fast());
            Self { gzip: false, ..self }.write(trace, &mut gzip)?;
            return gzip.try_finish();
        }
        match self.format {
            Format::Json(flavor) => json::write_document(trace, flavor, out),
            Format::Proto => proto::write(trace, out),
        }
    }
}
