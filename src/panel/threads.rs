//! Orders threads and processes by how busy they were, and picks the threads that are worth a row.

use std::cmp::Reverse;

use foldhash::HashMap;

use crate::{
    formats::json::panel::{ProcessRows, ThreadRows},
    model::{Body, Event, SampleState, ThreadId, TimeUnion, Trace, Track},
};

/// Among all the processes.
const MAX_EXPANDED: usize = 6;
/// The rest are for each process.
const MIN_LISTED: usize = 2;
const MAX_LISTED: usize = 16;
/// This many threads of one name are a pool.
const MIN_POOL_SIZE: usize = 3;
/// A thread is idle if the trace is this many times longer than its work.
const IDLE_RATIO: u64 = 20;

struct ThreadActivity {
    pid: u32,
    process_name: String,
    id: ThreadId,
    /// Its name without any number, which is the same for the threads of a pool.
    pool_name: String,
    sampled_ns: u64,
    in_spans_ns: u64,
}

pub(super) fn rank(trace: &Trace, trace_ns: u64) -> Vec<ProcessRows> {
    let mut threads = activities(trace);
    // A span may be spent asleep, so samples say more.
    threads.sort_by_key(|thread| Reverse((thread.sampled_ns, thread.in_spans_ns)));
    let mut pool_sizes = HashMap::<_, usize>::default();
    for thread in &threads {
        *pool_sizes.entry((thread.pid, &thread.pool_name)).or_default() += 1;
    }
    let least_work_ns = trace_ns / IDLE_RATIO;

    let mut processes = Vec::new();
    let mut index_of_pid = HashMap::default();
    let mut expanded_count = 0;
    for (rank, thread) in threads.iter().enumerate() {
        let index = *index_of_pid.entry(thread.pid).or_insert_with(|| {
            let name = thread.process_name.clone();
            processes.push(ProcessRows {
                pid: thread.pid,
                name,
                listed: Vec::new(),
                less_busy: Vec::new(),
            });
            processes.len() - 1
        });
        let process = &mut processes[index];
        let is_idle = thread.sampled_ns.max(thread.in_spans_ns) < least_work_ns;
        let is_in_pool = pool_sizes[&(thread.pid, &thread.pool_name)] >= MIN_POOL_SIZE;
        let listed_count = process.listed.len();
        if listed_count == MAX_LISTED || listed_count >= MIN_LISTED && is_idle && is_in_pool {
            process.less_busy.push(ThreadRows {
                id: thread.id,
                is_expanded: false,
                are_stacks_expanded: false,
            });
            continue;
        }

        let has_spans = thread.in_spans_ns > 0;
        // A few stacks are tall slivers that hide all below them, unless there is nothing else to see.
        let has_stacks_to_see = thread.sampled_ns >= least_work_ns || rank == 0 && !has_spans;
        let is_expanded = expanded_count < MAX_EXPANDED && (has_spans || has_stacks_to_see);
        expanded_count += usize::from(is_expanded);
        let are_stacks_expanded = is_expanded && has_stacks_to_see;
        process.listed.push(ThreadRows { id: thread.id, is_expanded, are_stacks_expanded });
    }
    processes
}

fn activities(trace: &Trace) -> Vec<ThreadActivity> {
    let mut threads = Vec::<ThreadActivity>::new();
    let mut indexes = HashMap::default();
    let mut spans = Vec::new();
    for event in trace.events().filter(|event| event.thread.id != ThreadId::Server) {
        if !matches!(event.track, Track::Thread | Track::Stacks | Track::ThreadState) {
            continue;
        }
        let index = *indexes.entry((event.pid, event.thread.id)).or_insert_with(|| {
            threads.push(ThreadActivity::new(&event));
            threads.len() - 1
        });
        match event.body {
            Body::Span(_) if event.track == Track::Thread => {
                spans.push((index, event.start_ns, event.end_ns()))
            }
            Body::Sample(sample) if sample.state == SampleState::Running => {
                threads[index].sampled_ns =
                    threads[index].sampled_ns.saturating_add(sample.weight.ns);
            }
            _ => {}
        }
    }
    spans.sort_unstable();
    for of_thread in spans.chunk_by(|first, second| first.0 == second.0) {
        let mut union = TimeUnion::default();
        let new_times_ns =
            of_thread.iter().map(|&(_, start_ns, end_ns)| union.add(start_ns, end_ns));
        threads[of_thread[0].0].in_spans_ns = new_times_ns.sum();
    }
    threads
}

impl ThreadActivity {
    fn new(event: &Event) -> Self {
        Self {
            pid: event.pid,
            process_name: event.process_name(),
            id: event.thread.id,
            pool_name: event
                .thread
                .label
                .name()
                .replace(|letter: char| letter.is_ascii_digit(), ""),
            sampled_ns: 0,
            in_spans_ns: 0,
        }
    }
}
