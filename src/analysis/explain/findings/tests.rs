//! A made-up service, to which each problem is added in turn.

use std::{ops::Range, sync::Arc};

use serde_json::{Value as Json, json};

use crate::{
    analysis::{
        explain::{Explanation, Query},
        summary::{Question, Statistic, Summary},
    },
    event::{
        category_filter::METADATA,
        endings::{CRASHED, PROCESS_ENDED},
    },
    model::{
        Body, EventOrder, Fields, Frame, OTEL_CATEGORY, Process, Sample, SampleState, SpanBody,
        SpanId, Thread, ThreadId, Track, Value, Weight, example::TraceBuilder,
    },
    table::Table,
};

const MS: u64 = 1_000_000;
const PID: u32 = 1;
const REQUESTS: u64 = 20;
/// Each request has this long to itself.
const SLOT: u64 = 1000 * MS;
const OWN_FILE: &str = "/srv/app/handlers.rs";

struct Service {
    builder: TraceBuilder,
    threads: [Arc<Thread>; 2],
    category: &'static str,
    now_ns: u64,
}

impl Service {
    /// It has two healthy routes. With OpenTelemetry's category its spans have no polls.
    fn new(category: &'static str) -> Self {
        let process = Process::new(PID, "app");
        let threads = [PID, 2].map(|tid| Thread::of(&process, ThreadId::Number(tid), "worker"));
        let mut service = Self { builder: TraceBuilder::default(), threads, category, now_ns: 0 };
        service.route("/health", MS, |_, _| {});
        service.route("/user", 2 * MS, |service, request| {
            service.span("query", Some(request), 0..MS, &[("sql", "SELECT name FROM users")]);
        });
        service
    }

    /// Times count from the start of the latest request.
    fn span(
        &mut self,
        name: &str,
        parent: Option<SpanId>,
        time: Range<u64>,
        arguments: &[(&str, &str)],
    ) -> SpanId {
        let id = SpanId::next();
        let span = SpanBody {
            duration_ns: time.end - time.start,
            id: Some(id),
            parent,
            ..SpanBody::default()
        };
        let mut fields = Fields::default();
        for (key, value) in arguments {
            fields.push(key, Value::Str(value));
        }
        let start_ns = self.now_ns + time.start;
        self.builder.add(
            (self.category, name),
            &self.threads[0],
            Track::Async(None),
            start_ns,
            Body::Span(span),
            &fields,
        );
        id
    }

    fn poll(&mut self, name: &str, future: SpanId, time: Range<u64>) {
        let span = SpanBody {
            duration_ns: time.end - time.start,
            parent: Some(future),
            is_poll: true,
            ..SpanBody::default()
        };
        let start_ns = self.now_ns + time.start;
        self.builder.add(
            (self.category, name),
            &self.threads[0],
            Track::Thread,
            start_ns,
            Body::Span(span),
            &Fields::default(),
        );
    }

    /// One for each millisecond. `callees` are of a library, the innermost first.
    fn samples(
        &mut self,
        thread: usize,
        time: Range<u64>,
        callees: &[&str],
        own: Option<(&str, u32)>,
    ) {
        let library = |name: &&str| {
            if let Some(name) = name.strip_prefix("libc ") {
                return Frame::new(name.into(), String::new(), 0, "/usr/lib/libc.so.6".into());
            }
            let file = if name.starts_with('(') {
                ""
            } else {
                "/cargo/registry/src/index/lib-1.0.0/src/lib.rs"
            };
            Frame::new((*name).into(), file.into(), 0, String::new())
        };
        let own = own.map(|(name, line)| {
            Frame::new(name.into(), OWN_FILE.into(), 1, String::new()).at_line(line)
        });
        let frames: Vec<_> = callees.iter().map(library).chain(own).collect();
        let is_wait = frames[0].function.starts_with("(waiting");
        let state = if is_wait { SampleState::Waiting } else { SampleState::Running };
        for ns in time.step_by(MS as usize) {
            let body = Body::Sample(Sample { weight: Weight::of_one(MS), state, frames: &frames });
            self.builder.add(
                ("", ""),
                &self.threads[thread],
                Track::Stacks,
                self.now_ns + ns,
                body,
                &Fields::default(),
            );
        }
    }

    fn route(&mut self, route: &str, duration_ns: u64, handle: impl Fn(&mut Self, SpanId)) {
        for _ in 0..REQUESTS {
            self.now_ns += SLOT;
            let request = self.span("request", None, 0..duration_ns, &[("route", route)]);
            handle(self, request);
        }
    }

    fn table(self) -> Table {
        Table::of(&self.builder.build(EventOrder::Any)).unwrap()
    }

    fn explain(self) -> Json {
        json!(Explanation::of(&self.table(), &Query::default()).unwrap())
    }

