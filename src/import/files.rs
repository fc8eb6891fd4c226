//! The formats that files are read in. Each is found by its content, never by its name.

use std::io::Read;

use super::{
    Archive, Intake, Tally, cpuprofile, foreign, fxt,
    input::{self, Input},
    otlp, perfetto, trace_event,
};

/// Says whether an input is in the format.
type Recognise = fn(&Input) -> bool;
/// Gives all of an input's events to the intake. The error says why it has none to give.
type Parse = fn(Input, &mut Intake) -> Result<(), String>;

/// The first that recognises an input reads it.
const FORMATS: [(Recognise, Parse); 6] = [
    (fxt::recognise, fxt::read),
    (otlp::protobuf_file::recognise, otlp::protobuf_file::read),
    (perfetto::recognise, perfetto::read),
    (otlp::json_file::recognise, otlp::json_file::read),
    (cpuprofile::recognise, cpuprofile::read),
    (trace_event::recognise, trace_event::read),
];

/// Adds a file to an archive. `name` labels the processes that have no name of their own.
pub(crate) fn read(name: &str, bytes: impl Read, archive: &mut Archive) -> Result<Tally, String> {
    let input = input::decompress(bytes)?;
    let format = FORMATS.iter().find(|(recognise, _)| recognise(&input));
    let (_, parse) = format.ok_or_else(|| foreign::describe(&input))?;
    archive.begin_input(name);
    parse(input, archive.intake())?;
    archive.end_input().map_err(|error| error.to_string())
}
