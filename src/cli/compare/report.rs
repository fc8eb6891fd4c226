//! A comparison as tables and sentences.

use std::iter::once;

use crate::{
    analysis::{
        compare::{
            AllocatorChange, ComparedRow, Comparison, CrashedRuns, Doubt, FunctionChange, Outcome,
            Verdict,
        },
        summary::{Statistic, Unseen},
    },
    cli::{crashes, functions::place, markdown, table, units},
    short_list::short_list,
    table::{MAX_NAMES, Role},
};

/// A comment on a pull request may have only so much text.
const MAX_MARKDOWN_ROWS: usize = 100;
/// In a larger suite, a test has a row only if it has changed.
const MAX_UNCHANGED_TESTS: usize = 20;

/// Each span's median, and those of its other figures that say something more. JSON has them all.
pub(in crate::cli) fn shown_rows(comparison: &Comparison) -> Vec<&ComparedRow> {
    let tests = comparison.rows.iter().filter(|row| row.is_of_test && row.role == Role::Test);
    let has_few_tests = tests.count() <= MAX_UNCHANGED_TESTS;
    let is_shown_for_test = |rows: &[ComparedRow]| match rows[0].role {
        Role::Test => has_few_tests || rows.iter().any(ComparedRow::stands_out),
        _ => rows.iter().any(|row| row.gated && row.stands_out()),
    };
    let mut shown = Vec::new();
    for of_span in comparison.rows.chunk_by(ComparedRow::shares_subject_with) {
        let median = of_span.iter().find(|row| row.statistic == Statistic::P50);
        let repeats_median = |row: &ComparedRow| {
            median.is_some_and(|median| (median.verdict, median.doubt) == (row.verdict, row.doubt))
        };
        let is_shown = |row: &&ComparedRow| match row.statistic {
            _ if is_folded(comparison, row) => false,
            _ if row.is_of_test && !is_shown_for_test(of_span) => false,
            Statistic::P50 => true,
            _ if row.gated && comparison.has_named_gates => true,
            Statistic::Count => row.stands_out() || row.base != row.head,
            _ => row.stands_out() && !repeats_median(row),
        };
        shown.extend(of_span.iter().filter(is_shown));
    }
    shown
}

/// A browser's own work varies much, and has dozens of names. It is shown if it is gated or has changed.
fn is_folded(comparison: &Comparison, row: &ComparedRow) -> bool {
    let is_own = |row: &ComparedRow| row.role != Role::BrowserWork;
    !is_own(row) && !row.gated && !row.verdict.is_change() && comparison.rows.iter().any(is_own)
}

pub(super) fn text(comparison: &Comparison) -> String {
    let tables = [
        row_cells(shown_rows(comparison)),
        function_cells(&comparison.functions),
        allocator_cells(&comparison.allocators),
    ];
    let tables = tables.into_iter().filter(|cells| cells.len() > 1);
    tables.map(table::render_fitted).collect::<Vec<_>>().join("\n")
}

/// The conclusion and the changes come first, and the rest is folded away.
pub(super) fn markdown(comparison: &Comparison) -> String {
    let can_decide = comparison.runs >= comparison.runs_needed;
    let (changed, others): (Vec<_>, Vec<_>) =
        shown_rows(comparison).into_iter().partition(|row| row.stands_out() || !can_decide);
    let table = |rows: &[&ComparedRow]| {
        let shown = markdown::table(&row_cells(rows.iter().copied().take(MAX_MARKDOWN_ROWS)));
        match rows.len().saturating_sub(MAX_MARKDOWN_ROWS) {
            0 => shown,
            more => format!("{shown}\nRows left out: {more}\n"),
        }
    };
    let mut blocks = vec![format!("**{}**\n", markdown::literal(&conclusion(comparison)))];
    blocks.extend(caveats(comparison).iter().map(|caveat| markdown::paragraph(caveat)));
    if !changed.is_empty() {
        blocks.push(table(&changed));
    }
    if !comparison.functions.is_empty() {
        blocks.push(markdown::table(&function_cells(&comparison.functions)));
    }
    if !comparison.allocators.is_empty() {
        blocks.push(markdown::table(&allocator_cells(&comparison.allocators)));
    }
    if !others.is_empty() {
        let label = format!("Rows with no clear change: {}", others.len());
        blocks.push(format!(
            "<details><summary>{label}</summary>\n\n{}\n</details>\n",
            table(&others)
        ));
    }
    blocks.join("\n")
}

