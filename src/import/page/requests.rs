//! Joins the events of each of a page's requests into a span. Each redirect gives one more.

use std::{
    collections::{BTreeMap, BTreeSet},
    iter, mem,
    ops::Range,
};

use foldhash::{HashMap, HashSet};

use super::{
    BrowserEvent, BrowserThreadRole, MAX_OF_A_KIND, PageSpan,
    loads::{LoadIndex, PageLoads},
    milestones::Page,
    network_log::{Hop, NetworkLog},
    processes::PageProcesses,
};
use crate::{
    import::{MAX_NS, names::ThreadIndex},
    model::{self, Fields, SpanId, Track, Value, page},
};

/// Chromium itself follows no more.
const MAX_REDIRECTS: usize = 20;

#[derive(Default)]
pub(super) struct PageRequests {
    /// By Chromium's id. They are ordered so that a file gives the same spans every time.
    by_id: BTreeMap<String, PageRequest>,
}

#[derive(Default)]
struct PageRequest {
    start_ns: i64,
    /// It is set once a renderer has reported the request, and is that of the last redirect.
    sender: Option<RequestSender>,
    status: Option<u64>,
    is_from_cache: bool,
    is_from_service_worker: bool,
    /// When its headers went out on the network, and when those of the response had come.
    sent_ns: Option<i64>,
    answered_ns: Option<i64>,
    /// How much of its body is yet to come, if the response has said how long that is.
    awaited_bytes: Option<u64>,
    /// Those of its response on the network, with the headers.
    bytes: u64,
    last_data_ns: Option<i64>,
    /// A renderer reports no end for a response that the page does not read.
    end_ns: Option<i64>,
    has_failed: bool,
    /// When it was cancelled because its page was left.
    abandoned_ns: Option<i64>,
}

struct RequestSender {
    thread: ThreadIndex,
    pid: u32,
    is_service_worker: bool,
    is_by_browser: bool,
    load: Option<LoadIndex>,
    method: String,
    url: String,
}

/// What a span says of a request, or of one step of a redirected one.
pub(super) struct Exchange<'a> {
    thread: ThreadIndex,
    pid: u32,
    pub load: Option<LoadIndex>,
    method: &'a str,
    url: &'a str,
    status: Option<u64>,
    traceparent: Option<&'a str>,
    client_port: Option<u16>,
    pub bytes: u64,
    /// The browser made it for itself, at a moment of its own choosing, as it does for an icon.
    pub is_by_browser: bool,
    pub time_ns: Range<i64>,
    sent_ns: Option<i64>,
    answered_ns: Option<i64>,
    has_failed: bool,
    pub is_unfinished: bool,
}

impl PageRequests {
    /// Events must come by their start.
    pub fn add(&mut self, event: &BrowserEvent, loads: &PageLoads, processes: &PageProcesses) {
        let ns = event.time_ns.start;
        let Some(step) = event.name.strip_prefix("Resource") else { return };
        let id = event.detail("requestId");
        // The browser's own process announces a navigation, long before a renderer hears of it.
        if matches!(step, "WillSendRequest" | "SendRequest") && !self.is_full() {
            self.by_id
                .entry(id.clone())
                .or_insert(PageRequest { start_ns: ns, ..PageRequest::default() });
        }
        let Some(request) = self.by_id.get_mut(&id) else { return };
        match step {
            "SendRequest" => {
                request.sender = Some(RequestSender {
                    thread: event.thread,
                    pid: event.pid,
                    is_service_worker: event.thread_role == BrowserThreadRole::ServiceWorker,
                    is_by_browser: is_by_browser(event),
                    load: loads.of_navigation(&id).or_else(|| loads.current(event)),
                    method: event.detail("requestMethod"),
                    url: event.detail("url"),
                });
            }
            "MarkAsCached" => request.is_from_cache = true,
            "ReceiveResponse" => request.note_response(event),
            "ReceivedData" => {
                let bytes = event.detail("encodedDataLength").parse().unwrap_or(0);
                request.awaited_bytes =
                    request.awaited_bytes.map(|awaited| awaited.saturating_sub(bytes));
                request.last_data_ns = Some(ns);
                if request.awaited_bytes.is_none() {
                    request.bytes = request.bytes.saturating_add(bytes);
                }
            }
            "Finish" if event.detail("didFail") == "true" && processes.is_unloading(event) => {
                request.abandoned_ns = Some(ns);
            }
            "Finish" => {
                // The renderer may hear of the end much later than the network had it.
                request.end_ns = Some(seconds_as_ns(&event.detail("finishTime")).unwrap_or(ns));
                request.has_failed = event.detail("didFail") == "true";
                request.bytes = event.detail("encodedDataLength").parse().unwrap_or(request.bytes);
            }
            _ => {}
        }
    }

    pub fn is_full(&self) -> bool {
        self.by_id.len() >= MAX_OF_A_KIND
    }

