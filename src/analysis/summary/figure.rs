//! Finds the figure that a budget or a gate names.

use std::sync::LazyLock;

use super::{Row, Statistic, Tables};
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
}

impl Tables {
    /// The row that has the figure. `name` is a span's, or `CATEGORY::NAME`, or else a function's.
    pub fn find(&self, name: &str, statistic: Statistic) -> Result<&Row, NoFigure> {
        let is_sampled = Statistic::SAMPLED.contains(&statistic);
        let is_of_loaded_page = || name == page::LONG_TASK && self.has_page_load();
        let span = Row::find(&self.spans, name);
        if let Some(span) = span.or_else(|| is_of_loaded_page().then_some(&*NO_LONG_TASKS)) {
            return if is_sampled && span.cpu_ns.is_none() {
                Err(NoFigure::NotSampled)
            } else {
                Ok(span)
            };
        }
        match self.function_times.iter().find(|function| function.name == name) {
            Some(function) if is_sampled || statistic == Statistic::SelfTime => Ok(function),
            Some(_) => Err(NoFigure::NotOfFunctions),
            None if self.function_times.is_empty() => Err(NoFigure::UnknownName),
            None => Err(NoFigure::UnknownNameAmongSamples),
        }
    }

    fn has_page_load(&self) -> bool {
        self.spans.iter().any(|row| [page::LOAD, page::FCP].contains(&row.name.as_str()))
    }
}
