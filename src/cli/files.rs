//! `convert` and `summary`: commands that read Trace Event JSON files.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{Result, Status, say, summary::SummaryArguments, table::escape, units};
use crate::{
    formats::{Format, json::Flavor, summary::Summary},
    recording::{Destination, Reach, TraceFile},
    sources::trace_event::{self, Archive, Origin, Tally},
    timeline::Parts,
};

const STDIN: &str = "-";

#[derive(Args)]
pub(super) struct Convert {
    /// Trace Event JSON, compressed or not; - is standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// The file to write: .json, .pftrace or .fxt, with or without .gz
    #[arg(short, long, value_name = "FILE")]
    output: String,
    /// With devtools, JSON shows async spans and counters in the Performance panel
    #[arg(long, value_parser = ["standard", "devtools"], default_value = "standard")]
    flavor: String,
}

#[derive(Args)]
pub(super) struct Summarise {
    /// Trace Event JSON, compressed or not; - is standard input
    input: PathBuf,
    /// The same as --summary json
    #[arg(long, conflicts_with = "summary")]
    json: bool,
    #[command(flatten)]
    summary: SummaryArguments,
}

impl Convert {
    pub fn run(self) -> Result {
        let flavor = if self.flavor == "devtools" { Flavor::DevTools } else { Flavor::Standard };
        let destination = Destination::new(&self.output, Path::new("."), Reach::Anywhere, flavor)?;
        if flavor == Flavor::DevTools && !matches!(destination.encoding.format, Format::Json(_)) {
            say("Notice: The DevTools flavour applies only to JSON");
        }
        if !destination.path.parent().is_some_and(Path::is_dir) {
            return Err(format!("cannot write {}: its folder does not exist", self.output).into());
        }
        if let Some(input) =
            self.inputs.iter().find(|it| it.canonicalize().is_ok_and(|it| it == destination.path))
        {
            return Err(format!("{} is an input; write to another file", input.display()).into());
        }
        let (archive, total) = read(&self.inputs)?;
        let (path, file) = (destination.path.clone(), TraceFile::create(destination)?);
        let (size, notices) = replay(archive, "Writing", |parts| file.write(parts))??;
        notices.iter().for_each(|notice| say(format_args!("Notice: {notice}")));
        let (size, events) = (units::size(size), total.accepted);
        let rejected = if total.rejected > 0 {
            format!(", and {} left out", total.rejected)
        } else {
            String::new()
        };
        say(format_args!("Wrote {}: {size}, {events} events{rejected}", path.display()));
        Ok(())
    }
}

impl Summarise {
    pub fn run(self) -> Result<Status> {
        let arguments = self.summary.printed(self.json);
        arguments.check_file()?;
        let (archive, total) = read(&[self.input])?;
        let mut summary = Summary::default();
        let last =
            replay(archive, "Summing", |parts| parts.inspect(|part| summary.add(part)).last())?;
        let is_whole = total.rejected == 0
            && !total.admits_losses
            && last.as_ref().is_some_and(|it| !it.has_losses());
        last.iter().flat_map(|it| &it.notices).for_each(|it| say(format_args!("Notice: {it}")));
        let tables = summary.into_tables();
        let verdicts = arguments.judge(&tables.spans, is_whole);
        arguments.print(&tables, &verdicts, true)
    }
}

/// It shows only on a terminal.
fn progress(what: &str, bytes: Option<u64>) -> ProgressBar {
    let (bar, template) = match bytes {
        Some(bytes) => (ProgressBar::new(bytes), "{msg} {wide_bar} {percent}%"),
        None => (ProgressBar::no_length(), "{msg} {bytes}"),
    };
    let style = ProgressStyle::with_template(template).unwrap_or(ProgressStyle::default_bar());
    bar.with_style(style).with_message(what.to_owned()).with_finish(ProgressFinish::AndClear)
}

fn read(inputs: &[PathBuf]) -> Result<(Archive, Tally)> {
    let (mut archive, mut total) = (Archive::new(Origin::File), Tally::default());
    for path in inputs {
        let name = if path == STDIN { "standard input".into() } else { path.display().to_string() };
        let cannot = |reason: &dyn ToString| format!("cannot read {name}: {}", reason.to_string());
        let (input, bytes) = open(path).map_err(|error| cannot(&error))?;
        archive.begin_trace(
            &path
                .file_name()
                .filter(|_| path != STDIN)
                .map_or("stdin".into(), |it| it.to_string_lossy()),
        );
        let tally =
            archive.read(progress(&format!("Reading {}", escape(&name)), bytes).wrap_read(input));
        let tally = tally.map_err(|reason| cannot(&reason))?;

        let more = (tally.more_warnings > 0).then(|| format!("and {} more", tally.more_warnings));
        let none = (tally.accepted == 0).then(|| "it has no events".into());
        for warning in tally.warnings.into_iter().chain(more).chain(none) {
            say(format_args!("Warning: {name}: {warning}"));
        }
        if tally.accepted == 0 && tally.rejected > 0 {
            return Err(cannot(&"none of its events is usable").into());
        }
        (total.accepted, total.rejected) =
            (total.accepted + tally.accepted, total.rejected + tally.rejected);
        total.admits_losses |= tally.admits_losses;
    }
    Ok((archive, total))
}

/// With its size, if that is known.
fn open(path: &Path) -> io::Result<(Box<dyn Read>, Option<u64>)> {
    if path == STDIN {
        return Ok((Box::new(io::stdin().lock()), None));
    }
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    Ok((Box::new(file), metadata.is_file().then_some(metadata.len())))
}

fn replay<R>(archive: Archive, what: &str, consume: impl FnOnce(Parts) -> R) -> io::Result<R> {
    let sorted = archive.sort()?;
    let bar = progress(what, Some(sorted.bytes()));
    trace_event::replay(sorted, move |bytes| bar.inc(bytes), consume)
}
