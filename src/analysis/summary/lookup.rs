//! Finds the figures that a budget or a gate names, and works out how sure they are.

use std::sync::LazyLock;

use super::{Figure, Statistic, Summary, SummaryRow, Unseen};
use crate::{
    analysis::select::{By, FILE, KeyCondition, KeyMistake, PROCESS, Selection},
    event::category_filter::glob_matches,
    model::{is_name_of, memory, page, suite},
    table::{Role, Table},
};

/// It stands for a span that never ran, where that is a result.
static NO_SPANS: LazyLock<SummaryRow> =
    LazyLock::new(|| SummaryRow { role: Role::Program, ..SummaryRow::default() });

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum NoFigure {
    #[error("that span never ran")]
    UnknownName,
    #[error("that span never ran, and no sample has a function of that name")]
    UnknownNameAmongSamples,
    #[error("no span of that name has those values")]
    NoMatch,
    #[error("no sample of that function fell inside a span that has those values")]
    NoSampleMatches,
    #[error("that is a counter, and its only keys are process and file")]
    NoKeyOfCounters,
    #[error("no such span is among what --where, --from and --to select")]
    NotSelected,
    #[error("that is an instant event, and only spans, counters and functions have figures")]
    Instant,
    #[error(
        "no span has that name. A name has no wildcards, and its conditions are as in request{{route=/cart}}"
    )]
    GarbledName,
    #[error(transparent)]
    Mistake(KeyMistake),
    #[error("that span's process was not sampled; record it with --sample")]
    NotSampled,
    #[error("the trace has no allocations; record it with --memory")]
    NoHeaps,
    #[error("the trace has no resident memory; only `record -- COMMAND` measures that")]
    NoResidentMemory,
    #[error("that is a function, and its statistics are self, cpu, waiting, allocated and live")]
    NotOfFunctions,
    #[error("that is a counter, and its statistics are count, min, max and the percentiles")]
    NotOfCounters,
    #[error("the trace has no spans at all, so it cannot show that this one never ran")]
    NoSpans,
    #[error("the trace has tests, but no span of the program; see that it sends its spans")]
    OnlyTests,
    #[error("the trace has no page; record the test with --browsers")]
    NoPage,
    #[error("the browser was recorded without the category {0}, which has the events for that")]
    NoCategory(&'static str),
}

impl NoFigure {
    /// Whether the trace could have had the figure, and merely lacks the span.
    pub fn is_absence(&self) -> bool {
        matches!(
            self,
            Self::UnknownName
                | Self::UnknownNameAmongSamples
                | Self::NoMatch
                | Self::NoSampleMatches
                | Self::NotSelected
        )
    }
}

/// Each `selector` here is the text of one. The question must have had it, with its statistic.
impl Summary {
    /// The figure of each row that the selector names.
    pub fn figures(
        &self,
        selector: &str,
        statistic: Statistic,
    ) -> Result<Vec<(&SummaryRow, Figure)>, NoFigure> {
        match self.find(selector, statistic) {
            Ok(rows) => Ok(rows
                .into_iter()
                .map(|row| (row, self.figure_of(selector, Some(row), statistic)))
                .collect()),
            Err(error)
                if error.is_absence()
                    && (statistic == Statistic::Count || self.has_other_names()) =>
            {
                self.check_absence_shows(self.narrowed_to(selector)?.0)?;
                Ok(vec![(&NO_SPANS, self.figure_of(selector, None, statistic))])
            }
            Err(error) => Err(error),
        }
    }

    /// The rows that have the figure: one for each part of the split that has any.
    pub fn find(&self, selector: &str, statistic: Statistic) -> Result<Vec<&SummaryRow>, NoFigure> {
        let (name, within) = self.narrowed_to(selector)?;
        if let Some(why @ NoFigure::NoCategory(_)) = self.unanswerable.get(selector) {
            return Err(why.clone());
        }
        let needs_samples = Statistic::SAMPLED.contains(&statistic);
        let mut rows = within.rows_named(name);
        if rows.is_empty() {
            rows.extend(within.row_of_no_spans(name));
        }
        let needs_heaps = Statistic::OF_HEAP.contains(&statistic);
        let is_of_functions = needs_samples
            || matches!(statistic, Statistic::SelfTime | Statistic::Allocated | Statistic::Live);
        match rows.first().map(|row| row.role) {
            _ if !self.has_heaps
                && (needs_heaps || [memory::ALLOCATED, memory::LIVE].contains(&name)) =>
            {
                Err(NoFigure::NoHeaps)
            }
            None => Err(self
                .unanswerable
                .get(selector)
                .cloned()
                .unwrap_or_else(|| self.why_absent(name))),
            Some(Role::Function) if !is_of_functions => Err(NoFigure::NotOfFunctions),
            Some(Role::Counter) if !statistic.is_of_values() => Err(NoFigure::NotOfCounters),
            Some(_) if needs_samples && !self.has_samples => Err(NoFigure::NotSampled),
            Some(_) => Ok(rows),
        }
    }

    fn why_absent(&self, name: &str) -> NoFigure {
        match self.rows_named(name).first().map(|row| row.role) {
            Some(Role::Function) => NoFigure::NoSampleMatches,
            Some(_) => NoFigure::NoMatch,
            None if self.spans.iter().any(|row| is_garbled(name, &row.name)) => {
                NoFigure::GarbledName
            }
            None if self.is_selection => NoFigure::NotSelected,
            None if [memory::PEAK, memory::GROWTH].contains(&name) => NoFigure::NoResidentMemory,
            None if self.has_samples || self.has_heaps => NoFigure::UnknownNameAmongSamples,
            None => NoFigure::UnknownName,
        }
    }

