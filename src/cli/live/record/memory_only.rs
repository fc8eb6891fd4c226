//! A command that sends no event still leaves its processes' memory. Such a trace replaces no real one.

use std::{fs, path::Path};

use tempfile::TempPath;

use crate::{
    cli::{
        Result,
        live::{client::ServerClient, download},
        progress::ProgressBars,
        reading, replacement,
    },
    event::category_filter::METADATA,
    recording::EarlierFile,
    server::api::recording::FileReport,
};

/// A larger file is taken for a real trace without being read.
const MAX_BYTES: u64 = 4 << 20;

/// Where the server has kept an earlier file, this gives a copy of the new trace to judge. If the earlier file has
/// only memory too, the new one replaces it after all.
pub(super) fn rescue(
    client: &mut ServerClient,
    report: &mut FileReport,
) -> Result<Option<TempPath>> {
    if report.earlier_file != Some(EarlierFile::Kept) || report.held_copy_id.is_none() {
        return Ok(None);
    }
    let copy = download::copy(client, report)?;
    let path = Path::new(&report.output_file);
    if !has_only_memory(path) {
        return Ok(Some(copy));
    }
    replacement::write(path, &fs::read(&copy)?)?;
    report.earlier_file = Some(EarlierFile::Replaced);
    Ok(None)
}

fn has_only_memory(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| metadata.len() <= MAX_BYTES)
        && reading::read_table(&[path.into()], ProgressBars::Hidden).is_ok_and(|table| {
            !table.rows().is_empty()
                && table.instant_names.is_empty()
                && table.rows().iter().all(|row| table.site(row).category == METADATA)
        })
}
