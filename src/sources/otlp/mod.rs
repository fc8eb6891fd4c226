//! OpenTelemetry, live: each service is a feed.

mod families;

use std::{
    collections::hash_map::Entry,
    mem,
    ops::RangeInclusive,
    time::{Duration, Instant, UNIX_EPOCH},
};

use foldhash::HashMap;

use self::families::{Families, SpanFamily};
use super::feed::Feed;
use crate::{
    bounded::{Exceeded, Recent},
    collector::{Collector, Target},
    import::{
        Items, Pids, Rejection,
        otlp::{
            DROPPED_NOTICE, DecodeError, Encoded, ExportResponse, OtlpSpan, PartialSuccess,
            Resource,
        },
    },
    model,
};

/// How much of a request is sorted into families at a time.
const BATCH_BYTES: usize = 1 << 20;

pub(crate) struct Services {
    collector: Collector,
    pids: Pids,
    feeds: HashMap<Target, Feed<Families>>,
    /// The latest spans that were taken, since an exporter that retries may send one again.
    taken: Recent<()>,
    /// The ids of the latest spans, whose children need not wait for them.
    seen: Recent<()>,
}

/// What became of one request.
pub(crate) struct ExportOutcome {
    pub response: ExportResponse,
    /// When the first of its spans ended and when the last did, since 1970.
    pub ends: Option<RangeInclusive<Duration>>,
}

/// Some of one resource's spans.
#[derive(Default)]
struct SpanBatch {
    by_trace: HashMap<u64, SpanFamily>,
    bytes: usize,
    first_end_unix_ns: Option<u64>,
}

impl Services {
    pub fn new(collector: Collector, pids: Pids) -> Self {
        Self {
            collector,
            pids,
            feeds: HashMap::default(),
            taken: Recent::default(),
            seen: Recent::default(),
        }
    }

    /// Ends the services that are idle or whose tables are full. Returns how many are left.
    pub fn end_idle(&mut self, idle: Duration) -> usize {
        self.feeds.retain(|_, feed| {
            feed.with_peer(|families| families.heard.elapsed() < idle) && !feed.is_full()
        });
        self.feeds.len()
    }

    /// The error says where the request stops being one. The spans before that have been taken.
    pub fn export(
        &mut self,
        request: Encoded,
        sender_pid: Option<u32>,
    ) -> Result<ExportOutcome, DecodeError> {
        let mut ends = None;
        let mut response = ExportResponse::default();
        let mut reject = |count, reason: &str| {
            let first = || PartialSuccess { rejected_spans: 0, error_message: reason.into() };
            response.partial_success.get_or_insert_with(first).rejected_spans += count as i64;
        };
        request.for_each_resource(|resource, spans| {
            self.export_resource(resource, sender_pid, spans, &mut ends, &mut reject)
        })?;
        Ok(ExportOutcome { response, ends })
    }

    /// `reject` is told how many spans were left out, and why.
    fn export_resource(
        &mut self,
        resource: &Resource,
        sender_pid: Option<u32>,
        spans: Encoded,
        ends: &mut Option<RangeInclusive<Duration>>,
        reject: &mut dyn FnMut(u64, &str),
    ) -> Result<(), DecodeError> {
        let feed = match feed_of(resource, &mut self.feeds, &self.collector, &self.pids) {
            Ok(feed) => feed,
            Err(exceeded) => {
                let mut count = 0;
                let outcome = spans.for_each_span(|_, _| count += 1);
                reject(count, &exceeded.to_string());
                self.collector.note_unreadable(Some(&resource.service()), count);
                return outcome;
            }
        };
        feed.begin_message();
        let thread = resource.thread(&mut feed.intake, sender_pid);
        let period = feed.with_peer(|families| {
            families.is_of_command &= sender_pid.is_some();
            families.period
        });
        let mut batch = SpanBatch::default();
        let mut unrecorded_resource = Some(resource);
        feed.note_dropped(resource.dropped_attributes_count.into(), DROPPED_NOTICE);
        let outcome = spans.for_each_span(|scope, span| {
            let added = span.map_err(|error| Rejection::from(error.to_string())).and_then(|span| {
                let end = Duration::from_nanos(span.end_time_unix_nano);
                let (first, last) = ends.take().map_or((end, end), RangeInclusive::into_inner);
                *ends = Some(first.min(end)..=last.max(end));
                let thread = thread.clone()?;
                let key = model::hash((period, span.fingerprint()));
                if self.taken.get(key).is_some() {
                    return Ok(());
                }
                span.add_to(&mut feed.intake, thread, scope)?;
                self.taken.insert(key, ());
                feed.note_dropped(span.dropped_count(), DROPPED_NOTICE);
                if let Some(resource) = unrecorded_resource.take() {
                    resource.add_to(&mut feed.intake, thread, &span)?;
                }
                batch.add(&span, feed, &mut self.seen)
            });
            if let Err(reason) = added {
                feed.reject(1);
                reject(1, &reason.to_string());
            }
            if batch.bytes >= BATCH_BYTES {
                mem::take(&mut batch).deliver(feed);
            }
        });
        batch.deliver(feed);
        outcome
    }
}

fn feed_of<'a>(
    resource: &Resource,
    feeds: &'a mut HashMap<Target, Feed<Families>>,
    collector: &Collector,
    pids: &Pids,
) -> Result<&'a mut Feed<Families>, Exceeded> {
    let service = resource.service();
    Ok(match feeds.entry(Target::program(&service)) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(room) => room.insert(Feed::join(collector, pids, &service, Families::new)?),
    })
}

impl SpanBatch {
    /// Takes the items that the intake has made of a span.
    fn add(
        &mut self,
        span: &OtlpSpan,
        feed: &mut Feed<Families>,
        seen: &mut Recent<()>,
    ) -> Result<(), Rejection> {
        let items = feed.take_whole_items().map_err(|error| error.to_string())?;
        self.bytes += items.bytes();
        let family = self.by_trace.entry(model::hash(&span.trace_id)).or_default();
        family.items.append(&items);
        family.members.push(span.id());
        family
            .missing
            .extend(span.local_parent().filter(|parent| seen.get(parent.get()).is_none()));
        seen.insert(span.id().get(), ());
        let end_ns = span.end_time_unix_nano;
        self.first_end_unix_ns =
            Some(self.first_end_unix_ns.map_or(end_ns, |first| first.min(end_ns)));
        Ok(())
    }

    fn deliver(self, feed: &mut Feed<Families>) {
        let now = UNIX_EPOCH.elapsed().unwrap_or_default();
        let mut ready = Items::default();
        feed.with_peer(|families| {
            families.heard = Instant::now();
            if let Some(end_ns) = self.first_end_unix_ns {
                families.delay = now.saturating_sub(Duration::from_nanos(end_ns));
            }
            for (trace, family) in self.by_trace {
                families.add(trace, family, &mut ready);
            }
        });
        feed.deliver(&ready);
    }
}
