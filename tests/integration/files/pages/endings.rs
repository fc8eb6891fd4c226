//! Where a page's spans end when the browser does not say. A real browser makes most of these cases
//! only by chance, so the events are written out, as Chromium has them.

use std::fs;

use serde_json::{Value, json};

use super::{MS, World, summary};

const URL: &str = "http://app.test/";

/// One renderer, whose tab begins to load at 0 ms and commits at 10.
#[derive(Clone)]
struct Renderer(Vec<Value>);

impl Renderer {
    fn new() -> Self {
        let name = |tid, name| json!({ "ph": "M", "name": "thread_name", "pid": 5, "tid": tid, "args": { "name": name } });
        Self(vec![name(5, "CrRendererMain"), name(6, "ServiceWorker thread")]).navigate(0, URL)
    }

    fn navigate(self, ms: u64, url: &str) -> Self {
        let data =
            json!({ "documentLoaderURL": url, "isLoadingMainFrame": true, "navigationId": url });
        self.at(ms, "navigationStart", data).at(ms + 10, "CommitLoad", json!({ "url": url }))
    }

    /// A trace's times begin at one second.
    fn add(mut self, phase: &str, ms: u64, name: &str, mut event: Value) -> Self {
        event["ph"] = json!(phase);
        event["name"] = json!(name);
        event["ts"] = json!((1000 + ms) * 1000);
        let members = event.as_object_mut().unwrap();
        members.entry("cat").or_insert(json!("devtools.timeline"));
        members.entry("pid").or_insert(json!(5));
        members.entry("tid").or_insert(json!(5));
        self.0.push(event);
        self
    }

    fn at(self, ms: u64, name: &str, data: Value) -> Self {
        self.add("I", ms, name, json!({ "args": { "frame": "F", "data": data } }))
    }

    fn mark(self, ms: u64, name: &str) -> Self {
        self.at(ms, name, json!({}))
    }

    fn dispatch(self, ms: u64, event: &str) -> Self {
        self.at(ms, "EventDispatch", json!({ "type": event }))
    }

    fn task(self, ms: u64, duration_ms: u64) -> Self {
        self.add("X", ms, "RunTask", json!({ "dur": duration_ms * 1000 }))
    }

    fn endless(self, ms: u64, name: &str) -> Self {
        self.add("B", ms, name, json!({}))
    }

    fn loaded(self, ms: u64, objects: u64) -> Self {
        let args = json!({ "beginData": { "frame": "F", "totalObjects": objects } });
        self.mark(ms, "loadEventEnd").add("I", ms + 1, "Layout", json!({ "args": args }))
    }

    fn drawn(self, ms: u64, width: u64) -> Self {
        let rect = [0, 0, width, 0, width, 10, 0, 10];
        self.at(ms, "PaintTimingVisualizer::LayoutObjectPainted", json!({ "rect": rect }))
    }

    fn painted(self, ms: u64) -> Self {
        let candidate = json!({ "size": 1000 });
        self.mark(ms, "firstContentfulPaint").at(ms, "largestContentfulPaint::Candidate", candidate)
    }

    fn request(self, ms: u64, path: &str) -> Self {
        let data =
            json!({ "requestId": "1", "requestMethod": "GET", "url": format!("{URL}{path}") });
        self.at(ms, "ResourceSendRequest", data)
    }

    fn logged(self, phase: &str, ms: u64, name: &str, params: Value) -> Self {
        let event = json!({ "pid": 2, "id": 1, "cat": "netlog", "args": { "params": params } });
        self.add(phase, ms, name, event)
    }

    fn logged_request(self, ms: u64, path: &str, header: &str) -> Self {
        let line = format!("GET /{path} HTTP/1.1");
        let params = json!({ "line": line, "headers": ["Host: app.test", header] });
        self.logged("n", ms, "HTTP_TRANSACTION_SEND_REQUEST_HEADERS", params)
    }

    /// Kills the renderer, and gives a row's spans: each one's milliseconds, with `+` if it is
    /// unfinished. The rest of the browser goes on for much longer.
    fn row(self, killed_ms: u64, name: &str) -> String {
        let describe = |span: &Value| {
            let suffix = if span["unfinished"] == true { "+" } else { "" };
            format!("{}{suffix}", span["durationNs"].as_u64().unwrap() / MS)
        };
        self.spans(killed_ms, name).iter().map(describe).collect::<Vec<_>>().join(" ")
    }

    fn spans(self, killed_ms: u64, name: &str) -> Vec<Value> {
        let Self(events) = self.add("I", killed_ms, "last", json!({ "tid": 7 })).add(
            "I",
            60_000,
            "last",
            json!({ "pid": 1 }),
        );
        let world = World::new();
        fs::write(world.path("in.json"), json!(events).to_string()).unwrap();
        let summary = world.json(&["summary", "in.json", "--json"]);
        if summary["spans"].as_array().unwrap().iter().all(|row| row["name"] != name) {
            return Vec::new();
        }
        world.json(&["explain", "in.json", name, "--json"])["slowest"].as_array().unwrap().clone()
    }
}