/// The heading comes first.
pub(in crate::cli) fn row_cells<'a>(
    rows: impl IntoIterator<Item = &'a ComparedRow>,
) -> Vec<Vec<String>> {
    let line = |row: &ComparedRow| {
        let sign = if row.unseen.is_some() { "≥" } else { "" };
        let figure = |value: Option<f64>| {
            value.map(|value| format!("{sign}{}", units::amount(row.unit, value)))
        };
        let interval = row.low.map(|low| match row.high {
            _ if low.is_infinite() => change(low),
            Some(high) => format!("{} to {}", change(low), change(high)),
            None => format!("{} or more", change(low)),
        });
        let cells = [figure(row.base), figure(row.head), row.ratio.map(change), interval];
        let mut line = vec![row.label(), row.statistic.to_string()];
        line.extend(cells.map(|cell| cell.unwrap_or("-".into())));
        line.extend([units::time_change(row.self_change_ns.into()), row.verdict.name().into()]);
        line
    };
    let heading = table::heading(&[
        "span",
        "figure",
        "base",
        "head",
        "change",
        "interval",
        "self time",
        "verdict",
    ]);
    once(heading).chain(rows.into_iter().map(line)).collect()
}

/// The heading comes first.
pub(in crate::cli) fn allocator_cells(changes: &[AllocatorChange]) -> Vec<Vec<String>> {
    let line = |AllocatorChange { name, file, line, base, head }: &AllocatorChange| {
        let change = |base_bytes, head_bytes| {
            format!("{} to {}", units::size(base_bytes), units::size(head_bytes))
        };
        vec![
            name.clone(),
            change(base.allocated_bytes, head.allocated_bytes),
            change(base.peak_bytes, head.peak_bytes),
            change(base.live_bytes, head.live_bytes),
            place(file, *line),
        ]
    };
    let heading =
        table::heading(&["allocates in", "allocated", "at the peak", "at the end", "where"]);
    once(heading).chain(changes.iter().map(line)).collect()
}

pub(in crate::cli) fn function_cells(functions: &[FunctionChange]) -> Vec<Vec<String>> {
    let line = |&FunctionChange { ref name, base_self_ns, head_self_ns }: &FunctionChange| {
        let change = units::time_change(i128::from(head_self_ns) - i128::from(base_self_ns));
        vec![name.clone(), units::time(base_self_ns), units::time(head_self_ns), change]
    };
    once(table::heading(&["function", "base", "head", "self time"]))
        .chain(functions.iter().map(line))
        .collect()
}

pub(in crate::cli) fn change(ratio: f64) -> String {
    if ratio.is_finite() { format!("{:+.1}%", (ratio - 1.0) * 100.0) } else { "+∞".into() }
}

/// The figure that changed, and by how much.
fn describe(row: &ComparedRow) -> String {
    let amount = match (row.statistic, row.base, row.head, row.ratio) {
        (Statistic::Count, Some(base), Some(head), _) if base != head => {
            format!(" {base} to {head}")
        }
        (.., Some(ratio)) => format!(" {}", change(ratio)),
        _ => String::new(),
    };
    format!("{:.160} ({}{amount})", row.label(), row.statistic)
}

/// One row for each span, since its figures mostly move together.
fn list<'a>(rows: impl Iterator<Item = &'a ComparedRow>) -> String {
    let mut rows: Vec<_> = rows.collect();
    rows.dedup_by(|a, b| a.shares_subject_with(b));
    short_list(rows.into_iter().map(describe))
}

