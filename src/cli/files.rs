//! `convert` and `summary`: commands that read trace files.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::mpsc,
    thread,
};

use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{Result, Status, say, summary::SummaryArguments, table::escape, units};
use crate::{
    analysis::summary::Summary,
    formats::{Format, json::Flavor},
    import::{self, Archive},
    model::{EventOrder, Loss, Parts, Trace},
    recording::{AllowedPaths, Destination, TraceFile},
};

const STDIN: &str = "-";

#[derive(Args)]
pub(super) struct Convert {
    /// Trace Event JSON, .pftrace, .fxt, OTLP or .cpuprofile, compressed or not; - is standard input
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
    /// Trace Event JSON, .pftrace, .fxt, OTLP or .cpuprofile, compressed or not; - is standard input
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
        let destination =
            Destination::new(&self.output, Path::new("."), AllowedPaths::Anywhere, flavor)?;
        if flavor == Flavor::DevTools && !matches!(destination.encoding.format, Format::Json(_)) {
            say("Notice: The DevTools flavour applies only to JSON");
        }
        if !destination.path.parent().is_some_and(Path::is_dir) {
            return Err(format!("cannot write {}: its folder does not exist", self.output).into());
        }
        if let Some(input) = self
            .inputs
            .iter()
            .find(|input| input.canonicalize().is_ok_and(|path| path == destination.path))
        {
            return Err(format!("{} is an input; write to another file", input.display()).into());
        }
        let mut archive = match destination.encoding.format {
            Format::Json(Flavor::DevTools) => Archive::for_possible_page(),
            _ => Archive::default(),
        };
        let mut rejected = 0;
        for input in &self.inputs {
            rejected += read(input, &mut archive)?;
        }
        let path = destination.path.clone();
        let encoding = destination.encoding;
        let mut file = TraceFile::create(destination)?;
        let written = play(archive, "Writing", |parts| encoding.write(parts, &mut file));
        let trace = match written.flatten() {
            Ok(trace) => trace,
            Err(error) => return Err(file.give_up(&error).into()),
        };
        let size = units::size(file.finish(true)?.size);
        say_notices(&trace);
        let events = trace.event_count;
        let left_out =
            if rejected > 0 { format!(", and {rejected} left out") } else { String::new() };
        say(format_args!("Wrote {}: {size}, {events} events{left_out}", path.display()));
        Ok(())
    }
}

impl Summarise {
    pub fn run(self) -> Result<Status> {
        let arguments = self.summary.printed(self.json);
        arguments.check_file()?;
        let mut archive = Archive::default();
        read(&self.input, &mut archive)?;
        let mut summary = Summary::new(EventOrder::ByStart);
        let last_part =
            play(archive, "Summing", |parts| parts.inspect(|part| summary.add(part)).last())?;
        let trace = last_part.unwrap_or_default();
        say_notices(&trace);
        let tables = summary.into_tables();
        let verdicts = arguments.judge(&tables, trace.is_complete());
        arguments.print(&tables, trace.is_complete(), &verdicts, true)
    }
}

fn say_notices(trace: &Trace) {
    trace.notices.iter().for_each(|notice| say(format_args!("Notice: {notice}")));
    let mut losses = trace.losses.clone();
    Loss::merge_processes(&mut losses);
    for Loss { cause, category, count, .. } in losses.iter().filter(|loss| loss.count > 0) {
        let category =
            if category.is_empty() { String::new() } else { format!(" of category {category:?}") };
        say(format_args!("Lost {count}{category}. {}", cause.explanation()));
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

/// Returns how many of the file's events had to be left out.
fn read(path: &Path, archive: &mut Archive) -> Result<u64> {
    let name = if path == STDIN { "standard input".into() } else { path.display().to_string() };
    let cannot = |reason: &dyn ToString| format!("cannot read {name}: {}", reason.to_string());
    let (input, bytes) = open(path).map_err(|error| cannot(&error))?;
    let input = progress(&format!("Reading {}", escape(&name)), bytes).wrap_read(input);
    let file_name = path.file_name().filter(|_| path != STDIN);
    let label = file_name.map_or("stdin".into(), |file_name| file_name.to_string_lossy());
    let tally = import::files::read(&label, input, archive).map_err(|reason| cannot(&reason))?;

    let more = (tally.more_warnings > 0).then(|| format!("and {} more", tally.more_warnings));
    let none = (tally.accepted == 0).then(|| "it has no events".into());
    for warning in tally.warnings.into_iter().chain(more).chain(none) {
        say(format_args!("Warning: {name}: {warning}"));
    }
    if tally.accepted == 0 && tally.rejected > 0 {
        return Err(cannot(&"none of its events is usable").into());
    }
    Ok(tally.rejected)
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

/// Gives `consume` the trace's parts, which another thread makes meanwhile. If they cannot all be
/// made, the last that it gets is marked unfinished, and the result is an error.
fn play<R>(archive: Archive, what: &str, consume: impl FnOnce(Parts) -> R) -> io::Result<R> {
    const QUEUED_PARTS: usize = 4;
    let mut playback = archive.play()?;
    let bar = progress(what, Some(playback.item_count));
    let (sender, parts) = mpsc::sync_channel(QUEUED_PARTS);
    let send_parts = move || {
        while let Some(part) =
            playback.next_part().inspect_err(|_| _ = sender.send(Trace::default()))?
        {
            bar.set_position(playback.played_count);
            if sender.send(part).is_err() {
                break;
            }
        }
        io::Result::Ok(())
    };
    let player = thread::Builder::new().spawn(send_parts)?;
    let result = consume(&mut parts.into_iter());
    player.join().map_err(|_| io::Error::other("the reader failed"))??;
    Ok(result)
}