    pub fn exchanges<'a>(
        &'a self,
        network_log: &'a NetworkLog,
        processes: &PageProcesses,
    ) -> Vec<Exchange<'a>> {
        let passed_on = self.passed_on_by_service_workers();
        let mut exchanges = Vec::new();
        for (id, request) in &self.by_id {
            if let Some(sender) = &request.sender
                && sender.url.starts_with("http")
                && !request.is_from_cache
                && !passed_on.contains(id.as_str())
            {
                exchanges.extend(request.exchanges(sender, network_log, processes));
            }
        }
        // A browser asks for the icon by itself, often as the test closes the page.
        exchanges
            .retain(|exchange| !(exchange.is_unfinished && exchange.url.ends_with("/favicon.ico")));

        // A service worker reports a navigation that it passes on.
        let reported: HashSet<_> =
            exchanges.iter().map(|exchange| (exchange.sent_ns, exchange.method)).collect();
        for hop in network_log.unanswered_navigations() {
            if !reported.contains(&(Some(hop.sent_ns), hop.method.as_str())) {
                let end_ns = hop.end_ns().unwrap_or_else(|| hop.given_up_ns(processes));
                let has_failed = hop.end_ns().is_some();
                exchanges.push(Exchange {
                    has_failed,
                    is_unfinished: !has_failed,
                    ..Exchange::of(hop, hop.sent_ns..end_ns)
                });
            }
        }
        exchanges
    }

    /// The ids of the requests by which a service worker only passes on one of a page's. The page's
    /// own is kept, since it also has the time that the worker took.
    fn passed_on_by_service_workers(&self) -> HashSet<&str> {
        let sent = || {
            self.by_id
                .iter()
                .filter_map(|(id, request)| Some((id, request, request.sender.as_ref()?)))
        };
        let mut of_workers = HashMap::<_, BTreeSet<_>>::default();
        for (id, request, sender) in sent().filter(|(_, _, sender)| sender.is_service_worker) {
            of_workers
                .entry(sender.method_and_url())
                .or_default()
                .insert((request.start_ns, id.as_str()));
        }
        let mut passed_on = HashSet::default();
        for (_, request, sender) in sent() {
            let may_be_passed_on = !sender.is_service_worker
                && !request.is_from_cache
                && (request.is_from_service_worker || request.status.is_none());
            if may_be_passed_on
                && let Some(twins) = of_workers.get_mut(&sender.method_and_url())
                && let Some(&(start_ns, id)) = twins.range((request.start_ns, "")..).next()
                && request.answered_ns.or(request.end_ns).is_none_or(|ns| start_ns <= ns)
            {
                twins.remove(&(start_ns, id));
                passed_on.insert(id);
            }
        }
        passed_on
    }
}

impl RequestSender {
    fn method_and_url(&self) -> (&str, &str) {
        (&self.method, self.url.split_once('#').map_or(&self.url, |(url, _)| url))
    }
}

impl<'a> Exchange<'a> {
    fn of(hop: &'a Hop, time_ns: Range<i64>) -> Self {
        Self {
            thread: hop.thread,
            pid: hop.pid,
            load: None,
            method: &hop.method,
            url: &hop.url,
            status: hop.status,
            traceparent: hop.traceparent.as_deref(),
            client_port: hop.client_port,
            bytes: 0,
            is_by_browser: false,
            time_ns,
            sent_ns: Some(hop.sent_ns),
            answered_ns: None,
            has_failed: false,
            is_unfinished: false,
        }
    }

    pub fn into_span(self, pages: &[Page]) -> PageSpan {
        let start_ns = self.time_ns.start;
        let mut fields = Fields::default();
        fields.push("method", Value::Str(self.method));
        fields.push("url", Value::Str(self.url));
        if let Some(status) = self.status {
            fields.push("status", Value::Unsigned(status));
        }
        fields.push(page::BYTES_KEY, Value::Unsigned(self.bytes));
        for (key, _) in [("failed", self.has_failed), (page::BY_BROWSER_KEY, self.is_by_browser)]
            .into_iter()
            .filter(|&(_, is_so)| is_so)
        {
            fields.push(key, Value::Bool(true));
        }
        for (key, ns) in [(page::SENT_KEY, self.sent_ns), (page::FIRST_BYTE_KEY, self.answered_ns)]
        {
            if let Some(ns) = ns.filter(|&ns| ns >= start_ns) {
                let microseconds = ns.abs_diff(start_ns) / 1000;
                fields.push(key, Value::Float(microseconds as f64 / 1000.0));
            }
        }
        if let Some(header) = self.traceparent {
            fields.push("traceparent", Value::Str(header));
        }
        if let Some(port) = self.client_port {
            fields.push(page::CLIENT_PORT_KEY, Value::Unsigned(port.into()));
        }
        PageSpan {
            name: page::REQUEST,
            thread: self.thread,
            track: Track::Async(None),
            id: Some(SpanId::global(model::hash((
                page::REQUEST,
                self.pid,
                self.url,
                &self.time_ns,
            )))),
            parent: self.load.and_then(|LoadIndex(index)| {
                pages[index].shown_at(start_ns).parent_for(self.time_ns.end)
            }),
            time_ns: self.time_ns,
            is_unfinished: self.is_unfinished,
            fields,
        }
    }
}

