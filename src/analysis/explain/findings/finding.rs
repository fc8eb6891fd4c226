//! One problem, as it is reported.

use std::iter;

use serde::Serialize;

use super::{cases::Cases, requests::RequestIndex};
use crate::{
    analysis::{own_code::WaitKind, select::TEST},
    model::Frame,
};

pub(super) const MAX_FINDINGS: usize = 100;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Finding {
    #[serde(flatten)]
    pub problem: Problem,
    /// The name of the span that had it. A problem outside any span has its process's name.
    pub span: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub route: Option<String>,
    /// That of the example.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    /// These two are empty and 0 if they are unknown.
    pub file: String,
    pub line: u32,
    /// How many calls, polls, tasks or futures had it. For what only samples show, it is the route's requests,
    /// and for memory it is blocks.
    pub count: u64,
    pub cost_ns: u64,
    /// One of its cases had not ended, so its cost is a lower bound.
    #[serde(rename = "unfinished", skip_serializing_if = "std::ops::Not::not")]
    pub is_unfinished: bool,
    /// The requests of its route, and their time.
    pub request_count: u64,
    pub request_ns: u64,
    /// The request that had the most of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub example: Option<Example>,
}

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(crate) enum Problem {
    Repeated {
        call: String,
        most_in_a_request: u64,
    },
    Call {
        call: String,
        usual_request_ns: Option<u64>,
    },
    /// The other routes that waited about as long are taken to wait for the same thing.
    Suspended {
        other_routes: u64,
    },
    Blocking {
        held_up: HeldUp,
        wait: Option<WaitKind>,
    },
    Lock {
        threads: u64,
    },
    Cpu,
    /// These three have the own functions that called theirs, from the nearest out.
    Leak {
        bytes: u64,
        callers: Vec<String>,
        #[serde(rename = "freedAtExit")]
        is_freed_at_exit: bool,
    },
    Spike {
        bytes: u64,
        callers: Vec<String>,
    },
    Churn {
        bytes: u64,
        callers: Vec<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum HeldUp {
    Executor,
    EventLoop,
    Page,
    /// A thread that serves one request at a time.
    Worker,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Example {
    pub name: String,
    /// From the start of the trace, as `--from` counts.
    pub at_ns: u64,
}

impl Finding {
    /// It has the name and the line of the span that the worst case is, or that it lies in.
    pub(super) fn new(requests: &RequestIndex, problem: Problem, cases: Cases) -> Self {
        let table = requests.table;
        let rows = table.rows();
        let request = requests.request_of(cases.worst_row);
        // A sample amid concurrent requests may have one that is not its ancestor.
        let is_amid_spans = rows[cases.worst_row].is_amid_spans();
        let innermost = if is_amid_spans { request } else { None }.unwrap_or(cases.worst_row);
        let outwards = || iter::once(innermost).chain(table.ancestors(innermost));
        let span = outwards().map(|index| &rows[index]).find(|row| row.is_span());
        let operation = requests.operation_of(cases.worst_row);
        let test = outwards().find_map(|index| table.argument(&rows[index], TEST)?.as_str());
        Self {
            problem,
            span: span.map_or_else(
                || table.thread(&rows[cases.worst_row]).process_name(),
                |span| table.name(span).into(),
            ),
            route: requests.routes.get(innermost).map(String::from),
            test: if is_amid_spans { None } else { test.map(String::from) },
            function: None,
            file: span.map(|span| table.site(span).file.clone()).unwrap_or_default(),
            line: span.map_or(0, |span| table.site(span).line),
            count: cases.count,
            cost_ns: cases.ns,
            is_unfinished: cases.has_unfinished,
            request_count: operation.map_or(0, |operation| requests.totals[operation].count),
            request_ns: operation.map_or(0, |operation| requests.totals[operation].ns),
            example: request.map(|index| Example {
                name: table.name(&rows[index]).into(),
                at_ns: table.since_start_ns(&rows[index]),
            }),
        }
    }

    pub(super) fn in_frame(self, frame: &Frame) -> Self {
        let function = Some(frame.named_function().into());
        if frame.file.is_empty() {
            return Self { function, ..self };
        }
        Self { function, file: frame.file.clone(), line: frame.nearest_line(), ..self }
    }
}
