//! Finds the events in a text: an array, a document with `traceEvents`, or one after another.
//!
//! Any of them may stop short. After a bad event it looks for the next object that has `ph`.

use super::{TraceEventReader, members::Members};
use crate::import::{
    Intake, ReadError, foreign,
    json::{
        Break, JsonCursor, MAX_VALUE_BYTES,
        repair::{self, JsonFault, Repaired},
    },
};

const MAX_REMEMBERED_KEYS: usize = 64;
/// An object with one of these is no event, but a document of events or of samples.
const DOCUMENT_KEYS: [&str; 2] = ["traceEvents", "stackFrames"];
/// How far into a bad object to look for a sign that it was meant as an event.
const HINT_BYTES: usize = 256;

/// What the events are inside of.
#[derive(Clone, Copy, PartialEq)]
enum Container {
    Nothing,
    Array,
    Document,
}

struct Scanner<'a, 'b> {
    cursor: &'a mut JsonCursor<'b>,
    reader: &'a mut TraceEventReader,
    intake: &'a mut Intake,
    container: Container,
    /// It has met something bad, and has found no event since.
    is_lost: bool,
    /// While lost, the last byte passed over, spaces aside. It hints at whether an object is an event.
    previous_byte: u8,
    is_trace: bool,
    /// The keys of the first object that was no event, which say what else the text may be.
    first_keys: Option<Vec<String>>,
}

/// The error says that the text is something else.
pub(super) fn scan(
    cursor: &mut JsonCursor,
    reader: &mut TraceEventReader,
    intake: &mut Intake,
) -> Result<(), ReadError> {
    if cursor.peek_past(|byte| byte.is_ascii_whitespace()).is_err() {
        return Err(ReadError::Empty);
    }
    let rejected_before = intake.tally.rejected;
    let mut scanner = Scanner {
        cursor,
        reader,
        intake,
        container: Container::Nothing,
        is_lost: false,
        previous_byte: 0,
        is_trace: false,
        first_keys: None,
    };
    while let Some(byte) = scanner.cursor.peek() {
        scanner.step(byte);
    }
    let tally = &mut scanner.intake.tally;
    if !scanner.is_trace && tally.rejected > rejected_before {
        return Err(foreign::describe_json(&scanner.first_keys.unwrap_or_default()));
    }
    let end = scanner.cursor.offset();
    match scanner.container {
        _ if scanner.is_lost => {}
        Container::Document => tally.cut(end, "the document is never closed"),
        // The format allows this, so that a writer need not know when it will end.
        Container::Array if scanner.intake.live_clock.is_none() => {
            tally.warn(end, "the array is never closed, so its writer may have been stopped");
        }
        _ => {}
    }
    Ok(())
}

impl Scanner<'_, '_> {
    #[inline]
    fn step(&mut self, byte: u8) {
        match (byte, self.container) {
            (b'{', _) => return self.object(),
            (b' ' | b'\t', _) => {}
            _ if self.is_lost => self.previous_byte = byte,
            (b']', Container::Document) => {
                self.cursor.advance(1);
                return self.document_members();
            }
            (b'[', Container::Nothing) => self.begin_trace(Container::Array),
            (b']', _) => self.container = Container::Nothing,
            // A file that was cut may be padded with NULs, or end in Ctrl-Z.
            (b'\r' | b'\n' | b',' | b'[' | 0 | 0x1a, _) => {}
            _ => {
                self.is_lost = true;
                let rest = self.cursor.rest();
                let first = String::from_utf8_lossy(&rest[..rest.len().min(4)]).chars().next();
                let reason =
                    format!("it is not an object, but begins with {:?}", first.unwrap_or_default());
                self.intake.tally.reject(self.cursor.offset(), reason);
            }
        }
        self.cursor.advance(1);
    }

    fn begin_trace(&mut self, container: Container) {
        self.container = container;
        self.intake.facts.json_trace_count += 1;
    }

    #[inline]
    fn object(&mut self) {
        if self.is_lost {
            return self.awkward_object();
        }
        let mut members = Members::default();
        if members.read(self.cursor.rest_text()) && members.ph.is_some() {
            self.is_trace = true;
            self.reader.add_event(self.cursor.offset(), &members, self.intake);
            return self.cursor.advance(members.json.0.len());
        }
        self.awkward_object();
    }

