//! Writes the files that a server without an output folder holds for its client.

use std::{
    env,
    io::{Seek, Write},
    path::Path,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use tempfile::{NamedTempFile, TempPath};

use super::client::ServerClient;
use crate::{
    cli::Result,
    formats::{Output, json::Flavor},
    recording::{AllowedPaths, Destination, RecordingError, TraceFile},
    server::api::recording::{DiscardFile, FileReport, ReadFile},
};

/// A copy of a held file, which may still be growing.
pub(super) struct Download {
    held_file_id: u64,
    file: TraceFile,
}

impl Download {
    pub fn new(held_file_id: u64, destination: Destination) -> Result<Self> {
        Ok(Self { held_file_id, file: TraceFile::create(destination)? })
    }

    /// Copies some of what is new. Returns whether that was all.
    pub fn advance(&mut self, client: &mut ServerClient) -> Result<bool> {
        let piece =
            client.call(&ReadFile { held_file_id: self.held_file_id, offset: self.file.size() })?;
        let bytes = BASE64_STANDARD.decode(piece.data)?;
        let ending = BASE64_STANDARD.decode(piece.ending.as_deref().unwrap_or_default())?;
        self.file.append(&bytes, &ending)?;
        Ok(piece.ending.is_some())
    }

    /// Copies the rest, and makes `report` tell of the copy. The server keeps the file unless that
    /// succeeds.
    pub fn finish(mut self, client: &mut ServerClient, report: &mut FileReport) -> Result {
        report.output_file = self.file.destination.path.display().to_string();
        report.held_file_id = None;
        loop {
            match self.advance(client) {
                Ok(true) => break,
                Ok(false) => {}
                Err(error) => return Err(self.give_up(&error).into()),
            }
        }
        let discard = DiscardFile { held_file_id: self.held_file_id };
        match &report.error {
            Some(error) => report.error = Some(self.give_up(error).message),
            None => report.earlier_file = self.file.finish(report.is_empty)?.earlier_file,
        }
        // The file is safe here, even if the server has gone by now.
        _ = client.call(&discard);
        Ok(())
    }

    /// Leaves what has been copied, and says where it is.
    pub fn give_up(self, reason: &dyn std::fmt::Display) -> RecordingError {
        self.file.give_up(reason)
    }
}

/// Copies a file that stays in the server's output folder to a temporary one here.
pub(super) fn copy(client: &mut ServerClient, report: &mut FileReport) -> Result<TempPath> {
    let held_file_id = report.held_copy_id.take().ok_or_else(|| {
        format!("the server has written {}, but cannot hand it over; run `cdp-trace summary` on it there", report.output_file)
    })?;
    let mut copy = NamedTempFile::with_prefix("cdp-trace-")?;
    loop {
        let piece = client.call(&ReadFile { held_file_id, offset: copy.stream_position()? })?;
        copy.write_all(&BASE64_STANDARD.decode(piece.data)?)?;
        if piece.ending.is_some() {
            _ = client.call(&DiscardFile { held_file_id });
            return Ok(copy.into_temp_path());
        }
    }
}

/// For a path that the user gave.
pub(super) fn destination(path: &Path) -> Result<Destination> {
    let name = path.to_str().ok_or_else(|| format!("{} is not valid UTF-8", path.display()))?;
    Ok(Destination::new(name, Path::new("."), AllowedPaths::Anywhere, Flavor::Standard)?)
}

/// If the server holds the file, writes it to `path`, or else where its recording was asked to.
pub(super) fn fetch(
    client: &mut ServerClient,
    report: &mut FileReport,
    path: Option<&Path>,
    is_snapshot: bool,
) -> Result {
    let Some(held_file_id) = report.held_file_id else { return Ok(()) };
    let destination = match path {
        Some(path) => destination(path)?,
        None if is_snapshot => unused(&within_working_folder(&report.output_file)?),
        None => {
            // The name may be the default, and whoever stops a recording need not know what it is.
            let mut destination = within_working_folder(&report.output_file)?;
            destination.keeps_previous = true;
            destination
        }
    };
    Download::new(held_file_id, destination)?.finish(client, report)
}

/// Writes a held snapshot into the folder of its recording's file, `recording`.
pub(super) fn fetch_beside(
    client: &mut ServerClient,
    report: &mut FileReport,
    recording: &Path,
) -> Result {
    let name = Path::new(&report.output_file).file_name().unwrap_or_default();
    let path = unused(&destination(&recording.with_file_name(name))?).path;
    fetch(client, report, Some(&path), true)
}

/// Any local user may have chosen the path, so elsewhere only its file name is used. Nobody asked
/// for a file of that name here to be replaced.
fn within_working_folder(path: &str) -> Result<Destination> {
    let folder = env::current_dir()?;
    let allowed = Destination::new(path, &folder, AllowedPaths::OutputFolder, Flavor::Standard);
    Ok(match allowed {
        Ok(destination) if destination.path.parent().is_some_and(Path::is_dir) => destination,
        _ => unused(&destination(Path::new(path).file_name().unwrap_or_default().as_ref())?),
    })
}

/// The server names its files without knowing which are here.
fn unused(destination: &Destination) -> Destination {
    let mut candidate = destination.clone();
    let mut number = 1;
    while candidate.path.exists() {
        number += 1;
        candidate = destination.labelled(&number.to_string());
    }
    candidate
}
