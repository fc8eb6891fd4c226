//! Takes the events that a parser reads, and keeps them for sorting.
//!
//! This is where an event that we drew somewhere else is put back, by its marks and by its thread's.

use std::{mem, sync::Arc};

use foldhash::HashMap;

use super::{
    Definitions, LiveClock, MAX_NS, Pairs, Pids, RawEvent, Rejection, Tally,
    browser_secrets::Masked,
    facts::{Facts, InputTraits},
    item::{Content, Half, Item, RawSample, time_key},
    latest_begin::LatestBegin,
    names::{Names, ThreadIndex},
    raw_event::Phase,
    released,
    stacks::{Stack, Stacks},
    store::Store,
};
use crate::{
    bounded::{Quota, Sorter},
    event::{category_filter::METADATA, clock},
    model::{
        self, Binding, Body, Fields, FlowPoint, ImportedAnnotations, Sample, Span, SpanId,
        ThreadTime, Track, Value, WorkId, page,
    },
    schema::{
        json::{COUNTER_LABEL_PREFIX, PAGE_MARKERS},
        manifest::Manifest,
        marks::{Marks, ThreadRole, TrackMark},
        remarks::{DATA_LOSS, FIRST_SAMPLE, LAST_SAMPLE, RECORDING_ENDED, RECORDING_STARTED},
    },
    secrets::Mask,
};

const MAX_MANIFESTS: usize = 1 << 12;
const MAX_FILE_THREADS: usize = 1 << 20;
const MAX_LIVE_THREADS: usize = 1 << 16;

pub(crate) struct Intake {
    pub tally: Tally,
    /// If it is set, times since 1970 are moved to the monotonic clock.
    pub live_clock: Option<LiveClock>,
    /// Whether JSON events keep their text, to be written as they came.
    pub(super) keeps_originals: bool,
    /// It is set for the trace of a browser that we record ourselves.
    pub(super) mask: Option<Mask>,
    pub(super) names: Names,
    pub(super) stacks: Stacks,
    pub(super) facts: Facts,
    /// For each made-up thread, its role and the real thread that its events belong to.
    roles: HashMap<ThreadIndex, (ThreadRole, ThreadIndex)>,
    first_thread: ThreadIndex,
    /// Keeps the ids of one trace apart from those of another.
    scope: u64,
    count: u64,
    pub(super) halves: Sorter<2>,
    /// Set while each end is known to belong to the latest begin on its track, whatever their
    /// times. Such halves are paired as they come, which saves sorting them.
    pub(super) halves_come_paired: bool,
    latest_begin: LatestBegin,
    pub(super) pairs: Pairs,
    pub(super) wholes: Store,
}

impl Intake {
    /// For whole files.
    pub(super) fn new() -> Self {
        let names = Names::new(Pids::default(), MAX_FILE_THREADS, Arc::default());
        Self::with_tables(names, Stacks::default())
    }

    fn with_tables(names: Names, stacks: Stacks) -> Self {
        Self {
            tally: Tally::default(),
            live_clock: None,
            keeps_originals: false,
            mask: None,
            names,
            stacks,
            facts: Facts::default(),
            roles: HashMap::default(),
            first_thread: ThreadIndex(0),
            scope: 0,
            count: 0,
            halves: Sorter::default(),
            halves_come_paired: false,
            latest_begin: LatestBegin::default(),
            pairs: Pairs::default(),
            wholes: Store::default(),
        }
    }

    /// For a producer whose events are taken out after each of its messages.
    #[cfg_attr(not(ingest), expect(dead_code))]
    pub fn live(pids: Pids, name: &str, table_bytes: &Quota) -> Self {
        let memory = Arc::new(table_bytes.empty_permit());
        let names = Names::new(pids, MAX_LIVE_THREADS, memory.clone());
        let mut intake = Self::with_tables(names, Stacks::new(table_bytes, memory));
        intake.names.change_origin(name);
        // Producers choose their span ids freely, and must not become one another's parents.
        intake.scope = SpanId::next().get();
        intake
    }

    /// What is read from now on has processes and ids of its own.
    pub(super) fn begin_input(&mut self, name: &str) {
        self.names.change_origin(name);
        self.halves_come_paired = false;
        self.first_thread = ThreadIndex(self.names.thread_count() as u32);
        self.scope += u64::from(self.count > 0);
    }

    /// Whether an event has been rejected because there was no room for its thread or its stack.
    #[cfg_attr(not(ingest), expect(dead_code))]
    pub fn is_full(&self) -> bool {
        self.names.is_full || self.stacks.is_full
    }

    /// Makes an id of the input's unique among all inputs.
    pub(super) fn scoped(&self, id: impl std::hash::Hash) -> u64 {
        model::hash((self.scope, id))
    }

    /// The ids in the marks of a lone file stay as they are.
    fn marked_span(&self, id: u64) -> SpanId {
        let id = SpanId::from_bits(id);
        if self.scope == 0 { id } else { id.within(self.scope) }
    }

