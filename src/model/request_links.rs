//! Makes a page's request the parent of the span that served it.
//!
//! A browser's trace comes long after its backend's, so neither side can name the other when it is
//! recorded. The link is found once both are at hand: by `traceparent` if the request had one, and
//! otherwise by method, path and time. Where those leave any doubt there is no link.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::{HttpKeys, Span, SpanId, http_keys::MethodAndPath, page};

/// Two processes' readings of one clock may differ by this much.
const START_TOLERANCE_NS: u64 = 200_000;
/// Some of OpenTelemetry's SDKs round a span's start down to a whole millisecond.
const OTEL_START_TOLERANCE_NS: u64 = 1_200_000;
/// A server ends its span after it has sent the response, and may be kept from a CPU meanwhile.
const END_TOLERANCE_NS: u64 = 50_000_000;
/// How many of the latest requests with one path or one `traceparent` are tried for each span.
const SEARCH_DEPTH: usize = 256;
const MAX_REQUESTS: usize = 1 << 20;
/// How many spans may wait to be told apart, and how often one link may settle the next.
const MAX_CANDIDATES: usize = 1 << 20;
const MAX_ROUNDS: usize = 16;

/// A span, as far as linking needs to know it.
#[derive(Clone)]
pub(crate) struct HttpSpan {
    pub time_ns: Range<u64>,
    pub id: Option<SpanId>,
    pub parent: Option<SpanId>,
    /// Spans with one key nest by their times.
    pub track_key: Option<u64>,
    pub keys: HttpKeys,
}

impl HttpSpan {
    /// A poll repeats its future's name, and a page's spans and measures are on the wrong side of
    /// the request.
    pub fn may_serve(category: &str, span: &Span) -> bool {
        !span.is_poll && category != page::CATEGORY && category != page::USER_TIMING
    }

    /// Whether this span began while the request was on its way to being answered.
    fn begins_within(&self, request: &Self) -> bool {
        let tolerance_ns = match self.keys.otel_trace {
            Some(_) => OTEL_START_TOLERANCE_NS,
            None => START_TOLERANCE_NS,
        };
        let after_start = |ns| request.time_ns.start.saturating_add(ns);
        let sent_ns = after_start(request.keys.sent_after_ns);
        let answered_ns = request.keys.answered_after_ns.map_or(request.time_ns.end, after_start);
        let possible_ns =
            sent_ns.saturating_sub(tolerance_ns)..=answered_ns.saturating_add(START_TOLERANCE_NS);
        possible_ns.contains(&self.time_ns.start)
    }

    /// Whether this span is part of the work that `earlier` began, such as a handler inside its
    /// middleware, or a service behind its proxy.
    fn continues(&self, earlier: &Self) -> bool {
        let is_shared = |own: Option<u64>, other| own.is_some() && own == other;
        let is_nested =
            is_shared(self.track_key, earlier.track_key) && self.time_ns.end <= earlier.time_ns.end;
        let is_child = self.parent.is_some() && self.parent == earlier.id;
        is_nested || is_child || is_shared(self.keys.otel_trace, earlier.keys.otel_trace)
    }
}

/// The requests of a trace's pages.
#[derive(Default)]
pub(crate) struct PageRequests(Vec<HttpSpan>);

impl PageRequests {
    pub fn is_request(category: &str, name: &str) -> bool {
        category == page::CATEGORY && name == page::REQUEST
    }

    pub fn add(&mut self, request: HttpSpan) {
        if self.0.len() < MAX_REQUESTS {
            self.0.push(request);
        }
    }

