//! Gives samples and allocations to the spans that name no thread, such as OpenTelemetry's and Node's user timings.
//!
//! While a process has one such span open, with one open child and so on, a sample of that process
//! belongs to the innermost. While it has several side by side, the sample belongs only to what they all
//! lie in. Time that is not given to an innermost span is *loose*. It may belong to any span that was open,
//! and so it is the width of those spans' ranges.

use std::{cmp::Reverse, collections::BinaryHeap, io, ops::Range};

use bytemuck::{Pod, Zeroable};
use foldhash::{HashMap, HashSet};

use super::{
    Row, RowKind, Rows, TableSite, TableThread,
    allocations::{self, Allocations},
    stacks::TableStacks,
};
use crate::{
    bounded::Column,
    model::{
        FrameId, FrameOrigin, ROUNDING_NS, Sample, SampleState, TimeUnion,
        allocation::AllocationWitness,
    },
};

/// A sample among deeper spans is given to the one at this depth, and is loose.
const MAX_DEPTH: usize = 64;

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct SampledTime {
    pub cpu_ns: u64,
    pub waiting_ns: u64,
}

impl SampledTime {
    pub fn of(sample: &Sample) -> Self {
        match sample.state {
            SampleState::Running => Self { cpu_ns: sample.weight.ns, waiting_ns: 0 },
            SampleState::Waiting => Self { cpu_ns: 0, waiting_ns: sample.weight.ns },
            SampleState::Preempted => Self::default(),
        }
    }

    pub fn add(&mut self, other: Self) {
        self.cpu_ns = self.cpu_ns.saturating_add(other.cpu_ns);
        self.waiting_ns = self.waiting_ns.saturating_add(other.waiting_ns);
    }

    /// `earlier` is what a running sum was before it became this.
    pub fn since(self, earlier: Self) -> Self {
        Self {
            cpu_ns: self.cpu_ns - earlier.cpu_ns,
            waiting_ns: self.waiting_ns - earlier.waiting_ns,
        }
    }
}

/// The loose samples, in order of their process and then of their time.
#[derive(Default)]
pub(super) struct LooseTime(Column<LooseSample>);

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct LooseSample {
    pid: u64,
    start_ns: u64,
    /// Its own time and that of all before it.
    sum: SampledTime,
}

impl LooseTime {
    pub fn during(&self, pid: u32, span: &Row) -> SampledTime {
        let sum_before = |ns: u64| {
            let count = self.0.partition_point(|it| (it.pid, it.start_ns) < (pid.into(), ns));
            self.0[..count].last().map(|it| it.sum).unwrap_or_default()
        };
        sum_before(span.end_ns().saturating_add(ROUNDING_NS))
            .since(sum_before(span.start_ns.saturating_sub(ROUNDING_NS)))
    }

    pub fn total(&self) -> SampledTime {
        self.0.last().map(|it| it.sum).unwrap_or_default()
    }
}

/// The rows must be sorted, and have all their other parents.
pub(super) fn give_samples(
    rows: &mut Rows,
    sites: &[TableSite],
    threads: &[TableThread],
    stacks: &TableStacks,
) -> io::Result<LooseTime> {
    if stacks.frames.is_empty() || !sites.iter().any(|site| site.is_threadless) {
        return Ok(LooseTime::default());
    }
    let own_frames = stacks.frames.iter().filter(|frame| frame.origin() == FrameOrigin::Own);
    let own_frames: HashSet<_> = own_frames.map(|frame| frame.id).collect();
    let activity_of = |row: &Row, sample: &Sample| SampledActivity {
        thread: row.thread,
        own_frame: sample.frames.iter().map(|frame| frame.id).find(|id| own_frames.contains(id)),
        is_wait: sample.state == SampleState::Waiting,
    };

    let mut processes = HashMap::<u32, ProcessSweep>::default();
    // For each sample, in order: its index, and where it fell.
    let mut placings = Column::<[u64; 2]>::default();
    let mut frames = Vec::new();
    for (index, row) in rows.all().iter().enumerate() {
        let thread = &threads[row.thread as usize];
        if sites[row.site as usize].is_threadless_span(row) {
            processes.entry(thread.pid).or_default().open(index, row);
        } else if row.kind == RowKind::SAMPLE {
            let sample = stacks.decode(rows.payload(row), &mut frames);
            let process = processes.entry(thread.pid).or_default();
            let placing = process.add_sample(row, &sample, activity_of(row, &sample));
            placings.push([index as u64, placing.pack()])?;
        }
    }

    let mut loose = Column::default();
    for &[index, placing] in placings.iter() {
        let row = rows.all()[index as usize];
        let thread = &threads[row.thread as usize];
        let process = &processes[&thread.pid];
        let sample = stacks.decode(rows.payload(&row), &mut frames);
        let activity = activity_of(&row, &sample);
        let is_for_spans = row.parent().is_none() && process.is_for_spans(activity, thread);
        let placing = if is_for_spans { Placing::unpack(placing) } else { Placing::Outside };
        let row = &mut rows.all_mut()[index as usize];
        match placing {
            Placing::Outside => {}
            Placing::Inside(span) => {
                row.parent = Some(span).into();
                continue;
            }
            Placing::Amid(around) => {
                row.parent = around.into();
                row.note_amid_spans();
            }
        }
        // Any thread may have worked for a span, even one that ran only installed code.
        if process.in_spans_ns > 0 {
            let sum = SampledTime::of(&sample);
            loose.push(LooseSample { pid: thread.pid.into(), start_ns: row.start_ns, sum })?;
        }
    }
    loose.sort_unstable_by_key(|sample| (sample.pid, sample.start_ns));
    let mut sum = SampledTime::default();
    for sample in loose.iter_mut() {
        sum.add(sample.sum);
        sample.sum = sum;
    }
    Ok(LooseTime(loose))
}

