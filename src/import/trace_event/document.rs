//! The members of a document, apart from its events.

use std::mem;

use super::{TraceEventReader, members::Members};
use crate::{
    import::{
        Intake, Rejection,
        json::{Break, Json, JsonCursor},
    },
    schema::marks::JSON_KEY,
};

impl TraceEventReader {
    /// Reads or passes over the value that the cursor is at.
    pub(super) fn read_member(
        &mut self,
        key: &str,
        cursor: &mut JsonCursor,
        intake: &mut Intake,
    ) -> Result<(), Break> {
        let offset = cursor.offset();
        match key {
            "samples" => cursor.each_element(|cursor| {
                let offset = cursor.offset();
                let outcome = with_object(cursor.take_text()?, |sample| {
                    let [pid, tid] = sample.thread_ids()?;
                    self.samples.add(offset, sample, intake.names.thread("", &pid, &tid)?)
                });
                intake.tally.count(offset, outcome);
                Ok(())
            }),
            "stackFrames" => cursor.each_member(|cursor, id| {
                let offset = cursor.offset();
                if let Err(reason) = with_object(cursor.take_text()?, |frame| {
                    self.samples.add_frame(id, frame, intake)
                }) {
                    intake.tally.reject(offset, reason);
                }
                Ok(())
            }),
            "metadata" => cursor.each_member(|cursor, key| read_metadata(key, cursor, intake)),
            "baseTimeNanoseconds" => {
                let base_ns = Json(cursor.take_text()?).text().parse().ok();
                if base_ns.is_none() {
                    intake.tally.warn(
                        offset,
                        "\"baseTimeNanoseconds\" is not a whole number, and is not used",
                    );
                }
                let earlier_ns = mem::replace(&mut intake.facts.clock.unix_offset_ns, base_ns);
                intake.facts.has_several_time_origins |=
                    earlier_ns.is_some() && earlier_ns != base_ns;
                Ok(())
            }
            _ => {
                cursor.skip_value()?;
                let is_empty = cursor.offset() - offset <= " null".len() as u64;
                match key {
                    _ if is_empty => {}
                    "traceEvents" => intake.tally.reject(offset, "\"traceEvents\" is not an array"),
                    "systemTraceEvents" => {
                        intake.tally.warn(offset, format_args!("{key:?} is not read"))
                    }
                    _ => {}
                }
                Ok(())
            }
        }
    }
}

fn read_metadata(key: &str, cursor: &mut JsonCursor, intake: &mut Intake) -> Result<(), Break> {
    let offset = cursor.offset();
    match key {
        JSON_KEY => {
            if let Err(reason) = intake.add_manifest(cursor.take_text()?.as_bytes()) {
                intake.tally.reject(offset, reason);
            }
        }
        "clock-domain" => intake.facts.clock.domain = cursor.take()?.ok(),
        _ => cursor.skip_value()?,
    }
    Ok(())
}

fn with_object(
    text: &str,
    read: impl FnOnce(&Members) -> Result<(), Rejection>,
) -> Result<(), Rejection> {
    if let Some(members) = Members::parse(text) {
        return read(&members);
    }
    let repaired = Json::repaired(text).unwrap_or_default();
    read(&Members::parse(&repaired).ok_or("it is not an object")?)
}
