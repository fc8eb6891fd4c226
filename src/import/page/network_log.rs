//! Reads from Chromium's network log what its timeline lacks: a request's `traceparent` and port, the steps
//! of a redirect, the end of a response that nobody read, and the navigations that no server answered.
//!
//! The log does not have the timeline's request ids, so a request is found by its URL and time.

use std::{mem, ops::Range};

use foldhash::{HashMap, HashSet};
use serde::Deserialize;

use super::{
    BrowserEvent, MAX_OF_A_KIND, milestones::Page, processes::PageProcesses, progress::MilestoneEnd,
};
use crate::{
    import::names::ThreadIndex,
    model::{Track, WorkId, page},
};

/// The names for the sending of headers in HTTP/1, 2 and 3.
const SENT_EVENTS: [&str; 3] = [
    "HTTP_TRANSACTION_SEND_REQUEST_HEADERS",
    "HTTP_TRANSACTION_HTTP2_SEND_REQUEST_HEADERS",
    "HTTP_TRANSACTION_QUIC_SEND_REQUEST_HEADERS",
];
const ANSWERED_EVENT: &str = "HTTP_TRANSACTION_READ_RESPONSE_HEADERS";
/// The spans in which a request waits for its server.
const WAITING_EVENTS: [&str; 2] = ["HTTP_TRANSACTION_READ_HEADERS", "HTTP_TRANSACTION_READ_BODY"];
const DATA_EVENT: &str = "URL_REQUEST_JOB_FILTERED_BYTES_READ";
const CANCELLED_EVENT: &str = "CANCELLED";

/// One request on the network. A redirect leads to another.
pub(super) struct Hop {
    pub sent_ns: i64,
    pub method: String,
    pub url: String,
    pub traceparent: Option<String>,
    pub client_port: Option<u16>,
    pub status: Option<u64>,
    pub thread: ThreadIndex,
    pub pid: u32,
    cancelled_ns: Option<i64>,
    /// The end of its latest wait for the server, if that has one.
    wait_end_ns: Option<i64>,
    /// Whether that wait brought data. A wait also ends when its request is cancelled.
    has_new_data: bool,
    has_body: bool,
    /// Whether the response says what it is. If not, the browser needs its body to decide.
    has_content_type: bool,
    purpose: Purpose,
    /// The hop that was redirected to this one.
    previous: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// The document of a tab.
    Page,
    /// The document of an `iframe`.
    Frame,
    /// A renderer knows of it, or nobody waits for it.
    Other,
}

impl Hop {
    /// When the last of its response came, or it failed. A browser stops reading a large response
    /// that the page does not read, and then this is when it stopped.
    pub fn end_ns(&self) -> Option<i64> {
        let was_cut_off = self.cancelled_ns.is_some() && !self.has_new_data;
        if was_cut_off { None } else { self.wait_end_ns }
    }

    /// Until when it is known to have waited, if it has no end.
    pub fn given_up_ns(&self, processes: &PageProcesses) -> i64 {
        self.cancelled_ns.unwrap_or(processes.get(self.pid).last_heard_ns)
    }

    /// Whether too little came for the browser to begin a document.
    fn is_unanswered(&self) -> bool {
        let lacks_body = !self.has_content_type && !self.has_body && self.end_ns().is_none();
        self.status.is_none_or(|status| status == 200 && lacks_body)
    }
}

/// Hops are known by their indexes.
#[derive(Default)]
pub(super) struct NetworkLog {
    hops: Vec<Hop>,
    /// By URL without its scheme.
    by_address: HashMap<String, Vec<usize>>,
    /// The log gives each request an async track, which it keeps through its redirects.
    latest_on_track: HashMap<WorkId, usize>,
    /// By URL without its scheme.
    prerendered: HashSet<String>,
    /// Each socket has an async track too.
    ports_of_sockets: HashMap<WorkId, u16>,
    /// It is set if the log's latest event was the sending of headers.
    has_just_sent: bool,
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

