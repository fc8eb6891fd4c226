//! Reads trace files for the commands that take them, and says what was wrong with each.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
    sync::mpsc,
};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{Result, say, table::escape};
use crate::{
    analysis::summary::{Summary, Tables},
    bounded::pipeline,
    import::{self, Archive, Playback},
    model::{EventOrder, Loss, Parts, Trace},
    recording::{FinishedFile, TraceFile},
};

const STDIN: &str = "-";

/// A bar shows only on a terminal.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Progress {
    Shown,
    /// The command has a bar of its own.
    Hidden,
}

impl Progress {
    pub fn bar(self, what: &str, length: Option<u64>) -> ProgressBar {
        let (bar, template) = match length {
            _ if self == Self::Hidden => return ProgressBar::hidden(),
            Some(length) => (ProgressBar::new(length), "{msg} {wide_bar} {percent}%"),
            None => (ProgressBar::no_length(), "{msg} {bytes}"),
        };
        let style = ProgressStyle::with_template(template).unwrap_or(ProgressStyle::default_bar());
        bar.with_style(style).with_message(what.to_owned()).with_finish(ProgressFinish::AndClear)
    }
}

/// Adds a file to an archive. Returns how many of its events had to be left out.
pub(super) fn read_into(archive: &mut Archive, path: &Path, progress: Progress) -> Result<u64> {
    let name = if path == STDIN { "standard input".into() } else { path.display().to_string() };
    let cannot = |reason: &dyn ToString| format!("cannot read {name}: {}", reason.to_string());
    let (input, bytes) = open(path).map_err(|error| cannot(&error))?;
    let input = progress.bar(&format!("Reading {}", escape(&name)), bytes).wrap_read(input);
    let file_name = if path == STDIN { None } else { path.file_name() };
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

/// A trace that has been read and sorted. It can be played any number of times.
pub(super) struct SortedTrace {
    playback: Playback,
    progress: Progress,
}

impl SortedTrace {
    pub fn new(archive: Archive, progress: Progress) -> io::Result<Self> {
        Ok(Self { playback: archive.play()?, progress })
    }

    pub fn read(path: &Path, progress: Progress) -> Result<Self> {
        let mut archive = Archive::default();
        read_into(&mut archive, path, progress)?;
        Ok(Self::new(archive, progress)?)
    }

    pub fn event_count(&self) -> u64 {
        self.playback.item_count
    }

    /// The whole trace, in memory.
    pub fn load(&mut self) -> io::Result<Trace> {
        let mut producers = Vec::new();
        let last =
            self.for_each_part("Loading", |part| producers.extend_from_slice(&part.producers))?;
        Ok(Trace { producers, ..last })
    }

    /// Also returns the last part, which has the losses and the notices.
    pub fn summarise(&mut self) -> io::Result<(Tables, Trace)> {
        let mut summary = Summary::new(EventOrder::ByStart);
        let trace = self.for_each_part("Summing", |part| summary.add(part))?;
        Ok((summary.into_tables(), trace))
    }

    /// Returns the last part, and what became of the file.
    pub fn write_to(&mut self, mut file: TraceFile) -> Result<(Trace, FinishedFile)> {
        let encoding = file.destination.encoding;
        match self.play("Writing", |parts| encoding.write(parts, &mut file)).flatten() {
            Ok(last_part) => Ok((last_part, file.finish(self.event_count() == 0)?)),
            Err(error) => Err(file.give_up(&error).into()),
        }
    }

    /// Returns the last part, which has the losses and the notices.
    pub fn for_each_part(&mut self, what: &str, visit: impl FnMut(&Trace)) -> io::Result<Trace> {
        Ok(self.play(what, |parts| parts.inspect(visit).last())?.unwrap_or_default())
    }

    /// Gives `consume` the trace's parts, which another thread makes meanwhile. If they cannot all
    /// be made, the last that it gets is marked unfinished, and the result is an error.
    pub fn play<R>(&mut self, what: &str, consume: impl FnOnce(Parts) -> R) -> io::Result<R> {
        const QUEUED_PARTS: usize = 4;
        let playback = &mut self.playback;
        playback.rewind()?;
        let bar = self.progress.bar(what, Some(playback.item_count));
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
        let consume_parts = move || consume(&mut parts.into_iter());
        let (result, sent) = pipeline::in_parallel(consume_parts, send_parts)?;
        sent.map(|()| result)
    }
}

pub(super) fn say_notices(trace: &Trace) {
    for notice in &trace.notices {
        say(format_args!("Notice: {notice}"));
    }
}

pub(super) fn say_notices_and_losses(trace: &Trace) {
    say_notices(trace);
    for line in &describe_losses(trace) {
        say(line);
    }
}

/// One sentence for each cause and category.
pub(super) fn describe_losses(trace: &Trace) -> Vec<String> {
    let mut losses = trace.losses.clone();
    Loss::merge_processes(&mut losses);
    let describe = |Loss { cause, category, count, .. }: &Loss| {
        let category =
            if category.is_empty() { String::new() } else { format!(" of category {category:?}") };
        format!("Lost {count}{category}. {}", cause.explanation())
    };
    losses.iter().filter(|loss| loss.count > 0).map(describe).collect()
}
