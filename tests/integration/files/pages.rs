//! The rows of a page, and the links from its requests to their backend, from files.
//!
//! `tests/interop/browsers.test.mjs` has real browsers.

mod endings;

use std::{fs, path::PathBuf};

use serde_json::{Value, json};

use super::cases::{convert, fixture, row, summary, summary_in_every_format};
use crate::{trace::Trace, world::World};

const MS: u64 = 1_000_000;

#[test]
fn a_page_load_has_its_rows_in_every_format() {
    let budgets = ["page.LCP:max<=400ms", "page.longTask:count<2"];
    let figures = summary_in_every_format(&fixture("cases/page-load.json"), &budgets);
    assert!(figures["budgets"].as_array().unwrap().iter().all(|verdict| verdict["passed"] == true));
    let expected = [
        ("page.LCP", 1, 400),
        ("page.FCP", 1, 120),
        ("page.load", 1, 150),
        ("page.longTask", 1, 60),
        ("page.request", 2, 150),
    ];
    for (name, count, total_ms) in expected {
        let row = row(&figures["spans"], name);
        assert_eq!([&row["count"], &row["totalNs"]], [count, total_ms * MS], "{name}");
    }
}

#[test]
fn a_page_without_long_tasks_passes_a_budget_on_them_and_no_page_does_not() {
    let world = World::new();
    let page = fs::read_to_string(fixture("cases/page-load.json")).unwrap();
    fs::write(world.path("quick.json"), page.replace("60000", "6000")).unwrap();
    let passes = |file: PathBuf| {
        summary(&world, &file, &["page.longTask:count<1"])["budgets"][0]["passed"] == true
    };
    assert!(passes(world.path("quick.json")));
    assert!(!passes(fixture("cases/recursive.json")));
}

#[test]
fn the_paints_of_an_old_chromium_are_found_by_their_frame() {
    let figures =
        summary_in_every_format(&fixture("cases/old-chromium.json"), &["page.LCP:max<=750ms"]);
    assert_eq!(row(&figures["spans"], "page.LCP")["maxNs"], 750 * MS);
    assert_eq!(figures["budgets"][0]["passed"], true);
}

#[test]
fn a_popup_counts_from_its_opening_only_where_its_own_clock_does() {
    let event = |name, frame, ms: u64, data| json!({ "ph": "R", "name": name, "pid": 5, "ts": ms * 1000, "args": { "frame": frame, "data": data } });
    let navigation = |frame, ms, url| {
        let data =
            json!({ "documentLoaderURL": url, "isLoadingMainFrame": true, "navigationId": ms });
        event("navigationStart", frame, ms, data)
    };
    let lcp_ms = |url, has_blank_page: bool| {
        let mut events = vec![
            navigation("opener", 10, "http://app.test/"),
            event("largestContentfulPaint::Candidate", "opener", 20, json!({ "navigationId": 10 })),
            event("loadEventEnd", "opener", 20, json!({})),
            navigation("popup", 100, ""),
            navigation("popup", 150, url),
            event(
                "largestContentfulPaint::Candidate",
                "popup",
                300,
                json!({ "navigationId": 150 }),
            ),
        ];
        if has_blank_page {
            events.push(event("CommitLoad", "popup", 110, json!({ "url": "about:blank" })));
        }
        let world = World::new();
        fs::write(world.path("popup.json"), json!(events).to_string()).unwrap();
        let for_panel = ["-o", "panel.json", "--flavor", "devtools"];
        let panel = Trace::load(convert(&world, &[&world.path("popup.json")], &for_panel));
        let main_frame = &panel.one("I", "TracingStartedInBrowser")["args"]["data"]["frames"][0];
        assert_eq!(main_frame["frame"], "popup");
        let figures = summary(&world, &world.path("popup.json"), &[]);
        row(&figures["spans"], "page.LCP")["maxNs"].as_u64().unwrap() / MS
    };
    assert_eq!(lcp_ms("http://app.test/help", false), 200);
    assert_eq!(lcp_ms("http://app.test:81/help", false), 150);
    assert_eq!(lcp_ms("http://app.test/help", true), 150);
}