impl PageRequest {
    /// One for each step of its redirects, in no order.
    fn exchanges<'a>(
        &self,
        sender: &'a RequestSender,
        network_log: &'a NetworkLog,
        processes: &PageProcesses,
    ) -> Vec<Exchange<'a>> {
        let left_ns = self.abandoned_ns.unwrap_or(processes.get(sender.pid).last_heard_ns);
        let until = |end_ns: Option<i64>| {
            self.start_ns..end_ns.unwrap_or(left_ns).min(left_ns).max(self.start_ns)
        };
        let sent_ns = self.sent_ns.unwrap_or(self.start_ns);
        let last_hop = network_log.find(&sender.url, &until(self.end_ns), sent_ns);
        let end_ns = self.end_ns.or_else(|| last_hop?.end_ns()).or_else(|| self.body_end_ns());
        let mut later = Exchange {
            thread: sender.thread,
            pid: sender.pid,
            load: sender.load,
            method: &sender.method,
            url: &sender.url,
            status: self.status.or_else(|| last_hop?.status),
            traceparent: last_hop.and_then(|hop| hop.traceparent.as_deref()),
            client_port: last_hop.and_then(|hop| hop.client_port),
            bytes: self.bytes,
            is_by_browser: sender.is_by_browser,
            time_ns: until(end_ns),
            sent_ns: self.sent_ns.or(last_hop.map(|hop| hop.sent_ns)),
            answered_ns: self.answered_ns,
            has_failed: self.has_failed,
            is_unfinished: end_ns.is_none(),
        };

        // Each redirect takes the time up to the sending of the hop that it led to.
        let mut exchanges = Vec::new();
        let hops = iter::successors(last_hop, |hop| network_log.previous(hop));
        for hop in hops.skip(1).take(MAX_REDIRECTS).filter(|hop| hop.sent_ns >= self.start_ns) {
            let boundary_ns =
                later.sent_ns.unwrap_or(hop.sent_ns).clamp(self.start_ns, later.time_ns.end);
            later.time_ns.start = boundary_ns;
            let RequestSender { thread, pid, load, .. } = *sender;
            let redirect =
                Exchange { thread, pid, load, ..Exchange::of(hop, self.start_ns..boundary_ns) };
            exchanges.push(mem::replace(&mut later, redirect));
        }
        exchanges.push(later);
        exchanges
    }

    /// When all of the body that the response announced had come.
    fn body_end_ns(&self) -> Option<i64> {
        if self.awaited_bytes? == 0 { self.last_data_ns.or(self.answered_ns) } else { None }
    }

    fn note_response(&mut self, event: &BrowserEvent) {
        self.status = event.detail("statusCode").parse().ok();
        self.is_from_service_worker = event.detail("fromServiceWorker") == "true";
        self.is_from_cache |= event.detail("fromCache") == "true"
            || event.detail("serviceWorkerResponseSource") == "cacheStorage";
        self.awaited_bytes = content_length(&event.detail("headers"));
        let header_bytes: u64 = event.detail("encodedDataLength").parse().unwrap_or(0);
        self.bytes = header_bytes.saturating_add(self.awaited_bytes.unwrap_or(0));
        let timing = event.object("data").member("timing").unwrap_or_default();
        let number = |name| timing.member(name)?.text().parse::<f64>().ok();
        // A step that did not happen has a negative time.
        let ns_of = |step| {
            let later_ms = number(step).filter(|&milliseconds| milliseconds >= 0.0)?;
            Some((number("requestTime")? * 1e9 + later_ms * 1e6) as i64)
        };
        self.sent_ns = ns_of("sendStart");
        self.answered_ns = ns_of("receiveHeadersEnd");
    }
}

fn content_length(headers_json: &str) -> Option<u64> {
    #[derive(serde::Deserialize)]
    struct Header {
        name: String,
        value: String,
    }
    let headers: Vec<Header> = serde_json::from_str(headers_json).ok()?;
    headers
        .iter()
        .find(|header| header.name.eq_ignore_ascii_case("content-length"))?
        .value
        .parse()
        .ok()
}

/// Chromium writes zero for a time that it does not know.
fn seconds_as_ns(text: &str) -> Option<i64> {
    let ns = (text.parse::<f64>().ok()? * 1e9).round() as i64;
    (1..MAX_NS).contains(&ns).then_some(ns)
}

/// A page's own `fetch` and beacons have no type either, but say what made them.
fn is_by_browser(request: &BrowserEvent) -> bool {
    let maker = request.object("data").member("initiator").and_then(|it| it.member("fetchType"));
    request.detail("resourceType") == "Other" && maker.is_none_or(|it| it.text() == "other")
}