    /// Gives nothing if there is no request to link to.
    pub fn into_linker(self) -> Option<RequestLinker> {
        let mut requests = self.0;
        requests.sort_by_key(|request| request.time_ns.start);
        let mut indexes = HashMap::<Lookup, Vec<usize>>::default();
        for (index, request) in requests.iter().enumerate() {
            let lookups = [
                request.id.map(Lookup::Id),
                request.keys.traceparent.map(Lookup::Traceparent),
                request.keys.path.map(Lookup::Path),
            ];
            for lookup in lookups.into_iter().flatten() {
                indexes.entry(lookup).or_default().push(index);
            }
        }
        (!requests.is_empty()).then(|| RequestLinker {
            requests,
            indexes,
            candidates: Vec::new(),
            candidates_of_request: HashMap::default(),
            links: Vec::new(),
            served_by_otel: HashSet::default(),
        })
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Lookup {
    Id(SpanId),
    Traceparent(SpanId),
    Path(u64),
}

/// A span that may have served any of some requests, by its route and its time.
struct Candidate {
    number: u64,
    span: HttpSpan,
    requests: Vec<usize>,
}

/// Spans are known by the numbers that the caller gives them, and requests by their indexes.
pub(crate) struct RequestLinker {
    requests: Vec<HttpSpan>,
    /// Each list is in order of the requests' start.
    indexes: HashMap<Lookup, Vec<usize>>,
    candidates: Vec<Candidate>,
    candidates_of_request: HashMap<usize, Vec<usize>>,
    /// The spans that are known to have served a request.
    links: Vec<(u64, usize)>,
    /// The method and path of each request that OpenTelemetry's spans have served.
    served_by_otel: HashSet<MethodAndPath>,
}

#[derive(Default)]
pub(crate) struct RequestLinks {
    /// The new parent of each span that served a request, by the span's number.
    pub parents: HashMap<u64, SpanId>,
    /// It is set if the backend's spans seem to be missing for some requests.
    pub notice: Option<String>,
}

impl RequestLinker {
    /// Spans must come by their start. Only those that [may serve](HttpSpan::may_serve) are to be
    /// given.
    pub fn add(&mut self, number: u64, span: HttpSpan) {
        // A converted file has its links already.
        let linked = span.parent.and_then(|parent| self.indexes.get(&Lookup::Id(parent))?.first());
        if let Some(request) = linked.copied().or_else(|| self.request_by_traceparent(&span)) {
            self.link(number, &span, request);
        } else if let Some(path) = span.keys.path {
            self.add_candidate(number, span, path);
        }
    }

    fn link(&mut self, number: u64, span: &HttpSpan, request: usize) {
        self.links.push((number, request));
        if span.keys.otel_trace.is_some() {
            self.served_by_otel.insert(self.requests[request].keys.method_and_path());
        }
    }

    /// A test may send one header with all its requests, and then route and time decide among them.
    fn request_by_traceparent(&self, span: &HttpSpan) -> Option<usize> {
        let traceparent = span.keys.traceparent.or(span.parent)?;
        let mut requests = self.running_at_start(span, &Lookup::Traceparent(traceparent));
        if requests.len() > 1 {
            requests.retain(|&index| {
                let request = &self.requests[index];
                let is_on_route = span.keys.path.is_none() || span.keys.has_route_of(&request.keys);
                is_on_route && span.begins_within(request)
            });
        }
        if let [request] = requests[..] { Some(request) } else { None }
    }

    fn add_candidate(&mut self, number: u64, span: HttpSpan, path: u64) {
        let mut requests = self.running_at_start(&span, &Lookup::Path(path));
        requests.retain(|&index| {
            let request = &self.requests[index];
            let traceparents = request.keys.traceparent.zip(span.keys.traceparent);
            span.keys.has_route_of(&request.keys)
                && span.begins_within(request)
                && span.time_ns.end <= request.time_ns.end.saturating_add(END_TOLERANCE_NS)
                && traceparents.is_none_or(|(sent, seen)| sent == seen)
        });
        let mut rivals = requests.iter().filter_map(|index| self.candidates_of_request.get(index));
        let is_continued = |&rival: &usize| span.continues(&self.candidates[rival].span);
        let is_inner =
            rivals.any(|rivals| rivals.iter().rev().take(SEARCH_DEPTH).any(is_continued));
        if requests.is_empty() || is_inner || self.candidates.len() >= MAX_CANDIDATES {
            return;
        }
        for &request in &requests {
            self.candidates_of_request.entry(request).or_default().push(self.candidates.len());
        }
        self.candidates.push(Candidate { number, span, requests });
    }

    fn running_at_start(&self, span: &HttpSpan, lookup: &Lookup) -> Vec<usize> {
        let Some(indexes) = self.indexes.get(lookup) else { return Vec::new() };
        let latest_start_ns = span.time_ns.start.saturating_add(OTEL_START_TOLERANCE_NS);
        let begun_count =
            indexes.partition_point(|&index| self.requests[index].time_ns.start <= latest_start_ns);
        let latest = indexes[..begun_count].iter().rev().take(SEARCH_DEPTH).copied();
        latest.filter(|&index| span.time_ns.start <= self.requests[index].time_ns.end).collect()
    }

    pub fn finish(mut self) -> RequestLinks {
        for _ in 0..MAX_ROUNDS {
            if !self.link_those_without_doubt() {
                break;
            }
        }
        let parent_of =
            |&(number, request): &(u64, usize)| Some((number, self.requests[request].id?));
        let parents = self.links.iter().filter_map(parent_of).collect();
        RequestLinks { parents, notice: self.notice_of_missing_spans() }
    }

    /// An SDK does not say what it had left to send when it was killed. The only sign is an answer
    /// that has no span, where other answers for its method and path have one.
    fn notice_of_missing_spans(&self) -> Option<String> {
        let served = self.served_requests();
        let lacks_span = |&(index, request): &(usize, &HttpSpan)| {
            request.keys.answered_after_ns.is_some()
                && self.served_by_otel.contains(&request.keys.method_and_path())
                && !served.contains(&index)
                && !self.candidates_of_request.contains_key(&index)
        };
        let count = self.requests.iter().enumerate().filter(lacks_span).count();
        (count > 0).then(|| {
            format!(
                "Answered requests that have no span in the backend, though others with their \
                 path do: {count}. An OpenTelemetry SDK loses its last spans if it is killed, and \
                 the backend's figures then leave them out"
            )
        })
    }

    fn served_requests(&self) -> HashSet<usize> {
        self.links.iter().map(|&(_, request)| request).collect()
    }

    /// Links each span that has one request left, unless another span has only that one too. That
    /// request is then ruled out for the rest. Returns whether it linked any.
    fn link_those_without_doubt(&mut self) -> bool {
        let served = self.served_requests();
        let mut sole_counts = HashMap::<usize, usize>::default();
        for Candidate { requests, .. } in &mut self.candidates {
            requests.retain(|request| !served.contains(request));
            if let [request] = requests[..] {
                *sole_counts.entry(request).or_default() += 1;
            }
        }
        let earlier_count = self.links.len();
        let is_certain = |candidate: &mut Candidate| match candidate.requests[..] {
            [request] => sole_counts[&request] == 1,
            _ => false,
        };
        let certain: Vec<_> = self.candidates.extract_if(.., is_certain).collect();
        for Candidate { number, span, requests } in certain {
            self.link(number, &span, requests[0]);
        }
        self.links.len() > earlier_count
    }
}
