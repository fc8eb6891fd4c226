//! What the server says of a file that it has written, in words.

use serde::Serialize;

use super::trigger;
use crate::{
    cli::{
        Result, baseline::BaselineVerdict, budget::BudgetVerdict, escape,
        judged_summary::JudgedSummary, open, say, trace_notices, units,
    },
    recording::{Destination, EarlierFile, Reason},
    server::api::recording::{FileReport, ReportedLoss},
};

#[derive(Serialize)]
struct JudgedReport<'a> {
    #[serde(flatten)]
    report: &'a FileReport,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    budgets: &'a [BudgetVerdict],
    #[serde(skip_serializing_if = "Option::is_none")]
    measures: Option<Vec<serde_json::Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    baseline: Option<&'a BaselineVerdict>,
}

/// Prints it as JSON on stdout, or in words on stderr. It fails if the file was not finished.
pub(super) fn print(report: &FileReport, as_json: bool, empty_hint: &str) -> Result {
    print_with_summary(report, None, as_json, empty_hint)
}

pub(super) fn print_with_summary(
    report: &FileReport,
    judged: Option<&JudgedSummary>,
    as_json: bool,
    empty_hint: &str,
) -> Result {
    if as_json {
        let budgets = judged.map_or(&[][..], |judged| &judged.verdicts);
        let measures = judged.map(JudgedSummary::measures_json);
        let baseline = judged.and_then(|judged| judged.baseline.as_ref());
        crate::cli::print(&escape::json(&JudgedReport { report, budgets, measures, baseline }))?;
    }
    if let Some(error) = &report.error {
        return Err(error.as_str().into());
    }
    if !as_json {
        for line in &lines(report, empty_hint) {
            say(line);
        }
    }
    Ok(())
}

pub(super) fn say_snapshot(report: &FileReport) {
    match &report.error {
        Some(error) => say(format_args!("A snapshot failed. {error}")),
        None => {
            say(format_args!("Saved the snapshot {}", report.output_file));
            say(open::hint(&report.output_file));
        }
    }
}

fn lines(report: &FileReport, empty_hint: &str) -> Vec<String> {
    let mut lines = vec![headline(report)];
    lines.extend(report.losses.iter().map(loss_line));
    lines.extend(report.notices.iter().map(|notice| format!("Notice: {notice}")));
    if report.is_empty {
        lines.push(format!("Warning: the trace has none of the program's events. {empty_hint}"));
    } else {
        lines.push(open::hint(&report.output_file));
    }
    lines
}

fn headline(report: &FileReport) -> String {
    let path = &report.output_file;
    let replaced = match report.earlier_file {
        Some(EarlierFile::Kept) => {
            return format!("Kept the earlier {path}, since this trace is empty");
        }
        Some(EarlierFile::Replaced) => ". It replaced an earlier trace".into(),
        Some(EarlierFile::Renamed) => {
            format!(
                ". The trace before it is now {}",
                Destination::previous(path.as_ref()).display()
            )
        }
        None => String::new(),
    };
    let why = match &report.reason {
        Reason::Trigger(trigger) => format!(", on the trigger {}", trigger::describe(trigger)),
        Reason::Shutdown => ", as the server shut down".into(),
        _ => String::new(),
    };
    let size = units::size(report.file_size.unwrap_or(0));
    let events = units::counted(report.event_count, "event");
    format!("Wrote {path}: {size}, {events}{why}{replaced}")
}

fn loss_line(ReportedLoss { category, count, pid, message, .. }: &ReportedLoss) -> String {
    if *count == 0 {
        return format!("The trace is incomplete. {message}");
    }
    trace_notices::describe_loss(*count, category, (*pid != 0).then_some(*pid), message)
}
