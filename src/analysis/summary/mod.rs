//! How often each span ran and how long it took, and which functions samples were in.

#[cfg(all(test, feature = "cli"))]
mod damage_tests;
#[cfg(feature = "cli")]
mod figure;
mod function_times;
mod functions;
#[cfg(feature = "cli")]
mod lookup;
mod processes;
mod rows;
mod spans;
mod statistic;
#[cfg(test)]
mod tests;
mod times;

use std::convert::Infallible;

#[cfg(feature = "cli")]
pub(crate) use self::{
    figure::{Figure, Standing, Unseen},
    lookup::NoFigure,
    rows::{MAX_NAMES, POLLS_SUFFIX},
};
use self::{function_times::FunctionTimes, spans::Spans};
pub(crate) use self::{
    functions::{FunctionRow, Functions, Listing},
    rows::Row,
    statistic::Statistic,
};
use super::crashes::{CrashFinder, Crashes};
use crate::model::{Body, Event, EventOrder, Trace, Track};

const LISTING: Listing = Listing { hottest: 25, callers: 10, waiters: 5 };

pub(crate) struct Summary {
    spans: Spans,
    functions: Functions,
    function_times: FunctionTimes,
    crashes: CrashFinder,
    is_complete: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Tables {
    /// The largest total comes first.
    pub spans: Vec<Row>,
    /// The hottest comes first.
    pub functions: Vec<FunctionRow>,
    /// Every function, by its name alone.
    pub function_times: Vec<Row>,
    pub crashes: Crashes,
    /// The trace holds all that it was meant to.
    pub is_complete: bool,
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
            function_times: FunctionTimes::default(),
            crashes: CrashFinder::default(),
            is_complete: false,
        }
    }

    pub fn add(&mut self, part: &Trace) {
        // Only the last part knows.
        self.is_complete = part.is_complete();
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
                self.function_times.add(event, sample);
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
            function_times: self.function_times.into_rows(),
            crashes: self.crashes.finish(),
            is_complete: self.is_complete,
            error,
            notice,
        }
    }
}
