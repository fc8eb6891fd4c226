//! OpenTelemetry, live: each service is a feed.

mod families;

use std::{
    collections::hash_map::Entry,
    time::{Duration, Instant, UNIX_EPOCH},
};

use foldhash::HashMap;

use self::families::{Families, Family};
use super::feed::Feed;
use crate::{
    bounded::Recent,
    collector::Collector,
    import::{
        Items, LiveClock, Pids,
        otlp::{ExportRequest, ExportResponse, PartialSuccess, Resource, ResourceSpans},
    },
    model,
};

pub(crate) struct Services {
    collector: Collector,
    pids: Pids,
    feeds: HashMap<String, Feed<Families>>,
    /// The ids of the latest spans, whose children need not wait for them.
    seen: Recent<()>,
}

impl Services {
    pub fn new(collector: Collector, pids: Pids) -> Self {
        Self { collector, pids, feeds: HashMap::default(), seen: Recent::default() }
    }

    /// Returns how many are left.
    pub fn end_idle(&mut self, idle: Duration) -> usize {
        self.feeds.retain(|_, feed| {
            feed.with_peer(|families| families.heard.elapsed() < idle) && !feed.has_too_many_names()
        });
        self.feeds.len()
    }

    pub fn export(&mut self, request: &ExportRequest) -> ExportResponse {
        let mut failure = None;
        for resource in &request.resource_spans {
            self.export_resource(resource, &mut |count, reason| {
                let first = || PartialSuccess { rejected_spans: 0, error_message: reason.into() };
                failure.get_or_insert_with(first).rejected_spans += count as i64;
            });
        }
        ExportResponse { partial_success: failure }
    }

    /// `reject` is told how many spans were left out, and why.
    fn export_resource(&mut self, export: &ResourceSpans, reject: &mut dyn FnMut(usize, &str)) {
        let unknown = Resource::default();
        let resource = export.resource.as_ref().unwrap_or(&unknown);
        let spans = export.scope_spans.iter().flat_map(|list| {
            let scope = list.scope.as_ref().map_or("", |scope| &scope.name);
            list.spans.iter().map(move |span| (scope, span))
        });
        let feed = match self.feeds.entry(resource.service()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(room) => {
                match Feed::join(&self.collector, &self.pids, room.key(), Families::new()) {
                    Ok(feed) => room.insert(feed),
                    Err(exceeded) => return reject(spans.count(), &exceeded.to_string()),
                }
            }
        };
        feed.intake.live_clock = Some(LiveClock::now());
        let thread = resource.thread(&mut feed.intake);

        let mut by_trace = HashMap::<u64, Family>::default();
        let mut first_end_unix_ns = u64::MAX;
        for (scope, span) in spans {
            let added =
                thread.clone().and_then(|thread| span.add_to(&mut feed.intake, thread, scope));
            if let Err(reason) = added {
                feed.reject(1);
                reject(1, &reason);
                continue;
            }
            let family = by_trace.entry(model::hash(&span.trace_id)).or_default();
            family.items.append(&feed.intake.take_wholes());
            family.members.push(span.id());
            family
                .missing
                .extend(span.local_parent().filter(|parent| self.seen.get(parent.get()).is_none()));
            self.seen.insert(span.id().get(), ());
            first_end_unix_ns = first_end_unix_ns.min(span.end_time_unix_nano);
        }

        let now = UNIX_EPOCH.elapsed().unwrap_or_default();
        let mut ready = Items::default();
        feed.with_peer(|families| {
            families.heard = Instant::now();
            families.delay = now.saturating_sub(Duration::from_nanos(first_end_unix_ns));
            by_trace
                .into_iter()
                .for_each(|(trace, family)| families.add(trace, family, &mut ready));
        });
        feed.deliver(ready);
    }
}