    fn marked_work(&self, id: u64) -> WorkId {
        WorkId::from_bits(if self.scope == 0 { id } else { self.scoped(id) })
    }

    pub(super) fn name_thread(
        &mut self,
        thread: ThreadIndex,
        name: &str,
        marked_role: Option<ThreadRole>,
    ) -> Result<(), Rejection> {
        self.names.name_thread(thread, name)?;
        let tid = self.names.thread_id(thread).number();
        let Some(role) = marked_role.or_else(|| released::role_of(tid?, name)) else {
            return Ok(());
        };
        if self.roles.contains_key(&thread) {
            return Ok(());
        }
        self.facts.is_released |= role == ThreadRole::Server && marked_role.is_none();
        let real_thread = match role {
            ThreadRole::Server => self.names.add_server_beside(thread)?,
            ThreadRole::Overlaps(tid) | ThreadRole::Stacks(tid) | ThreadRole::States(tid) => {
                self.names.sibling(thread, Some(tid))?
            }
            ThreadRole::Lane | ThreadRole::Bars => self.names.sibling(thread, None)?,
        };
        self.roles.insert(thread, (role, real_thread));
        Ok(())
    }

    pub(super) fn add_manifest(&mut self, json: &[u8]) -> Result<(), Rejection> {
        self.release_latest_begin();
        let manifest: Manifest = serde_json::from_slice(json)
            .map_err(|error| format!("the trace's manifest is damaged: {error}"))?;
        if manifest.version.is_none() {
            // One that follows another shows that the file before it was cut.
            self.facts.upstream_losses +=
                u64::from(mem::replace(&mut self.facts.is_unfinished, true));
            return Ok(());
        }
        if self.facts.manifests.len() >= MAX_MANIFESTS {
            return Err(
                format!("more than {MAX_MANIFESTS} traces are joined, which is the limit").into()
            );
        }
        self.facts.is_unfinished = false;
        self.facts.remarked_losses.clear();
        self.facts.manifests.push(manifest);
        self.scope += 1;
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
        // Halves are paired where they were drawn, since that is where they nest.
        let pair_key = match (event.phase, event.track) {
            (Phase::Whole(_), _) => 0,
            (Phase::Endless, _) => model::hash(("endless", self.count)),
            (_, Track::Async(Some(work))) => work.get(),
            _ => model::hash(event.thread),
        };
        if let (Phase::End, Some(end_ns)) = (event.phase, event.ns)
            && self.latest_begin.close(event, pair_key, &mut self.wholes)
        {
            self.count += 1;
            self.facts.cover(end_ns, end_ns);
            return Ok(());
        }
        // Our own writers put a span's end straight after its begin, and only they write marks.
        let may_end_next =
            event.phase == Phase::Begin && (self.halves_come_paired || event.marks.is_some());
        let mut body = match event.phase {
            Phase::Whole(body) => body,
            _ => Body::Span(Span::default()),
        };
        if let Body::Span(span) = &mut body {
            if span.duration_ns >= MAX_NS as u64 {
                return Err("it lasts more than 73 years".into());
            }
            span.is_unfinished = Fields::strip_unfinished(&mut event.annotations.fields);
        }
        if let Some(&(role, real_thread)) = self.roles.get(&event.thread) {
            if role == ThreadRole::Bars {
                return self.add_bar(event, real_thread);
            }
            if matches!(body, Body::Span(_) | Body::Instant { .. }) && event.track == Track::Thread
            {
                event.track = self.track_of(role, event.thread);
            }
            event.thread = real_thread;
        }
        match event.marks.take() {
            Some(marks) if marks.arrow => return self.add_arrow_end(event, body, &marks),
            Some(marks) => self.apply_marks(&marks, event, &mut body)?,
            None => {}
        }

        let phase = event.phase;
        self.facts.span_count += u64::from(matches!(body, Body::Span(_)) && phase != Phase::End);
        let name = event.name;
        let item = self.item(event, Content::Event(body));
        if let Phase::Whole(_) = phase {
            self.wholes.add(&item);
            return Ok(());
        }
        self.release_latest_begin();
        let name_hash = (!name.is_empty()).then(|| model::hash(name));
        if !(may_end_next && self.latest_begin.hold(&item, pair_key, name_hash)) {
            self.add_half(Half { item, is_begin: phase != Phase::End, key: pair_key, name_hash });
        }
        Ok(())
    }

    /// Has it paired in the usual way, since its end was not the next.
    #[inline]
    pub(super) fn release_latest_begin(&mut self) {
        if self.latest_begin.is_held() {
            let latest = mem::take(&mut self.latest_begin);
            if let Some(half) = latest.as_half() {
                self.add_half(half);
            }
        }
    }

