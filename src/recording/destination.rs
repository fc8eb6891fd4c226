//! Where a client may have a file written, and under which names.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use super::error::{ErrorKind, RecordingError, Result};
use crate::{
    formats::{Encoding, json::Flavor},
    real_path::{MAX_PATH_BYTES, resolve},
};

/// How far a client's paths may lead.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum AllowedPaths {
    OutputFolder,
    Anywhere,
}

#[derive(Clone, Debug)]
pub(crate) struct Destination {
    /// Unless it is held, this is absolute and has no links, so that two spellings of a file are equal.
    pub path: PathBuf,
    pub encoding: Encoding,
    /// The path is then only what the client calls the file, and means nothing here.
    pub is_held: bool,
    /// The user did not choose the name, so a trace that has it is renamed and not replaced.
    pub keeps_previous: bool,
    stem: String,
    extensions: String,
    output_folder: Option<PathBuf>,
}

impl Destination {
    /// A relative `file` is in the output folder. Nothing is touched.
    pub fn new(file: &str, folder: &Path, allowed: AllowedPaths, flavor: Flavor) -> Result<Self> {
        let describe = |error| refusal(format!("Cannot write {file:?}: {error}"));
        let folder = resolve(folder).map_err(describe)?;
        let path = resolve(&folder.join(file)).map_err(describe)?;
        check_allowed(&path, &folder, allowed)?;
        if fs::metadata(&path).is_ok_and(|metadata| !metadata.is_file()) {
            return Err(refusal(format!("{} is there already, and is not a file", path.display())));
        }
        Self::with_path(path, Some(folder), flavor)
    }

    /// For a file that the server holds until a client reads it.
    pub(super) fn held(file: &str, flavor: Flavor) -> Result<Self> {
        if file.len() > MAX_PATH_BYTES {
            return Err(refusal(format!("A path may have {MAX_PATH_BYTES} bytes")));
        }
        Self::with_path(file.into(), None, flavor)
    }

    fn with_path(path: PathBuf, output_folder: Option<PathBuf>, flavor: Flavor) -> Result<Self> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let (encoding, stem) = Encoding::of_file(&name, flavor)
            .ok_or_else(|| refusal(format!("{name:?} must end in {}", Encoding::EXTENSIONS)))?;
        let extensions = name[stem.len()..].into();
        let stem = stem.into();
        Ok(Self {
            path,
            encoding,
            is_held: output_folder.is_none(),
            keeps_previous: false,
            stem,
            extensions,
            output_folder,
        })
    }

    /// Says whether another client may have a file written beside this one.
    pub(super) fn check_allowed(&self, allowed: AllowedPaths) -> Result<()> {
        self.output_folder
            .as_ref()
            .map_or(Ok(()), |folder| check_allowed(&self.path, folder, allowed))
    }

    /// A snapshot is made long after its recording's path was checked, and a link that has been put
    /// in the way since could lead anywhere.
    pub(super) fn check_has_no_links(&self) -> io::Result<()> {
        match self.path.parent() {
            Some(folder) if resolve(folder)? != folder => {
                Err(io::Error::other("one of its folders has been replaced by a link"))
            }
            _ => Ok(()),
        }
    }

    /// The output folder, if the file is directly in it. No other folder is made when it is missing.
    pub(super) fn folder_to_make(&self) -> Option<&Path> {
        self.output_folder.as_deref().filter(|&folder| self.path.parent() == Some(folder))
    }

    /// Where the trace before the latest goes: `trace.previous.fxt` for `trace.fxt`.
    pub fn previous(path: &Path) -> PathBuf {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let stem = Encoding::of_file(&name, Flavor::Standard).map_or(&*name, |(_, stem)| stem);
        path.with_file_name(format!("{stem}.previous{}", &name[stem.len()..]))
    }

    /// `trace.json` becomes `trace.LABEL.json`, which opens in the same programs.
    pub fn labelled(&self, label: &str) -> Self {
        let stem = format!("{}.{label}", self.stem);
        Self {
            path: self.path.with_file_name(format!("{stem}{}", self.extensions)),
            stem,
            ..self.clone()
        }
    }
}

/// Both paths must be [resolved](resolve).
fn check_allowed(path: &Path, output_folder: &Path, allowed: AllowedPaths) -> Result<()> {
    let is_inside = path.parent().is_some_and(|parent| parent.starts_with(output_folder));
    if is_inside || allowed == AllowedPaths::Anywhere {
        return Ok(());
    }
    Err(refusal(format!(
        "{path:?} is outside the output folder, {}, which TCP clients may not leave",
        output_folder.display()
    )))
}

fn refusal(message: String) -> RecordingError {
    ErrorKind::RecordingStart.because(message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_previous_trace_keeps_its_whole_name() {
        let previous = Destination::previous(Path::new("my.app.json.gz"));
        assert_eq!(previous, Path::new("my.app.previous.json.gz"));
    }
}
