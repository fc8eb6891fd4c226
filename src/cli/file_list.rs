//! Finds the traces in the files and folders that a command is given.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use super::Result;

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
    visible_entries(path, |_| true)?.iter().try_for_each(|entry| add_files(entry, files))
}

/// The wanted entries of a folder that are not hidden, in order of their names. There must be one.
pub(super) fn visible_entries(folder: &Path, is_wanted: fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).and_then(|entries| entries.collect::<io::Result<Vec<_>>>());
    let mut entries =
        entries.map_err(|error| format!("cannot read {}: {error}", folder.display()))?;
    entries.retain(|entry| {
        !entry.file_name().as_encoded_bytes().starts_with(b".") && is_wanted(&entry.path())
    });
    if entries.is_empty() {
        return Err(format!("the folder {} has no traces", folder.display()).into());
    }
    entries.sort_by_cached_key(|entry| natural_order(entry.file_name().as_encoded_bytes()));
    Ok(entries.iter().map(fs::DirEntry::path).collect())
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
