//! A comparison as tables and sentences.

use std::iter::once;

use crate::{
    analysis::compare::{ComparedRow, Comparison, CrashedRuns, FunctionChange, Verdict},
    cli::{crashes, markdown, table, units},
};

/// A comment on a pull request may have only so much text.
const MAX_MARKDOWN_ROWS: usize = 100;

pub(super) fn text(comparison: &Comparison) -> String {
    let tables = [row_cells(&comparison.rows), function_cells(&comparison.functions)];
    let tables = tables.into_iter().filter(|cells| cells.len() > 1);
    tables.map(table::render_fitted).collect::<Vec<_>>().join("\n")
}

/// The conclusion and the changes come first, and the rest is folded away.
pub(super) fn markdown(comparison: &Comparison) -> String {
    let can_decide = comparison.runs >= comparison.runs_needed;
    let (changed, others): (Vec<_>, Vec<_>) =
        comparison.rows.iter().partition(|row| row.verdict.is_change() || !can_decide);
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
        let figure = |value: Option<u64>| {
            value.map(|value| units::figure(row.statistic, value, row.unfinished))
        };
        let interval =
            row.low.zip(row.high).map(|(low, high)| format!("{} to {}", change(low), change(high)));
        let cells = [figure(row.base), figure(row.head), row.ratio.map(change), interval];
        let mut line = vec![row.name.clone(), row.statistic.to_string()];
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
    format!("{:+.1}%", (ratio - 1.0) * 100.0)
}

pub(in crate::cli) fn conclusion(comparison: &Comparison) -> String {
    let Comparison { runs, runs_needed, .. } = comparison;
    // Rounding takes off the error of the division that made the fraction.
    let margin = (comparison.margin * 1e8).round() / 1e6;
    let describe = |row: &ComparedRow| {
        format!(
            "{:.60} ({} {})",
            row.name,
            row.statistic,
            row.ratio.map(change).unwrap_or_default()
        )
    };
    let failures = table::short_list(comparison.failures().map(describe));
    let gated = || comparison.rows.iter().filter(|row| row.gated && row.ratio.is_some());
    let undecided = gated().filter(|row| row.verdict == Verdict::Unsure);
    let may_be_slower =
        undecided.filter(|row| row.high.is_none_or(|high| high > 1.0 + comparison.margin));
    let may_be_slower = table::short_list(may_be_slower.map(|row| format!("{:.60}", row.name)));

    if !failures.is_empty() {
        format!("Head is SLOWER: {failures}")
    } else if *runs == 1 {
        format!(
            "One run cannot give a verdict, since any two runs differ. It takes at least {runs_needed} runs of each side"
        )
    } else if gated().next().is_none() {
        "No gated span is in both base and head, so there is no verdict".into()
    } else if may_be_slower.is_empty() {
        format!("No gated span is slower by more than {margin}%, in {runs} runs of each side")
    } else if runs < runs_needed {
        format!(
            "There are too few runs to decide: {runs} of each side, and it takes at least {runs_needed}"
        )
    } else {
        format!(
            "Nothing is clearly slower. These varied too much in {runs} runs to rule out {margin}%: {may_be_slower}"
        )
    }
}

/// What the conclusion leaves out.
pub(in crate::cli) fn caveats(comparison: &Comparison) -> Vec<String> {
    let names_where = |is_listed: &dyn Fn(&ComparedRow) -> bool| {
        let rows = comparison.rows.iter().filter(|row| is_listed(row));
        table::short_list(rows.map(|row| format!("{:.60} ({})", row.name, row.statistic)))
    };
    let lists = [
        (
            "Some spans had not ended, so these figures are lower bounds",
            names_where(&|row| row.unfinished),
        ),
        ("Gated, but not in head", names_where(&|row| row.gated && row.verdict == Verdict::Gone)),
        ("Slower, but not gated", names_where(&|row| !row.gated && row.verdict == Verdict::Slower)),
    ];
    let lists = lists.iter().filter(|(_, list)| !list.is_empty());
    let crashes = |side, crashed: &Option<CrashedRuns>, of_runs| {
        let CrashedRuns { runs, first } = crashed.as_ref()?;
        let example = crashes::sentence(first);
        Some(format!("{side} had a crash in {runs} of {of_runs} runs, such as: {example}"))
    };
    let mut caveats = Vec::new();
    caveats.extend(crashes("Base", &comparison.base_crashes, comparison.base_runs));
    caveats.extend(crashes("Head", &comparison.head_crashes, comparison.head_runs));
    caveats.extend(lists.map(|(what, list)| format!("{what}: {list}")));
    caveats
}
