//! A whole trace as one table, on which every answer is a plain loop.
//!
//! There is a [`Row`] for each span, poll, stack sample, allocation and reading of a counter, in order of their
//! start. Its parent and its self time are worked out once, here, so no two answers can disagree on
//! them. The rows form a forest: each has at most one parent, which is a span, and none is its own
//! ancestor. A parent usually has the lower index, but not if two processes' clocks differ.

mod allocations;
mod builder;
pub(crate) mod crashes;
mod family;
pub(crate) mod http_keys;
mod left_over;
mod page_samples;
mod parents;
mod request_links;
mod rows;
mod sites;
mod stacks;
mod test_links;
mod threadless;
mod threads;

use std::{io, iter, sync::Arc};

use foldhash::{HashMap, HashSet};

use self::{
    allocations::Allocations, crashes::Crashes, family::Family, stacks::TableStacks,
    threadless::LooseTime,
};
pub(crate) use self::{
    allocations::{ByteEstimate, ProcessHeap},
    builder::TableBuilder,
    family::{Walk, WalkStep},
    rows::{NewRow, Row, RowKind, Rows},
    sites::{MAX_NAMES, OTHER_CATEGORIES, OTHER_NAMES, Role, TableSite},
    test_links::SharedSpan,
    threadless::SampledTime,
    threads::{TableInput, TableThread},
};
use crate::{
    bounded::Column,
    model::{Frame, Sample, SpanId, Trace, Value, allocation::Allocation},
};

pub(crate) struct Table {
    rows: Rows,
    /// For each row.
    families: Column<Family>,
    pub sites: Vec<TableSite>,
    pub threads: Vec<TableThread>,
    /// The files that it was read from. A trace that was never a file has one without a name.
    pub inputs: Vec<TableInput>,
    stacks: TableStacks,
    allocations: Allocations,
    loose_time: LooseTime,
    pub crashes: Crashes,
    /// The spans that one of several tests caused.
    pub shared_spans: Vec<SharedSpan>,
    /// Those of all instants, whether or not they have rows.
    pub instant_names: HashSet<String>,
    /// By a span's [order](Row::order), the page's request that it was found to have served.
    pub served_requests: HashMap<u32, SpanId>,
    /// All but its events.
    pub trace: Trace,
}

impl Table {
    pub fn of(trace: &Trace) -> io::Result<Self> {
        let mut builder = TableBuilder::default();
        builder.add(trace);
        builder.finish()
    }

    #[inline]
    pub fn rows(&self) -> &[Row] {
        self.rows.all()
    }

    #[inline]
    pub fn site(&self, row: &Row) -> &TableSite {
        &self.sites[row.site as usize]
    }

    #[inline]
    pub fn thread(&self, row: &Row) -> &TableThread {
        &self.threads[row.thread as usize]
    }

    #[inline]
    pub fn input(&self, row: &Row) -> &TableInput {
        &self.inputs[self.thread(row).input]
    }

    /// How long after the start of its file the row begins.
    #[inline]
    pub fn since_start_ns(&self, row: &Row) -> u64 {
        row.start_ns.saturating_sub(self.input(row).started_ns)
    }

    pub fn name(&self, row: &Row) -> &str {
        self.rows.own_name(row).unwrap_or(&self.site(row).name)
    }

    #[inline]
    pub fn arguments(&self, row: &Row) -> impl Iterator<Item = (&str, Value<'_>)> + use<'_> {
        self.rows.arguments(row)
    }

    #[inline]
    pub fn argument(&self, row: &Row, wanted: &str) -> Option<Value<'_>> {
        self.rows.argument(row, wanted)
    }

    /// The process that a span ran in.
    pub fn pid_of(&self, span: &Row) -> u32 {
        self.site(span).named_pid(&self.rows, span).unwrap_or(self.thread(span).pid)
    }

    /// The value of a counter's reading.
    pub fn reading(&self, row: &Row) -> f64 {
        bytemuck::pod_read_unaligned(&self.rows.payload(row)[..size_of::<f64>()])
    }