    fn add_half(&mut self, half: Half) {
        if self.halves_come_paired {
            self.pairs.add(half, &mut |item| self.wholes.add(&item));
        } else {
            self.halves.push([half.item.start_ns.map_or(0, time_key), half.item.order], &half);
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
        if sample.stack == Stack::EMPTY {
            return Ok(());
        }
        let ns = self.time(ns)?;
        let thread = self.roles.get(&thread).map_or(thread, |&(_, real_thread)| real_thread);
        if sample.weight_ns.is_none() {
            self.facts.note_unweighted_sample(thread, ns);
        }
        let mut event = RawEvent::new(thread, Sample::CATEGORY, "sample", ns, Phase::Endless);
        event.track = Track::Stacks;
        event.annotations.json_original = json_original;
        let item = self.item(&mut event, Content::Sample(sample));
        self.wholes.add(&item);
        Ok(())
    }

    /// Adds the event that fires triggers, as the probe writes it.
    pub fn add_alert(&mut self, name: &str, pid: &str, tid: &str) -> Result<(), Rejection> {
        let thread = self.names.thread("", pid, tid)?;
        let mut fields = Fields::default();
        fields.push("name", Value::Str(name));
        let now_ns = clock::monotonic_ns() as i64;
        let alert = RawEvent::new(thread, METADATA, "alert", now_ns, Phase::Whole(Body::INSTANT));
        self.add(alert.with_fields(fields.encoded()))
    }

    #[inline(always)]
    fn item<'a>(&mut self, event: &mut RawEvent<'a>, content: Content<'a>) -> Item<'a> {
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

    fn track_of(&self, role: ThreadRole, made_up_thread: ThreadIndex) -> Track {
        match role {
            ThreadRole::States(_) => Track::ThreadState,
            ThreadRole::Lane => Track::Async(Some(WorkId::from_bits(self.scoped(made_up_thread)))),
            _ => Track::Thread,
        }
    }

    fn apply_marks(
        &mut self,
        marks: &Marks,
        event: &mut RawEvent,
        body: &mut Body,
    ) -> Result<(), Rejection> {
        if let Some(source) = &marks.source {
            self.names.locate(event.category, event.name, (&source.file, source.line));
        }
        let span_id = |id| self.marked_span(id);
        match body {
            Body::Span(span) => {
                span.id = marks.id.map(span_id);
                span.parent = marks.parent.map(span_id);
                span.is_poll = marks.poll;
            }
            Body::Instant { parent } => *parent = marks.parent.map(span_id),
            _ => return Ok(()),
        }
        event.track = match (marks.track, body) {
            (Some(TrackMark::Thread), _) => Track::Thread,
            (Some(TrackMark::Async), _) => {
                Track::Async(marks.work.map(|work| self.marked_work(work)))
            }
            (Some(TrackMark::Process), Body::Instant { .. }) => Track::Process,
            (Some(TrackMark::Global), Body::Instant { .. }) => Track::Global,
            _ => event.track,
        };
        if let Some((start_ns, duration_ns)) = marks.thread_time_ns {
            event.annotations.thread_time = Some(ThreadTime { start_ns, duration_ns });
        }
        event.thread = match (marks.pid, marks.tid) {
            (_, None) => event.thread,
            (None, Some(tid)) => self.names.sibling(event.thread, Some(tid))?,
            (Some(pid), Some(tid)) => self.names.numbered_thread(pid, tid)?,
        };
        Ok(())
    }

    /// Keeps the flow of an event that only draws the end of an arrow.
    fn add_arrow_end(
        &mut self,
        event: &RawEvent,
        body: Body,
        marks: &Marks,
    ) -> Result<(), Rejection> {
        let point = if let Body::FlowPoint(point) = body {
            Some(point)
        } else {
            event.flows.first().copied()
        };
        let (Some(point), Some(span), Some(ns)) = (point, marks.parent, event.ns) else {
            return Ok(());
        };
        let binding = Binding::Span(self.marked_span(span));
        let body = Body::FlowPoint(FlowPoint { binding, ..point });
        let mut point =
            RawEvent::new(event.thread, event.category, event.name, ns, Phase::Whole(body));
        let item = self.item(&mut point, Content::Event(body));
        self.wholes.add(&item);
        Ok(())
    }

    /// A counter's bar becomes its value again. An older file's bars of memory dumps only repeat the dumps.
    fn add_bar(&mut self, bar: &RawEvent, real_thread: ThreadIndex) -> Result<(), Rejection> {
        let label = self.names.thread_label(bar.thread).name();
        if let (Some(name), Some(ns)) = (label.strip_prefix(COUNTER_LABEL_PREFIX), bar.ns) {
            let value =
                RawEvent::new(real_thread, bar.category, name, ns, Phase::Whole(Body::Counter));
            let item = self.item(
                &mut value.with_fields(bar.annotations.fields),
                Content::Event(Body::Counter),
            );
            self.wholes.add(&item);
        }
        Ok(())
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
        let is_released = self.facts.is_released;
        let index = self.names.added.inputs.len();
        self.names.added.inputs.push(InputTraits {
            first_thread,
            index,
            is_released,
            sample_period_ns,
        });
    }
}
