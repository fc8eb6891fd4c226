//! Gives the ledger's allocations to the sessions that want them.

use std::{
    collections::BTreeMap,
    mem,
    sync::mpsc::{Receiver, TryRecvError},
    time::Duration,
};

use foldhash::HashSet;

use super::{
    Heaps, ListProcesses,
    ledger::{HeapLedger, Sampled},
};
use crate::{
    collector::{Arrival, PerSession, SessionConfig, SessionId, Sink, Source, SourceInfo, Stop},
    event::{allocations::ALLOCATIONS, category_filter::CategoryFilter, clock},
    model::{
        Body, LossCause, Process, ProducerKind, Thread,
        allocation::{self, ALLOCATION, CALL, FRAME, HEAP, Heap},
    },
    short_list::short_list,
    sources::{fixed_sites::FixedSites, process_family::SeenProcess, system::NAMING_TIMEOUT},
};

const SITES: FixedSites =
    FixedSites { category: ALLOCATIONS, names: &[ALLOCATION, CALL, FRAME, HEAP] };
const NO_LIBRARY: &str = "it did not load our library: it is static or setuid, or lost LD_PRELOAD";
/// A process that has run one program for this long has had time to load our library.
const SETTLING_NS: u64 = 50_000_000;

pub(super) struct HeapSource {
    heaps: Heaps,
    list_processes: ListProcesses,
    sessions: Vec<Wanting>,
}

struct Wanting {
    id: SessionId,
    started_ns: u64,
    /// It is set once the session has begun to stop.
    caught_up: Option<Receiver<()>>,
}

impl HeapSource {
    pub fn new(heaps: Heaps, list_processes: ListProcesses) -> Self {
        Self { heaps, list_processes, sessions: Vec::new() }
    }

    fn for_each_session(&self, sink: &mut Sink, mut action: impl FnMut(&Wanting, &mut Sink)) {
        SITES.describe(sink);
        for session in &self.sessions {
            if let Some(mut sink) = sink.only(session.id) {
                action(session, &mut sink);
            }
        }
    }

    fn set_sampling(&self, is_on: bool) {
        if let Some(own_process) = &self.heaps.own_process {
            own_process.lock().set_sampling(is_on);
            self.heaps.ledger.lock().forget_live();
        }
    }
}

impl Source for HeapSource {
    fn info(&self) -> SourceInfo {
        SourceInfo::new(Arrival::PerSession, ProducerKind::Kernel)
    }

    fn has_news(&self) -> bool {
        !self.sessions.is_empty()
    }

    fn drain(&mut self, sink: &mut Sink) -> bool {
        let mut ledger = self.heaps.ledger.lock();
        let (finished, lost_count) =
            (mem::take(&mut ledger.finished), mem::take(&mut ledger.lost_count));
        drop(ledger);
        self.for_each_session(sink, |session, sink| {
            push_blocks(&finished, session, sink);
            if lost_count > 0 {
                sink.lose(None, LossCause::HeapRingFull, lost_count);
            }
        });
        false
    }

    fn report_open_spans(&mut self, sink: &mut Sink) {
        self.for_each_session(sink, |session, sink| {
            let processes = (self.list_processes)();
            let ledger = self.heaps.ledger.lock();
            push_blocks(ledger.finished.iter().chain(ledger.live()), session, sink);
            report_heaps(&ledger, processes, session, sink);
            // They belong to no process, so any will do that has other events.
            let Some(first) = ledger.processes.values().min_by_key(|it| it.process.pid) else {
                return;
            };
            let thread = Thread::main_of(&first.process);
            for frame in ledger.frames.values() {
                SITES.push(
                    FRAME,
                    Body::INSTANT,
                    &thread,
                    session.started_ns,
                    allocation::frame_fields(frame),
                    sink,
                );
            }
            for call in ledger.calls.values() {
                SITES.push(CALL, Body::INSTANT, &thread, session.started_ns, call.fields(), sink);
            }
        });
    }