    /// The sample that this row is. Its stack is put into `frames`.
    pub fn sample<'a>(&self, row: &Row, frames: &'a mut Vec<Arc<Frame>>) -> Sample<'a> {
        self.stacks.decode(self.rows.payload(row), frames)
    }

    /// Whether this is a span that has its samples by its process and its time alone.
    #[inline]
    pub fn is_threadless(&self, row: &Row) -> bool {
        self.site(row).is_threadless_span(row)
    }

    /// The time that may belong to a threadless span, beyond that of the samples inside it.
    pub fn loose_time_during(&self, span: &Row) -> SampledTime {
        self.loose_time.during(self.thread(span).pid, span)
    }

    pub fn all_loose_time(&self) -> SampledTime {
        self.loose_time.total()
    }

    pub fn has_tests(&self) -> bool {
        self.sites.iter().any(|site| site.role == Role::Test)
    }

    /// Tests and their requests are recorded even where the program is not.
    pub fn has_only_tests(&self) -> bool {
        let is_of_runner = |row| matches!(self.site(row).role, Role::Test | Role::TestRequest);
        self.has_tests() && self.rows().iter().filter(|row| row.is_span()).all(is_of_runner)
    }

    /// A row's parent, unless that is only the test in which it ran.
    pub fn parent_in_program(&self, row: &Row) -> Option<usize> {
        row.parent().filter(|&parent| self.site(&self.rows()[parent]).role != Role::Test)
    }

    pub fn has_samples(&self) -> bool {
        !self.frames().is_empty()
    }

    /// The indexes of the samples.
    pub fn samples(&self) -> impl Iterator<Item = usize> + Clone {
        let rows = if self.has_samples() { self.rows() } else { &[] };
        (0..rows.len()).filter(|&index| rows[index].kind == RowKind::SAMPLE)
    }

    pub fn frames(&self) -> &[Arc<Frame>] {
        &self.stacks.frames
    }

    /// Whether it was recorded with `--memory`.
    pub fn has_heaps(&self) -> bool {
        !self.allocations.heaps.is_empty()
    }

    /// That of the row's process, if anything is known of it.
    pub fn heap(&self, row: &Row) -> Option<&ProcessHeap> {
        self.heap_of_process(self.thread(row).pid)
    }

    pub fn heap_of_process(&self, pid: u32) -> Option<&ProcessHeap> {
        self.allocations.heaps.get(&pid)
    }

    pub fn heaps(&self) -> impl Iterator<Item = &ProcessHeap> {
        self.allocations.heaps.values()
    }

    /// The indexes of the allocations.
    pub fn allocations(&self) -> impl Iterator<Item = usize> + Clone {
        let rows = if self.has_heaps() { self.rows() } else { &[] };
        (0..rows.len()).filter(|&index| rows[index].kind == RowKind::ALLOCATION)
    }

    pub fn allocation(&self, row: &Row) -> Allocation {
        self.allocations.settle(self.thread(row).pid, allocations::decode(&self.rows, row))
    }

    /// The blocks and the bytes of an [exact count](RowKind::ALLOCATION_COUNT).
    pub fn allocation_count(&self, row: &Row) -> [u64; 2] {
        bytemuck::pod_read_unaligned(self.rows.payload(row))
    }

    /// The innermost comes first. There is at least one.
    pub fn allocation_stack(&self, stack: u64) -> Vec<Arc<Frame>> {
        let mut frames = Vec::new();
        self.allocations.expand(stack, &mut frames);
        frames
    }

    pub fn allocation_frames(&self) -> impl Iterator<Item = &Arc<Frame>> {
        self.allocations.frames.values()
    }

    /// A span's duration, less the time in which any of its children ran.
    #[inline]
    pub fn self_ns(&self, index: usize) -> u64 {
        let row = &self.rows()[index];
        row.duration_ns - if row.has_children() { self.families[index].children_ns } else { 0 }
    }

    /// From the parent outwards.
    pub fn ancestors(&self, index: usize) -> impl Iterator<Item = usize> {
        iter::successors(self.rows()[index].parent(), |&inner| self.rows()[inner].parent())
    }

    /// In order of their start.
    pub fn children(&self, index: usize) -> impl Iterator<Item = usize> {
        let first = self.families[index].first_child.get();
        iter::successors(first, |&child| self.families[child].next_sibling.get())
    }

    /// Goes through a row and all its descendants, depth first.
    #[inline]
    pub fn walk(&self, root: usize) -> Walk<'_> {
        Walk::new(self.rows(), &self.families, root)
    }

    pub fn roots(&self) -> impl Iterator<Item = usize> {
        self.rows().iter().enumerate().filter(|(_, row)| row.parent().is_none()).map(|(at, _)| at)
    }

    /// Every row, each after its parent.
    pub fn parents_first(&self) -> impl Iterator<Item = usize> {
        self.roots().flat_map(|root| self.walk(root).entered())
    }
}
