//! Takes the events that a parser reads, and keeps them for sorting.

use std::{io, mem, sync::Arc};

use super::{
    Definitions, LiveClock, MAX_NS, Pairs, Pids, RawEvent, Rejection, Tally,
    browser_secrets::Masked,
    facts::{Facts, InputTraits},
    id_scope::IdScope,
    item::{BeginOrEnd, Item, ItemContent, RawSample, time_key},
    latest_begin::LatestBegin,
    names::{Names, ThreadIndex},
    raw_event::RawPhase,
    stacks::{ImportedStacks, StackIndex},
    store::Store,
    undrawing::{self, MadeUpThreads},
};
use crate::{
    bounded::{Quota, Sorter},
    event::{category_filter::METADATA, clock, site::ALERT},
    model::{self, Body, Fields, ImportedAnnotations, Sample, SpanBody, Track, Value, page},
    schema::{
        json::PAGE_MARKERS,
        manifest::Manifest,
        marks::ThreadRole,
        remarks::{DATA_LOSS, FIRST_SAMPLE, LAST_SAMPLE, RECORDING_ENDED, RECORDING_STARTED},
    },
    secrets::Mask,
};

const MAX_MANIFESTS: usize = 1 << 12;
const MAX_FILE_THREADS: usize = 1 << 20;
const MAX_LIVE_THREADS: usize = 1 << 16;

/// An event's texts and its thread become numbers in `names`, and its stack one in `stacks`. What is
/// left is an item, which goes to `wholes` at once unless it is a begin or an end that must wait for
/// its partner. Items thus refer only to tables that grow, so they can be sorted on disk, and a parser
/// need keep nothing of an event once it has given it.
pub(crate) struct Intake {
    pub tally: Tally,
    /// If it is set, times since 1970 are moved to the monotonic clock.
    pub live_clock: Option<LiveClock>,
    /// Whether JSON events keep their text, to be written as they came.
    pub(super) keeps_originals: bool,
    /// It is set for the trace of a browser that we record ourselves.
    pub(super) mask: Option<Mask>,
    pub(super) names: Names,
    pub(super) stacks: ImportedStacks,
    pub(super) facts: Facts,
    made_up: MadeUpThreads,
    first_thread: ThreadIndex,
    scope: IdScope,
    count: u64,
    pub(super) begins_and_ends: Sorter<2>,
    /// Set while each end is known to belong to the latest begin on its track, whatever their
    /// times. Such begins and ends are paired as they come, which saves sorting them.
    pub(super) ends_come_paired: bool,
    latest_begin: LatestBegin,
    pub(super) pairs: Pairs,
    pub(super) wholes: Store,
}

impl Intake {
    /// For whole files.
    pub(super) fn new() -> Self {
        let names = Names::new(Pids::default(), MAX_FILE_THREADS, Arc::default());
        Self::with_tables(names, ImportedStacks::default())
    }

    fn with_tables(names: Names, stacks: ImportedStacks) -> Self {
        Self {
            tally: Tally::default(),
            live_clock: None,
            keeps_originals: false,
            mask: None,
            names,
            stacks,
            facts: Facts::default(),
            made_up: MadeUpThreads::default(),
            first_thread: ThreadIndex(0),
            scope: IdScope::default(),
            count: 0,
            begins_and_ends: Sorter::default(),
            ends_come_paired: false,
            latest_begin: LatestBegin::default(),
            pairs: Pairs::default(),
            wholes: Store::default(),
        }
    }

    /// For a producer whose events are taken out after each of its messages.
    pub fn live(pids: Pids, name: &str, table_bytes: &Quota) -> Self {
        let memory = Arc::new(table_bytes.empty_permit());
        let names = Names::new(pids, MAX_LIVE_THREADS, memory.clone());
        let mut intake = Self::with_tables(names, ImportedStacks::new(table_bytes, memory));
        intake.names.change_origin(name);
        // Producers choose their span ids freely, and must not become one another's parents.
        intake.scope = IdScope::unique();
        intake
    }

    /// What is read from now on has processes and ids of its own.
    pub(super) fn begin_input(&mut self, name: &str) {
        self.names.change_origin(name);
        self.ends_come_paired = false;
        self.first_thread = ThreadIndex(self.names.thread_count() as u32);
        if self.count > 0 {
            self.scope.advance();
        }
    }

    /// Whether an event has been rejected because there was no room for its thread or its stack.
    pub fn is_full(&self) -> bool {
        self.names.is_full || self.stacks.is_full
    }

    /// Makes an id of the input's unique among all inputs.
    pub(super) fn scoped(&self, id: impl std::hash::Hash) -> u64 {
        self.scope.id(id)
    }

    pub(super) fn name_thread(
        &mut self,
        thread: ThreadIndex,
        name: &str,
        marked_role: Option<ThreadRole>,
    ) -> Result<(), Rejection> {
        self.names.name_thread(thread, name)?;
        let new_role = self.made_up.note_name(thread, name, marked_role, &mut self.names)?;
        self.facts.is_format_v1 |= new_role == Some(ThreadRole::Server) && marked_role.is_none();
        Ok(())
    }

