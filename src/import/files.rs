//! The formats that files are read in. Each is found by its content, never by its name.

use std::io::Read;

use super::{
    Archive, Intake, ReadError, Tally, cpuprofile,
    error::MERGE_ADVICE,
    facts::Facts,
    foreign, fxt,
    input::{self, PlainInput},
    otlp, perfetto, trace_event,
};

/// Says whether an input is in the format.
type Recognise = fn(&PlainInput) -> bool;
/// Gives all of an input's events to the intake. The error says why it has none to give.
type ReadFormat = fn(PlainInput, &mut Intake) -> Result<(), ReadError>;

/// The first that recognises an input reads it.
const FORMATS: [(Recognise, ReadFormat); 6] = [
    (fxt::recognise, fxt::read),
    (otlp::protobuf_file::recognise, otlp::protobuf_file::read),
    (perfetto::recognise, perfetto::read),
    (otlp::json_file::recognise, otlp::json_file::read),
    (cpuprofile::recognise, cpuprofile::read),
    (trace_event::recognise, trace_event::read),
];

/// Adds a file to an archive. `name` labels the processes that have no name of their own.
pub(crate) fn read(
    name: &str,
    bytes: impl Read,
    archive: &mut Archive,
) -> Result<Tally, ReadError> {
    let mut input = input::decompress(bytes)?;
    if otlp::compressed_file::recognise(&input) {
        input = input::decompress(otlp::compressed_file::without_lengths(input.bytes))?;
    }
    let format = FORMATS.iter().find(|(recognise, _)| recognise(&input));
    let (_, parse) = format.ok_or_else(|| foreign::describe(&input))?;
    archive.begin_input(name);
    parse(input, archive.intake())?;
    check_joined_traces(name, &mut archive.intake().facts)?;
    Ok(archive.end_input()?)
}

/// Files that were joined end to end may be the parts of one run, or runs that only seem to share
/// their threads. Spans of separate runs would then be taken for one another's children.
fn check_joined_traces(name: &str, facts: &mut Facts) -> Result<(), ReadError> {
    if facts.has_several_time_origins {
        return Err(ReadError::SeveralTimeOrigins);
    }
    let trace_count = facts.json_trace_count.max(facts.manifests.len());
    if trace_count > 1 {
        facts.notices.push(format!(
            "{name} is {trace_count} traces end to end, and they are read as parts of one run, \
             with the same threads and clock; {MERGE_ADVICE}"
        ));
    }
    Ok(())
}
