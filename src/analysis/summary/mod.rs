//! How often each span ran and how long it took, and which functions samples were in.

mod functions;
mod rows;
mod spans;

#[cfg(all(feature = "cli", target_os = "linux"))]
pub(crate) use self::rows::MAX_NAMES;
pub(crate) use self::{functions::FunctionRow, rows::Row};
use self::{functions::Functions, spans::Spans};
use crate::model::{Body, EventOrder, Trace, Track};

pub(crate) struct Summary {
    spans: Spans,
    functions: Functions,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Tables {
    /// The largest total comes first.
    pub spans: Vec<Row>,
    /// The hottest comes first.
    pub functions: Vec<FunctionRow>,
    /// Why there are no rows of spans, if they could not be worked out.
    pub error: Option<String>,
}

impl Summary {
    /// `order` is that of the events in all the parts together.
    pub fn new(order: EventOrder) -> Self {
        Self { spans: Spans::new(order), functions: Functions::default() }
    }

    pub fn add(&mut self, part: &Trace) {
        for event in part.events() {
            match event.body {
                Body::Span(span) if event.track != Track::ThreadState => {
                    self.spans.add(&event, &span)
                }
                Body::Sample(sample) => self.functions.add(&sample),
                _ => {}
            }
        }
    }

    pub fn into_tables(self) -> Tables {
        let functions = self.functions.into_rows();
        match self.spans.into_rows() {
            Ok(spans) => Tables { spans, functions, error: None },
            Err(error) => Tables { spans: Vec::new(), functions, error: Some(error.to_string()) },
        }
    }
}
