//! Runs that are in files.

use std::path::{Path, PathBuf};

use super::{kept, refusal::CompareRefusal};
use crate::{
    analysis::{
        compare::Runs,
        summary::{Question, Summary},
    },
    cli::{Result, crashes, file_list, progress::ProgressBars, reading, trace_notices},
    event::{
        category_filter::METADATA,
        endings::{PANIC_STATUS, was_stopped},
    },
    model::{Loss, LossCause},
    table::{
        Row, RowKind,
        crashes::{Crash, Crashes},
    },
};

pub(super) fn read(base: &Path, head: &Path, question: &Question) -> Result<Runs> {
    let base_files = list(base)?;
    let head_files = list(head)?;
    let is_paired = base_files.iter().all(|path| kept::is_round(path))
        && base_files
            .iter()
            .map(|path| path.file_name())
            .eq(head_files.iter().map(|path| path.file_name()));

    let bar =
        ProgressBars::Shown.bar("Reading", Some((base_files.len() + head_files.len()) as u64));
    let read_run = |path: &PathBuf| -> Result<Summary> {
        let summary = summarise(path, &path.display().to_string(), question)?;
        // A kept round's command succeeded, even if it killed a process of its own.
        if !kept::is_round(path)
            && let Some(failure) = failure(&summary.crashes)
        {
            return Err(format!("{} is of a run that failed: {failure}", path.display()).into());
        }
        bar.inc(1);
        Ok(summary)
    };
    let base = base_files.iter().map(read_run).collect::<Result<_>>()?;
    let head = head_files.iter().map(read_run).collect::<Result<_>>()?;
    Ok(Runs { base, head, is_paired })
}

/// A folder's files in order of their names, without the hidden ones, or else the one file.
fn list(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        if !path.exists() && path != "-" {
            let advice = "to compare two commands, add --run";
            return Err(format!("there is no file or folder {}; {advice}", path.display()).into());
        }
        return Ok(vec![path.into()]);
    }
    file_list::visible_entries(path, |entry| !entry.is_dir())
}

/// It fails unless the trace is whole and has something to compare. `run` names it in errors.
pub(super) fn summarise(path: &Path, run: &str, question: &Question) -> Result<Summary> {
    let table = reading::read_table(&[path.into()], ProgressBars::Hidden)?;
    let trace = &table.trace;
    if !trace.is_complete() {
        let reasons: Vec<_> = trace_notices::describe_losses(trace)
            .into_iter()
            .chain(trace.notices.clone())
            .collect();
        let sentences: Vec<_> = reasons.iter().map(|reason| reason.trim_end_matches('.')).collect();
        let reasons = sentences.join(". ");
        let is_from_kill =
            |loss: &Loss| matches!(loss.cause, LossCause::Unsent | LossCause::CutOff);
        let run = run.into();
        return Err(if trace.losses.iter().all(is_from_kill) && trace.is_finished {
            CompareRefusal::KilledRun { run, reasons }.into()
        } else {
            format!("{run} is incomplete, so it cannot be compared. {reasons}").into()
        });
    }
    let counts = |row: &Row| {
        row.kind != RowKind::INSTANT
            && (table.site(row).category != METADATA || question.asks_about_memory())
    };
    if !table.rows().iter().any(counts) {
        return Err(format!("{run} has no spans and no samples").into());
    }
    Summary::of(&table, question).map_err(|error| format!("cannot summarise {run}: {error}").into())
}

/// A trace does not hold its command's status, so this goes by how its processes ended.
fn failure(crashes: &Crashes) -> Option<String> {
    // A test may well expect one of its processes to exit with an error.
    let chose_to_exit =
        |crash: &Crash| crash.exit_status.is_some_and(|status| status != PANIC_STATUS);
    let mut deaths = crashes.listed.iter().filter(|crash| crash.died_at_ns.is_some());
    let death = deaths.find(|crash| !chose_to_exit(crash));
    let bad_status =
        crashes.last_exit_status.filter(|&status| status != 0 && !was_stopped(None, Some(status)));
    death
        .map(crashes::sentence)
        .or(bad_status.map(|status| format!("its last process exited with status {status}")))
}
