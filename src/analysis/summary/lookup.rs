//! Finds the figure that a budget or a gate names, and works out how sure it is.

use std::sync::LazyLock;

use super::{Figure, Row, Statistic, Tables, Unseen};
use crate::model::page;

/// That a page has no long task is a result, and no sign of a mistyped name.
static NO_LONG_TASKS: LazyLock<Row> =
    LazyLock::new(|| Row { name: page::LONG_TASK.into(), ..Row::default() });

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(crate) enum NoFigure {
    #[error("that span never ran")]
    UnknownName,
    #[error("that span never ran, and no sample has a function of that name")]
    UnknownNameAmongSamples,
    #[error("that span's process was not sampled; record it with --sample")]
    NotSampled,
    #[error("that is a function, and its statistics are self, cpu and waiting")]
    NotOfFunctions,
    #[error("the trace has no spans at all, so it cannot show that this one never ran")]
    NoSpans,
    #[error("the trace has no page; record the test with --browsers")]
    NoPage,
}

impl Tables {
    /// `name` is a span's, or `CATEGORY::NAME`, or else a function's.
    pub fn figure(&self, name: &str, statistic: Statistic) -> Result<Figure, NoFigure> {
        let figure = match self.find(name, statistic) {
            Ok(row) => row.figure(statistic),
            Err(NoFigure::UnknownName | NoFigure::UnknownNameAmongSamples)
                if statistic == Statistic::Count || self.has_other_names() =>
            {
                self.check_absence_shows(name)?;
                self.figure_of_absent_span()
            }
            Err(error) => return Err(error),
        };
        Ok(if self.is_complete { figure } else { with_lost_events(figure, statistic) })
    }

    /// The row that has the figure.
    pub fn find(&self, name: &str, statistic: Statistic) -> Result<&Row, NoFigure> {
        let needs_samples = Statistic::SAMPLED.contains(&statistic);
        let has_samples = !self.function_times.is_empty();
        let is_of_loaded_page = || name == page::LONG_TASK && self.has_page();
        let span = Row::find(&self.spans, name);
        if let Some(span) = span.or_else(|| is_of_loaded_page().then_some(&*NO_LONG_TASKS)) {
            return if needs_samples && !has_samples {
                Err(NoFigure::NotSampled)
            } else {
                Ok(span)
            };
        }
        match self.function_times.iter().find(|function| function.name == name) {
            Some(function) if needs_samples || statistic == Statistic::SelfTime => Ok(function),
            Some(_) => Err(NoFigure::NotOfFunctions),
            None if has_samples => Err(NoFigure::UnknownNameAmongSamples),
            None => Err(NoFigure::UnknownName),
        }
    }

    /// Whether some spans had no room for a row of their own.
    pub fn has_other_names(&self) -> bool {
        self.spans.iter().any(Row::is_overflow)
    }

    /// The count, or the total, of a span that has no row.
    pub fn figure_of_absent_span(&self) -> Figure {
        if self.has_other_names() { Figure::unknown(0, Unseen::Names) } else { Figure::exact(0) }
    }

    /// A span's absence shows nothing if nothing was recorded that could have had it.
    fn check_absence_shows(&self, name: &str) -> Result<(), NoFigure> {
        if self.spans.is_empty() {
            Err(NoFigure::NoSpans)
        } else if page::is_page_span(page::CATEGORY, name) && !self.has_page() {
            Err(NoFigure::NoPage)
        } else {
            Ok(())
        }
    }

    fn has_page(&self) -> bool {
        self.spans.iter().any(|row| [page::LOAD, page::FCP].contains(&row.name.as_str()))
    }
}

/// Lost spans may have been slow, or fast, or the children of those that are left.
fn with_lost_events(figure: Figure, statistic: Statistic) -> Figure {
    match statistic {
        Statistic::Count | Statistic::Max => Figure::at_least(figure.seen, None, Unseen::Events),
        _ => Figure::unknown(figure.seen, Unseen::Events),
    }
}

impl Row {
    /// The figure, if the trace is complete.
    pub fn figure(&self, statistic: Statistic) -> Figure {
        let seen = statistic.of(self);
        let greatest = self.at_most_ns.get(&statistic).copied();
        let needs_samples = Statistic::SAMPLED.contains(&statistic);
        let cause = match statistic {
            Statistic::Count => return Figure::exact(seen),
            _ if self.unfinished > 0 => Unseen::Ends,
            _ if needs_samples && self.has_unmatched_spans => Unseen::Threads,
            _ if needs_samples && self.cpu_ns.is_none() => Unseen::Samples,
            _ if greatest.is_some() => Unseen::Stacks,
            _ => return Figure::exact(seen),
        };
        Figure::at_least(seen, greatest, cause)
    }
}
