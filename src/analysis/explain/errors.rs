//! The latest `ERROR` events, with the spans that they happened inside.

use std::collections::VecDeque;

use serde::Serialize;

use super::context::{Args, Context, SpanBrief};
use crate::analysis::tree::TreeSpan;

const MAX_LISTED: usize = 100;

#[derive(Debug, Default, Serialize)]
pub(crate) struct LoggedErrors {
    /// In order of time.
    #[serde(rename = "errors")]
    pub latest: VecDeque<LoggedError>,
    #[serde(rename = "errorCount")]
    pub count: u64,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LoggedError {
    pub name: String,
    pub args: Args,
    pub pid: u32,
    pub at_ns: u64,
    /// From the outermost in.
    pub within: Vec<SpanBrief>,
}

impl LoggedErrors {
    /// Errors must come in order of time.
    pub(super) fn add(&mut self, error: &TreeSpan, innermost: Option<&Context>) {
        if self.latest.len() == MAX_LISTED {
            self.latest.pop_front();
        }
        let lineage = innermost.map(Context::lineage).unwrap_or_default();
        self.count += 1;
        self.latest.push_back(LoggedError {
            name: error.name().into(),
            args: Args::of(error),
            pid: error.pid,
            at_ns: error.position.start_ns,
            within: lineage.iter().zip(0..).map(|(span, depth)| span.brief(depth)).collect(),
        });
    }
}
