//! Finds the events in a text: an array, a document with `traceEvents`, or one after another.
//!
//! Any of them may stop short. After a bad event it looks for the next object that has `ph`.

use std::io::{self, Read};

use super::{
    input::Input,
    kinds,
    members::{Members, Places},
    repair::{self, Fault},
    tally::Tally,
};

pub(crate) const MAX_EVENT_BYTES: usize = 16 << 20;
const READ_BYTES: usize = 256 << 10;
/// With this much in the buffer, an event is seldom cut by its end.
const MARGIN_BYTES: usize = 8 << 10;
/// Members of a document that hold data, as opposed to describing it.
const UNREAD_MEMBERS: [&str; 3] = ["samples", "stackFrames", "systemTraceEvents"];

pub(super) struct Found<'a> {
    pub offset: u64,
    pub members: &'a Members<'a>,
}

pub(super) struct Scanner<'a> {
    input: Option<Input<'a>>,
    buffer: Vec<u8>,
    at: usize,
    /// Where the buffer begins in the input.
    base: u64,
    tally: &'a mut Tally,
    is_lost: bool,
    /// While lost: the last byte passed over, spaces aside. It hints at whether an object is an event.
    previous: u8,
    has_events: bool,
    is_in_document: bool,
    first_keys: Option<Vec<String>>,
    places: Places,
}

type Take<'a> = &'a mut dyn FnMut(Found, &mut Tally) -> io::Result<()>;

/// The inner error says that the input is something else.
pub(super) fn scan<'a>(
    input: Input<'a>,
    tally: &'a mut Tally,
    take: Take,
) -> io::Result<Result<(), String>> {
    let (buffer, at, base, is_lost, has_events, is_in_document, first_keys, places) =
        Default::default();
    let input = Some(input);
    let mut scanner = Scanner {
        input,
        buffer,
        at,
        base,
        tally,
        is_lost,
        previous: 0,
        has_events,
        is_in_document,
        first_keys,
        places,
    };
    let mut is_blank = true;
    while let Some(byte) = scanner.peek() {
        is_blank &= byte.is_ascii_whitespace() || !byte.is_ascii();
        scanner.step(byte, take)?;
    }
    Ok(match scanner.first_keys {
        _ if is_blank => Err("it is empty".into()),
        keys if !scanner.has_events && scanner.tally.rejected > 0 => {
            Err(kinds::other_json(&keys.unwrap_or_default()))
        }
        _ => Ok(()),
    })
}