    fn awkward_object(&mut self) {
        let (repaired, is_too_long) = loop {
            let rest = self.cursor.rest();
            let is_too_long = rest.len() >= MAX_VALUE_BYTES;
            match repair::repair_unless(&rest[..rest.len().min(MAX_VALUE_BYTES)], &DOCUMENT_KEYS) {
                Err(JsonFault::Cut) if !is_too_long && self.cursor.fill() => {}
                outcome => break (outcome, is_too_long),
            }
        };
        let offset = self.cursor.offset();
        let is_first = !self.is_trace && self.first_keys.is_none();
        match repaired {
            Ok(repaired) => self.repaired_object(&repaired),
            Err(JsonFault::Cut) if is_too_long && !is_first => self.bad_object(Break::TooLong),
            Err(JsonFault::Cut) if !is_too_long => {
                self.intake.tally.cut_offset.get_or_insert(offset);
                self.bad_object(Break::InputEnds);
            }
            Err(JsonFault::Bad(reason)) => self.bad_object(reason),
            Err(JsonFault::StopKey | JsonFault::Cut) => {
                self.cursor.advance(1);
                self.document_members();
                if !self.is_trace {
                    self.intake.tally.reject(offset, Break::TooLong);
                }
            }
        }
    }

    fn repaired_object(&mut self, repaired: &Repaired) {
        let offset = self.cursor.offset();
        let as_written = self.cursor.rest_text().get(..repaired.len).and_then(Members::parse);
        if let Some(members) = as_written.or_else(|| Members::parse(&repaired.json)) {
            let is_alert = members.other("alert").is_some() && !self.is_lost;
            if members.ph.is_some() || is_alert {
                self.is_lost = false;
                self.is_trace = true;
                self.reader.add_event(offset, &members, self.intake);
            } else {
                let keys = members
                    .others
                    .iter()
                    .take(MAX_REMEMBERED_KEYS)
                    .map(|(key, _)| key.text().into());
                self.first_keys.get_or_insert_with(|| keys.collect());
                // Writers end an array with `{}`, to be rid of their last comma.
                if (!self.is_lost || self.previous_byte == b'\n') && repaired.json != "{}" {
                    self.intake.tally.reject(offset, "it has no \"ph\"");
                }
            }
        }
        self.cursor.advance(repaired.len);
    }

    /// An object inside one that has been rejected is not counted again.
    fn bad_object(&mut self, reason: impl std::fmt::Display) {
        let rest = self.cursor.rest();
        let start = &rest[..rest.len().min(HINT_BYTES)];
        let line = start.split(|&byte| byte == b'\n').next().unwrap_or_default();
        let seems_event =
            self.previous_byte != b':' && memchr::memmem::find(line, b"\"ph\"").is_some();
        if !self.is_lost || seems_event || self.previous_byte == b'\n' {
            self.intake.tally.reject(self.cursor.offset(), reason);
        }
        self.is_trace |= seems_event;
        self.is_lost = true;
        self.previous_byte = b'{';
        self.cursor.advance(1);
    }

    /// Reads a document's members, of any size, up to its events or to its end.
    fn document_members(&mut self) {
        self.container = Container::Nothing;
        self.is_lost = false;
        let mut keys = Vec::new();
        match self.members_before_events(&mut keys) {
            Ok(()) => {}
            Err(Break::InputEnds) => {
                self.is_lost = true;
                self.intake.tally.cut(self.cursor.offset(), "the document is never closed");
            }
            Err(reason) => {
                self.is_lost = true;
                self.intake.tally.reject(self.cursor.offset(), reason);
            }
        }
        self.first_keys.get_or_insert(keys);
    }

    fn members_before_events(&mut self, keys: &mut Vec<String>) -> Result<(), Break> {
        while let Some(key) = self.cursor.next_key()? {
            self.is_trace |= DOCUMENT_KEYS.contains(&key.as_str());
            if key == "traceEvents" && self.cursor.enter(b'[')? {
                self.begin_trace(Container::Document);
                break;
            }
            self.reader.read_member(&key, self.cursor, self.intake)?;
            if keys.len() < MAX_REMEMBERED_KEYS {
                keys.push(key);
            }
        }
        Ok(())
    }
}
