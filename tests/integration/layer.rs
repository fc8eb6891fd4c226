//! The bridge from `tracing`.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
};

use serde_json::json;
use tracing::{
    Instrument, Level, Span, Subscriber, debug, field::Empty, info, info_span,
    subscriber::with_default,
};
use tracing_subscriber::{Layer, filter::LevelFilter, layer::Context, prelude::*, registry};

use crate::{
    client::{TestServer, record_with},
    trace::{Trace, is_inside, ns, range},
};

fn record_categories(categories: &str, work: impl FnOnce()) -> Trace {
    let subscriber = registry().with(cdp_trace::layer());
    record_with(json!({ "categories": categories }), || with_default(subscriber, work))
}

fn record(work: impl FnOnce()) -> Trace {
    record_categories("*", work)
}

fn block_on(future: impl Future<Output = ()>) {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future);
}

#[test]
fn a_span_entered_once_is_a_slice_with_all_its_fields() {
    let trace = record(|| {
        let span = info_span!(target: "db", "query", n = -1, x = 0.5, list = ?[1], a = Empty, b = Empty, c = Empty);
        span.record("a", "before");
        span.in_scope(|| span.record("b", true).record("n", 2));
        span.record("c", u128::MAX);
    });
    assert_eq!(trace.names(), ["query"]);
    let query = trace.one("X", "query");
    assert_eq!(query["cat"], "db");
    let c = u128::MAX.to_string();
    assert_eq!(
        query["args"],
        json!({ "n": 2, "x": 0.5, "list": "[1]", "a": "before", "b": true, "c": c })
    );
}

#[test]
fn a_future_shows_its_polls_and_its_life_with_its_children_nested() {
    let trace = record(|| {
        let handler = async {
            async {}.instrument(info_span!("at once")).await;
            tokio::task::yield_now().instrument(info_span!("later")).await;
            info_span!("sync").in_scope(|| {});
            Span::current().record("status", 200);
        };
        block_on(handler.instrument(info_span!("handler", status = Empty)));
    });
    let life = trace.async_range("handler");
    assert_eq!(trace.one("b", "handler")["args"], json!({ "status": 200 }));
    for child in ["at once", "later"] {
        assert!(is_inside(&trace.async_range(child), &life));
        assert_eq!(trace.one("b", child)["id"], trace.one("b", "handler")["id"]);
    }
    let polls = trace.all("X", "handler");
    assert!(polls.len() >= 2, "{polls:?}");
    assert!(polls.iter().all(|poll| is_inside(&range(poll), &life)), "{polls:?} in {life:?}");
    assert!(is_inside(&range(trace.one("X", "sync")), &range(polls[1])));
    assert!(trace.all("b", "sync").is_empty());
}

#[test]
fn a_parent_entered_once_stays_a_slice() {
    let trace = record(|| {
        info_span!("main").in_scope(|| block_on(async {}.instrument(info_span!("task"))))
    });
    assert!(is_inside(&trace.async_range("task"), &range(trace.one("X", "main"))));
    assert!(trace.all("b", "main").is_empty());
}

#[test]
fn spans_alive_at_the_stop_are_marked() {
    let mut alive = None;
    let trace = record(|| {
        let pending = info_span!("pending");
        for _ in 0..2 {
            pending.in_scope(|| {});
        }
        alive =
            Some((pending, info_span!("never entered"), info_span!("entered", n = 1).entered()));
    });
    assert_eq!(trace.one("X", "entered")["args"], json!({ "n": 1, "unfinished": true }));
    assert_eq!(trace.all("X", "pending").len(), 2);
    for name in ["pending", "never entered"] {
        assert_eq!(trace.one("b", name)["args"], json!({ "unfinished": true }));
    }
}

