//! Finds the figure that a budget or a gate names.

use super::{Row, Statistic, Tables};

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
        if let Some(span) = Row::find(&self.spans, name) {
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
}
