//! Fills a table with events, which may come in any order.

use std::{io, sync::Arc};

use foldhash::HashSet;

use super::{
    MAX_NAMES, NewRow, OTHER_NAMES, Role, RowKind, Rows, Table, TableInput,
    allocations::Allocations,
    crashes::{self, CrashFinder},
    family, page_samples, parents, request_links,
    sites::Sites,
    stacks::TableStacks,
    test_links::{self, Launches, TestLinker},
    threadless,
    threads::Threads,
};
use crate::{
    bounded::{Exceeded, Permit},
    event::{
        allocations::{ALLOCATIONS, BLOCKS_KEY, BYTES_KEY, COUNT},
        packed,
        site::Site,
    },
    model::{
        self, Body, Event, Fields, SpanBody, Trace, Track, VALUE_KEY, Value, add_notice,
        allocation::{self, Allocation, AllocationCall, Heap},
        is_error_level, memory, overall, page, suite,
    },
};

/// A longer name is a message, which nobody will take for a span.
const MAX_INSTANT_NAME_BYTES: usize = 128;
/// A row takes 40 of these. The rest is for the columns that finishing and summarising add.
const BYTES_PER_EVENT: usize = 128;
const BYTES_PER_THREAD: usize = 384;
const BYTES_PER_CALL: usize = 64;

#[derive(Default)]
pub(crate) struct TableBuilder {
    rows: Rows,
    sites: Sites,
    threads: Threads,
    inputs: Vec<TableInput>,
    stacks: TableStacks,
    allocations: Allocations,
    crashes: CrashFinder,
    launches: Launches,
    instant_names: HashSet<String>,
    event_count: u32,
    /// The latest part, without its events.
    trace: Trace,
    fields: Fields,
    payload: Vec<u8>,
}

impl TableBuilder {
    /// Begins with the spans that a reader of files has put into rows itself. They have the indexes of
    /// these sites and threads, and each thread comes with the index of its input.
    pub fn with_spans(
        mut rows: Rows,
        sites: &[Arc<Site>],
        threads: &[(Arc<model::Thread>, usize)],
        inputs: Vec<TableInput>,
    ) -> Self {
        let mut builder = Self { inputs, ..Self::default() };
        let mut own_threads = Vec::new();
        for (thread, input) in threads {
            let pid = thread.process.as_ref().map_or(0, |process| process.pid);
            let index = builder.threads.index_of(pid, thread, "");
            builder.threads.all[index as usize].input = *input;
            own_threads.push(index);
        }
        // A site becomes up to three: of spans, of polls, and of processes.
        let mut own_sites = vec![[None; 3]; sites.len()];
        for index in 0..rows.all().len() {
            let row = rows.all()[index];
            let thread = own_threads[row.thread as usize];
            let (source, is_poll) = (&sites[row.site as usize], row.kind == RowKind::POLL);
            let is_process = builder.threads.all[thread as usize].lists_processes();
            let variant = if is_poll { 1 } else { 2 * usize::from(is_process) };
            let site = match rows.own_name(&row) {
                Some(name) => builder.span_site(source, name, is_poll, thread),
                None => *own_sites[row.site as usize][variant].get_or_insert_with(|| {
                    builder.span_site(source, &source.name, is_poll, thread)
                }),
            };
            let row = &mut rows.all_mut()[index];
            (row.site, row.thread) = (site, thread);
        }
        Self { rows, ..builder }
    }

    pub fn add(&mut self, part: &Trace) {
        for event in part.events() {
            self.add_event(&event);
        }
        self.trace = part.clone().without_events();
    }

    /// Like [`add`](Self::add), but `memory` grows with the table. After a refusal the table lacks events.
    pub fn add_within(&mut self, part: &Trace, memory: &Permit) -> Result<(), Exceeded> {
        for event in part.events() {
            let bytes_before = self.detail_bytes();
            self.add_event(&event);
            memory.grow(BYTES_PER_EVENT + self.detail_bytes() - bytes_before)?;
        }
        self.trace = part.clone().without_events();
        Ok(())
    }

    /// The memory for what only some events bring: arguments, threads and stacks.
    fn detail_bytes(&self) -> usize {
        self.rows.detail_bytes()
            + self.threads.all.len() * BYTES_PER_THREAD
            + self.stacks.call_count() * BYTES_PER_CALL
    }