/// An allocation is a span's only on a thread that runs the program's own code, and only if its time is exact.
pub(super) fn give_allocations(
    rows: &mut Rows,
    sites: &[TableSite],
    threads: &[TableThread],
    allocations: &mut Allocations,
) {
    if allocations.heaps.is_empty() || !sites.iter().any(|site| site.is_threadless) {
        return;
    }
    let mut has_own_frame = HashMap::default();
    let mut own_threads = HashSet::default();
    let mut frames = Vec::new();
    for row in rows.all().iter().filter(|row| row.kind == RowKind::ALLOCATION) {
        let is_own = *has_own_frame.entry(allocations::decode(rows, row).stack).or_insert_with_key(
            |&stack| {
                allocations.expand(stack, &mut frames);
                frames.iter().any(|frame| frame.origin() == FrameOrigin::Own)
            },
        );
        own_threads.extend(is_own.then_some(row.thread));
    }
    let mut processes = HashMap::<u32, ProcessSweep>::default();
    for index in 0..rows.all().len() {
        let row = rows.all()[index];
        let pid = threads[row.thread as usize].pid;
        if sites[row.site as usize].is_threadless_span(&row) {
            processes.entry(pid).or_default().open(index, &row);
        } else if row.kind == RowKind::ALLOCATION && row.parent().is_none() {
            let allocation = allocations::decode(rows, &row);
            let placing = processes.entry(pid).or_default().place(row.start_ns);
            let parent = match placing {
                _ if allocation.witness == AllocationWitness::V8 => None,
                Placing::Outside => continue,
                Placing::Inside(span) | Placing::Amid(Some(span)) => {
                    own_threads.contains(&row.thread).then_some(span)
                }
                Placing::Amid(None) => None,
            };
            let row = &mut rows.all_mut()[index];
            row.parent = parent.into();
            if parent.is_none() || matches!(placing, Placing::Amid(_)) {
                row.note_amid_spans();
                let heap = allocations.heaps.entry(pid).or_default();
                heap.loose_bytes = heap.loose_bytes.saturating_add(allocation.bytes);
            }
        }
    }
}

/// What a thread was doing.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct SampledActivity {
    thread: u32,
    /// The innermost of the program's own frames.
    own_frame: Option<FrameId>,
    is_wait: bool,
}

/// Spans are known by their indexes.
#[derive(Clone, Copy)]
enum Placing {
    Outside,
    Inside(usize),
    /// With the span that all the open ones lie in.
    Amid(Option<usize>),
}

impl Placing {
    fn pack(self) -> u64 {
        match self {
            Self::Outside => 0,
            Self::Amid(None) => 1,
            Self::Inside(span) => 2 * span as u64 + 2,
            Self::Amid(Some(span)) => 2 * span as u64 + 3,
        }
    }

    fn unpack(packed: u64) -> Self {
        let span = (packed as usize / 2).checked_sub(1);
        if packed % 2 == 1 { Self::Amid(span) } else { span.map_or(Self::Outside, Self::Inside) }
    }
}

