//! OpenTelemetry: each service is a feed, and arrows may join the spans of any two.

mod families;
mod messages;
mod spans;

use std::{
    collections::hash_map::Entry,
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::HashMap;

pub(crate) use self::messages::{ExportRequest, ExportResponse, Failure};
use self::{
    families::{Families, Family},
    messages::{KeyValue, PartialSuccess, Span},
};
use crate::{
    collector::{Collector, Exceeded},
    event::clock,
    sources::feed::{Clocks, Feed, Item, Items, Kind, Pids, Recent, hash, new_arrow},
};

const UNKNOWN_SERVICE: &str = "unknown_service";
const MAX_ARROWS_WAITING_FOR_A_SPAN: usize = 256;

pub(crate) struct Services {
    collector: Collector,
    pids: Pids,
    feeds: HashMap<Arc<str>, Feed<Families>>,
    count: u64,
    /// By span.
    seen: Recent<End>,
    /// By the span at their other end.
    waiting: Recent<Vec<(End, Relation)>>,
}

/// A span, as one end of an arrow.
#[derive(Clone)]
struct End {
    service: Arc<str>,
    /// There is one for each process.
    thread: u32,
    trace: u64,
    span: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Relation {
    Child,
    Link,
}

/// One request's items, by service and trace.
type Export = HashMap<Arc<str>, HashMap<u64, Family>>;

impl Services {
    pub fn new(collector: Collector, pids: Pids) -> Self {
        let (feeds, seen, waiting) = Default::default();
        Self { collector, pids, feeds, count: 0, seen, waiting }
    }

    /// Returns how many are left.
    pub fn end_idle(&mut self, idle: Duration) -> usize {
        self.feeds.retain(|_, feed| {
            feed.with_peer(|it| it.heard.elapsed() < idle) && !feed.is_worn_out()
        });
        self.feeds.len()
    }

    pub fn export(&mut self, request: &ExportRequest) -> ExportResponse {
        let (clocks, mut export, mut failure) = (Clocks::now(), Export::default(), None);
        let mut reject = |count: usize, reason: &str| {
            let new = || PartialSuccess { rejected_spans: 0, error_message: reason.into() };
            failure.get_or_insert_with(new).rejected_spans += count as i64;
        };
        for resource in &request.resource_spans {
            let attributes = resource.resource.as_ref().map_or(&[][..], |it| &it.attributes);
            let spans = resource.scope_spans.iter().flat_map(|it| {
                it.spans.iter().map(|span| (it.scope.as_ref().map_or("", |it| &it.name), span))
            });
            let (service, thread) = match self.process(attributes) {
                Ok(process) => process,
                Err(exceeded) => {
                    reject(spans.count(), &exceeded.to_string());
                    continue;
                }
            };
            let mut first_end_ns = i64::MAX;
            for (scope, span) in spans {
                let Some(feed) = self.feeds.get_mut(&service) else { break };
                let (trace, item) =
                    (hash(&span.trace_id), Item { thread, order: self.count, ..Item::default() });
                self.count += 1;
                let family = export.entry(service.clone()).or_default().entry(trace).or_default();
                match span.add_items(item, scope, clocks, &mut feed.names, &mut family.items) {
                    Ok(item) => {
                        first_end_ns = first_end_ns.min(item.end_ns());
                        family.members.push(item.id);
                        if span.has_local_parent() && self.seen.get(item.parent).is_none() {
                            family.missing.insert(item.parent);
                        }
                        let end = End { service: service.clone(), thread, trace, span: item.id };
                        self.relate(span, end, &mut export);
                    }
                    Err(reason) => {
                        feed.reject(1);
                        reject(1, reason);
                    }
                }
            }
            let delay =
                Duration::from_nanos(clock::monotonic_ns().saturating_sub(first_end_ns as u64));
            if let Some(feed) = self.feeds.get_mut(&service) {
                feed.with_peer(|it| (it.heard, it.delay) = (Instant::now(), delay));
            }
        }
        self.deliver(export);
        ExportResponse { partial_success: failure }
    }

    fn deliver(&mut self, export: Export) {
        for (service, families) in export {
            let (Some(feed), mut ready) = (self.feeds.get_mut(&service), Items::default()) else {
                continue;
            };
            feed.with_peer(|held| {
                families.into_iter().for_each(|(trace, it)| held.add(trace, it, &mut ready))
            });
            feed.deliver(&ready);
        }
    }

    /// The service that a resource is part of, and the thread that stands for it there.
    fn process(&mut self, attributes: &[KeyValue]) -> Result<(Arc<str>, u32), Exceeded> {
        let find = |key| {
            let value = attributes.iter().find(|it| it.key == key)?.json();
            Some(value.as_str().map_or_else(|| value.to_string(), String::from))
        };
        let service: Arc<str> = find("service.name").as_deref().unwrap_or(UNKNOWN_SERVICE).into();
        let Feed { names, .. } = match self.feeds.entry(service.clone()) {
            Entry::Occupied(feed) => feed.into_mut(),
            Entry::Vacant(room) => {
                room.insert(Feed::join(&self.collector, &self.pids, &service, Families::new())?)
            }
        };
        let (host, pid) = (find("host.name"), find("process.pid").unwrap_or_default());
        let instance = format!("{host:?} {:?}", find("service.instance.id"));
        let thread = names.thread_in(&instance, &pid, &pid);
        let label = names.label(thread);
        let name = host.map_or(service.to_string(), |host| format!("{service} on {host}"));
        label.process.iter().for_each(|process| process.name.set(&name));
        label.name.set(&service);
        Ok((service, thread))
    }

    /// Draws the arrows that this span completes, and notes those that it begins.
    fn relate(&mut self, span: &Span, end: End, export: &mut Export) {
        let parent = span.has_parent().then(|| spans::key(&span.trace_id, &span.parent_span_id));
        let links =
            span.links.iter().map(|it| (spans::key(&it.trace_id, &it.span_id), Relation::Link));
        for (other, relation) in parent.map(|key| (key, Relation::Child)).into_iter().chain(links) {
            if let Some(other) = self.seen.get(other).cloned() {
                self.join([&other, &end], relation, export);
            } else {
                let mut waiting = self.waiting.remove(other).unwrap_or_default();
                waiting.extend(
                    (waiting.len() < MAX_ARROWS_WAITING_FOR_A_SPAN)
                        .then(|| (end.clone(), relation)),
                );
                self.waiting.insert(other, waiting);
            }
        }
        for (other, relation) in self.waiting.remove(end.span).unwrap_or_default() {
            self.join([&end, &other], relation, export);
        }
        self.seen.insert(end.span, end);
    }

    fn join(&mut self, ends @ [from, to]: [&End; 2], relation: Relation, export: &mut Export) {
        if relation == Relation::Child && (&from.service, from.thread) == (&to.service, to.thread) {
            return;
        }
        let (name, id) = (if relation == Relation::Child { "call" } else { "link" }, new_arrow());
        for end in ends {
            let (Some(feed), mut args) = (self.feeds.get_mut(&end.service), Vec::new()) else {
                continue;
            };
            let site = feed.names.site(spans::CATEGORY, name, &mut args);
            // It sorts last, and so after its span.
            let item = Item {
                kind: Kind::Link,
                site,
                start_ns: i64::MAX,
                id,
                parent: end.span,
                ..Item::default()
            };
            let family =
                export.entry(end.service.clone()).or_default().entry(end.trace).or_default();
            family.items.push(&item, &args);
        }
    }
}