pub(in crate::cli) fn conclusion(comparison: &Comparison) -> String {
    let Comparison { runs, runs_needed, .. } = comparison;
    // Rounding takes off the error of the division that made the fraction.
    let margin = (comparison.margin * 1e8).round() / 1e6;
    let reason = match comparison.outcome {
        Outcome::Slower => return format!("Head is SLOWER: {}", list(comparison.failures())),
        Outcome::Passed => {
            return match list(comparison.undecided_gates().filter(|row| row.has_greatest)) {
                undecided if undecided.is_empty() => format!(
                    "No gated span is slower by more than {margin}%, in {runs} runs of each side"
                ),
                undecided => format!(
                    "Nothing is clearly slower. These varied too much in {runs} runs to rule out \
                     {margin}%: {undecided}"
                ),
            };
        }
        Outcome::TooFewRuns if *runs == 1 => format!(
            "one run cannot give a verdict, since any two runs differ. It takes at least \
             {runs_needed} runs of each side, which --run makes"
        ),
        Outcome::TooFewRuns => format!(
            "there are {runs} runs of each side, and it takes at least {runs_needed}. Make more, \
             or name fewer figures with --gate"
        ),
        Outcome::TooManyNames => format!(
            "a run has more than {MAX_NAMES} names, and the spans beyond those were not compared. {}",
            Unseen::Names.remedy()
        ),
        Outcome::Killed => "processes were killed more often in head than in base, so head may \
                            have hung, and done only a part of its work"
            .into(),
        Outcome::Doubtful => doubts(comparison),
        Outcome::NothingToJudge => "no gated span ran to its end in both base and head. If the \
                                    spans were renamed, compare with a base that has the new names"
            .into(),
    };
    format!("UNDECIDED: {reason}")
}

fn doubts(comparison: &Comparison) -> String {
    let with = |doubt| comparison.rows.iter().filter(move |row| row.doubt == Some(doubt));
    match with(Doubt::Unseen).find_map(|row| row.unseen) {
        Some(cause) => format!(
            "these have no greatest value, since {cause}: {}. {}",
            short_list(with(Doubt::Unseen).map(name_and_statistic)),
            cause.remedy()
        ),
        None => format!(
            "these seem much slower, but {} runs cannot show it: {}. Use more --runs, or a quieter \
             machine",
            comparison.runs,
            list(with(Doubt::SeemsSlower))
        ),
    }
}

fn name_and_statistic(row: &ComparedRow) -> String {
    format!("{:.80} ({})", row.label(), row.statistic)
}

/// What the conclusion leaves out.
pub(in crate::cli) fn caveats(comparison: &Comparison) -> Vec<String> {
    let rows = || comparison.rows.iter();
    let has_failed =
        |row: &ComparedRow| comparison.failures().any(|other| other.label() == row.label());
    let names_with = |verdict| {
        let rows = rows().filter(|row| row.verdict == verdict && row.role != Role::BrowserWork);
        let rows = rows.filter(|row| !row.is_of_test || row.role == Role::Test);
        short_list(rows.filter(|row| !has_failed(row)).map(|row| format!("{:.80}", row.label())))
    };
    let unjudged = rows()
        .filter(|row| row.gated && !row.is_of_test && !row.has_greatest && row.doubt.is_none());
    let lists = [
        (
            "Not judged, since they have no greatest value",
            short_list(unjudged.filter(|row| !row.stands_out()).map(name_and_statistic)),
        ),
        ("Not judged, since only head has them", names_with(Verdict::New)),
        ("Not judged, since only base has them", names_with(Verdict::Gone)),
        (
            "Slower, but not gated",
            list(
                rows()
                    .filter(|row| !row.gated && row.verdict == Verdict::Slower && !has_failed(row)),
            ),
        ),
    ];
    let lists = lists.iter().filter(|(_, list)| !list.is_empty());
    let crashes = |side, crashed: &Option<CrashedRuns>, of_runs| {
        let CrashedRuns { runs, first } = crashed.as_ref()?;
        let example = crashes::sentence(first);
        Some(format!("{side} had a crash in {runs} of {of_runs} runs, such as: {example}"))
    };
    let mut caveats: Vec<_> = comparison.selection.iter().cloned().collect();
    caveats.extend(comparison.runs_needed_by_test.map(|needed| {
        format!("Only the whole suite is judged. To judge each test takes {needed} runs")
    }));
    caveats.extend(crashes("Base", &comparison.base_crashes, comparison.base_runs));
    caveats.extend(crashes("Head", &comparison.head_crashes, comparison.head_runs));
    caveats.extend(lists.map(|(what, list)| format!("{what}: {list}")));
    if let count @ 1.. =
        rows().filter(|row| row.statistic == Statistic::P50 && is_folded(comparison, row)).count()
    {
        caveats.push(format!("Rows of the browser's own work that are left out: {count}. --gate NAME and --json have them"));
    }
    caveats
}