#[derive(Default)]
struct ProcessSweep {
    /// By index. A span stays here for as long as any of its descendants does.
    open: HashMap<usize, RunningSpan>,
    outermost: Children,
    ends: BinaryHeap<Reverse<(u64, usize)>>,
    span_time: TimeUnion,
    in_spans_ns: u64,
    sampled_ns: Option<Range<u64>>,
    /// The threads that have run the program's own code.
    own_threads: HashSet<u32>,
    /// Each one's time while no span was open, and while some were.
    activities: HashMap<SampledActivity, [u64; 2]>,
}

struct RunningSpan {
    parent: Option<usize>,
    children: Children,
    has_ended: bool,
}

/// A set of indexes that can name its member while it has only one.
#[derive(Clone, Copy, Default)]
struct Children {
    count: usize,
    xor: usize,
}

impl ProcessSweep {
    fn open(&mut self, index: usize, span: &Row) {
        self.close_until(span.start_ns);
        let parent = span.parent().filter(|parent| self.open.contains_key(parent));
        let siblings = self.children_of(parent);
        *siblings = Children { count: siblings.count + 1, xor: siblings.xor ^ index };
        self.open
            .insert(index, RunningSpan { parent, children: Children::default(), has_ended: false });
        self.ends.push(Reverse((span.end_ns(), index)));
        self.in_spans_ns += self.span_time.add(span.start_ns, span.end_ns());
    }

    fn children_of(&mut self, parent: Option<usize>) -> &mut Children {
        let parent = parent.and_then(|parent| self.open.get_mut(&parent));
        parent.map_or(&mut self.outermost, |parent| &mut parent.children)
    }

    fn close_until(&mut self, now_ns: u64) {
        while let Some(&Reverse((end_ns, index))) = self.ends.peek()
            && end_ns <= now_ns
        {
            self.ends.pop();
            self.open.entry(index).and_modify(|span| span.has_ended = true);
            let mut next = Some(index);
            while let Some(index) = next
                && let RunningSpan { parent, children: Children { count: 0, .. }, has_ended: true } =
                    self.open[&index]
            {
                self.open.remove(&index);
                let siblings = self.children_of(parent);
                *siblings = Children { count: siblings.count - 1, xor: siblings.xor ^ index };
                next = parent;
            }
        }
    }

    fn add_sample(&mut self, row: &Row, sample: &Sample, activity: SampledActivity) -> Placing {
        self.close_until(row.start_ns);
        let end_ns = row.start_ns.saturating_add(sample.weight.ns);
        let sampled_ns = self.sampled_ns.get_or_insert(row.start_ns..end_ns);
        sampled_ns.end = sampled_ns.end.max(end_ns);
        if activity.own_frame.is_some() {
            self.own_threads.insert(row.thread);
        }
        let is_in_spans = self.outermost.count > 0;
        let time_ns = &mut self.activities.entry(activity).or_default()[usize::from(is_in_spans)];
        *time_ns = time_ns.saturating_add(sample.weight.ns);
        self.place(row.start_ns)
    }

    fn place(&mut self, ns: u64) -> Placing {
        self.close_until(ns);
        let (mut around, mut children) = (None, self.outermost);
        for _ in 0..MAX_DEPTH {
            match children.count {
                0 => return around.map_or(Placing::Outside, Placing::Inside),
                1 => (around, children) = (Some(children.xor), self.open[&children.xor].children),
                _ => break,
            }
        }
        Placing::Amid(around)
    }

    /// A thread that does the same whether or not any span is open, as an accept loop or a background job
    /// does, is not doing it for a span.
    fn is_for_spans(&self, activity: SampledActivity, thread: &TableThread) -> bool {
        let is_only_worker = match self.own_threads.len() {
            0 => thread.is_main(),
            count => count == 1 && self.own_threads.contains(&activity.thread),
        };
        let [outside_ns, inside_ns] = self.activities[&activity].map(u128::from);
        let life_ns = self.sampled_ns.as_ref().map_or(0, |time| time.end - time.start);
        let outside_spans_ns = u128::from(life_ns.saturating_sub(self.in_spans_ns));
        let is_more_inside =
            inside_ns * outside_spans_ns / 2 >= outside_ns * u128::from(self.in_spans_ns);
        match activity.own_frame {
            Some(_) => is_only_worker || is_more_inside,
            // An event loop's wait is no span's.
            None => is_only_worker && !activity.is_wait,
        }
    }
}
