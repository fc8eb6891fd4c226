//! Joins the events of each of a page's requests into a span. Each redirect gives one more.

use std::{collections::BTreeMap, iter, mem, ops::Range};

use foldhash::HashMap;

use super::{
    BrowserEvent, MAX_OF_A_KIND, PageSpan,
    loads::{LoadIndex, PageLoads},
    network_log::{Hop, NetworkLog},
};
use crate::{
    import::{MAX_NS, names::ThreadIndex},
    model::{self, Fields, SpanId, Track, Value, page},
};

/// Chromium itself follows no more.
const MAX_REDIRECTS: usize = 20;

#[derive(Default)]
pub(super) struct Requests {
    /// By Chromium's id. They are ordered so that a file gives the same spans every time.
    by_id: BTreeMap<String, Request>,
    network_log: NetworkLog,
    /// By pid, the start of its latest event. A request that has no end was still open then.
    last_heard_ns: HashMap<u32, i64>,
}

#[derive(Default)]
struct Request {
    start_ns: i64,
    /// It is set once a renderer has reported the request, and is that of the last redirect.
    sender: Option<Sender>,
    status: Option<u64>,
    is_from_cache: bool,
    /// When its headers went out on the network, and when those of the response had come.
    sent_ns: Option<i64>,
    answered_ns: Option<i64>,
    end_ns: Option<i64>,
    has_failed: bool,
}

struct Sender {
    thread: ThreadIndex,
    pid: u32,
    load: Option<LoadIndex>,
    method: String,
    url: String,
}

/// What a span says of a request, or of one step of a redirected one.
#[derive(Default)]
struct Exchange<'a> {
    method: &'a str,
    url: &'a str,
    status: Option<u64>,
    traceparent: Option<&'a str>,
    time_ns: Range<i64>,
    sent_ns: Option<i64>,
    answered_ns: Option<i64>,
    has_failed: bool,
    is_unfinished: bool,
}

impl Requests {
    /// Events must come by their start.
    pub fn add(&mut self, event: &BrowserEvent, loads: &PageLoads) {
        let ns = event.time_ns.start;
        self.last_heard_ns.insert(event.pid, ns);
        self.network_log.add(event);
        let Some(step) = event.name.strip_prefix("Resource") else { return };
        let id = event.detail("requestId");
        // The browser's own process announces a navigation, long before a renderer hears of it.
        if matches!(step, "WillSendRequest" | "SendRequest") && !self.is_full() {
            self.by_id.entry(id.clone()).or_insert(Request { start_ns: ns, ..Request::default() });
        }
        let Some(request) = self.by_id.get_mut(&id) else { return };
        match step {
            "SendRequest" => {
                request.sender = Some(Sender {
                    thread: event.thread,
                    pid: event.pid,
                    load: loads.of_navigation(&id).or_else(|| loads.current(event)),
                    method: event.detail("requestMethod"),
                    url: event.detail("url"),
                });
            }
            "MarkAsCached" => request.is_from_cache = true,
            "ReceiveResponse" => request.note_response(event),
            "Finish" => {
                // The renderer may hear of the end much later than the network had it.
                request.end_ns = Some(seconds_as_ns(&event.detail("finishTime")).unwrap_or(ns));
                request.has_failed = event.detail("didFail") == "true";
            }
            _ => {}
        }
    }

    pub fn is_full(&self) -> bool {
        self.by_id.len() >= MAX_OF_A_KIND
    }

    /// Such a page has no rows at all, and may have been the slowest.
    pub fn notice(&self) -> Option<String> {
        let url = &self.network_log.unanswered_navigations().next()?.url;
        Some(format!(
            "Some pages were left before their server had answered, and have only an unfinished \
             page.request, such as {url:.200}"
        ))
    }

