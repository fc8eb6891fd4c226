//! Reads trace files for the commands that take them, and says what was wrong with each.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use foldhash::HashSet;

use super::{Result, escape, progress::ProgressBars, say};
use crate::{
    import::{self, Archive, Tally},
    table::Table,
};

pub(super) const STDIN: &str = "-";

/// Pools the files in one table.
pub(super) fn read_table(files: &[PathBuf], progress: ProgressBars) -> Result<Table> {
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
pub(super) fn read_into(
    archive: &mut Archive,
    path: &Path,
    progress: ProgressBars,
) -> Result<Tally> {
    let name = if path == STDIN { "standard input".into() } else { path.display().to_string() };
    let cannot = |reason: &dyn ToString| format!("cannot read {name}: {}", reason.to_string());
    let (input, bytes) = open(path).map_err(|error| cannot(&error))?;
    let input = progress.bar(&format!("Reading {}", escape::text(&name)), bytes).wrap_read(input);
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