    fn purpose(&self) -> Purpose {
        let is_navigation = self.get("upgrade-insecure-requests").is_some();
        let is_speculative = self.get("sec-purpose").is_some();
        match self.get("sec-fetch-dest") {
            _ if !is_navigation || is_speculative => Purpose::Other,
            // Only a secure or a local server is told the destination, and not by a service worker.
            Some("document" | "empty") | None => Purpose::Page,
            Some(_) => Purpose::Frame,
        }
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
        self.note_socket(event, track);
        if SENT_EVENTS.contains(&event.name) && self.hops.len() < MAX_OF_A_KIND {
            self.has_just_sent = self.add_hop(event, track, latest).is_some();
        }
        let Some(hop) = latest.map(|index| &mut self.hops[index]) else { return };
        match event.name {
            ANSWERED_EVENT if let Some(reply) = LoggedHeaders::of(event) => {
                hop.status = reply.status();
                hop.has_content_type = reply.get("content-type").is_some();
            }
            name if WAITING_EVENTS.contains(&name) => {
                hop.wait_end_ns = (!event.is_unfinished).then_some(event.time_ns.end);
                hop.has_new_data = false;
            }
            DATA_EVENT => (hop.has_new_data, hop.has_body) = (true, true),
            CANCELLED_EVENT => _ = hop.cancelled_ns.get_or_insert(event.time_ns.start),
            _ => {}
        }
    }

    /// No event names a request's socket, but that is the one which is written to next.
    fn note_socket(&mut self, event: &BrowserEvent, track: WorkId) {
        if event.argument("source_type").is_none() {
            return;
        }
        let has_just_sent = mem::take(&mut self.has_just_sent);
        if event.name == "TCP_CONNECT" && self.ports_of_sockets.len() < MAX_OF_A_KIND {
            let address = event.object("params").member("local_address").unwrap_or_default().text();
            self.ports_of_sockets.extend(
                address.rsplit(':').next().and_then(|port| Some((track, port.parse().ok()?))),
            );
        } else if event.name == "SOCKET_BYTES_SENT"
            && has_just_sent
            && let Some(hop) = self.hops.last_mut()
        {
            hop.client_port = self.ports_of_sockets.get(&track).copied();
        }
    }

    fn add_hop(
        &mut self,
        event: &BrowserEvent,
        track: WorkId,
        latest: Option<usize>,
    ) -> Option<()> {
        let headers = LoggedHeaders::of(event)?;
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
                unanswered.purpose = Purpose::Other;
                unanswered.previous
            }
            _ => latest,
        };
        let address = address_of(&url)?;
        if headers.get("sec-purpose").is_some_and(|purpose| purpose.contains("prerender")) {
            self.prerendered.insert(address.into());
        }
        self.by_address.entry(address.into()).or_default().push(self.hops.len());
        self.latest_on_track.insert(track, self.hops.len());
        self.hops.push(Hop {
            sent_ns: event.time_ns.start,
            method,
            url,
            traceparent: headers.get("traceparent").map(String::from),
            client_port: None,
            status: None,
            thread: event.thread,
            pid: event.pid,
            cancelled_ns: None,
            wait_end_ns: None,
            has_new_data: false,
            has_body: false,
            has_content_type: false,
            purpose: headers.purpose(),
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
        self.hops.iter().filter(|hop| hop.purpose != Purpose::Other && hop.is_unanswered())
    }

    /// The tabs that were still waiting for their server when they were left.
    pub fn unanswered_pages(&self, processes: &PageProcesses) -> Vec<Page> {
        let is_waiting_page = |hop: &&Hop| hop.purpose == Purpose::Page && hop.end_ns().is_none();
        let page_of = |hop: &Hop| Page {
            navigation_id: hop.url.clone(),
            url: hop.url.clone(),
            thread: hop.thread,
            time_ns: hop.sent_ns..hop.given_up_ns(processes),
            largest_element: String::new(),
            ends: [page::LCP, page::LOAD, page::FCP]
                .map(|name| (name, MilestoneEnd::Unseen))
                .into(),
            is_client_route: false,
            client_routes: Vec::new(),
        };
        self.unanswered_navigations().filter(is_waiting_page).map(page_of).collect()
    }

    pub fn was_prerendered(&self, url: &str) -> bool {
        address_of(url).is_some_and(|address| self.prerendered.contains(address))
    }
}

fn address_of(url: &str) -> Option<&str> {
    Some(url.split('#').next()?.split_once("://")?.1)
}