/// Whichever thread lets go last stamps the close, a few nanoseconds after the other's records.
#[test]
fn two_threads_that_enter_and_drop_a_span_at_once_both_leave_their_poll() {
    const SPANS: usize = 5000;
    let trace = record(|| {
        let spans: Vec<Span> = (0..SPANS).map(|_| info_span!("shared")).collect();
        let arrivals = AtomicUsize::new(0);
        let subscriber = tracing::dispatcher::get_default(Clone::clone);
        let enter_each = |spans: Vec<Span>| {
            let _default = tracing::dispatcher::set_default(&subscriber);
            for (index, span) in spans.into_iter().enumerate() {
                arrivals.fetch_add(1, Relaxed);
                while arrivals.load(Relaxed) < 2 * (index + 1) {
                    thread::yield_now();
                }
                drop(span.entered());
            }
        };
        thread::scope(|scope| {
            let clones = spans.clone();
            scope.spawn(|| enter_each(clones));
            enter_each(spans);
        });
    });
    assert_eq!(trace.all("X", "shared").len(), 2 * SPANS);
    assert_eq!(trace.all("b", "shared").len(), SPANS);
}

#[test]
fn events_are_instants_named_after_their_message() {
    let trace = record(|| {
        info!(target: "net", bytes = 3, "sent {}\nsecond line", "it");
        info!(name: "own name", "a message");
    });
    let sent = trace.one("I", "sent it");
    assert_eq!(sent["cat"], "net");
    assert_eq!(
        sent["args"],
        json!({ "message": "sent it\nsecond line", "bytes": 3, "level": "INFO" })
    );
    assert_eq!(trace.one("I", "own name")["args"]["message"], "a message");
}

#[test]
fn follows_from_is_a_flow_even_from_a_span_that_was_left() {
    let trace = record(|| {
        let (cause, effect) = (info_span!("cause"), info_span!("effect"));
        cause.in_scope(|| {});
        effect.follows_from(&cause).in_scope(|| {});
    });
    assert_eq!(trace.one("s", "flow")["ts"], trace.one("X", "cause")["ts"]);
    assert_eq!(trace.one("f", "flow")["ts"], trace.one("X", "effect")["ts"]);
}

#[test]
fn levels_and_targets_filter() {
    let emit = || {
        tracing::trace!(target: "app::db", "trace");
        debug!(target: "app::db", "debug");
        info!(target: "other", "other");
    };
    assert_eq!(record(emit).names(), ["other"]);
    let subscriber = registry().with(cdp_trace::layer_with_level(Level::DEBUG));
    let trace = record_with(json!({ "categories": "app::*" }), || with_default(subscriber, emit));
    assert_eq!(trace.names(), ["debug"]);
    let verbose = registry().with(cdp_trace::layer_with_level(Level::TRACE));
    let trace = record_with(json!({}), || with_default(verbose, emit));
    assert_eq!(trace.names(), ["trace", "debug", "other"]);
}

#[test]
fn call_sites_are_off_while_nothing_records() {
    let server = TestServer::start();
    let mut client = server.connect();
    with_default(registry().with(cdp_trace::layer()), || {
        let is_off = || info_span!(target: "listed", "span").is_disabled();
        assert!(is_off());
        let categories = client.call("Tracing.getCategories", json!({}));
        assert!(categories["categories"].as_array().unwrap().contains(&json!("listed")));
        client.call("Tracing.start", json!({}));
        assert!(!is_off());
        client.end();
        assert!(is_off());
    });
}

struct Count(Arc<AtomicUsize>);

impl<S: Subscriber> Layer<S> for Count {
    fn on_event(&self, _: &tracing::Event, _: Context<S>) {
        self.0.fetch_add(1, Relaxed);
    }
}

/// The manual describes both cases.
#[test]
fn an_event_never_slips_past_a_logs_filter_though_its_arguments_log() {
    fn logs() -> u8 {
        info!("from an argument");
        0
    }
    let lines_logged = |recorded_level, emit: fn()| {
        let seen = Arc::new(AtomicUsize::new(0));
        let log = Count(seen.clone()).with_filter(LevelFilter::INFO);
        let subscriber = registry().with(log).with(cdp_trace::layer_with_level(recorded_level));
        record_with(json!({}), || with_default(subscriber, emit));
        seen.load(Relaxed)
    };
    assert_eq!(lines_logged(Level::DEBUG, || debug!("{}", 0)), 0);
    assert_eq!(lines_logged(Level::DEBUG, || debug!("{}", logs())), 1);
    assert_eq!(lines_logged(Level::INFO, || debug!("{}", logs())), 0);
}