#[test]
fn a_page_that_shows_nothing_has_unfinished_paints() {
    let blank = Renderer::new().loaded(20, 4);
    assert_eq!(blank.clone().row(30, "page.LCP"), "30+");
    assert_eq!(blank.clone().row(30, "page.FCP"), "30+");
    assert_eq!(blank.clone().row(30, "page.load"), "20");
    assert_eq!(Renderer::new().row(30, "page.load"), "30+");

    let invisible = Renderer::new().loaded(20, 50).mark(30, "Paint");
    assert_eq!(invisible.row(900, "page.LCP"), "900+");

    let next_document = blank.mark(505, "ScheduleStyleRecalculation");
    let left = next_document.navigate(500, "http://app.test/next").painted(600);
    assert_eq!(left.row(900, "page.LCP"), "510+ 100");
}

#[test]
fn the_empty_page_that_a_driver_begins_with_is_no_page() {
    for (url, paints) in [("data:,", "15"), ("data:text/html,", "15"), ("data:,x", "400+ 15")] {
        let tab = Renderer::new().painted(15).navigate(500, url);
        assert_eq!(tab.row(900, "page.LCP"), paints, "{url}");
    }
}

#[test]
fn an_unfinished_page_without_a_route_does_not_hold_up_a_budget_on_another_route() {
    let Renderer(events) =
        Renderer::new().painted(15).navigate(500, "data:text/html,x").mark(900, "last");
    let world = World::new();
    fs::write(world.path("in.json"), json!(events).to_string()).unwrap();
    let summary = summary(&world, &world.path("in.json"), &["page.LCP{route=/}:max<1s"]);
    assert_eq!(summary["budgets"][0]["passed"], true, "{summary}");
}

#[test]
fn a_paint_that_lacked_only_the_browsers_frame_is_estimated() {
    let laid_out = Renderer::new().loaded(20, 5);
    assert_eq!(laid_out.clone().row(40, "page.LCP"), "40");
    assert_eq!(laid_out.clone().mark(30, "Paint").drawn(31, 100).row(40, "page.LCP"), "31");
    assert_eq!(laid_out.clone().request(22, "favicon.ico").row(40, "page.LCP"), "40");
    assert_eq!(laid_out.clone().request(22, "api").row(40, "page.LCP"), "40+");
    let frozen = laid_out.endless(22, "RunTask").endless(23, "FunctionCall");
    assert_eq!(frozen.row(5000, "page.LCP"), "5000+");

    let app = Renderer::new().loaded(20, 4).mark(30, "Paint");
    let rendered = app.clone().mark(3000, "ScheduleStyleRecalculation");
    assert_eq!(rendered.row(3010, "page.FCP"), "3010");
    let spin =
        |page: Renderer, ms| page.mark(ms, "Paint").mark(ms + 1, "ScheduleStyleRecalculation");
    assert_eq!((40..400).step_by(16).fold(app, spin).row(400, "page.FCP"), "400+");
}

#[test]
fn larger_content_that_was_drawn_as_the_page_was_left_is_its_largest_paint() {
    let painted = Renderer::new().painted(100);
    assert_eq!(painted.clone().drawn(5000, 101).row(5010, "page.LCP"), "5000");
    assert_eq!(painted.clone().drawn(5000, 100).row(5010, "page.LCP"), "100");
    let passed_over = painted.clone().drawn(5000, 101).mark(5005, "AnimationFrame::Presentation");
    assert_eq!(passed_over.row(5010, "page.LCP"), "100");
    let after_input = painted.dispatch(200, "pointerdown").drawn(5000, 101);
    assert_eq!(after_input.row(5010, "page.LCP"), "100");
}

#[test]
fn a_page_that_redirects_at_once_or_is_in_the_background_has_no_paints() {
    let redirect = |ms| {
        let asked = Renderer::new().task(ms, 5).mark(ms + 1, "FrameLoader::ShouldClose");
        asked.navigate(ms + 2, "http://app.test/next").painted(ms + 102)
    };
    assert_eq!(redirect(20).row(9000, "page.LCP"), "100");
    assert_eq!(redirect(4998).row(9000, "page.LCP"), "5000 100");

    let in_background = Renderer::new().loaded(20, 5);
    assert_eq!(in_background.clone().row(9000, "page.LCP"), "");
    let shown_later = in_background.dispatch(8000, "visibilitychange").painted(8050);
    assert_eq!(shown_later.row(9000, "page.LCP"), "");
}

#[test]
fn a_prerendered_page_counts_from_when_it_was_shown() {
    let prerendered =
        Renderer::new().logged_request(1, "", "Sec-Purpose: prefetch;prerender").loaded(20, 4);
    assert_eq!(prerendered.clone().row(500, "page.LCP"), "");
    let shown =
        prerendered.mark(6000, "activationStart").dispatch(6010, "visibilitychange").painted(6090);
    assert_eq!(shown.clone().row(9000, "page.LCP"), "90");
    assert_eq!(shown.row(9000, "page.load"), "0");
}

