//! Makes a page's or a test's request the parent of the span that served it.
//!
//! A browser's trace comes long after its backend's, so neither side can name the other when it is
//! recorded. The link is found once both are at hand: by `traceparent` if the request had one, and
//! otherwise by method, path, time and port. Where those leave any doubt there is no link.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::{
    Role, Row, Rows, TableSite,
    http_keys::{HttpKeys, MethodAndPath},
};
use crate::model::{SpanId, WorkId};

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

#[derive(Default)]
pub(super) struct RequestLinks {
    /// The new parent of each span that served a request, by the span's index.
    pub parents: HashMap<usize, SpanId>,
    /// By a span's index, those of the requests of which it served one.
    pub claimants_by_span: HashMap<usize, Vec<usize>>,
    /// It is set if the backend's spans seem to be missing for some requests.
    pub notice: Option<String>,
}

/// The rows must be sorted.
pub(super) fn find(rows: &Rows, sites: &[TableSite]) -> RequestLinks {
    if !sites.iter().any(|site| site.role.is_client_request()) {
        return RequestLinks::default();
    }
    let role = |row: &Row| sites[row.site as usize].role;
    let http_span =
        |(index, row): (usize, &Row)| HttpSpan::of(index, rows, &sites[row.site as usize]);
    let requests = rows.all().iter().enumerate().filter(|(_, row)| role(row).is_client_request());
    let mut linker = RequestLinker::new(requests.take(MAX_REQUESTS).map(http_span).collect());
    for (index, row) in rows.all().iter().enumerate() {
        // The spans of a page and of a test are on the wrong side of the request.
        if row.is_span() && matches!(role(row), Role::Program | Role::BrowserWork) {
            linker.add(http_span((index, row)));
        }
    }
    linker.finish()
}

/// A span, as far as linking needs to know it.
struct HttpSpan {
    row: usize,
    /// It is a test's request, which ends as its answer begins.
    is_of_test: bool,
    time_ns: Range<u64>,
    id: Option<SpanId>,
    parent: Option<SpanId>,
    /// Spans that share either of these nest by their times.
    thread: Option<u32>,
    work: Option<WorkId>,
    keys: HttpKeys,
}

impl HttpSpan {
    fn of(index: usize, rows: &Rows, site: &TableSite) -> Self {
        let row = &rows.all()[index];
        let links = rows.links(row);
        let name = rows.own_name(row).unwrap_or(&site.name);
        Self {
            row: index,
            is_of_test: site.role == Role::TestRequest,
            time_ns: row.start_ns..row.end_ns(),
            id: links.id,
            parent: links.parent,
            thread: (!row.is_async()).then_some(row.thread),
            work: links.work,
            keys: HttpKeys::of(name, rows.arguments(row)),
        }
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
        fn is_shared<T: PartialEq>(own: Option<T>, other: Option<T>) -> bool {
            own.is_some() && own == other
        }
        let shares_track =
            is_shared(self.thread, earlier.thread) || is_shared(self.work, earlier.work);
        shares_track && self.time_ns.end <= earlier.time_ns.end
            || is_shared(self.parent, earlier.id)
            || is_shared(self.keys.otel_trace, earlier.keys.otel_trace)
    }
}

#[derive(PartialEq, Eq, Hash)]
enum RequestKey {
    Id(SpanId),
    Traceparent(SpanId),
    Path(u64),
}

/// A span that may have served any of some requests, by its route and its time.
struct PossibleServer {
    span: HttpSpan,
    requests: Vec<usize>,
}

/// Spans are known by their rows, and requests by their indexes here.
#[derive(Default)]
struct RequestLinker {
    requests: Vec<HttpSpan>,
    /// Each list is in order of the requests' start.
    indexes: HashMap<RequestKey, Vec<usize>>,
    candidates: Vec<PossibleServer>,
    candidates_of_request: HashMap<usize, Vec<usize>>,
    /// The spans that are known to have served a request.
    links: Vec<(usize, usize)>,
    /// The method and path of each request that OpenTelemetry's spans have served.
    served_by_otel: HashSet<MethodAndPath>,
}

impl RequestLinker {
    /// The requests must be in order of their start.
    fn new(requests: Vec<HttpSpan>) -> Self {
        let mut indexes = HashMap::<RequestKey, Vec<usize>>::default();
        for (index, request) in requests.iter().enumerate() {
            let lookups = [
                request.id.map(RequestKey::Id),
                request.keys.traceparent.map(RequestKey::Traceparent),
                request.keys.path.map(RequestKey::Path),
            ];
            for lookup in lookups.into_iter().flatten() {
                indexes.entry(lookup).or_default().push(index);
            }
        }
        Self { requests, indexes, ..Self::default() }
    }