fn request(id: &str, url: &str, start_ms: u64, end_ms: u64) -> [Value; 2] {
    let event = |name, ms: u64, data| json!({ "ph": "I", "name": name, "cat": "devtools.timeline", "pid": 5, "ts": ms * 1000, "args": { "data": data } });
    let url = format!("http://app.test{url}");
    [
        event(
            "ResourceSendRequest",
            start_ms,
            json!({ "requestId": id, "requestMethod": "GET", "url": url }),
        ),
        event("ResourceFinish", end_ms, json!({ "requestId": id })),
    ]
}

/// The span is on a thread of its own, unless another starts in the same millisecond.
fn handler(name: &str, args: Value, start_ms: u64, end_ms: u64) -> Value {
    let duration_us = (end_ms - start_ms) * 1000;
    json!({ "ph": "X", "name": name, "pid": 9, "tid": start_ms, "ts": start_ms * 1000, "dur": duration_us, "args": args })
}

/// Gives each request's duration in milliseconds and the names of its children, the slowest first.
fn links(requests: &[[Value; 2]], handlers: &[Value]) -> String {
    let world = World::new();
    let inputs = [world.path("page.json"), world.path("backend.json")];
    fs::write(&inputs[0], json!(requests.concat()).to_string()).unwrap();
    fs::write(&inputs[1], json!(handlers).to_string()).unwrap();
    convert(&world, &[&inputs[0], &inputs[1]], &["-o", "both.fxt"]);
    let explained = world.json(&["explain", "both.fxt", "page.request", "--json"]);
    let describe = |request: &Value| {
        let children = request["children"].as_array().unwrap().iter();
        let names: Vec<_> = children.map(|child| child["name"].as_str().unwrap()).collect();
        format!("{}:{}", request["durationNs"].as_u64().unwrap() / MS, names.join("+"))
    };
    explained["slowest"].as_array().unwrap().iter().map(describe).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_request_is_the_parent_of_the_span_with_its_route_and_time() {
    let cart = [request("a", "/cart?id=7", 100, 200)];
    for (name, args, start_ms, expected) in [
        ("GET /cart", json!({}), 110, "100:GET /cart"),
        ("tower", json!({ "method": "GET", "uri": "/cart?id=7" }), 110, "100:tower"),
        ("otel", json!({ "url.path": "/cart", "url.query": "id=7" }), 110, "100:otel"),
        ("POST /cart", json!({}), 110, "100:"),
        ("other query", json!({ "uri": "/cart?id=8" }), 110, "100:"),
        ("other path", json!({ "path": "/carts" }), 110, "100:"),
        ("client", json!({ "url.path": "/cart", "otel.kind": "client" }), 110, "100:"),
        ("GET /cart", json!({}), 90, "100:"),
    ] {
        assert_eq!(links(&cart, &[handler(name, args, start_ms, 190)]), expected, "{name}");
    }
}

#[test]
fn a_url_is_matched_however_its_server_spells_it() {
    for (url, args, is_linked) in [
        // Python's ASGI decodes it.
        (
            "/search?q=red%20shoes",
            json!({ "http.url": "http://app.test/search?q=red shoes" }),
            true,
        ),
        ("/search?q=red+shoes", json!({ "http.target": "/search?q=red+shoes" }), true),
        ("/caf%C3%A9/a%20b", json!({ "url.path": "/café/a b" }), true),
        ("/search?q=c%23&off=5%25", json!({ "http.target": "/search?q=c#&off=5%" }), true),
        ("/go?to=%2Fa%2520b", json!({ "url.path": "/go", "url.query": "to=/a%20b" }), true),
        ("/search?q=red%20shoes", json!({ "http.target": "/search?q=red hats" }), false),
        // ASP.NET Core keeps the question mark, and by default hides the values.
        ("/search?q=red", json!({ "url.path": "/search", "url.query": "?q=red" }), true),
        ("/search?q=red", json!({ "url.path": "/search", "url.query": "?q=Redacted" }), true),
        ("/search?q=red", json!({ "url.path": "/search", "url.query": "?q=blue" }), false),
    ] {
        let found =
            links(&[request("a", url, 100, 200)], &[handler("served", args.clone(), 110, 190)]);
        assert_eq!(found, if is_linked { "100:served" } else { "100:" }, "{url} {args}");
    }
}

#[test]
fn requests_that_overlap_are_linked_only_where_there_is_no_doubt() {
    let path = || json!({ "path": "/" });
    let both = [request("a", "/", 100, 200), request("b", "/", 120, 210)];
    let first_is_early = [handler("first", path(), 110, 190), handler("second", path(), 130, 195)];
    assert_eq!(links(&both, &first_is_early), "100:first 90:second");
    let either = [handler("first", path(), 125, 190), handler("second", path(), 130, 195)];
    assert_eq!(links(&both, &either), "100: 90:");
    assert_eq!(links(&both[..1], &either), "100:");
    let nested = [handler("outer", path(), 110, 190), handler("inner", path(), 110, 180)];
    assert_eq!(links(&both[..1], &nested), "100:outer");
}

#[test]
fn a_traceparent_prevails_over_the_route() {
    let world = World::new();
    let header = format!("00-{}-{}-01", "ab".repeat(16), "cd".repeat(8));
    let backend = [
        handler("rewritten", json!({ "traceparent": header, "path": "/v2/cart" }), 1120, 1200),
        handler("another client's", json!({ "path": "/cart" }), 1121, 1200),
    ];
    let backend_file = world.path("backend.json");
    fs::write(&backend_file, json!(backend).to_string()).unwrap();
    convert(&world, &[&fixture("cases/page-load.json"), &backend_file], &["-o", "both.json"]);
    let explained = world.json(&["explain", "both.json", "--json"]);
    let page = &explained["slowest"][0];
    let requests =
        page["children"].as_array().unwrap().iter().filter(|it| it["name"] == "page.request");
    let served = requests.flat_map(|request| request["children"].as_array().unwrap());
    assert_eq!(page["name"], "page.LCP");
    assert_eq!(served.map(|it| &it["name"]).collect::<Vec<_>>(), ["rewritten"]);
}

#[test]
fn an_answer_without_its_opentelemetry_span_gets_a_notice() {
    let answered = |id, url, start_ms: u64| {
        let timing = json!({ "requestTime": start_ms as f64 / 1000.0, "receiveHeadersEnd": 95 });
        let args = json!({ "data": { "requestId": id, "timing": timing } });
        let response = json!({ "ph": "I", "name": "ResourceReceiveResponse", "pid": 5, "ts": (start_ms + 96) * 1000, "args": args });
        let [sent, finished] = request(id, url, start_ms, start_ms + 100);
        [sent, response, finished]
    };
    let otel = |start_ms| {
        let args = json!({ "url.path": "/cart", "otel.trace_id": format!("{start_ms}") });
        handler("request", args, start_ms, start_ms + 50)
    };
    let notice_count = |second_url, handlers: &[Value]| {
        let world = World::new();
        let events = [&answered("a", "/cart", 100), &answered("b", second_url, 300), handlers];
        fs::write(world.path("in.json"), json!(events.concat()).to_string()).unwrap();
        convert(&world, &[&world.path("in.json")], &["-o", "out.fxt"]);
        let said = String::from_utf8(world.run(&["summary", "out.fxt"]).stderr).unwrap();
        said.matches("no span in the backend, though others with their path do: 1.").count()
    };
    assert_eq!(notice_count("/cart?id=2", &[otel(110)]), 1);
    assert_eq!(notice_count("/cart?id=2", &[otel(110), otel(310)]), 0);
    assert_eq!(notice_count("/logo.png", &[otel(110)]), 0);
}

#[test]
fn a_row_whose_category_was_not_recorded_passes_no_budget() {
    let world = World::new();
    let budgets =
        ["page.CLS:max<0.1", "page.bytes:max<1kB", "page.request:count<1", "page.longTask:count<1"];
    let verdicts = |categories: &[&str]| {
        let data = json!({ "documentLoaderURL": "http://app.test/", "isLoadingMainFrame": true });
        let event = |category, name, ms: u64| json!({ "ph": "R", "cat": category, "name": name, "pid": 5, "ts": ms * 1000, "args": { "frame": "tab", "data": data } });
        let mut events = vec![
            event("blink.user_timing", "navigationStart", 10),
            event("loading,rail,devtools.timeline", "firstContentfulPaint", 15),
            event("blink.user_timing", "loadEventEnd", 20),
        ];
        events.extend(categories.iter().map(|&category| event(category, "other", 15)));
        fs::write(world.path("page.json"), json!(events).to_string()).unwrap();
        summary_in_every_format(&world.path("page.json"), &budgets)["budgets"].take()
    };

    let needed = [
        "loading",
        "devtools.timeline",
        "devtools.timeline",
        "disabled-by-default-devtools.timeline",
    ];
    for (verdict, category) in verdicts(&[]).as_array().unwrap().iter().zip(needed) {
        let reason = verdict["reason"].as_str().unwrap();
        assert!(
            reason.ends_with(&format!(
                "without the category {category}, which has the events for that"
            )),
            "{verdict}"
        );
        assert_eq!(verdict["passed"], false, "{verdict}");
    }
    for verdict in verdicts(&needed).as_array().unwrap() {
        assert_eq!(verdict["passed"], true, "{verdict}");
    }
}

#[test]
fn a_slow_click_counts_after_any_number_of_long_calls() {
    const CALLS: u64 = 1 << 18;
    let page = json!({ "documentLoaderURL": "http://app.test/", "isLoadingMainFrame": true, "navigationId": "first" });
    let click = |id: u64, ms: u64| {
        let data = json!({ "frame": "tab", "interactionId": id, "duration": ms, "timeStamp": 0, "processingStart": 0, "processingEnd": 1 });
        json!({ "ph": "I", "name": "EventTiming", "pid": 1, "tid": 1, "ts": id * 10_000, "args": { "data": data } })
    };
    let mut lines = vec![
        json!({ "ph": "M", "name": "thread_name", "pid": 1, "tid": 1, "args": { "name": "CrRendererMain" } }).to_string(),
        json!({ "ph": "R", "name": "navigationStart", "pid": 1, "tid": 1, "ts": 1, "args": { "frame": "tab", "data": page } }).to_string(),
        json!({ "ph": "X", "name": "CommitLoad", "pid": 1, "tid": 1, "ts": 2, "dur": 1, "args": { "data": { "frame": "tab", "url": "http://app.test/" } } }).to_string(),
        json!({ "ph": "R", "name": "loadEventEnd", "pid": 1, "tid": 1, "ts": 5, "args": { "frame": "tab" } }).to_string(),
        click(1, 8).to_string(),
        click(CALLS + 2, 900).to_string(),
    ];
    lines.extend((2..CALLS + 2).map(|number| {
        format!(
            r#"{{"ph":"X","name":"FunctionCall","pid":1,"tid":1,"ts":{number}0000,"dur":5000}}"#
        )
    }));
    let world = World::new();
    fs::write(world.path("page.json"), lines.join("\n")).unwrap();
    let figures = summary(&world, &world.path("page.json"), &[]);
    assert_eq!(row(&figures["spans"], "page.INP")["maxNs"], 900 * MS);
}