    /// The kind, the route, the function or else the span, the count and the milliseconds of each.
    fn findings(self) -> Json {
        let brief = |it: &Json| {
            let subject = it.get("function").unwrap_or(&it["span"]);
            json!([
                it["kind"],
                it["route"],
                subject,
                it["count"],
                it["costNs"].as_u64().unwrap() / MS
            ])
        };
        self.explain()["findings"].as_array().unwrap().iter().map(brief).collect()
    }
}

fn queries(service: &mut Service, request: SpanId, step_ns: u64) {
    service.span("query", Some(request), 0..MS, &[("sql", "SELECT id FROM orders")]);
    for at in 0..40 {
        let (start_ns, sql) = (MS + at * step_ns, format!("SELECT * FROM items WHERE id = {at}"));
        let wrapper = service.span("load_item", Some(request), start_ns..start_ns + MS, &[]);
        service.span("query", Some(wrapper), start_ns..start_ns + MS, &[("text", &sql)]);
    }
}

#[test]
fn a_healthy_service_has_no_findings() {
    assert_eq!(Service::new("app").findings(), json!([]));
}

#[test]
fn a_call_is_repeated_only_if_it_is_made_in_sequence() {
    for (step_ns, expected) in
        [(MS, json!([["repeated", "/orders", "query", 800, 800]])), (0, json!([]))]
    {
        let mut service = Service::new("app");
        service.route("/orders", 42 * MS, |service, request| queries(service, request, step_ns));
        assert_eq!(service.findings(), expected);
    }
}

#[test]
fn a_tree_tells_calls_apart_and_each_route_is_set_against_its_own_median() {
    let mut service = Service::new("app");
    service.route("/orders", 42 * MS, |service, request| {
        for at in 0..41 {
            let sql =
                if at == 0 { "SELECT 1 FROM a".into() } else { format!("SELECT {at} FROM b") };
            service.span("query", Some(request), at * MS..(at + 1) * MS, &[("sql", &sql)]);
        }
    });
    let explanation = service.explain();
    let slowest = explanation["slowest"].as_array().unwrap();
    let brief = |it: &Json| json!([it["route"], it["instanceCount"], it["median"]["durationNs"]]);
    let expected = json!([["/orders", 20, 42 * MS], ["/user", 20, 2 * MS], ["/health", 20, MS]]);
    assert_eq!(slowest.iter().map(brief).collect::<Json>(), expected);
    let counts = slowest[0]["children"].as_array().unwrap().iter().map(|it| it["count"].clone());
    assert_eq!(counts.collect::<Json>(), json!([1, 40]));
}

#[test]
fn a_slow_call_is_a_finding_only_if_its_route_is_far_slower_than_the_others() {
    let with_routes = |routes: &[&str]| {
        let mut service = Service::new("app");
        for route in routes {
            service.route(route, 100 * MS, |service, request| {
                service.span(
                    "fetch",
                    Some(request),
                    0..90 * MS,
                    &[("url", "http://pay/cards/17?a=1")],
                );
            });
        }
        service.findings()
    };
    assert_eq!(with_routes(&["/pay"]), json!([["call", "/pay", "fetch", 20, 1800]]));
    assert_eq!(with_routes(&["/a", "/b", "/c", "/d"]), json!([]));
}

#[test]
fn a_finding_says_whether_one_of_its_calls_had_not_ended() {
    for is_unfinished in [false, true] {
        let mut service = Service::new("app");
        service.now_ns += SLOT;
        let request = service.span("request", None, 0..300 * MS, &[("route", "/search")]);
        let mut fields = Fields::default();
        fields.push("sql", Value::Str("SELECT * FROM products"));
        let call = SpanBody { parent: Some(request), is_unfinished, ..SpanBody::lasting(290 * MS) };
        let (thread, track) = (&service.threads[0], Track::Async(None));
        service.builder.add(
            ("app", "query"),
            thread,
            track,
            service.now_ns,
            Body::Span(call),
            &fields,
        );
        let finding = &service.explain()["findings"][0];
        assert_eq!(finding["kind"], "call");
        assert_eq!(finding["unfinished"] == true, is_unfinished, "{finding}");
    }
}