impl Scanner<'_> {
    fn offset(&self) -> u64 {
        self.base + self.at as u64
    }

    /// Returns whether it got more.
    fn fill(&mut self) -> bool {
        let Some(input) = &mut self.input else { return false };
        self.buffer.drain(..self.at);
        (self.base, self.at) = (self.base + self.at as u64, 0);
        let (had, wanted) = (self.buffer.len(), READ_BYTES.max(self.buffer.len()));
        match input.take(wanted as u64).read_to_end(&mut self.buffer) {
            Ok(len) if len == wanted => {}
            Ok(_) => self.input = None,
            Err(error) => {
                self.input = None;
                self.tally.rejected += 1;
                let end = self.base + self.buffer.len() as u64;
                self.tally.warn(end, format_args!("the rest cannot be read: {error}"));
            }
        }
        self.buffer.len() > had
    }

    #[inline]
    fn peek(&mut self) -> Option<u8> {
        if self.buffer.len() - self.at < MARGIN_BYTES {
            self.fill();
        }
        self.buffer.get(self.at).copied()
    }

    fn next_byte(&mut self) -> Option<u8> {
        self.peek().inspect(|_| self.at += 1)
    }

    fn step(&mut self, byte: u8, take: Take) -> io::Result<()> {
        match byte {
            b'{' => return self.object(take),
            b' ' | b'\t' => {}
            _ if self.is_lost => self.previous = byte,
            b']' if self.is_in_document => {
                self.at += 1;
                self.skip_members();
                return Ok(());
            }
            // With the bytes of a byte order mark, and the padding of a file that was cut.
            b'\r' | b'\n' | b',' | b'[' | b']' | 0xef | 0xbb | 0xbf | 0 | 0x1a => {}
            _ => {
                self.is_lost = true;
                self.tally.reject(self.offset(), "it is not an object");
            }
        }
        self.at += 1;
        Ok(())
    }

    #[inline]
    fn object(&mut self, take: Take) -> io::Result<()> {
        if !self.is_lost
            && let Some(members @ Members { ph: Some(_), .. }) =
                Members::parse(&self.buffer[self.at..], &mut self.places)
        {
            let found = Found { offset: self.offset(), members: &members };
            (self.at, self.has_events) = (self.at + members.json.0.len(), true);
            return take(found, self.tally);
        }
        self.awkward_object(take)
    }

    fn awkward_object(&mut self, take: Take) -> io::Result<()> {
        let offset = self.offset();
        let (repaired, is_too_long) = loop {
            let rest = &self.buffer[self.at..];
            let is_too_long = rest.len() >= MAX_EVENT_BYTES;
            match repair::repair(&rest[..rest.len().min(MAX_EVENT_BYTES)]) {
                Err(Fault::Cut) if !is_too_long && self.fill() => {}
                outcome => break (outcome, is_too_long),
            }
        };
        let is_first = !self.has_events && self.first_keys.is_none();
        let reason = match repaired {
            Ok(repaired) => {
                let parsed =
                    Members::parse(&self.buffer[self.at..][..repaired.len], &mut self.places)
                        .or_else(|| Members::parse(repaired.json.as_bytes(), &mut self.places));
                self.at += repaired.len;
                let Some(members) = parsed else { return Ok(()) };
                let is_event =
                    members.ph.is_some() || members.other("alert").is_some() && !self.is_lost;
                if is_event {
                    (self.is_lost, self.has_events) = (false, true);
                    if repaired.has_stray_bytes {
                        self.tally.warn(offset, "read bytes that are not UTF-8 as Latin-1");
                    }
                    return take(Found { offset, members: &members }, self.tally);
                }
                let keys = || members.others.iter().map(|(key, _)| key.text().into()).collect();
                self.first_keys.get_or_insert_with(keys);
                // Writers end an array with `{}`, to be rid of their last comma.
                if (!self.is_lost || self.previous == b'\n') && repaired.json != "{}" {
                    self.tally.reject(offset, "it has no \"ph\"");
                }
                return Ok(());
            }
            Err(Fault::Cut) if is_too_long && !is_first => "it is over the limit of 16 MiB",
            Err(Fault::Cut) if !is_too_long => "the input ends inside it",
            Err(Fault::Bad(reason)) => reason,
            Err(Fault::Document | Fault::Cut) => {
                self.at += 1;
                self.skip_members();
                if !self.has_events {
                    self.tally.reject(offset, "it is over the limit of 16 MiB");
                }
                return Ok(());
            }
        };
        let start = &self.buffer[self.at..self.buffer.len().min(self.at + 256)];
        let line = start.split(|&byte| byte == b'\n').next().unwrap_or_default();
        let seems_event = self.previous != b':' && line.windows(4).any(|it| it == b"\"ph\"");
        if !self.is_lost || seems_event || self.previous == b'\n' {
            self.tally.reject(offset, reason);
        }
        self.previous = b'{';
        (self.at, self.is_lost) = (self.at + 1, true);
        self.has_events |= seems_event;
        Ok(())
    }

    /// Passes over a document's members, of any size, to its events or to its end.
    fn skip_members(&mut self) {
        let (mut depth, mut key, mut keys) = (0u64, String::new(), Vec::new());
        let (mut is_value, mut value_len) = (false, 0u64);
        (self.is_in_document, self.is_lost) = (false, false);
        while let Some(byte) = self.next_byte() {
            value_len += u64::from(is_value && !byte.is_ascii_whitespace());
            match byte {
                b'"' | b'\'' => {
                    let text = self.skip_text(byte);
                    value_len += if is_value { text.len() as u64 } else { 0 };
                    key = if is_value { key } else { text };
                }
                b':' if depth == 0 => (is_value, value_len) = (true, 0),
                b'[' if depth == 0 && key == "traceEvents" => {
                    (self.is_in_document, self.has_events) = (true, true);
                    return;
                }
                b'{' | b'[' => depth += 1,
                b',' | b'}' if depth == 0 => {
                    if key == "traceEvents" && value_len > "null,".len() as u64 {
                        self.tally.reject(self.offset(), "\"traceEvents\" is not an array");
                    }
                    self.has_events |= key == "traceEvents";
                    if UNREAD_MEMBERS.contains(&key.as_str()) && value_len > "null,".len() as u64 {
                        self.tally.warn(self.offset(), format_args!("{key:?} is not read"));
                    }
                    keys.extend((keys.len() < 64).then(|| std::mem::take(&mut key)));
                    (is_value, key) = (false, String::new());
                    if byte == b'}' {
                        break;
                    }
                }
                b'}' | b']' => depth = depth.saturating_sub(1),
                _ if !is_value && byte.is_ascii_alphabetic() && key.len() < 64 => {
                    key.push(byte.into())
                }
                _ => {}
            }
        }
        self.first_keys.get_or_insert(keys);
    }

    /// Returns its start.
    fn skip_text(&mut self, quote: u8) -> String {
        let mut start = String::new();
        while let Some(byte) = self.next_byte().filter(|&byte| byte != quote) {
            if byte == b'\\' {
                self.next_byte();
            } else if start.len() < 64 {
                start.push(byte.into());
            }
        }
        start
    }
}
