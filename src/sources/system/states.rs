//! What each thread was doing, as spans on its track of states.

use std::sync::Arc;

use foldhash::HashMap;

use crate::{
    collector::Sink,
    event::site::SiteId,
    model::{Body, SpanBody, StoredEvent, Thread, ThreadId, Track},
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum SchedulingState {
    Running,
    Preempted,
    Asleep,
}

impl SchedulingState {
    pub const ALL: [Self; 3] = [Self::Running, Self::Preempted, Self::Asleep];

    pub fn name(self) -> &'static str {
        ["running", "preempted", "asleep"][self as usize]
    }
}

/// The state that a thread is in now.
struct Stretch {
    thread: Arc<Thread>,
    state: SchedulingState,
    since_ns: u64,
}

#[derive(Default)]
pub(super) struct States(HashMap<ThreadId, Stretch>);

impl States {
    pub fn switch(
        &mut self,
        thread: &Arc<Thread>,
        ns: u64,
        state: Option<SchedulingState>,
        sink: &mut Sink,
    ) {
        let Some(state) = state else {
            if let Some(last) = self.0.remove(&thread.id) {
                last.report(ns, sink);
            }
            return;
        };
        let first = || Stretch { thread: thread.clone(), state, since_ns: ns };
        let stretch = self.0.entry(thread.id).or_insert_with(first);
        if state != stretch.state {
            stretch.report(ns, sink);
            stretch.state = state;
            stretch.since_ns = ns.max(stretch.since_ns + 1);
        }
    }

    pub fn report(&self, now_ns: u64, sink: &mut Sink) {
        for stretch in self.0.values() {
            stretch.report(now_ns, sink);
        }
    }
}

impl Stretch {
    fn report(&self, until_ns: u64, sink: &mut Sink) {
        // The panel adds in floating point, and drops a span that then seems to overlap another.
        let body = Body::Span(SpanBody::lasting(until_ns.saturating_sub(self.since_ns + 1)));
        let site = SiteId::from_index(self.state as usize);
        let event = StoredEvent::recorded(site, &self.thread, self.since_ns, body, &[]);
        sink.push(&StoredEvent { track: Track::ThreadState, ..event }, sink.epoch());
    }
}