#[test]
fn futures_that_wait_in_one_queue_are_one_finding_and_an_instance_names_the_long_polls() {
    let mut service = Service::new("app");
    for (route, wait_ns) in [("/cart", 500 * MS), ("/a", 10 * MS), ("/b", 12 * MS)] {
        service.route(route, wait_ns + 2 * MS, |service, request| {
            service.poll("request", request, 0..MS);
            service.span("query", Some(request), wait_ns + MS..wait_ns + 2 * MS, &[]);
        });
    }
    service.now_ns = 41 * SLOT;
    let other = service.span("compress", None, 100 * MS..130 * MS, &[("route", "/user")]);
    service.poll("compress", other, 100 * MS..130 * MS);
    let explanation = service.explain();
    let findings = explanation["findings"].as_array().unwrap().iter();
    let brief = |it: &Json| json!([it["kind"], it["route"], it["costNs"], it["otherRoutes"]]);
    let expected =
        json!([["suspended", "/cart", 10_000 * MS, 0], ["suspended", "/b", 240 * MS, 1]]);
    assert_eq!(findings.map(brief).collect::<Json>(), expected);
    let slowest = &explanation["slowest"][0];
    assert_eq!(slowest["suspendedNs"], 500 * MS);
    assert_eq!(
        slowest["longPolls"],
        json!([{ "name": "compress", "count": 1, "totalNs": 30 * MS }])
    );
}

#[test]
fn what_a_poll_spends_its_time_on_decides_its_kind() {
    for (callees, poll_ms, kind) in [
        (&[Frame::SLEEP][..], 40, "blocking"),
        (&[Frame::IO_WAIT, "read"], 5, "blocking"),
        (&[Frame::LOCK_WAIT, "Mutex::lock_contended"], 40, "lock"),
        (&[Frame::LOCK_WAIT, "Condvar::wait"], 40, "blocking"),
        (&["sort"], 5, "cpu"),
        (&["sort"], 40, "blocking"),
    ] {
        let mut service = Service::new("app");
        service.route("/work", poll_ms * MS, |service, request| {
            service.poll("request", request, 0..poll_ms * MS);
            service.samples(0, 0..poll_ms * MS, callees, Some(("app::work::{{closure}}", 7)));
        });
        assert_eq!(
            service.findings(),
            json!([[kind, "/work", "app::work", 20, 20 * poll_ms]]),
            "{callees:?}"
        );
    }
}

#[test]
fn a_threadless_span_has_the_samples_of_its_time_unless_another_was_open_too() {
    let mut service = Service::new(OTEL_CATEGORY);
    service.now_ns += SLOT;
    service.span("alone", None, 0..100 * MS, &[]);
    service.samples(0, 0..100 * MS, &[], Some(("first", 1)));
    service.span("left", None, 200 * MS..300 * MS, &[]);
    service.span("right", None, 260 * MS..320 * MS, &[]);
    service.samples(0, 200 * MS..320 * MS, &[], Some(("second", 1)));
    // This thread does the same whether or not a span is open.
    service.now_ns = 0;
    service.samples(1, 0..42 * SLOT, &[Frame::IO_WAIT, "accept"], Some(("listen", 1)));
    let summary = Summary::of(&service.table(), &Question::default()).unwrap();
    let range = |name: &str, statistic| {
        let figure = summary.rows_named(name)[0].figure(statistic);
        [figure.least(), figure.greatest().unwrap()].map(|ns| ns as u64 / MS)
    };
    assert_eq!(range("alone", Statistic::Cpu), [100, 100]);
    assert_eq!(range("left", Statistic::Cpu), [60, 100]);
    assert_eq!(range("right", Statistic::Cpu), [20, 60]);
    assert_eq!(range("alone", Statistic::Waiting)[0], 0);
}

#[test]
fn libraries_are_charged_to_their_caller_and_idle_threads_to_none() {
    let mut service = Service::new("app");
    service.samples(0, 0..30 * MS, &["(kernel)", "parse"], Some(("app::load", 7)));
    service.samples(0, 30 * MS..40 * MS, &[], Some(("app::load", 9)));
    service.samples(0, 40 * MS..90 * MS, &[Frame::SLEEP], Some(("app::retry", 12)));
    service.samples(0, 90 * MS..100 * MS, &["collect_garbage"], None);
    service.samples(1, 0..100 * MS, &[Frame::LOCK_WAIT, "Condvar::wait"], Some(("app::worker", 3)));
    let table = service.table();
    let functions = Summary::of(&table, &Question::default()).unwrap().functions;
    let charged = functions.iter().filter(|row| row.own_cpu_ns + row.own_waiting_ns > 0);
    let charged: Vec<_> = charged
        .map(|row| (row.name.as_str(), row.line, row.own_cpu_ns / MS, row.own_waiting_ns / MS))
        .collect();
    assert_eq!(charged, [("app::load", 7, 40, 0), ("app::retry", 12, 0, 50)]);

    let query = Query { selector: Some("app::load".parse().unwrap()), ..Query::default() };
    let function = Explanation::of(&table, &query).unwrap().function.unwrap();
    let callees: Vec<_> =
        function.callees.iter().map(|it| (it.name.as_str(), it.line, it.cpu_ns / MS)).collect();
    assert_eq!(callees, [("parse", 7, 30), ("(itself)", 9, 10)]);
}