    /// Spans must come by their start.
    fn add(&mut self, span: HttpSpan) {
        // A converted file has its links already.
        let linked =
            span.parent.and_then(|parent| self.indexes.get(&RequestKey::Id(parent))?.first());
        if let Some(request) = linked.copied().or_else(|| self.request_by_traceparent(&span)) {
            self.link(&span, request);
        } else if let Some(path) = span.keys.path {
            self.add_candidate(span, path);
        }
    }

    fn link(&mut self, span: &HttpSpan, request: usize) {
        self.links.push((span.row, request));
        if span.keys.otel_trace.is_some() {
            self.served_by_otel.insert(self.requests[request].keys.method_and_path());
        }
    }

    /// A test may send one header with all its requests, and then route and time decide among them.
    fn request_by_traceparent(&self, span: &HttpSpan) -> Option<usize> {
        let traceparent = span.keys.traceparent.or(span.parent)?;
        let mut requests = self.running_at_start(span, &RequestKey::Traceparent(traceparent));
        if requests.len() > 1 {
            requests.retain(|&index| {
                let request = &self.requests[index];
                let is_on_route =
                    span.keys.path.is_none() || span.keys.may_have_served(&request.keys);
                is_on_route && span.begins_within(request)
            });
        }
        if let [request] = requests[..] { Some(request) } else { None }
    }

    fn add_candidate(&mut self, span: HttpSpan, path: u64) {
        let mut requests = self.running_at_start(&span, &RequestKey::Path(path));
        requests.retain(|&index| {
            let request = &self.requests[index];
            let traceparents = request.keys.traceparent.zip(span.keys.traceparent);
            span.keys.may_have_served(&request.keys)
                && span.begins_within(request)
                && (request.is_of_test
                    || span.time_ns.end <= request.time_ns.end.saturating_add(END_TOLERANCE_NS))
                && traceparents.is_none_or(|(sent, seen)| sent == seen)
        });
        // A proxy has ports of its own, so one that agrees with no request rules none out.
        let has_port =
            |&index: &usize| self.requests[index].keys.client_port == span.keys.client_port;
        if span.keys.client_port.is_some() && requests.iter().any(has_port) {
            requests.retain(has_port);
        }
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
        self.candidates.push(PossibleServer { span, requests });
    }

    fn running_at_start(&self, span: &HttpSpan, lookup: &RequestKey) -> Vec<usize> {
        let Some(indexes) = self.indexes.get(lookup) else { return Vec::new() };
        let latest_start_ns = span.time_ns.start.saturating_add(OTEL_START_TOLERANCE_NS);
        let begun_count =
            indexes.partition_point(|&index| self.requests[index].time_ns.start <= latest_start_ns);
        let latest = indexes[..begun_count].iter().rev().take(SEARCH_DEPTH).copied();
        latest.filter(|&index| span.time_ns.start <= self.requests[index].time_ns.end).collect()
    }

    fn finish(mut self) -> RequestLinks {
        for _ in 0..MAX_ROUNDS {
            if !self.link_those_without_doubt() {
                break;
            }
        }
        let parent_of = |&(row, request): &(usize, usize)| Some((row, self.requests[request].id?));
        let parents = self.links.iter().filter_map(parent_of).collect();
        let doubt_of = |PossibleServer { span, requests }: &PossibleServer| {
            (span.row, requests.iter().map(|&index| self.requests[index].row).collect())
        };
        let claimants_by_span =
            self.candidates.iter().filter(|it| !it.requests.is_empty()).map(doubt_of).collect();
        RequestLinks { parents, claimants_by_span, notice: self.notice_of_missing_spans() }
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
        for PossibleServer { requests, .. } in &mut self.candidates {
            requests.retain(|request| !served.contains(request));
            if let [request] = requests[..] {
                *sole_counts.entry(request).or_default() += 1;
            }
        }
        let earlier_count = self.links.len();
        let is_certain = |candidate: &mut PossibleServer| match candidate.requests[..] {
            [request] => sole_counts[&request] == 1,
            _ => false,
        };
        let certain: Vec<_> = self.candidates.extract_if(.., is_certain).collect();
        for PossibleServer { span, requests } in certain {
            self.link(&span, requests[0]);
        }
        self.links.len() > earlier_count
    }
}
