//! A file of OTLP's JSON: one request, an array of them, or one on each line. A reply of
//! Jaeger's or Tempo's API has a request as one of its members.

use std::io::{self, BufRead, BufReader, Read};

use serde::de::DeserializeOwned;

use super::{
    lists::{ListSearch, MessageList},
    pending::Pending,
};
use crate::import::{
    Intake, ReadError,
    input::{self, PlainInput},
    json::{Break, JsonCursor},
};

const BUFFER_BYTES: usize = 1 << 20;
const RESOURCE_LISTS: &[&str] = MessageList::Resources.json_keys();
/// The Collector may write these to the same file.
const OTHER_SIGNALS: [&str; 2] = ["resourceMetrics", "resourceLogs"];
/// The members in which Jaeger and Tempo put a request.
const WRAPPERS: [&str; 2] = ["result", "trace"];
const PARTIAL_NOTICE: &str = "The server that gave these spans says that they are only a part";

pub(in crate::import) fn recognise(input: &PlainInput) -> bool {
    let head = input.head_text();
    let mut cursor = JsonCursor::new(Box::new(head.as_bytes()));
    let mut has_list = false;
    let mut visit = |cursor: &mut JsonCursor, key: &str| {
        has_list |= RESOURCE_LISTS.contains(&key) || OTHER_SIGNALS.contains(&key);
        cursor.skip_value()
    };
    // The head may end anywhere, so an error here means nothing.
    _ = cursor.enter(b'[');
    _ = cursor.each_member(|cursor, key| {
        if WRAPPERS.contains(&key) { cursor.each_member(&mut visit) } else { visit(cursor, key) }
    });
    has_list
}

pub(in crate::import) fn read(input: PlainInput, intake: &mut Intake) -> Result<(), ReadError> {
    intake.facts.clock.unix_offset_ns = Some(0);
    let mut text = BufReader::with_capacity(BUFFER_BYTES, input::decode(input.bytes));
    let mut offset = 0;
    let mut is_in_array = false;
    loop {
        let mut has_next = false;
        let piece =
            UpToNextRequest { text: &mut text, is_at_line_start: false, has_next: &mut has_next };
        let mut cursor = JsonCursor::starting_at(offset, Box::new(piece));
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
        let first_key = if self.is_at_line_start { ahead.strip_prefix(b"{\"") } else { None };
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
    cursor: &mut JsonCursor,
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

fn read_request(cursor: &mut JsonCursor, intake: &mut Intake) -> Result<(), Break> {
    cursor.each_member(|cursor, key| match key {
        _ if WRAPPERS.contains(&key) => {
            cursor.each_member(|cursor, key| read_request_member(cursor, key, intake))
        }
        // Jaeger ends its reply with an error if it fails midway, and Tempo has a status.
        "error" | "status" => {
            let text = cursor.take_text()?;
            let is_partial = match key {
                "error" => text.starts_with('{'),
                _ => text == "\"PARTIAL\"",
            };
            if is_partial {
                intake.facts.note_upstream_losses(1, PARTIAL_NOTICE);
            }
            Ok(())
        }
        _ => read_request_member(cursor, key, intake),
    })
}

fn read_request_member(
    cursor: &mut JsonCursor,
    key: &str,
    intake: &mut Intake,
) -> Result<(), Break> {
    if !RESOURCE_LISTS.contains(&key) {
        return cursor.skip_value();
    }
    each_message(cursor, intake, |cursor, intake| {
        let mut pending = Pending::default();
        let outcome = read_resource(cursor, &mut pending, intake);
        pending.flush(intake);
        outcome
    })
}

fn read_resource(
    cursor: &mut JsonCursor,
    pending: &mut Pending,
    intake: &mut Intake,
) -> Result<(), Break> {
    let mut search = ListSearch::new(MessageList::Scopes);
    cursor.each_member(|cursor, key| match key {
        "resource" => {
            take(cursor, intake).map(|resource| pending.resource = resource.unwrap_or_default())
        }
        _ => search_member(cursor, key, &mut search, intake, |cursor, intake| {
            read_scope(cursor, pending, intake)
        }),
    })?;
    finish_search(search, intake);
    Ok(())
}

fn read_scope(
    cursor: &mut JsonCursor,
    pending: &mut Pending,
    intake: &mut Intake,
) -> Result<(), Break> {
    pending.begin_scope();
    let mut search = ListSearch::new(MessageList::Spans);
    cursor.each_member(|cursor, key| match key {
        // `ScopeHead` has these spellings too, for a request that is in memory.
        "scope" | "instrumentationLibrary" | "instrumentation_library" => {
            take(cursor, intake).map(|scope| pending.set_scope(scope.unwrap_or_default()))
        }
        _ => search_member(cursor, key, &mut search, intake, |cursor, intake| {
            let offset = cursor.offset();
            if let Some(span) = take(cursor, intake)? {
                pending.add_span(offset, span, intake);
            }
            Ok(())
        }),
    })?;
    finish_search(search, intake);
    Ok(())
}

/// Visits the messages of the member `key` if it is the expected list, and otherwise skips it.
fn search_member(
    cursor: &mut JsonCursor,
    key: &str,
    search: &mut ListSearch<u64>,
    intake: &mut Intake,
    mut visit: impl FnMut(&mut JsonCursor, &mut Intake) -> Result<(), Break>,
) -> Result<(), Break> {
    if search.is_expected(key) {
        each_message(cursor, intake, |cursor, intake| {
            search.note_list(key, cursor.offset());
            visit(cursor, intake)
        })
    } else {
        cursor.each_element(|cursor| {
            search.note_list(key, cursor.offset());
            cursor.skip_value()
        })
    }
}

fn finish_search(search: ListSearch<u64>, intake: &mut Intake) {
    if let Err((offset, wrong_list)) = search.finish() {
        intake.tally.reject(offset, wrong_list);
    }
}

/// Goes through a list of objects. Anything else but `null` is counted as left out, as is such an element.
fn each_message(
    cursor: &mut JsonCursor,
    intake: &mut Intake,
    mut visit: impl FnMut(&mut JsonCursor, &mut Intake) -> Result<(), Break>,
) -> Result<(), Break> {
    if !matches!(first_byte(cursor)?, b'[' | b'n') {
        intake.tally.reject(cursor.offset(), "it is not a list");
    }
    cursor.each_element(|cursor| {
        if first_byte(cursor)? == b'{' {
            return visit(cursor, intake);
        }
        intake.tally.reject(cursor.offset(), "it is not an object");
        cursor.skip_value()
    })
}

fn first_byte(cursor: &mut JsonCursor) -> Result<u8, Break> {
    cursor.peek_past(|byte| byte.is_ascii_whitespace())
}

/// A value that is not a `T` is counted as left out.
fn take<T: DeserializeOwned>(
    cursor: &mut JsonCursor,
    intake: &mut Intake,
) -> Result<Option<T>, Break> {
    let offset = cursor.offset();
    Ok(cursor.take()?.unwrap_or_else(|error| {
        intake.tally.reject(offset, error);
        None
    }))
}