    fn flush(&mut self, stop: &Stop, sink: &mut Sink) -> bool {
        let Some(session) = self.sessions.iter_mut().find(|it| it.id == stop.session) else {
            return true;
        };
        let caught_up = session.caught_up.get_or_insert_with(|| self.heaps.ask_when_caught_up());
        if caught_up.try_recv() != Err(TryRecvError::Empty) {
            return true;
        }
        let is_stuck = Duration::from_nanos(clock::monotonic_ns() - stop.asked_ns) > NAMING_TIMEOUT;
        if is_stuck {
            sink.notice("Naming the last allocations took too long, so they were left out");
            sink.lose(None, LossCause::SamplesPending, 1);
        }
        is_stuck
    }

    fn per_session(&mut self) -> Option<&mut dyn PerSession> {
        Some(self)
    }
}

impl PerSession for HeapSource {
    fn begin(&mut self, id: SessionId, _: &SessionConfig, filter: &CategoryFilter) {
        if !filter.names(ALLOCATIONS) {
            return;
        }
        if self.sessions.is_empty() {
            self.heaps.ledger.lock().is_wanted = true;
            self.set_sampling(true);
        }
        self.sessions.push(Wanting { id, started_ns: clock::monotonic_ns(), caught_up: None });
    }

    fn end(&mut self, id: SessionId) {
        let was_wanting = self.sessions.extract_if(.., |session| session.id == id).count() > 0;
        if was_wanting && self.sessions.is_empty() {
            self.set_sampling(false);
            self.heaps.ledger.lock().forget_past();
        }
    }
}

fn push_blocks<'a>(
    blocks: impl IntoIterator<Item = &'a Sampled>,
    session: &Wanting,
    sink: &mut Sink,
) {
    for block in blocks.into_iter().filter(|block| block.ns >= session.started_ns) {
        SITES.push(
            ALLOCATION,
            Body::INSTANT,
            &block.thread,
            block.ns,
            block.allocation.fields(),
            sink,
        );
    }
}

/// Says of each process whether its heap was seen, and names the programs whose heaps were not.
fn report_heaps(ledger: &HeapLedger, listed: Vec<SeenProcess>, session: &Wanting, sink: &mut Sink) {
    let mut unseen = Vec::new();
    let mut seen_names = HashSet::default();
    for sampled in ledger.processes.values().filter(|process| process.heap.is_some()) {
        if let Some(obstacle) = sampled.signs.obstacle() {
            unseen.push((sampled.process.clone(), obstacle));
        } else {
            seen_names.insert(sampled.process.label.name());
            SITES.push(
                HEAP,
                Body::INSTANT,
                &Thread::main_of(&sampled.process),
                session.started_ns,
                sampled.signs.heap().fields(),
                sink,
            );
        }
    }
    let mut settled_pids = HashSet::default();
    for SeenProcess { pid, name, watched_ns } in listed {
        if watched_ns >= SETTLING_NS {
            settled_pids.insert(pid);
        }
        if ledger.processes.get(&pid).is_none_or(|process| process.heap.is_none()) {
            unseen.push((Process::new(pid, &name), NO_LIBRARY));
        }
    }
    // A brief namesake of a program that was seen ended too soon, or had not yet left its parent's program.
    unseen.retain(|(process, _)| {
        settled_pids.contains(&process.pid) || !seen_names.contains(&process.label.name())
    });
    let mut obstacles = BTreeMap::new();
    for (process, obstacle) in unseen {
        SITES.push(
            HEAP,
            Body::INSTANT,
            &Thread::main_of(&process),
            session.started_ns,
            Heap::default().fields(),
            sink,
        );
        obstacles.insert(process.label.name(), obstacle);
    }
    if !obstacles.is_empty() {
        sink.notice(&format!(
            "The heap of these programs cannot be seen, so only their resident memory is known: {}",
            short_list(obstacles.iter().map(|(name, why)| format!("{name:.60} ({why})")))
        ));
    }
}