    fn add_event(&mut self, event: &Event) {
        let thread = self.threads.index_of(event.pid, event.thread, &event.producer.name);
        let row = NewRow {
            kind: RowKind::INSTANT,
            site: 0,
            thread,
            order: self.event_count,
            track: event.track,
            start_ns: event.start_ns,
            span: SpanBody::default(),
            own_name: None,
            payload: &[],
        };
        self.event_count = self.event_count.saturating_add(1);
        match event.body {
            Body::Span(span) if event.track != Track::ThreadState => {
                if page::is_only_of_browsers(&event.site.category) {
                    self.threads.browser_pids.insert(event.pid);
                }
                let site = self.span_site(event.site, event.name, span.is_poll, thread);
                let own_name =
                    (self.sites.all[site as usize].name == OTHER_NAMES).then_some(event.name);
                let kind = if span.is_poll { RowKind::POLL } else { RowKind::SPAN };
                self.push_with_arguments(NewRow { kind, site, span, own_name, ..row }, event);
            }
            Body::Sample(sample) => {
                self.threads.sampled_pids.insert(event.pid);
                self.payload.clear();
                self.stacks.encode(&sample, &mut self.payload);
                let site = self.sites.index_of(&Site::default(), "", Role::Function);
                self.rows.push(&NewRow {
                    kind: RowKind::SAMPLE,
                    site,
                    payload: &self.payload,
                    ..row
                });
            }
            Body::Counter => {
                let role = if event.name == memory::RESIDENT { Role::Curve } else { Role::Counter };
                for (key, value) in event.series() {
                    let site = self.sites.index_of(event.site, &event.series_name(key), role);
                    let payload = &value.as_f64().unwrap_or_default().to_ne_bytes();
                    self.rows.push(&NewRow { kind: RowKind::READING, site, payload, ..row });
                }
            }
            Body::Instant { .. } if overall::is_overall(&event.site.category, event.name) => {
                self.add_overall(row, event);
            }
            Body::Instant { parent } if event.site.category == ALLOCATIONS => {
                self.add_of_heap(
                    NewRow { span: SpanBody { parent, ..SpanBody::default() }, ..row },
                    event,
                );
            }
            Body::Instant { .. } if event.name == suite::LAUNCH => _ = self.launches.add(event),
            Body::Instant { parent } => {
                self.crashes.add(event);
                let has_room = self.instant_names.len() < MAX_NAMES
                    && event.name.len() <= MAX_INSTANT_NAME_BYTES;
                if has_room && !self.instant_names.contains(event.name) {
                    self.instant_names.insert(event.name.into());
                }
                let role = match event.track {
                    _ if crashes::is_panic(event) => Role::Panic,
                    _ if event.own_fields().any(is_error_level) => Role::Error,
                    Track::Async(_) => Role::Program,
                    _ => return,
                };
                // An instant is often named after its message, so it keeps its name to itself.
                let site = self.sites.index_of(&Site::default(), "", role);
                let span = SpanBody { parent, ..SpanBody::default() };
                self.push_with_arguments(
                    NewRow { site, span, own_name: Some(event.name), ..row },
                    event,
                );
            }
            _ => {}
        }
    }

    /// It is a reading that has arguments.
    fn add_overall(&mut self, row: NewRow, event: &Event) {
        let value = event.field(VALUE_KEY).and_then(|value| value.as_f64()).unwrap_or_default();
        let site = self.sites.index_of(event.site, event.name, Role::Counter);
        let span = SpanBody {
            is_unfinished: event.field(overall::PARTIAL_KEY).is_some(),
            ..SpanBody::default()
        };
        self.fields.clear();
        for (key, value) in event.own_fields() {
            self.fields.push(key, value);
        }
        let payload = &[&value.to_ne_bytes(), self.fields.encoded()].concat();
        self.rows.push(&NewRow { kind: RowKind::READING, site, span, payload, ..row });
    }