#[test]
fn other_layers_are_never_silenced() {
    let server = TestServer::start();
    let mut client = server.connect();
    let seen = Arc::new(AtomicUsize::new(0));
    let emit = || (tracing::trace!("quiet"), info!("loud"));
    let mut before_and_during = || {
        emit();
        client.call("Tracing.start", json!({}));
        emit();
        assert_eq!(client.end().names(), ["loud"]);
        assert_eq!(seen.swap(0, Relaxed), 4);
    };
    let count = || Count(seen.clone());
    with_default(registry().with(count()).with(cdp_trace::layer()), &mut before_and_during);
    with_default(registry().with(cdp_trace::layer()).with(count()), &mut before_and_during);
}

#[test]
fn it_works_where_a_layer_cannot_have_a_filter() {
    let emit = || info_span!("span").in_scope(|| (debug!("too fine"), info!("event")));
    let fmt = tracing_subscriber::fmt().with_max_level(Level::TRACE).with_writer(std::io::sink);
    let trace =
        record_with(json!({}), || _ = with_default(fmt.finish().with(cdp_trace::layer()), emit));
    assert_eq!(trace.names(), ["event", "span"]);

    let (slot, handle) =
        tracing_subscriber::reload::Layer::new(None::<Box<dyn Layer<_> + Send + Sync>>);
    let trace = record_with(json!({}), || {
        with_default(registry().with(slot), || {
            handle.reload(Some(cdp_trace::layer().boxed())).unwrap();
            emit();
        });
    });
    assert_eq!(trace.names(), ["event", "span"]);
}

#[test]
fn a_field_may_trace_or_fail_while_it_is_formatted() {
    struct Awkward;
    impl fmt::Debug for Awkward {
        fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            cdp_trace::instant!("test", "inside");
            formatter.write_str("half")?;
            Err(fmt::Error)
        }
    }
    let trace = record(|| info!(value = ?Awkward, "outside"));
    assert_eq!(trace.names(), ["inside", "outside"]);
    assert_eq!(trace.one("I", "outside")["args"]["value"], "half");
}

#[test]
fn a_field_that_panics_costs_only_itself() {
    struct Faulty;
    impl fmt::Debug for Faulty {
        fn fmt(&self, _: &mut fmt::Formatter) -> fmt::Result {
            panic!("in Debug");
        }
    }
    let trace = record(|| {
        info!(bad = ?Faulty, good = 1, "first");
        info!("second");
    });
    let args = &trace.one("I", "first")["args"];
    assert_eq!(args["bad"], "<panicked>");
    assert_eq!(args["good"], 1);
    assert_eq!(trace.names(), ["first", "second"]);
}

#[test]
fn a_future_is_not_lengthened_by_a_task_that_it_did_not_await() {
    let request = async || {
        let send = tokio::task::yield_now().instrument(info_span!("send"));
        Some(tokio::spawn(send.instrument(info_span!("email"))))
    };
    let trace = record(|| {
        block_on(async {
            let email = request().instrument(info_span!("request")).await;
            info!("answered");
            email.unwrap().await.unwrap();
        });
    });
    let time = |phase, name| ns(&trace.one(phase, name)["ts"]);
    assert!(time("e", "request") < time("I", "answered"));
    assert!(time("I", "answered") < time("e", "email"));
}

#[test]
fn a_future_that_is_cancelled_lasts_until_it_is_dropped() {
    let trace = record(|| {
        // As in tower-http, the span is entered for each poll but not for the drop.
        let request = info_span!("request");
        let query = std::future::pending::<()>().instrument(info_span!(parent: &request, "query"));
        let mut query = Box::pin(query);
        let mut context = std::task::Context::from_waker(std::task::Waker::noop());
        for _ in 0..2 {
            assert!(request.in_scope(|| query.as_mut().poll(&mut context)).is_pending());
        }
        info!("cancelled");
    });
    assert!(ns(&trace.one("e", "request")["ts"]) > ns(&trace.one("I", "cancelled")["ts"]));
}