    pub(super) fn add_manifest(&mut self, json: &[u8]) -> Result<(), Rejection> {
        self.release_latest_begin();
        let manifest: Manifest = serde_json::from_slice(json)
            .map_err(|error| format!("the trace's manifest is damaged: {error}"))?;
        if manifest.version.is_none() {
            // One that follows another shows that the file before it was cut.
            self.facts.has_cut_part |= mem::replace(&mut self.facts.awaits_manifest, true);
            return Ok(());
        }
        if self.facts.manifests.len() >= MAX_MANIFESTS {
            return Err(
                format!("more than {MAX_MANIFESTS} traces are joined, which is the limit").into()
            );
        }
        self.facts.awaits_manifest = false;
        self.facts.remarked_losses.clear();
        self.facts.manifests.push(manifest);
        self.scope.advance();
        Ok(())
    }

    fn time(&self, ns: i64) -> Result<i64, Rejection> {
        if !(-MAX_NS..MAX_NS).contains(&ns) {
            return Err("its time is more than 73 years from zero".into());
        }
        match self.live_clock.map(|clock| clock.to_monotonic(ns)) {
            Some(..0) => Err("its time is before the server's machine started".into()),
            moved_ns => Ok(moved_ns.unwrap_or(ns)),
        }
    }

    /// An event is large, so from here on it is changed in place and not passed along.
    #[inline(always)]
    pub(super) fn add(&mut self, mut event: RawEvent) -> Result<(), Rejection> {
        if self.mask.is_some() { self.add_masked(event) } else { self.add_as_it_is(&mut event) }
    }

    fn add_masked(&mut self, event: RawEvent) -> Result<(), Rejection> {
        let masked = self.mask.as_ref().map(|mask| Masked::new(&event.annotations, mask));
        let annotations =
            masked.as_ref().map_or(event.annotations, |it| it.put_into(event.annotations));
        self.add_as_it_is(&mut RawEvent { annotations, ..event })
    }

    fn add_as_it_is(&mut self, event: &mut RawEvent) -> Result<(), Rejection> {
        event.ns = event.ns.map(|ns| self.time(ns)).transpose()?;
        if self.take_remark(event) {
            return Ok(());
        }
        self.facts.has_page_marker |=
            PAGE_MARKERS.contains(&event.name) && page::is_browser_work(event.category);
        // Begins and ends are paired where they were drawn, since that is where they nest.
        let pair_key = match (event.phase, event.track) {
            (RawPhase::Whole(_), _) => 0,
            (RawPhase::Endless, _) => model::hash(("endless", self.count)),
            (_, Track::Async(Some(work))) => work.get(),
            _ => model::hash(event.thread),
        };
        if let (RawPhase::End, Some(end_ns)) = (event.phase, event.ns)
            && self.latest_begin.close(event, pair_key, &mut self.wholes)
        {
            self.count += 1;
            self.facts.cover(end_ns, end_ns);
            return Ok(());
        }
        // Our own writers put a span's end straight after its begin, and only they write marks.
        let may_end_next =
            event.phase == RawPhase::Begin && (self.ends_come_paired || event.marks.is_some());
        let mut body = match event.phase {
            RawPhase::Whole(body) => body,
            _ => Body::Span(SpanBody::default()),
        };
        if let Body::Span(span) = &mut body {
            if span.duration_ns >= MAX_NS as u64 {
                return Err("it lasts more than 73 years".into());
            }
            span.is_unfinished = Fields::strip_unfinished(&mut event.annotations.fields);
        }
        if let Some((role, real_thread)) = self.made_up.get(event.thread) {
            if role == ThreadRole::Bars {
                let label = self.names.thread_label(event.thread).name();
                self.add_drawn(undrawing::counter_of_bar(event, &label, real_thread));
                return Ok(());
            }
            if matches!(body, Body::Span(_) | Body::Instant { .. }) && event.track == Track::Thread
            {
                event.track = undrawing::track_of(role, event.thread, self.scope);
            }
            event.thread = real_thread;
        }
        if let Some(marks) = event.marks.take() {
            if marks.arrow {
                self.add_drawn(undrawing::flow_point_of_arrow(event, body, &marks, self.scope));
                return Ok(());
            }
            undrawing::apply_marks(&marks, event, &mut body, self.scope, &mut self.names)?;
        }

        let phase = event.phase;
        self.facts.span_count += u64::from(matches!(body, Body::Span(_)) && phase != RawPhase::End);
        let name = event.name;
        let item = self.item(event, ItemContent::Event(body));
        if let RawPhase::Whole(_) = phase {
            self.wholes.add(&item);
            return Ok(());
        }
        self.release_latest_begin();
        let name_hash = (!name.is_empty()).then(|| model::hash(name));
        if !(may_end_next && self.latest_begin.hold(&item, pair_key, name_hash)) {
            self.pair(BeginOrEnd {
                item,
                is_begin: phase != RawPhase::End,
                key: pair_key,
                name_hash,
            });
        }
        Ok(())
    }

