//! Made-up suites, whose tests overlap at random, and in which nothing says whose a query is.

use std::ops::Range;

use proptest::{prelude::*, sample::Index};

use super::{Baseline, Counts, counts::opens_connection};
use crate::{
    model::{
        Body, EventOrder, Fields, Process, SpanBody, SpanId, Thread, ThreadId, Track, Value,
        example::{TraceBuilder, seeded},
        suite,
    },
    table::Table,
};

const MS: u64 = 1_000_000;
const SERVER_PID: u32 = 1;
const WORKER_PID: u32 = 2;

#[derive(Clone, Copy, Debug)]
enum Backend {
    /// Its spans have a path, which is the same for all, and no port.
    Server,
    /// It is a server whose spans have no parents.
    NodeUserTimings,
    /// It is a thread that the tests of one process share.
    Pool,
}

/// The test at each index begins at that start, and causes that many queries.
fn record(backend: Backend, query_counts: &[u64], starts_ms: &[u64]) -> Counts {
    let mut builder = TraceBuilder::default();
    let mut add = |site, pid, time_ms: Range<u64>, parent, arguments: &[(&str, Value)]| {
        let thread = Thread::of(&Process::new(pid, "process"), ThreadId::Number(pid), "thread");
        let (id, mut fields) = (Some(SpanId::next()), Fields::default());
        for &(key, value) in arguments {
            fields.push(key, value);
        }
        let span = SpanBody { id, parent, ..SpanBody::lasting((time_ms.end - time_ms.start) * MS) };
        builder.add(
            site,
            &thread,
            Track::Async(None),
            time_ms.start * MS,
            Body::Span(span),
            &fields,
        );
        id
    };
    for (index, (&count, &start)) in query_counts.iter().zip(starts_ms).enumerate() {
        let (title, tid) = (index.to_string(), (index + 100).to_string());
        let place = [
            (suite::PID_KEY, Value::Unsigned(WORKER_PID.into())),
            (suite::THREADS_KEY, Value::Str(&tid)),
        ];
        let with_place = |argument| [&place[..], &[argument]].concat();
        add(
            (suite::CATEGORY, suite::TEST),
            suite::PID,
            start..start + 100,
            None,
            &with_place((suite::TEST, Value::Str(&title))),
        );
        let (category, pid) = match backend {
            Backend::Server => ("app", SERVER_PID),
            Backend::NodeUserTimings => ("node.perf.usertiming", SERVER_PID),
            Backend::Pool => ("app", WORKER_PID),
        };
        let mut parent = None;
        if pid == SERVER_PID {
            add(
                (suite::CATEGORY, suite::REQUEST),
                suite::PID,
                start + 10..start + 90,
                None,
                &with_place(("url", Value::Str("/order"))),
            );
            let served = add((category, "GET /order"), pid, start + 20..start + 80, None, &[]);
            parent = if matches!(backend, Backend::Server) { served } else { None };
        }
        for query_start in (0..count).map(|number| start + 30 + 10 * number) {
            add((category, "query"), pid, query_start..query_start + 5, parent, &[]);
        }
    }
    Counts::of(&Table::of(&builder.build(EventOrder::Any)).unwrap())
}

#[test]
fn a_name_that_only_ends_like_a_connection_is_counted() {
    for name in ["connect", "tcp.connect", "pg-pool.connect", "redis-connect", "dns.lookup"] {
        assert!(opens_connection(name), "{name}");
    }
    for name in ["reconnect", "socket.disconnect", "POST /connect"] {
        assert!(!opens_connection(name), "{name}");
    }
}

proptest! {
    #![proptest_config(seeded())]
    #[test]
    fn a_suite_passes_however_its_tests_overlap_until_one_has_another_query(
        backend in prop::sample::select(vec![Backend::Server, Backend::NodeUserTimings, Backend::Pool]),
        tests in prop::collection::vec((0..4_u64, 0..400_u64, 0..400_u64), 1..8),
        greedy: Index,
    ) {
        let (mut query_counts, first_starts, starts): (Vec<_>, Vec<_>, Vec<_>) = tests.into_iter().collect();
        let mut written = Baseline::default();
        written.update(&record(backend, &query_counts, &first_starts));
        let baseline: Baseline = written.to_string().parse().unwrap();
        prop_assert_eq!(baseline.differences(&record(backend, &query_counts, &starts)).risen, []);

        let greedy = greedy.index(query_counts.len());
        query_counts[greedy] += 1;
        let risen = baseline.differences(&record(backend, &query_counts, &starts)).risen;
        prop_assert!(risen.iter().any(|it| it.span == "query" && it.tests.contains(&greedy.to_string())), "{:?}\n{}", risen, baseline);
    }
}