    fn add_of_heap(&mut self, row: NewRow, event: &Event) {
        let row =
            NewRow { site: self.sites.index_of(&Site::default(), "", Role::Allocation), ..row };
        match event.name {
            allocation::ALLOCATION if let Some(allocation) = Allocation::of(event) => {
                self.payload.clear();
                packed::append(&allocation, &mut self.payload);
                self.rows.push(&NewRow {
                    kind: RowKind::ALLOCATION,
                    payload: &self.payload,
                    ..row
                });
                self.allocations.heaps.entry(event.pid).or_default();
            }
            COUNT => {
                let count = [BLOCKS_KEY, BYTES_KEY]
                    .map(|key| event.field(key).and_then(Value::as_u64).unwrap_or(0));
                self.rows.push(&NewRow {
                    kind: RowKind::ALLOCATION_COUNT,
                    payload: bytemuck::bytes_of(&count),
                    ..row
                });
                self.allocations.heaps.entry(event.pid).or_default().sight.is_counted = true;
            }
            allocation::CALL => self.allocations.calls.extend(AllocationCall::of(event)),
            allocation::FRAME => self.allocations.frames.extend(allocation::frame_of(event)),
            allocation::HEAP => {
                let (known, said) = (
                    &mut self.allocations.heaps.entry(event.pid).or_default().sight,
                    Heap::of(event),
                );
                *known = Heap { is_counted: known.is_counted || said.is_counted, ..said };
            }
            _ => {}
        }
    }

    /// Gives each process a reading of what it allocated, and one of what was live at its end.
    fn add_heap_totals(&mut self) {
        self.allocations.add_up(&self.rows, &self.threads.all);
        let mut heaps = self.allocations.heaps.clone();
        for (thread, index) in self.threads.all.iter().zip(0..) {
            let Some(heap) = heaps.remove(&thread.pid) else { continue };
            for (name, estimate) in [(memory::ALLOCATED, heap.allocated), (memory::LIVE, heap.live)]
            {
                self.fields.clear();
                if heap.sight.is_seen {
                    self.fields.push(
                        overall::AT_MOST_KEY,
                        Value::Unsigned(estimate.greatest(heap.interval_bytes)),
                    );
                }
                self.rows.push(&NewRow {
                    kind: RowKind::READING,
                    site: self.sites.index_of(&Site::default(), name, Role::Counter),
                    thread: index,
                    order: self.event_count,
                    track: Track::Counter,
                    start_ns: heap.first_ns.max(self.trace.started_ns),
                    span: SpanBody { is_unfinished: true, ..SpanBody::default() },
                    own_name: None,
                    payload: &[&(estimate.bytes as f64).to_ne_bytes(), self.fields.encoded()]
                        .concat(),
                });
            }
        }
    }

    fn span_site(&mut self, source: &Site, name: &str, is_poll: bool, thread: u32) -> u32 {
        let role = if is_poll {
            Role::Poll
        } else if self.threads.all[thread as usize].lists_processes() {
            Role::Process
        } else {
            Role::of_span(&source.category, name)
        };
        self.sites.index_of(source, name, role)
    }

    fn push_with_arguments(&mut self, row: NewRow, event: &Event) {
        self.fields.clear();
        for (key, value) in event.own_fields() {
            self.fields.push(key, value);
        }
        self.rows.push(&NewRow { payload: self.fields.encoded(), ..row });
    }

    /// It fails if the table is too large for memory, and no temporary file can take it.
    pub fn finish(mut self) -> io::Result<Table> {
        if !self.allocations.heaps.is_empty() {
            self.add_heap_totals();
        }
        let Self { mut rows, mut sites, mut allocations, mut inputs, mut trace, .. } = self;
        let threads = self.threads.finish();
        rows.sort()?;
        page_samples::remove_doubles(&mut rows, &threads, &self.stacks)?;
        let has_tests = test_links::find_tests(&rows, &mut sites.all);
        let links = request_links::find(&rows, &sites.all);
        let holders = parents::find(&mut rows, &sites.all, &links.parents)?;
        let loose_time = threadless::give_samples(&mut rows, &sites.all, &threads, &self.stacks)?;
        threadless::give_allocations(&mut rows, &sites.all, &threads, &mut allocations);
        let linker = TestLinker {
            rows: &mut rows,
            sites: &sites.all,
            threads: &threads,
            launches: &self.launches,
        };
        let shared_spans =
            if has_tests { linker.link(links.claimants_by_span) } else { Vec::new() };
        let families = family::gather(rows.all_mut(), &holders)?;
        if let Some(notice) = &links.notice {
            add_notice(&mut trace.notices, notice);
        }
        if inputs.is_empty() {
            inputs.push(TableInput { started_ns: trace.started_ns, ..TableInput::default() });
        }
        let by_order = links.parents.iter().map(|(&index, &id)| (rows.all()[index].order, id));
        Ok(Table {
            served_requests: by_order.collect(),
            rows,
            families,
            sites: sites.all,
            threads,
            loose_time,
            shared_spans,
            inputs,
            stacks: self.stacks,
            allocations,
            crashes: self.crashes.finish(),
            instant_names: self.instant_names,
            trace,
        })
    }
}