    pub fn spans(&self, loads: &PageLoads) -> Vec<PageSpan> {
        let mut spans = Vec::new();
        for request in self.by_id.values() {
            let Some(sender) = &request.sender else { continue };
            for exchange in self.exchanges(request, sender) {
                let parent = loads.parent_for(sender.load, exchange.time_ns.end);
                spans.push(exchange.into_span(sender.thread, sender.pid, parent));
            }
        }
        for hop in self.network_log.unanswered_navigations() {
            let end_ns = hop.cancelled_ns.unwrap_or(self.last_heard_ns[&hop.pid]);
            let exchange =
                Exchange { is_unfinished: true, ..Exchange::of(hop, hop.sent_ns..end_ns) };
            spans.push(exchange.into_span(hop.thread, hop.pid, None));
        }
        spans
    }

    /// A request that no server saw has none.
    fn exchanges<'a>(&'a self, request: &Request, sender: &'a Sender) -> Vec<Exchange<'a>> {
        if !sender.url.starts_with("http") || request.is_from_cache {
            return Vec::new();
        }
        let last_heard_ns = self.last_heard_ns[&sender.pid];
        let end_ns = request.end_ns.unwrap_or(last_heard_ns).min(last_heard_ns);
        let time_ns = request.start_ns..end_ns.max(request.start_ns);
        let sent_ns = request.sent_ns.unwrap_or(request.start_ns);
        let last_hop = self.network_log.find(&sender.url, &time_ns, sent_ns);
        let mut later = Exchange {
            method: &sender.method,
            url: &sender.url,
            status: request.status,
            traceparent: last_hop.and_then(|hop| hop.traceparent.as_deref()),
            time_ns,
            sent_ns: request.sent_ns.or(last_hop.map(|hop| hop.sent_ns)),
            answered_ns: request.answered_ns,
            has_failed: request.has_failed,
            is_unfinished: request.end_ns.is_none(),
        };

        // Each redirect takes the time up to the sending of the hop that it led to.
        let mut exchanges = Vec::new();
        let hops = iter::successors(last_hop, |hop| self.network_log.previous(hop));
        for hop in hops.skip(1).take(MAX_REDIRECTS).filter(|hop| hop.sent_ns >= request.start_ns) {
            let boundary_ns =
                later.sent_ns.unwrap_or(hop.sent_ns).clamp(request.start_ns, later.time_ns.end);
            later.time_ns.start = boundary_ns;
            exchanges
                .push(mem::replace(&mut later, Exchange::of(hop, request.start_ns..boundary_ns)));
        }
        exchanges.push(later);
        exchanges
    }
}

impl<'a> Exchange<'a> {
    fn of(hop: &'a Hop, time_ns: Range<i64>) -> Self {
        Self {
            method: &hop.method,
            url: &hop.url,
            status: hop.status,
            traceparent: hop.traceparent.as_deref(),
            time_ns,
            sent_ns: Some(hop.sent_ns),
            ..Self::default()
        }
    }

    fn into_span(self, thread: ThreadIndex, pid: u32, parent: Option<SpanId>) -> PageSpan {
        let start_ns = self.time_ns.start;
        let mut fields = Fields::default();
        fields.push("method", Value::Str(self.method));
        fields.push("url", Value::Str(self.url));
        if let Some(status) = self.status {
            fields.push("status", Value::Unsigned(status));
        }
        if self.has_failed {
            fields.push("failed", Value::Bool(true));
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
        PageSpan {
            name: page::REQUEST,
            thread,
            track: Track::Async(None),
            id: Some(SpanId::global(model::hash((page::REQUEST, pid, self.url, &self.time_ns)))),
            parent,
            time_ns: self.time_ns,
            is_unfinished: self.is_unfinished,
            fields,
        }
    }
}

impl Request {
    fn note_response(&mut self, event: &BrowserEvent) {
        self.status = event.detail("statusCode").parse().ok();
        self.is_from_cache |= event.detail("fromCache") == "true";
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

/// Chromium writes zero for a time that it does not know.
fn seconds_as_ns(text: &str) -> Option<i64> {
    let ns = (text.parse::<f64>().ok()? * 1e9).round() as i64;
    (1..MAX_NS).contains(&ns).then_some(ns)
}
