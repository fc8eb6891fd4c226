//! Streaming writers for traces. Only a CPU profile, which is one reply, is held whole.

pub(crate) mod console;
pub(crate) mod cpu_profile;
mod drawing;
pub(crate) mod fxt;
pub(crate) mod gzip;
pub(crate) mod json;
mod output;
pub(crate) mod proto;

use std::io;

pub(crate) use self::output::Output;
use self::{gzip::Gzip, json::Flavor};
use crate::model::{Parts, Trace};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Format {
    Json(Flavor),
    Proto,
    Fxt,
}

/// What to say if a flavour was asked for in vain. An export has no format.
pub(crate) fn flavor_notice(flavor: Flavor, format: Option<Format>) -> Option<&'static str> {
    let is_in_vain = flavor == Flavor::DevTools && !matches!(format, Some(Format::Json(_)));
    is_in_vain.then_some("The DevTools flavour applies only to JSON")
}

/// All that decides a file's bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Encoding {
    pub format: Format,
    pub gzip: bool,
}

impl Encoding {
    pub const EXTENSIONS: &str = ".json, .pftrace or .fxt, with or without .gz";

    /// The encoding that a file's name asks for, and the name without its extensions.
    pub fn of_file(name: &str, flavor: Flavor) -> Option<(Self, &str)> {
        let (rest, last) = name.rsplit_once('.')?;
        let gzip = last.eq_ignore_ascii_case("gz");
        let (stem, extension) = if gzip { rest.rsplit_once('.')? } else { (rest, last) };
        let format = match extension.to_ascii_lowercase().as_str() {
            "json" => Format::Json(flavor),
            "pftrace" | "perfetto-trace" => Format::Proto,
            "fxt" => Format::Fxt,
            _ => return None,
        };
        Some((Self { format, gzip }, stem))
    }

    pub fn is_text(self) -> bool {
        matches!(self.format, Format::Json(_)) && !self.gzip
    }

    /// Returns the last part, without its events and with any notice of the format's own.
    pub fn write(self, parts: Parts, out: &mut dyn Output) -> io::Result<Trace> {
        if self.gzip {
            let mut gzip = Gzip::new(out);
            let last = Self { gzip: false, ..self }.write(parts, &mut gzip)?;
            return gzip.finish().map(|()| last);
        }
        match self.format {
            Format::Json(flavor) => json::write_document(parts, flavor, out),
            Format::Proto => proto::write(parts, out),
            Format::Fxt => fxt::write(parts, out),
        }
    }
}
