//! Trace Event JSON, as tools really write it: from files, from scripts and from browsers.

mod document;
mod events;
mod members;
mod samples;
mod scanner;

use self::samples::PendingSamples;
use super::{Bytes, Intake, ReadError, json::JsonCursor, v8::ProfileEvents};
#[cfg(ingest)]
use super::{
    foreign,
    input::{self, PlainInput},
};
use crate::model::Fields;

#[cfg(ingest)]
pub(super) fn recognise(input: &PlainInput) -> bool {
    let text = input.head_text();
    let start = text.trim_start();
    // A NUL here is a sign of an encoding that is not read. Spaces may go on beyond the head.
    let is_json = start.starts_with(['{', '[']) && !start[1..].starts_with('\0');
    is_json || start.is_empty()
}

#[cfg(feature = "cli")]
pub(super) fn read(input: PlainInput, intake: &mut Intake) -> Result<(), ReadError> {
    let mut reader = TraceEventReader::default();
    reader.read(input::decode(input.bytes), intake)?;
    reader.flush(intake)
}

/// Gives a message as UTF-8 that may be Trace Event JSON, or says what it looks like.
#[cfg(ingest)]
pub(crate) fn open<'a>(message: impl std::io::Read + 'a) -> Result<Bytes<'a>, ReadError> {
    let input = input::decompress(message)?;
    if recognise(&input) { Ok(input::decode(input.bytes)) } else { Err(foreign::describe(&input)) }
}

/// Reads one trace, which may come as several texts.
#[derive(Default)]
pub(crate) struct TraceEventReader {
    /// Whether an event that cannot be understood is passed on as its text, and is no loss.
    keeps_unreadable: bool,
    profiles: ProfileEvents,
    samples: PendingSamples,
    fields: Fields,
}

impl TraceEventReader {
    pub fn for_browser() -> Self {
        Self { keeps_unreadable: true, ..Self::default() }
    }

    /// The error says that the text is something else.
    pub fn read(&mut self, text: Bytes, intake: &mut Intake) -> Result<(), ReadError> {
        let mut cursor = JsonCursor::new(text);
        let outcome = scanner::scan(&mut cursor, self, intake);
        cursor.finish(&mut intake.tally);
        outcome
    }

    /// Gives the intake the samples, which are held back until their stacks are sure to be known.
    pub fn flush(&mut self, intake: &mut Intake) -> Result<(), ReadError> {
        self.profiles.flush(intake)?;
        Ok(self.samples.flush(intake)?)
    }
}
