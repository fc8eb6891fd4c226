//! Reads from Chromium's network log what its timeline lacks: a request's `traceparent`, the steps
//! of a redirect, and the navigations that no server answered.
//!
//! The log does not have the timeline's request ids, so a request is found by its URL and time.

use std::ops::Range;

use foldhash::HashMap;
use serde::Deserialize;

use super::{BrowserEvent, MAX_OF_A_KIND};
use crate::{
    import::names::ThreadIndex,
    model::{Track, WorkId},
};

/// The names for the sending of headers in HTTP/1, 2 and 3.
const SENT_EVENTS: [&str; 3] = [
    "HTTP_TRANSACTION_SEND_REQUEST_HEADERS",
    "HTTP_TRANSACTION_HTTP2_SEND_REQUEST_HEADERS",
    "HTTP_TRANSACTION_QUIC_SEND_REQUEST_HEADERS",
];
const ANSWERED_EVENT: &str = "HTTP_TRANSACTION_READ_RESPONSE_HEADERS";
const CANCELLED_EVENT: &str = "CANCELLED";

/// One request on the network. A redirect leads to another.
pub(super) struct Hop {
    pub sent_ns: i64,
    pub method: String,
    pub url: String,
    pub traceparent: Option<String>,
    pub status: Option<u64>,
    pub thread: ThreadIndex,
    pub pid: u32,
    pub cancelled_ns: Option<i64>,
    is_navigation: bool,
    /// The hop that was redirected to this one.
    previous: Option<usize>,
}

/// Hops are known by their indexes.
#[derive(Default)]
pub(super) struct NetworkLog {
    hops: Vec<Hop>,
    /// By URL without its scheme.
    by_address: HashMap<String, Vec<usize>>,
    /// The log gives each request an async track, which it keeps through its redirects.
    latest_on_track: HashMap<WorkId, usize>,
}

#[derive(Deserialize)]
struct LoggedHeaders {
    /// Each is `name: value`, apart from a response's first, which is its status line.
    headers: Vec<String>,
    /// A request of HTTP/1 alone has one, such as `GET /cart HTTP/1.1`.
    line: Option<String>,
}

impl LoggedHeaders {
    fn of(event: &BrowserEvent) -> Option<Self> {
        serde_json::from_str(event.object("params").0).ok()
    }

    fn get(&self, wanted: &str) -> Option<&str> {
        let mut headers = self.headers.iter().filter_map(|header| header.split_once(": "));
        headers.find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value)
    }

    fn word_of_line(&self, index: usize) -> Option<&str> {
        self.line.as_ref()?.split(' ').nth(index)
    }

    fn status(&self) -> Option<u64> {
        self.headers.first()?.split(' ').nth(1)?.parse().ok()
    }
}

impl NetworkLog {
    /// Events must come by their start.
    pub fn add(&mut self, event: &BrowserEvent) {
        let Track::Async(Some(track)) = event.track else { return };
        let latest = self.latest_on_track.get(&track).copied();
        match (event.name, latest) {
            (name, _) if SENT_EVENTS.contains(&name) => _ = self.add_hop(event, track, latest),
            (ANSWERED_EVENT, Some(latest)) => {
                self.hops[latest].status =
                    LoggedHeaders::of(event).and_then(|reply| reply.status());
            }
            (CANCELLED_EVENT, Some(latest)) => {
                self.hops[latest].cancelled_ns.get_or_insert(event.time_ns.start);
            }
            _ => {}
        }
    }

    fn add_hop(
        &mut self,
        event: &BrowserEvent,
        track: WorkId,
        latest: Option<usize>,
    ) -> Option<()> {
        let headers = LoggedHeaders::of(event).filter(|_| self.hops.len() < MAX_OF_A_KIND)?;
        let host = headers.get(":authority").or(headers.get("host"))?;
        let target = headers.get(":path").or(headers.word_of_line(1))?;
        // A proxy is sent the whole URL. HTTP/1 otherwise does not say whether it is secure.
        let url = match headers.get(":scheme") {
            _ if !target.starts_with('/') => target.into(),
            scheme => format!("{}://{host}{target}", scheme.unwrap_or("http")),
        };
        let method = headers.get(":method").or(headers.word_of_line(0))?.into();
        // A request that is sent again, as on a connection that had closed, is still the same hop.
        let previous = match latest.map(|index| &mut self.hops[index]) {
            Some(unanswered @ Hop { status: None, .. }) => {
                unanswered.is_navigation = false;
                unanswered.previous
            }
            _ => latest,
        };
        self.by_address.entry(address_of(&url)?.into()).or_default().push(self.hops.len());
        self.latest_on_track.insert(track, self.hops.len());
        self.hops.push(Hop {
            sent_ns: event.time_ns.start,
            method,
            url,
            traceparent: headers.get("traceparent").map(String::from),
            status: None,
            thread: event.thread,
            pid: event.pid,
            cancelled_ns: None,
            is_navigation: headers.get("upgrade-insecure-requests").is_some(),
            previous,
        });
        Some(())
    }

    /// The hop for this URL that was sent during this time, and nearest to `sent_ns`.
    pub fn find(&self, url: &str, time_ns: &Range<i64>, sent_ns: i64) -> Option<&Hop> {
        let indexes = self.by_address.get(address_of(url)?)?;
        let later = indexes.partition_point(|&index| self.hops[index].sent_ns < sent_ns);
        let neighbours = indexes[later.saturating_sub(1)..].iter().take(2);
        let hops = neighbours.map(|&index| &self.hops[index]);
        let during = hops.filter(|hop| time_ns.contains(&hop.sent_ns));
        during.min_by_key(|hop| hop.sent_ns.abs_diff(sent_ns))
    }

    /// The hop that was redirected to this one.
    pub fn previous(&self, hop: &Hop) -> Option<&Hop> {
        hop.previous.map(|index| &self.hops[index])
    }

    /// No renderer ever hears of these, so the timeline has no URL for them.
    pub fn unanswered_navigations(&self) -> impl Iterator<Item = &Hop> {
        self.hops.iter().filter(|hop| hop.is_navigation && hop.status.is_none())
    }
}

fn address_of(url: &str) -> Option<&str> {
    Some(url.split('#').next()?.split_once("://")?.1)
}