#[test]
fn a_wait_in_installed_code_on_another_thread_may_be_a_threadless_spans() {
    let mut service = Service::new(OTEL_CATEGORY);
    service.now_ns += SLOT;
    service.span("served", None, 0..100 * MS, &[]);
    service.samples(1, 0..10 * MS, &["dispatch"], None);
    service.samples(1, 10 * MS..100 * MS, &[Frame::SLEEP, "dispatch"], None);
    let summary = Summary::of(&service.table(), &Question::default()).unwrap();
    let waiting = summary.rows_named("served")[0].figure(Statistic::Waiting);
    assert_eq!(waiting.greatest(), Some((90 * MS) as f64));
}

#[test]
fn a_program_that_was_itself_installed_is_charged_by_what_it_waits_for() {
    let mut service = Service::new("app");
    let lock_wait = [Frame::IO_WAIT, "WaitLatch", "LockAcquire", "RowLockWait", "update", "serve"];
    service.samples(0, 0..80 * MS, &lock_wait, None);
    service.samples(0, 80 * MS..100 * MS, &["parse", "serve"], None);
    service.samples(1, 0..100 * MS, &[Frame::IO_WAIT, "libc epoll_wait", "listen"], None);
    let functions = Summary::of(&service.table(), &Question::default()).unwrap().functions;
    let waits = functions.iter().filter(|row| row.own_waiting_ns > 0);
    let waits: Vec<_> = waits.map(|row| (row.name.as_str(), row.own_waiting_ns / MS)).collect();
    assert_eq!(waits, [("RowLockWait", 80)]);
}

#[test]
fn a_pages_time_counts_once_where_both_v8_and_the_kernel_sampled_it() {
    let mut service = Service::new("devtools.timeline");
    service.samples(0, 0..30 * MS, &[], Some(("click", 3)));
    let native = [Frame::new("run".into(), String::new(), 0, "/opt/chromium".into())];
    for ns in (MS / 2..50 * MS).step_by(MS as usize) {
        let sample =
            Sample { weight: Weight::of_one(MS), state: SampleState::Running, frames: &native };
        let (thread, start_ns) = (&service.threads[0], service.now_ns + ns);
        let body = Body::Sample(sample);
        service.builder.add(("", ""), thread, Track::Stacks, start_ns, body, &Fields::default());
    }
    let functions = Summary::of(&service.table(), &Question::default()).unwrap().functions;
    let times: Vec<_> = functions.iter().map(|row| (row.name.as_str(), row.self_ns / MS)).collect();
    assert_eq!(times, [("click", 30), ("run", 20)]);
}

#[test]
fn at_a_death_the_span_that_was_running_comes_before_hundreds_that_waited() {
    let mut service = Service::new("app");
    let (thread, died_at_ns) = (service.threads[0].clone(), service.now_ns + SLOT);
    let mut add_open = |name, track, since_ms: u64, span: SpanBody| {
        let body = Body::Span(SpanBody { duration_ns: since_ms * MS, is_unfinished: true, ..span });
        let start_ns = died_at_ns - since_ms * MS;
        service.builder.add(("app", name), &thread, track, start_ns, body, &Fields::default());
    };
    for since_ms in 10..310 {
        add_open("waiting", Track::Async(None), since_ms, SpanBody::default());
    }
    let id = Some(SpanId::next());
    add_open("culprit", Track::Async(None), 2, SpanBody { id, ..SpanBody::default() });
    add_open(
        "culprit",
        Track::Thread,
        1,
        SpanBody { parent: id, is_poll: true, ..SpanBody::default() },
    );
    let mut fields = Fields::default();
    fields.push(CRASHED, Value::Bool(true));
    let death = Body::Instant { parent: None };
    service.builder.add(
        (METADATA, PROCESS_ENDED),
        &thread,
        Track::Thread,
        died_at_ns,
        death,
        &fields,
    );
    let crash = &service.explain()["crashes"][0];
    assert_eq!(crash["openSpans"][0], "culprit");
    assert_eq!(crash["unlistedSpans"], 101);
}

#[test]
fn under_load_a_function_has_the_one_route_that_is_open_whenever_it_runs() {
    let mut service = Service::new(OTEL_CATEGORY);
    for _ in 0..REQUESTS {
        service.now_ns += SLOT;
        for (route, time) in
            [("/poll", 0..100 * MS), ("/report", 0..40 * MS), ("/cart", 50 * MS..99 * MS)]
        {
            service.span("request", None, time, &[("route", route)]);
        }
        service.samples(0, 0..40 * MS, &[], Some(("score", 3)));
        service.samples(0, 50 * MS..90 * MS, &[Frame::GIL_WAIT], Some(("total", 9)));
    }
    // The long poll is open whenever anything runs, so it says nothing of `score`.
    assert_eq!(service.findings(), json!([["cpu", "/report", "score", REQUESTS, 800]]));
}
