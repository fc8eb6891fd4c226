//! A file of OTLP's JSON: one request, or one on each line.

use serde::de::DeserializeOwned;

use super::pending::Pending;
use crate::import::{
    Intake,
    input::{self, Input},
    json::{Break, Cursor},
};

/// Protobuf's JSON allows either case. Tempo and the protocol's early versions have the other names.
const RESOURCE_LISTS: [&str; 3] = ["resourceSpans", "resource_spans", "batches"];
const SCOPE_LISTS: [&str; 3] = ["scopeSpans", "scope_spans", "instrumentationLibrarySpans"];
/// The Collector may write these to the same file.
const OTHER_SIGNALS: [&str; 2] = ["resourceMetrics", "resourceLogs"];

pub(in crate::import) fn recognise(input: &Input) -> bool {
    let keys = Cursor::first_keys(&input.head_text());
    keys.iter()
        .any(|key| RESOURCE_LISTS.contains(&key.as_str()) || OTHER_SIGNALS.contains(&key.as_str()))
}

pub(in crate::import) fn read(input: Input, intake: &mut Intake) -> Result<(), String> {
    intake.facts.clock.unix_offset_ns = Some(0);
    let mut cursor = Cursor::new(input::decode(input.bytes));
    let mut is_in_array = cursor.enter(b'[').unwrap_or(false);
    while let Ok(byte) = cursor.peek_past(|byte| byte.is_ascii_whitespace() || byte == b',') {
        let outcome = match byte {
            b'{' => read_request(&mut cursor, intake),
            b']' if std::mem::take(&mut is_in_array) => cursor.enter(b']').map(drop),
            _ => Err(Break::NotJson),
        };
        if let Err(reason) = outcome {
            let offset = cursor.offset();
            if skip_to_next_request(&mut cursor).is_ok() {
                intake.tally.reject(offset, "its line is cut short, or is not JSON");
            } else {
                intake.tally.cut(offset, reason);
            }
        }
    }
    if is_in_array && intake.tally.cut_offset.is_none() {
        intake.tally.cut(cursor.offset(), "the array is never closed");
    }
    cursor.finish(&mut intake.tally);
    Ok(())
}

/// Finds the next line that begins with a brace.
fn skip_to_next_request(cursor: &mut Cursor) -> Result<(), Break> {
    loop {
        cursor.peek_past(|byte| byte != b'\n')?;
        if cursor.peek_past(|byte| byte == b'\n')? == b'{' {
            return Ok(());
        }
    }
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
        _ => skip_other_member(cursor, key),
    })
}

fn read_scope(
    cursor: &mut Cursor,
    pending: &mut Pending,
    intake: &mut Intake,
) -> Result<(), Break> {
    pending.begin_scope();
    cursor.each_member(|cursor, key| match key {
        "scope" | "instrumentationLibrary" => {
            take(cursor, intake).map(|scope| pending.set_scope(scope.unwrap_or_default()))
        }
        "spans" => cursor.each_element(|cursor| {
            let offset = cursor.offset();
            if let Some(span) = take(cursor, intake)? {
                pending.add_span(offset, span, intake);
            }
            Ok(())
        }),
        _ => skip_other_member(cursor, key),
    })
}

/// A request's own member here shows that a line was cut short, and has run into the next.
fn skip_other_member(cursor: &mut Cursor, key: &str) -> Result<(), Break> {
    if RESOURCE_LISTS.contains(&key) { Err(Break::NotJson) } else { cursor.skip_value() }
}

/// A value that is not a `T` is counted as left out.
fn take<T: DeserializeOwned>(cursor: &mut Cursor, intake: &mut Intake) -> Result<Option<T>, Break> {
    let offset = cursor.offset();
    Ok(cursor.take()?.unwrap_or_else(|error| {
        intake.tally.reject(offset, error);
        None
    }))
}
