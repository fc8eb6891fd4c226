//! Producers as they come and go, and the targets that they make up.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use tokio::sync::watch;

use super::{
    Collector,
    condition::PROCESS_ENDED,
    limits::Limit,
    producer::{Arrival, Producer},
    session::Session,
    source::{Epoch, Sink, Source},
    state::Input,
    target::Target,
};
use crate::{
    event::{
        args::{Arg, Encode, Key},
        catalog::Category,
        category_filter::METADATA,
        clock,
        site::{Site, SiteId},
        value::Value,
    },
    model::{Body, ProducerId, StoredEvent, Thread, ThreadId},
};

/// One producer, as it is listed.
#[derive(Clone, Debug)]
pub(crate) struct ProducerInfo {
    pub pid: u32,
    pub name: String,
    pub target: Target,
    pub is_recording: bool,
    pub has_events: bool,
    pub fault: Option<String>,
}

/// A producer's place in the collector. Dropping it collects all that the producer left behind.
pub(crate) struct Membership {
    collector: Collector,
    id: ProducerId,
    /// To be set before it is dropped, if known.
    pub ending: Ending,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Ending {
    pub has_crashed: bool,
    pub exit_status: Option<u8>,
}

impl Collector {
    /// Adds a producer, which is in the running sessions at once. Without a target it is part of
    /// every one, and is listed under its own name.
    pub fn join(
        &self,
        pid: u32,
        name: &str,
        target: Option<Target>,
        mut source: impl Source + 'static,
    ) -> Membership {
        let mut state = self.lock();
        state.last_producer = state.last_producer.next();
        let id = state.last_producer;
        target.iter().for_each(|target| state.ended.forget(target));
        let mut producer = Producer {
            name: name.into(),
            target,
            arrival: source.arrival(),
            kind: source.kind(),
            max_open_spans: self.limits().max(Limit::OpenSpans),
            ..Producer::new(id, pid)
        };
        // So that its name is known by the time that sessions first see it.
        source.drain(&mut Sink::new(&mut producer, &mut [], &mut state.epoch));
        state.inputs.push(Input { producer, source: Box::new(source), demand: None });
        state.configure_sources();
        self.0.changes.send_replace(());
        Membership { collector: self.clone(), id, ending: Ending::default() }
    }

    /// Signals whenever a producer has come or gone.
    pub fn watch_producers(&self) -> watch::Receiver<()> {
        self.0.changes.subscribe()
    }

    /// Reads the producers once they have had the chance to say who they are.
    fn with_producers<R>(
        &self,
        read: impl FnOnce(&mut dyn Iterator<Item = &Input>, &Producer) -> R,
    ) -> R {
        let mut state = self.lock();
        state.drain();
        let producers = state.inputs.iter().map(|input| &input.producer);
        let speaking: BTreeSet<_> =
            producers.filter(|it| it.arrival != Arrival::Never).map(|it| it.pid).collect();
        let is_listed = |Input { producer: it, .. }: &&Input| {
            it.session.is_none() && (it.arrival != Arrival::Never || !speaking.contains(&it.pid))
        };
        read(&mut state.inputs.iter().filter(is_listed), state.own_events.producer())
    }

    pub fn producers(&self) -> Vec<ProducerInfo> {
        let describe = |Input { producer, demand, source }: &Input| ProducerInfo {
            fault: source.fault(),
            has_events: producer.arrival != Arrival::Never,
            pid: producer.pid,
            name: producer.name.clone(),
            target: producer.target.clone().unwrap_or_else(|| Target::program(&producer.name)),
            is_recording: demand.as_ref().is_some_and(|demand| demand.is_recording()),
        };
        self.with_producers(|inputs, _| inputs.map(describe).collect())
    }

    /// The targets that have a producer, after `all`.
    pub fn targets(&self) -> BTreeSet<Target> {
        self.producers().into_iter().map(|it| it.target).chain([Target::All]).collect()
    }

    /// The targets that had a producer not long ago.
    pub fn ended_targets(&self) -> Vec<Target> {
        self.lock().ended.recent(Instant::now()).cloned().collect()
    }

    /// The categories that `target` has declared, or that its known call sites have.
    pub fn categories(&self, target: &Target) -> BTreeMap<String, Category> {
        let producers: Vec<_> = self.with_producers(|inputs, own| {
            let producers = inputs.map(|input| &input.producer).chain([own]);
            producers.filter(|producer| producer.is_part_of(target)).cloned().collect()
        });
        let mut categories = BTreeMap::<_, Category>::new();
        for (name, category) in producers.iter().flat_map(Producer::categories) {
            let listed = categories.entry(name.to_owned()).or_default();
            // Where producers disagree, the first to describe or tag it has its way.
            if *listed == Category::default() {
                *listed = category;
            }
        }
        categories
    }
}

impl Membership {
    /// Drains its source now. Returns whether a stream would rather have no more for a while.
    pub fn drain(&self) -> bool {
        let state = &mut *self.collector.lock();
        let input = state.inputs.iter_mut().find(|input| input.producer.id == self.id);
        input.is_some_and(|Input { producer, source, .. }| {
            source.drain(&mut Sink::new(producer, &mut state.sessions, &mut state.epoch));
            state.sessions.iter().any(|it| it.covers(producer) && it.is_backed_up())
        })
    }

    /// Moves the producer to another target, leaving no memory of the old one.
    pub fn retarget(&self, target: Target) {
        let mut state = self.collector.lock();
        state.drain();
        state.ended.forget(&target);
        if let Some(input) = state.inputs.iter_mut().find(|input| input.producer.id == self.id) {
            let producer = &mut input.producer;
            if producer.target.as_ref().is_some_and(|old| old.name() == producer.name) {
                producer.name = target.name().into();
            }
            (producer.target, input.demand) = (Some(target), None);
        }
        state.configure_sources();
        self.collector.0.changes.send_replace(());
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        let state = &mut *self.collector.lock();
        let Some(at) = state.inputs.iter().position(|it| it.producer.id == self.id) else { return };
        let Input { mut producer, mut source, .. } = state.inputs.remove(at);
        let (pid, target) = (producer.pid, producer.target.clone());
        let mut sink = Sink::new(&mut producer, &mut state.sessions, &mut state.epoch);
        source.drain(&mut sink);
        source.report_open_spans(&mut sink);
        if source.arrival() == Arrival::Prompt {
            mark_end(pid, self.ending, &mut sink);
        }
        state.sessions.iter_mut().for_each(Session::note_end);

        if let Some(target) = target.filter(|_| source.arrival() != Arrival::Never)
            && !state.inputs.iter().any(|input| input.producer.target.as_ref() == Some(&target))
        {
            state.ended.remember(target, Instant::now());
        }
        self.collector.0.changes.send_replace(());
    }
}

/// An instant on the main thread, which even a full buffer takes.
fn mark_end(pid: u32, ending: Ending, sink: &mut Sink) {
    let site = SiteId::from_index(sink.sites().len());
    sink.add_site(Site {
        category: METADATA.into(),
        name: PROCESS_ENDED.into(),
        ..Site::default()
    });
    let status = ending.exit_status.map(|status| ("exit_status", Value::Unsigned(status.into())));
    let mut args = Vec::new();
    for (key, value) in [("crashed", Value::Bool(ending.has_crashed))].into_iter().chain(status) {
        Arg::Field(Key::Inline(key), value).append_to(&mut args);
    }
    let thread = Thread::new(ThreadId::Number(pid), "");
    let event = StoredEvent::recorded(site, &thread, clock::monotonic_ns(), Body::INSTANT, &args);
    sink.push(&event, Epoch::default());
}
