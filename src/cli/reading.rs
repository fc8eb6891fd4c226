//! Reads trace files for the commands that take them, and says what was wrong with each.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
    sync::mpsc,
    thread,
};

use foldhash::HashSet;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{Result, say, table::escape};
use crate::{
    import::{self, Archive, Playback, Tally},
    model::{Loss, Parts, Trace},
    recording::{FinishedFile, TraceFile},
    table::Table,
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

/// The files that these paths name. A folder stands for all that is in it and its folders, in order of
/// their names, apart from what is hidden.
pub(super) fn list_files(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        add_files(path, &mut files)?;
    }
    Ok(files)
}

fn add_files(path: &Path, files: &mut Vec<PathBuf>) -> Result {
    if !path.is_dir() {
        files.push(path.into());
        return Ok(());
    }
    let entries = fs::read_dir(path).and_then(|entries| entries.collect::<io::Result<Vec<_>>>());
    let mut entries =
        entries.map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    if entries.is_empty() {
        return Err(format!("the folder {} has no traces", path.display()).into());
    }
    entries.sort_by_cached_key(|entry| natural_order(entry.file_name().as_encoded_bytes()));
    entries.iter().try_for_each(|entry| add_files(&entry.path(), files))
}

/// A key by which `run2` comes before `run10`.
fn natural_order(name: &[u8]) -> Vec<(usize, Vec<u8>)> {
    let pieces = name.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    pieces
        .map(|piece| {
            (if piece[0].is_ascii_digit() { piece.len() } else { usize::MAX }, piece.to_vec())
        })
        .collect()
}

/// Pools the files in one table.
pub(super) fn read_table(files: &[PathBuf], progress: Progress) -> Result<Table> {
    let mut seen = HashSet::default();
    if let Some(again) =
        files.iter().find(|file| !seen.insert(file.canonicalize().unwrap_or(file.into())))
    {
        return Err(format!("{} is given twice, and would count twice", again.display()).into());
    }
    let mut archive = Archive::for_table();
    for file in files {
        // The other shards could pass a budget without it.
        if read_into(&mut archive, file, progress)?.accepted == 0 && files.len() > 1 {
            return Err(
                format!("{} is empty; leave it out if that is right", file.display()).into()
            );
        }
    }
    let mut table = archive.into_table()?;
    // Shards often have one name in folders of their own.
    if table.inputs.iter().map(|input| &input.name).collect::<HashSet<_>>().len() < files.len() {
        for (input, file) in table.inputs.iter_mut().zip(files) {
            input.name = file.display().to_string();
        }
    }
    Ok(table)
}

/// Adds a file to an archive, and gives its warnings.
pub(super) fn read_into(archive: &mut Archive, path: &Path, progress: Progress) -> Result<Tally> {
    let name = if path == STDIN { "standard input".into() } else { path.display().to_string() };
    let cannot = |reason: &dyn ToString| format!("cannot read {name}: {}", reason.to_string());
    let (input, bytes) = open(path).map_err(|error| cannot(&error))?;
    let input = progress.bar(&format!("Reading {}", escape(&name)), bytes).wrap_read(input);
    let file_name = if path == STDIN { None } else { path.file_name() };
    let label = file_name.map_or("stdin".into(), |file_name| file_name.to_string_lossy());
    let tally = import::files::read(&label, input, archive).map_err(|reason| cannot(&reason))?;

    let more = (tally.more_warnings > 0).then(|| format!("and {} more", tally.more_warnings));
    let none = (tally.accepted == 0).then(|| "it has no events".into());
    for warning in tally.warnings.iter().cloned().chain(more).chain(none) {
        say(format_args!("Warning: {name}: {warning}"));
    }
    if tally.accepted == 0 && tally.rejected > 0 {
        return Err(cannot(&"none of its events is usable").into());
    }
    Ok(tally)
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
        let mut playback = archive.play()?;
        playback.link_requests()?;
        Ok(Self { playback, progress })
    }

    pub fn event_count(&self) -> u64 {
        self.playback.item_count
    }

    /// The whole trace, in memory.
    pub fn load(&mut self) -> io::Result<Trace> {
        let mut producers = Vec::new();
        let keep_events = |part: &Trace| producers.extend_from_slice(&part.producers);
        let last = self.play("Loading", |parts| parts.inspect(keep_events).last())?;
        Ok(Trace { producers, ..last.unwrap_or_default() })
    }

    /// Returns the last part, and what became of the file.
    pub fn write_to(&mut self, mut file: TraceFile) -> Result<(Trace, FinishedFile)> {
        let encoding = file.destination.encoding;
        match self.play("Writing", |parts| encoding.write(parts, &mut file)).flatten() {
            Ok(last_part) => Ok((last_part, file.finish(self.event_count() == 0)?)),
            Err(error) => Err(file.give_up(&error).into()),
        }
    }

    /// Gives `consume` the trace's parts, which another thread makes meanwhile. If they cannot all
    /// be made, the last that it gets is marked unfinished, and the result is an error.
    fn play<R>(&mut self, what: &str, consume: impl FnOnce(Parts) -> R) -> io::Result<R> {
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
        thread::scope(|scope| {
            let sender = thread::Builder::new().spawn_scoped(scope, send_parts)?;
            let result = consume(&mut parts.into_iter());
            sender.join().map_err(|_| io::Error::other("the reader failed"))?.map(|()| result)
        })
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
