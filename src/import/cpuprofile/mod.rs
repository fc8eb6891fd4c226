//! A `.cpuprofile`, as `node --cpu-prof` and DevTools save it.

use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use tempfile::SpooledTempFile;

use super::{
    Intake, ReadError,
    input::{self, PlainInput},
    json::{Break, Json, JsonCursor},
    v8::{ImportedProfile, ProfileTimeline},
};

const MAX_LIST_BYTES_IN_MEMORY: usize = 8 << 20;

pub(super) fn recognise(input: &PlainInput) -> bool {
    let keys = JsonCursor::first_keys(&input.head_text());
    let has = |wanted: &str| keys.iter().any(|key| key == wanted);
    let is_other = has("traceEvents") || has("stackFrames") || has("ph") || has("snapshot");
    !is_other && (has("nodes") || has("timeDeltas") || has("startTime") && has("samples"))
}

/// Its members may come in any order, so the two long lists are kept until all are known.
pub(super) fn read(input: PlainInput, intake: &mut Intake) -> Result<(), ReadError> {
    let thread = intake.names.thread("", "", "main")?;
    let mut profile = ImportedProfile::new(thread, 0);
    let mut end_ns = None;
    let mut has_samples = false;
    let mut nodes = Numbers::new();
    let mut deltas_ns = Numbers::new();
    let mut cursor = JsonCursor::new(input::decode(input.bytes));
    let outcome = cursor.each_member(|cursor, key| match key {
        "nodes" => cursor.each_element(|cursor| {
            let offset = cursor.offset();
            let node = cursor.take()?.map_err(|error| format!("a node is damaged: {error}").into());
            if let Err(reason) =
                node.and_then(|node| profile.add_node(&node, 0, &mut intake.stacks))
            {
                intake.tally.reject(offset, reason);
            }
            Ok(())
        }),
        "samples" => {
            has_samples = true;
            nodes.read(cursor, |node| node.text().trim_end_matches(".0").parse().ok())
        }
        "timeDeltas" => deltas_ns.read(cursor, |delta| delta.nanoseconds()),
        "startTime" => take_time(cursor).map(|ns| profile.time_ns = ns),
        "endTime" => take_time(cursor).map(|ns| end_ns = Some(ns)),
        _ => cursor.skip_value(),
    });
    let offset = cursor.offset();
    let is_whole = outcome.is_ok();
    if let Err(reason) = outcome {
        intake.tally.cut(offset, reason);
    } else if cursor.peek_past(|byte| byte.is_ascii_whitespace()).is_ok() {
        intake.tally.cut(offset, "more follows the profile");
    }
    cursor.finish(&mut intake.tally);
    if is_whole && !has_samples {
        return Err(ReadError::NoSamples);
    }
    if is_whole && nodes.count != deltas_ns.count {
        return Err(ReadError::UnevenProfile);
    }

    let mut deltas_ns = deltas_ns.into_values().map_err(ReadError::TemporaryFile)?;
    let mut last_delta_ns = 0;
    let mut timeline = ProfileTimeline::default();
    for node in nodes.into_values().map_err(ReadError::TemporaryFile)? {
        // Where the file is cut inside the times, the samples go on at the last rate known.
        last_delta_ns =
            deltas_ns.next().unwrap_or(Ok(last_delta_ns)).map_err(ReadError::TemporaryFile)?;
        let node = node.map_err(ReadError::TemporaryFile)?.cast_unsigned();
        let added = profile.add_sample(
            offset,
            (node, [0; 2]),
            last_delta_ns,
            &mut timeline,
            &mut intake.stacks,
        );
        intake.tally.count(offset, added);
    }
    if is_whole {
        profile.describe(end_ns, &mut timeline);
    }
    timeline.flush(intake).map_err(ReadError::TemporaryFile)
}

fn take_time(cursor: &mut JsonCursor) -> Result<i64, Break> {
    Json(cursor.take_text()?).nanoseconds().ok_or(Break::NotJson)
}

/// A list of any length.
struct Numbers {
    file: io::Result<BufWriter<SpooledTempFile>>,
    count: u64,
}

impl Numbers {
    fn new() -> Self {
        Self {
            file: Ok(BufWriter::new(tempfile::spooled_tempfile(MAX_LIST_BYTES_IN_MEMORY))),
            count: 0,
        }
    }

    fn read(
        &mut self,
        cursor: &mut JsonCursor,
        parse: impl Fn(Json) -> Option<i64>,
    ) -> Result<(), Break> {
        cursor.each_element(|cursor| {
            let number = parse(Json(cursor.take_text()?)).ok_or(Break::NotJson)?;
            self.count += 1;
            if let Ok(file) = &mut self.file
                && let Err(error) = file.write_all(&number.to_ne_bytes())
            {
                self.file = Err(error);
            }
            Ok(())
        })
    }

    fn into_values(self) -> io::Result<impl Iterator<Item = io::Result<i64>>> {
        let mut file = self.file?.into_inner()?;
        file.rewind()?;
        let mut file = BufReader::new(file);
        Ok((0..self.count).map(move |_| {
            let mut bytes = [0; 8];
            file.read_exact(&mut bytes).map(|()| i64::from_ne_bytes(bytes))
        }))
    }
}
