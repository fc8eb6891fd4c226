//! A file of OTLP's JSON: one request, an array of them, or one on each line.

use std::io::{self, BufRead, BufReader, Read};

use serde::de::DeserializeOwned;

use super::{pending::Pending, request::List};
use crate::import::{
    Intake,
    input::{self, Input},
    json::{Break, Cursor},
};

const BUFFER_BYTES: usize = 1 << 20;
const RESOURCE_LISTS: &[&str] = List::Resources.json_keys();
const SCOPE_LISTS: &[&str] = List::Scopes.json_keys();
/// The Collector may write these to the same file.
const OTHER_SIGNALS: [&str; 2] = ["resourceMetrics", "resourceLogs"];

pub(in crate::import) fn recognise(input: &Input) -> bool {
    let keys = Cursor::first_keys(&input.head_text());
    keys.iter()
        .any(|key| RESOURCE_LISTS.contains(&key.as_str()) || OTHER_SIGNALS.contains(&key.as_str()))
}

pub(in crate::import) fn read(input: Input, intake: &mut Intake) -> Result<(), String> {
    intake.facts.clock.unix_offset_ns = Some(0);
    let mut text = BufReader::with_capacity(BUFFER_BYTES, input::decode(input.bytes));
    let mut offset = 0;
    let mut is_in_array = false;
    loop {
        let mut has_next = false;
        let piece =
            UpToNextRequest { text: &mut text, is_at_line_start: false, has_next: &mut has_next };
        let mut cursor = Cursor::starting_at(offset, Box::new(piece));
        let outcome = read_requests(&mut cursor, &mut is_in_array, intake);
        let broken_offset = cursor.offset();
        _ = cursor.peek_past(|_| true);
        offset = cursor.offset();
        cursor.finish(&mut intake.tally);
        match outcome {
            Err(_) if has_next => {
                intake.tally.reject(broken_offset, "its line is cut short, or is not JSON")
            }
            Err(reason) => intake.tally.cut(broken_offset, reason),
            Ok(()) if is_in_array && !has_next => {
                intake.tally.cut(offset, "the array is never closed")
            }
            Ok(()) => {}
        }
        if !has_next {
            return Ok(());
        }
    }
}

/// Ends before a line that begins a request, so that a line which was cut short costs only itself.
struct UpToNextRequest<'a, R> {
    text: &'a mut R,
    is_at_line_start: bool,
    has_next: &'a mut bool,
}

impl<R: BufRead> Read for UpToNextRequest<'_, R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let ahead = self.text.fill_buf()?;
        let first_key = ahead.strip_prefix(b"{\"").filter(|_| self.is_at_line_start);
        let mut request_keys = RESOURCE_LISTS.iter().chain(&OTHER_SIGNALS);
        if first_key.is_some_and(|text| request_keys.any(|key| text.starts_with(key.as_bytes()))) {
            *self.has_next = true;
            return Ok(0);
        }
        let ahead = &ahead[..ahead.len().min(out.len())];
        let line = &ahead[..memchr::memchr(b'\n', ahead).map_or(ahead.len(), |at| at + 1)];
        out[..line.len()].copy_from_slice(line);
        self.is_at_line_start = line.ends_with(b"\n");
        let len = line.len();
        self.text.consume(len);
        Ok(len)
    }
}

fn read_requests(
    cursor: &mut Cursor,
    is_in_array: &mut bool,
    intake: &mut Intake,
) -> Result<(), Break> {
    while let Ok(byte) = cursor.peek_past(|byte| byte.is_ascii_whitespace() || byte == b',') {
        match byte {
            b'{' => read_request(cursor, intake)?,
            b'[' | b']' => {
                *is_in_array = byte == b'[';
                cursor.advance(1);
            }
            _ => return Err(Break::NotJson),
        }
    }
    Ok(())
}

fn read_request(cursor: &mut Cursor, intake: &mut Intake) -> Result<(), Break> {
    cursor.each_member(|cursor, key| {
        if !RESOURCE_LISTS.contains(&key) {
            return cursor.skip_value();
        }
        cursor.each_element(|cursor| {
            let mut pending = Pending::default();
            let outcome = read_resource(cursor, &mut pending, intake);
            pending.flush(intake);
            outcome
        })
    })
}

fn read_resource(
    cursor: &mut Cursor,
    pending: &mut Pending,
    intake: &mut Intake,
) -> Result<(), Break> {
    cursor.each_member(|cursor, key| match key {
        "resource" => {
            take(cursor, intake).map(|resource| pending.resource = resource.unwrap_or_default())
        }
        _ if SCOPE_LISTS.contains(&key) => {
            cursor.each_element(|cursor| read_scope(cursor, pending, intake))
        }
        _ => cursor.skip_value(),
    })
}

fn read_scope(
    cursor: &mut Cursor,
    pending: &mut Pending,
    intake: &mut Intake,
) -> Result<(), Break> {
    pending.begin_scope();
    cursor.each_member(|cursor, key| match key {
        "scope" | "instrumentationLibrary" | "instrumentation_library" => {
            take(cursor, intake).map(|scope| pending.set_scope(scope.unwrap_or_default()))
        }
        "spans" => cursor.each_element(|cursor| {
            let offset = cursor.offset();
            if let Some(span) = take(cursor, intake)? {
                pending.add_span(offset, span, intake);
            }
            Ok(())
        }),
        _ => cursor.skip_value(),
    })
}

/// A value that is not a `T` is counted as left out.
fn take<T: DeserializeOwned>(cursor: &mut Cursor, intake: &mut Intake) -> Result<Option<T>, Break> {
    let offset = cursor.offset();
    Ok(cursor.take()?.unwrap_or_else(|error| {
        intake.tally.reject(offset, error);
        None
    }))
}
