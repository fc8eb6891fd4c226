//! A trace as a stream of processes, threads, events and arrows, for any format to write.

mod event;
mod flows;
mod labels;
mod remarks;

use std::io;

pub(crate) use self::{
    event::Event,
    flows::{FlowEnd, Link},
};
use self::{flows::Flows, labels::Labels};
use crate::collector::{ProducerTrace, SERVER_TID, Trace};

/// A trace, whole or in parts. The last part has the losses, the notices and the totals.
pub(crate) type Parts<'a> = &'a mut dyn Iterator<Item = Trace>;

/// Receives a timeline. A process is announced before its threads, and they before their events;
/// either may be announced again under a new name.
pub(crate) trait Visitor {
    fn process(&mut self, pid: u32, name: &str) -> io::Result<()>;
    fn thread(&mut self, pid: u32, tid: u32, name: &str) -> io::Result<()>;
    fn event(&mut self, event: &Event) -> io::Result<()>;
    /// Comes after both of its spans. A flow that lost either one does not come at all.
    fn link(&mut self, _: &Link) -> io::Result<()> {
        Ok(())
    }
    /// The next part may be long in coming, so nothing should be held back.
    fn flush(&mut self) -> io::Result<()>;
}

/// The pid and tid under which the server's own events are shown.
pub(crate) fn server_thread(trace: &Trace) -> (u32, u32) {
    (trace.producers.first().map_or(0, |server| server.producer.pid), SERVER_TID)
}

/// Walks each part once, copying none of it. Returns the last, without its events.
pub(crate) fn replay(parts: Parts, visitor: &mut impl Visitor) -> io::Result<Trace> {
    let (mut labels, mut flows, mut last) = (Labels::default(), Flows::default(), Trace::default());
    for part in parts {
        labels.announce(&part, visitor)?;
        events(&part).try_for_each(|event| {
            visitor.event(&event)?;
            flows.note(&event, |link| visitor.link(link))
        })?;
        remarks::replay(&part, visitor)?;
        visitor.flush()?;
        flows.forget_if_many();
        last = part.without_events();
    }
    Ok(last)
}

/// The recorded events alone, in the order in which [`replay`] gives them.
pub(crate) fn events(trace: &Trace) -> impl Iterator<Item = Event<'_>> {
    trace.producers.iter().flat_map(|ProducerTrace { producer, chunks }| {
        let stored = chunks.iter().flat_map(|chunk| chunk.events());
        let recent = stored.filter(|event| event.end_ns() >= trace.started_ns);
        recent.map(|event| Event::new(producer, &event, trace.redaction))
    })
}