    /// The selector's row for one part of the split.
    pub fn row(&self, selector: &str, by: &By) -> Option<&SummaryRow> {
        let (name, within) = self.narrowed_to(selector).ok()?;
        let row = within.rows_named(name).into_iter().find(|row| row.by == *by);
        row.or_else(|| within.row_of_no_spans(name))
    }

    /// That a page has no long task is a result, and no sign of a mistyped name.
    fn row_of_no_spans(&self, name: &str) -> Option<&SummaryRow> {
        (name == page::LONG_TASK && self.has_page).then_some(&NO_SPANS)
    }

    /// Gives the selector's name, and the summary that has its rows.
    fn narrowed_to<'s>(&self, selector: &'s str) -> Result<(&'s str, &Self), NoFigure> {
        match self.narrowed.get(selector) {
            None => Ok((selector, self)),
            Some(Ok((name, narrowed))) => Ok((&selector[..name.len()], narrowed)),
            Some(Err(error)) => Err(NoFigure::Mistake(error.clone())),
        }
    }

    /// A span's name comes before `CATEGORY::NAME`, and spans before counters and functions.
    pub fn rows_named(&self, name: &str) -> Vec<&SummaryRow> {
        for rows in [&self.spans, &self.measures, &self.function_times] {
            let mut found: Vec<_> = rows.iter().filter(|row| row.name == name).collect();
            if found.is_empty() {
                found.extend(
                    rows.iter().flat_map(SummaryRow::categories).filter(|row| row.is_named(name)),
                );
            }
            if !found.is_empty() {
                return found;
            }
        }
        Vec::new()
    }

    /// Whether some spans had no room for a row of their own.
    pub fn has_other_names(&self) -> bool {
        self.spans.iter().chain(&self.measures).any(SummaryRow::is_overflow)
    }

    /// Without a row it is the count, or the total, of a span that never ran.
    pub fn figure_of(
        &self,
        selector: &str,
        row: Option<&SummaryRow>,
        statistic: Statistic,
    ) -> Figure {
        let figure = match row {
            Some(row) => row.figure(statistic),
            None if self.has_other_names() => Figure::unknown(0.0, Unseen::Names),
            None => Figure::exact(0.0),
        };
        let is_undecided = self.narrowed_to(selector).is_ok_and(|(name, within)| {
            within.undecided_names.iter().any(|it| it == name || name.ends_with(&format!("::{it}")))
        });
        let cause = match figure {
            _ if !self.is_complete => Unseen::Events,
            _ if is_undecided => Unseen::Ends,
            whole => return whole,
        };
        // The missing spans may have been slow, or fast, or the children of those that are there.
        match statistic {
            Statistic::Count | Statistic::MAX => Figure::at_least(figure.seen, None, cause),
            _ => Figure::unknown(figure.seen, cause),
        }
    }

    /// A span's absence shows nothing if nothing was recorded that could have had it.
    fn check_absence_shows(&self, name: &str) -> Result<(), NoFigure> {
        if self.spans.is_empty() {
            Err(if self.is_selection { NoFigure::NotSelected } else { NoFigure::NoSpans })
        } else if name.starts_with("page.") && !self.has_page {
            Err(NoFigure::NoPage)
        } else if self.has_only_tests && ![suite::TEST, suite::REQUEST].contains(&name) {
            Err(NoFigure::OnlyTests)
        } else {
            Ok(())
        }
    }
}

/// Why a name can have no row in this selection, or not all its rows, whatever the program did.
pub(super) fn why_unanswerable(
    table: &Table,
    name: &str,
    selection: &Selection,
) -> Option<NoFigure> {
    if let Some(category) = unrecorded_category(table, name) {
        return Some(NoFigure::NoCategory(category));
    }
    let sites = table.sites.iter().filter(|site| is_name_of(name, &site.category, &site.name));
    let is_of_process =
        |condition: &KeyCondition| [PROCESS, FILE].contains(&condition.key.as_str());
    match sites.map(|site| site.role).min() {
        None if is_of_instants(table, name) => Some(NoFigure::Instant),
        Some(Role::Counter) if page::is_overall_of_page(page::CATEGORY, name) => None,
        Some(Role::Counter) if !selection.conditions.iter().all(is_of_process) => {
            Some(NoFigure::NoKeyOfCounters)
        }
        _ => None,
    }
}

/// For one of a page's rows, the category that it needs and that some page was recorded without.
fn unrecorded_category(table: &Table, name: &str) -> Option<&'static str> {
    let source =
        page::METRIC_SOURCES.iter().find(|it| is_name_of(name, page::CATEGORY, it.metric))?;
    let milestones = table.rows().iter().filter(|row| table.site(row).role == Role::PageMilestone);
    let lists = milestones.filter_map(|row| table.argument(row, page::UNRECORDED_KEY)?.as_str());
    lists
        .flat_map(|list| list.split(' '))
        .any(|row| row == source.metric)
        .then_some(source.category)
}

/// A table keeps only the names of instants, so whatever comes before a `::` may be their category.
fn is_of_instants(table: &Table, name: &str) -> bool {
    let without_category = name.match_indices("::").map(|(at, colons)| &name[at + colons.len()..]);
    without_category.chain([name]).any(|name| table.instant_names.contains(name))
}

/// Whether what was typed means this name, in a syntax that is not ours: `req*`, `request[status=500]` or
/// `- request`. It names no span, so a budget on its count would pass.
fn is_garbled(typed: &str, name: &str) -> bool {
    let bare = typed.trim_start_matches(['-', ' ', '"', '\'']).trim_end_matches([' ', '"', '\'']);
    let has_suffix =
        |rest: &str| rest.is_empty() || rest.starts_with(['[', '{']) && !name.ends_with('/');
    bare.strip_prefix(name).is_some_and(has_suffix)
        || bare.contains('*') && glob_matches(bare, name)
}
