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
use self::{flows::Flows, labels::Labels, remarks::Omissions};
use crate::collector::{Arrival, ProducerTrace, SERVER_TID, Shape, Trace};

/// A trace, whole or in parts. The last part has the losses, the notices and the totals.
pub(crate) type Parts<'a> = &'a mut dyn Iterator<Item = Trace>;

/// Receives a timeline. A process is announced before its threads, and they before their events;
/// either may be announced again under a new name.
pub(crate) trait Visitor {
    /// Only JSON can hold opaque events.
    const IS_JSON: bool = false;

    fn process(&mut self, pid: u32, name: &str) -> io::Result<()>;
    fn thread(&mut self, pid: u32, tid: u32, name: &str) -> io::Result<()>;
    fn event(&mut self, event: &Event) -> io::Result<()>;
    /// Comes after both of its spans; a flow that lost either one does not come at all. Returns
    /// whether the format can hold it.
    fn link(&mut self, link: &Link) -> io::Result<bool>;
    /// The next part may be long in coming, so nothing should be held back.
    fn flush(&mut self) -> io::Result<()>;
}

/// The pid and tid under which the server's own events are shown.
pub(crate) fn server_thread(trace: &Trace) -> (u32, u32) {
    (trace.producers.first().map_or(0, |server| server.producer.pid), SERVER_TID)
}

/// Walks each part once, copying none of it. Returns the last, without its events, and with a
/// notice if the format had to leave anything out.
pub(crate) fn replay<V: Visitor>(parts: Parts, visitor: &mut V) -> io::Result<Trace> {
    let (mut labels, mut flows, mut last) = (Labels::default(), Flows::default(), Trace::default());
    let mut omissions = Omissions::default();
    for part in parts {
        labels.announce(&part, visitor)?;
        events(&part).try_for_each(|event| {
            match event.shape {
                Shape::Opaque if !V::IS_JSON || event.verbatim().next().is_none() => {
                    omissions.count(&event.site.name);
                }
                Shape::FlowEnd(_) => {}
                _ => visitor.event(&event)?,
            }
            flows.note(&event, |link| {
                visitor.link(link).map(|is_held| omissions.count(if is_held { "" } else { "flow" }))
            })
        })?;
        visitor.flush()?;
        flows.forget_if_many();
        last = part.without_events();
    }
    last.notices.extend(omissions.notice());
    remarks::replay(&last, visitor)?;
    visitor.flush().map(|()| last)
}

/// The recorded events alone, in the order in which [`replay`] gives them: a browser's come last.
pub(crate) fn events(trace: &Trace) -> impl Iterator<Item = Event<'_>> {
    let mut producers = Vec::from_iter(&trace.producers);
    producers.sort_by_key(|ProducerTrace { producer: it, .. }| {
        it.arrival == Arrival::PerSession && it.session.is_none()
    });
    producers.into_iter().flat_map(|ProducerTrace { producer, chunks }| {
        let stored = chunks.iter().flat_map(|chunk| chunk.events());
        let recent = stored.filter(|event| event.end_ns() >= trace.from_ns);
        recent.map(|event| Event::new(producer, &event, trace.redaction))
    })
}