    /// Has it paired in the usual way, since its end was not the next.
    #[inline]
    pub(super) fn release_latest_begin(&mut self) {
        if self.latest_begin.is_held() {
            let latest = mem::take(&mut self.latest_begin);
            if let Some(event) = latest.as_begin() {
                self.pair(event);
            }
        }
    }

    /// Makes spans of the input's begins and ends. Those still open end at `end_ns`. Returns what is
    /// left over.
    pub(super) fn finish_pairing(&mut self, end_ns: i64) -> io::Result<Pairs> {
        self.release_latest_begin();
        let mut pairs = mem::take(&mut self.pairs);
        let mut sorted = mem::take(&mut self.begins_and_ends).finish()?;
        while let Some((_, event)) = sorted.next()? {
            pairs.add(event, &mut |item| self.wholes.add(&item));
        }
        pairs.for_each_open(end_ns, |item| self.wholes.add(&item));
        Ok(pairs)
    }

    fn pair(&mut self, event: BeginOrEnd) {
        if self.ends_come_paired {
            self.pairs.add(event, &mut |item| self.wholes.add(&item));
        } else {
            self.begins_and_ends
                .push([event.item.start_ns.map_or(0, time_key), event.item.order], &event);
        }
    }

    /// `json_original` is empty where the sample is part of an event that keeps its text.
    pub(super) fn add_sample(
        &mut self,
        thread: ThreadIndex,
        ns: i64,
        sample: RawSample,
        json_original: Option<&str>,
    ) -> Result<(), Rejection> {
        if sample.stack == StackIndex::EMPTY {
            return Ok(());
        }
        let ns = self.time(ns)?;
        let thread = self.made_up.get(thread).map_or(thread, |(_, real_thread)| real_thread);
        if sample.weight_ns.is_none() {
            self.facts.note_unweighted_sample(thread, ns);
        }
        let mut event = RawEvent::new(thread, Sample::CATEGORY, "sample", ns, RawPhase::Endless);
        event.track = Track::Stacks;
        event.annotations.json_original = json_original;
        let item = self.item(&mut event, ItemContent::Sample(sample));
        self.wholes.add(&item);
        Ok(())
    }

    /// Adds the event that fires triggers, as the probe writes it.
    pub fn add_alert(&mut self, name: &str, pid: &str, tid: &str) -> Result<(), Rejection> {
        let thread = self.names.thread("", pid, tid)?;
        let mut fields = Fields::default();
        fields.push("name", Value::Str(name));
        let now_ns = clock::monotonic_ns() as i64;
        let alert = RawEvent::new(thread, METADATA, ALERT, now_ns, RawPhase::Whole(Body::INSTANT));
        self.add(alert.with_fields(fields.encoded()))
    }

    #[inline(always)]
    fn item<'a>(&mut self, event: &mut RawEvent<'a>, content: ItemContent<'a>) -> Item<'a> {
        let (site, name) = self.names.site(event.category, event.name, event.location);
        self.count += 1;
        let item = Item {
            thread: event.thread,
            site,
            track: event.track,
            start_ns: event.ns,
            order: self.count,
            content,
            annotations: ImportedAnnotations { name, ..event.annotations },
            flows: mem::take(&mut event.flows),
        };
        if let (Some(start_ns), Some(end_ns)) = (item.start_ns, item.end_ns()) {
            self.facts.cover(start_ns, end_ns);
        }
        item
    }

    /// Returns whether the event is one that a writer added to a file, and will add again.
    fn take_remark(&mut self, event: &RawEvent) -> bool {
        if event.category != METADATA || self.live_clock.is_some() {
            return false;
        }
        match (event.name, event.ns) {
            (DATA_LOSS, Some(ns)) => self.facts.note_remarked_loss(event.annotations.fields, ns),
            (RECORDING_STARTED | RECORDING_ENDED | FIRST_SAMPLE | LAST_SAMPLE, Some(_)) => {}
            _ => return false,
        }
        true
    }

    /// Adds the event that another one only drew, if there is one.
    fn add_drawn(&mut self, drawn: Option<RawEvent>) {
        if let Some(mut event) = drawn
            && let RawPhase::Whole(body) = event.phase
        {
            let item = self.item(&mut event, ItemContent::Event(body));
            self.wholes.add(&item);
        }
    }

    /// All that the items so far refer to, and that has not been taken yet.
    pub fn take_definitions(&mut self) -> Definitions {
        let mut definitions = mem::take(&mut self.names.added);
        definitions.stacks = mem::take(&mut self.stacks.added);
        definitions
    }

    /// Settles what the resolver is to assume of the input's items.
    pub fn note_traits(&mut self) {
        let sample_period_ns = self.facts.sample_period_ns().unwrap_or(0);
        let first_thread = self.first_thread;
        let is_format_v1 = self.facts.is_format_v1;
        let index = self.names.added.inputs.len();
        self.names.added.inputs.push(InputTraits {
            first_thread,
            index,
            is_format_v1,
            sample_period_ns,
        });
    }
}