#[test]
fn a_task_without_an_end_is_a_freeze_unless_the_closing_cut_it_off() {
    let in_task = Renderer::new().painted(50).endless(100, "RunTask");
    let in_script = in_task.clone().endless(102, "FunctionCall");
    assert_eq!(in_script.clone().row(200, "page.longTask"), "100+");
    assert_eq!(in_script.clone().row(120, "page.longTask"), "");
    let closing = in_script.dispatch(80, "pagehide");
    assert_eq!(closing.clone().row(400, "page.longTask"), "");
    assert_eq!(closing.navigate(80, "http://app.test/next").row(400, "page.longTask"), "300+");
    assert_eq!(in_task.clone().row(400, "page.longTask"), "");
    assert_eq!(in_task.endless(101, "Layout").row(5100, "page.longTask"), "5000+");
}

#[test]
fn a_long_task_is_the_pages_unless_the_test_or_another_site_ran_it() {
    let script = |pid, args| json!({ "pid": pid, "dur": 90_000, "args": args });
    let run =
        |args| Renderer::new().task(100, 100).add("X", 101, "EvaluateScript", script(5, args));
    let inserted = run(json!({ "data": { "frame": "F", "url": "" } }));
    assert_eq!(inserted.row(300, "page.longTask"), "100");
    assert_eq!(run(json!({})).row(300, "page.longTask"), "");

    let data = json!({ "frame": "G", "isMainFrame": false, "url": "http://advert.test/" });
    let advert = Renderer::new()
        .add("M", 0, "thread_name", json!({ "pid": 8, "args": { "name": "CrRendererMain" } }))
        .add("I", 50, "CommitLoad", json!({ "pid": 8, "args": { "data": data } }))
        .add("X", 100, "RunTask", script(8, json!({})))
        .add("X", 100, "FunctionCall", script(8, json!({ "data": data })));
    assert_eq!(advert.row(300, "page.longTask"), "");
}

#[test]
fn a_task_after_a_return_from_the_cache_is_of_the_page_that_came_back() {
    let draw =
        |page: Renderer, ms, tree| page.at(ms, "SetLayerTreeId", json!({ "layerTreeId": tree }));
    let away = draw(draw(Renderer::new(), 20, 1).navigate(100, "http://app.test/next"), 120, 2);
    for drawn_ms in [490, 700] {
        let back = draw(away.clone(), drawn_ms, 1).dispatch(500, "resume").task(510, 100);
        assert_eq!(back.spans(900, "page.longTask")[0]["args"]["url"], URL, "{drawn_ms}");
    }
}

#[test]
fn a_response_that_nobody_reads_ends_with_its_last_data() {
    let headers = json!([{ "name": "Content-Length", "value": "5" }]);
    let sent = Renderer::new().request(100, "ping");
    let answered = sent.clone().at(
        110,
        "ResourceReceiveResponse",
        json!({ "requestId": "1", "headers": headers }),
    );
    let received = |bytes| {
        answered.clone().at(
            120,
            "ResourceReceivedData",
            json!({ "requestId": "1", "encodedDataLength": bytes }),
        )
    };
    assert_eq!(received(5).row(900, "page.request"), "20");
    assert_eq!(received(4).row(900, "page.request"), "800+");

    const READ: &str = "HTTP_TRANSACTION_READ_BODY";
    let reading = sent.logged_request(101, "ping", "").logged("b", 110, READ, json!({}));
    assert_eq!(reading.clone().logged("e", 130, READ, json!({})).row(900, "page.request"), "30");
    let cancelled =
        reading.logged("e", 890, READ, json!({})).logged("n", 891, "CANCELLED", json!({}));
    assert_eq!(cancelled.row(900, "page.request"), "800+");
}

#[test]
fn a_request_that_is_cancelled_is_unfinished_only_if_its_page_was_left() {
    let failure = json!({ "requestId": "1", "didFail": true });
    let aborted =
        Renderer::new().request(100, "api").task(490, 20).at(500, "ResourceFinish", failure);
    assert_eq!(aborted.clone().row(900, "page.request"), "400");
    assert_eq!(aborted.dispatch(495, "pagehide").row(900, "page.request"), "400+");
}

#[test]
fn a_request_that_a_service_worker_passes_on_has_one_span() {
    let of_worker = |page: Renderer, ms, name, path| {
        let data =
            json!({ "requestId": "2", "requestMethod": "GET", "url": format!("{URL}{path}") });
        page.add("I", ms, name, json!({ "tid": 6, "args": { "data": data } }))
    };
    let row = |path| {
        let page = of_worker(Renderer::new().request(100, "api"), 110, "ResourceSendRequest", path);
        of_worker(page, 130, "ResourceFinish", path)
            .at(
                135,
                "ResourceReceiveResponse",
                json!({ "requestId": "1", "statusCode": 200, "fromServiceWorker": true }),
            )
            .at(140, "ResourceFinish", json!({ "requestId": "1" }))
            .row(900, "page.request")
    };
    assert_eq!(row("api"), "40");
    assert_eq!(row("other"), "40 20");
}
