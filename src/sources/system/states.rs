//! What each thread was doing, as spans on a made-up thread beside it.

use std::sync::Arc;

use foldhash::HashMap;

use crate::{
    collector::{Event, Shape, Sink, Thread},
    event::site::SiteId,
};

/// Added to a thread's id. Linux's own end at 2^22.
const TID_OFFSET: u32 = 30_000_000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    Running,
    Preempted,
    Asleep,
}

impl State {
    pub const ALL: [Self; 3] = [Self::Running, Self::Preempted, Self::Asleep];

    pub fn name(self) -> &'static str {
        ["running", "preempted", "asleep"][self as usize]
    }
}

struct Track {
    thread: Arc<Thread>,
    label: Arc<Thread>,
    state: State,
    since_ns: u64,
}

#[derive(Default)]
pub(super) struct States(HashMap<u32, Track>);

impl States {
    pub fn switch(&mut self, thread: &Arc<Thread>, ns: u64, state: Option<State>, sink: &mut Sink) {
        let Some(state) = state else {
            return self.0.remove(&thread.tid).iter().for_each(|track| track.report(ns, sink));
        };
        let track = self.0.entry(thread.tid).or_insert_with(|| {
            let (tid, process) = (TID_OFFSET + thread.tid, thread.process.clone());
            let label = Arc::new(Thread { tid, name: "".into(), process });
            Track { thread: thread.clone(), label, state, since_ns: ns }
        });
        if state != track.state {
            track.report(ns, sink);
            (track.state, track.since_ns) = (state, ns.max(track.since_ns + 1));
        }
    }

    pub fn report(&self, now_ns: u64, sink: &mut Sink) {
        self.0.values().for_each(|track| track.report(now_ns, sink));
    }
}

impl Track {
    fn report(&self, until_ns: u64, sink: &mut Sink) {
        self.label.name.set(&format!("{} {}: state", self.thread.name.get(), self.thread.tid));
        // The panel adds in floating point, and drops a span that then seems to overlap another.
        let shape = Shape::leaf(until_ns.saturating_sub(self.since_ns + 1));
        let site = SiteId::from_index(self.state as usize);
        sink.push(
            &Event { site, thread: &self.label, start_ns: self.since_ns, shape, args: &[] },
            sink.epoch(),
        );
    }
}
