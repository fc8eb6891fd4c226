//! How often each span ran and how long it took, and which functions samples were in.

mod functions;
mod rows;
mod spans;
mod statistic;
#[cfg(test)]
mod tests;
mod times;

#[cfg(all(feature = "cli", target_os = "linux"))]
pub(crate) use self::rows::MAX_NAMES;
use self::spans::Spans;
pub(crate) use self::{
    functions::{FunctionRow, Functions},
    rows::Row,
};
#[cfg(all(feature = "cli", target_os = "linux"))]
pub(crate) use self::{rows::POLLS_SUFFIX, statistic::Statistic};
use super::crashes::{CrashFinder, Crashes};
use crate::model::{Body, EventOrder, Trace, Track};

const LISTED_FUNCTIONS: usize = 25;

pub(crate) struct Summary {
    spans: Spans,
    functions: Functions,
    crashes: CrashFinder,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Tables {
    /// The largest total comes first.
    pub spans: Vec<Row>,
    /// The hottest comes first.
    pub functions: Vec<FunctionRow>,
    pub crashes: Crashes,
    /// Why there are no rows of spans, if they could not be worked out.
    pub error: Option<String>,
}

impl Summary {
    /// `order` is that of the events in all the parts together.
    pub fn new(order: EventOrder) -> Self {
        Self {
            spans: Spans::new(order),
            functions: Functions::default(),
            crashes: CrashFinder::default(),
        }
    }

    pub fn add(&mut self, part: &Trace) {
        for event in part.events() {
            match event.body {
                Body::Span(span) if event.track != Track::ThreadState => {
                    self.spans.add(&event, &span)
                }
                Body::Sample(sample) => self.functions.add(&sample),
                Body::Instant { .. } => self.crashes.add(&event),
                _ => {}
            }
        }
    }

    pub fn into_tables(self) -> Tables {
        let mut tables = self.into_tables_with_all_functions();
        tables.functions.truncate(LISTED_FUNCTIONS);
        tables
    }

    pub fn into_tables_with_all_functions(self) -> Tables {
        let (spans, error) = match self.spans.into_rows() {
            Ok(spans) => (spans, None),
            Err(error) => (Vec::new(), Some(error.to_string())),
        };
        Tables {
            spans,
            functions: self.functions.into_rows(),
            crashes: self.crashes.finish(),
            error,
        }
    }
}
