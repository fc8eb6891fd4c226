//! `--summary` and `--budget`: the figures for each name, and the verdicts on them.

use clap::Args;

use super::{
    CHECK_FAILED, Result, Status,
    baseline::BaselineArguments,
    budget::{Budget, BudgetFile, TraceWords},
    crashes, html,
    judged_summary::JudgedSummary,
    masking::Maskable,
    output::{OutputArguments, ReportStyle},
    say,
    selection::{self, SelectionArguments, SplitArgument},
    table, units,
};
use crate::{
    analysis::{
        select,
        summary::{Question, Summary},
    },
    secrets::Mask,
    short_list::short_list,
    table::Table,
};

const MAX_VALUE_WIDTH_IN_A_TERMINAL: usize = 60;

#[derive(Args, Default)]
pub(super) struct SummaryArguments {
    #[command(flatten)]
    pub output: OutputArguments,
    /// Fail unless a span, a counter or a sampled function keeps to a limit, such as 'checkout:p95<20ms'
    /// or 'request{route=/cart}:max<1s'
    #[arg(long = "budget", value_name = "SELECTOR:STATISTIC<LIMIT")]
    budgets: Vec<Budget>,
    /// A file with one budget on each line
    #[arg(long = "budgets", value_name = "FILE")]
    budget_files: Vec<BudgetFile>,
    #[command(flatten)]
    baseline: BaselineArguments,
    #[command(flatten)]
    split: SplitArgument,
    #[command(flatten)]
    selection: SelectionArguments,
    /// Show so many rows of each table, with libraries' functions and a browser's own work. Budgets are
    /// judged on all of them
    #[arg(long, value_name = "N")]
    top: Option<usize>,
}

impl SummaryArguments {
    /// Finds mistakes before the run. Flags that only shape a summary ask for one.
    pub fn check(&mut self, stdout_is_free: bool) -> Result {
        let is_shaped = !self.split.by.is_empty() || self.selection.has_any();
        if self.top.is_some() || is_shaped && self.budgets().next().is_none() {
            self.output.style_or_default(false);
        }
        self.baseline.check()?;
        if let Some(baseline) = &self.baseline.path {
            self.output.check_apart_from(baseline, "the baseline")?;
        }
        for file in &self.budget_files {
            self.output.check_apart_from(&file.path, "the budgets")?;
        }
        self.output.check(stdout_is_free)
    }

    pub fn is_wanted(&self) -> bool {
        self.output.style.is_some()
            || self.budgets().next().is_some()
            || self.baseline.path.is_some()
    }

    fn budgets(&self) -> impl Iterator<Item = &Budget> {
        self.budgets.iter().chain(self.budget_files.iter().flat_map(|file| &file.budgets))
    }

    /// `file` is the shell word for the trace, in the commands that verdicts suggest.
    pub fn judge(&self, table: &Table, file: &str, mask: Mask) -> Result<JudgedSummary> {
        let question = Question {
            selection: self.selection.selection(),
            by: self.split.by.clone(),
            figures: self
                .budgets()
                .map(|budget| (budget.selector.clone(), budget.statistic))
                .collect(),
            wants_charts: self.output.style == Some(ReportStyle::Html),
            wants_rows_by_test: false,
        };
        let mut summary = Summary::of(table, &question)?;
        let words =
            TraceWords { file, selection_flags: selection::flags(&question.selection, &mask) };
        let verdicts = self.budgets().map(|budget| budget.judge(&summary, &words, &mask)).collect();
        summary.mask(&mask);
        let mut caveats = caveats(&summary);
        caveats.extend(selection::describe(&question.selection, &mask));
        if self.selection.has_any()
            && summary.spans.is_empty()
            && summary.measures.is_empty()
            && summary.functions.is_empty()
        {
            let length = units::time(table.trace.ended_ns.saturating_sub(table.trace.started_ns));
            caveats.push(format!("Nothing is left after --where, --from and --to. The trace lasts {length}, and --by KEY lists a key's values"));
        }
        if let Some(count) = self.top {
            summary.keep_top(count);
        }
        let max_value_width = match self.output.style {
            Some(ReportStyle::Table) => MAX_VALUE_WIDTH_IN_A_TERMINAL,
            _ => usize::MAX,
        };
        Ok(JudgedSummary {
            question,
            summary,
            verdicts,
            baseline: self.baseline.judge(table, &mask)?,
            caveats,
            mask,
            top: self.top,
            max_value_width,
        })
    }

    pub fn print(
        &self,
        judged: &JudgedSummary,
        table: &Table,
        stdout_is_free: bool,
    ) -> Result<Status> {
        let JudgedSummary { summary, verdicts, caveats, .. } = judged;
        let mut notes = Vec::new();
        if let Some(style) = self.output.style {
            let text = match style {
                ReportStyle::Table => {
                    judged.cells().map(table::render_fitted).collect::<Vec<_>>().join("\n")
                }
                ReportStyle::Json => judged.json(),
                ReportStyle::Markdown => judged.markdown(),
                ReportStyle::Html => html::summary_page(judged, table)?,
            };
            self.output.write(&text, stdout_is_free)?;
            notes.clone_from(caveats);
            notes.extend(if style == ReportStyle::Table { judged.folded_note() } else { None });
        }
        for line in crashes::mention(&summary.crashes).iter().chain(&notes) {
            say(line);
        }
        for line in verdicts {
            say(line);
        }
        for line in judged.baseline_lines() {
            say(line);
        }
        let has_passed = verdicts.iter().all(|it| it.passed)
            && judged.baseline.as_ref().is_none_or(|it| it.passed);
        Ok(if has_passed { 0 } else { CHECK_FAILED })
    }
}

fn caveats(summary: &Summary) -> Vec<String> {
    let mut caveats = Vec::new();
    if !summary.is_complete {
        caveats.push("The trace is incomplete, so these figures leave out what it lacks".into());
    }
    let unfinished = summary.spans.iter().filter(|row| row.unfinished > 0);
    let list = short_list(
        unfinished
            .map(|row| format!("{:.60} ({})", select::label(&row.name, &row.by), row.unfinished)),
    );
    if !list.is_empty() {
        caveats.push(format!("Some spans had not ended, so their times are lower bounds: {list}"));
    }
    caveats
}
