//! How often each span ran and how long it took, and which functions samples were in.

#[cfg(feature = "cli")]
mod figure;
mod functions;
mod rows;
mod spans;
mod statistic;
#[cfg(test)]
mod tests;
mod times;

use std::convert::Infallible;

#[cfg(feature = "cli")]
pub(crate) use self::rows::MAX_NAMES;
use self::spans::Spans;
#[cfg(feature = "cli")]
pub(crate) use self::{figure::NoFigure, rows::POLLS_SUFFIX, statistic::Statistic};
pub(crate) use self::{
    functions::{FunctionRow, Functions, Listing},
    rows::Row,
};
use super::crashes::{CrashFinder, Crashes};
use crate::model::{Body, Event, EventOrder, Trace, Track};

const LISTING: Listing = Listing { hottest: 25, callers: 10, waiters: 5 };

pub(crate) struct Summary {
    spans: Spans,
    functions: Functions,
    functions_by_name: Functions,
    crashes: CrashFinder,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Tables {
    /// The largest total comes first.
    pub spans: Vec<Row>,
    /// The hottest comes first.
    pub functions: Vec<FunctionRow>,
    /// Every function, by its name alone, since its file and line differ from one build to another.
    /// These rows have only a self time, a CPU time and a waiting time.
    pub function_times: Vec<Row>,
    pub crashes: Crashes,
    /// Why there are no rows of spans, if they could not be worked out.
    pub error: Option<String>,
    /// For the notices of a live recording. The reader of a file finds the same for itself.
    pub notice: Option<String>,
}

impl Summary {
    /// `order` is that of the events in all the parts together.
    pub fn new(order: EventOrder) -> Self {
        Self {
            spans: Spans::new(order),
            functions: Functions::default(),
            functions_by_name: Functions::by_name(),
            crashes: CrashFinder::default(),
        }
    }

    pub fn add(&mut self, part: &Trace) {
        let Ok(()) = part.try_for_each_event(|event| {
            self.add_event(event);
            Ok::<_, Infallible>(())
        });
    }

    #[inline]
    fn add_event(&mut self, event: &Event) {
        match &event.body {
            Body::Span(span) if event.track != Track::ThreadState => self.spans.add(event, span),
            Body::Sample(sample) => {
                self.functions.add(sample);
                self.functions_by_name.add(sample);
                self.spans.add_sample(event, sample);
            }
            Body::Instant { .. } => self.crashes.add(event),
            _ => {}
        }
    }

    pub fn into_tables(self) -> Tables {
        let (spans, notice, error) = match self.spans.into_rows() {
            Ok((spans, notice)) => (spans, notice, None),
            Err(error) => (Vec::new(), None, Some(error.to_string())),
        };
        Tables {
            spans,
            functions: self.functions.into_listed_rows(LISTING),
            function_times: self.functions_by_name.into_rows().into_iter().map(Row::from).collect(),
            crashes: self.crashes.finish(),
            error,
            notice,
        }
    }
}
