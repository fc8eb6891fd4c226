//! A trace as a stream of processes, threads, events and arrows, for any format to write.

mod event;
mod flows;
mod remarks;

use std::{collections::BTreeMap, io};

use self::flows::Flows;
pub(crate) use self::{
    event::Event,
    flows::{FlowEnd, Link},
};
use crate::collector::{ProducerTrace, SERVER_TID, Trace};

/// Receives a timeline. A process is announced before its threads, and they before their events.
pub(crate) trait Visitor {
    fn process(&mut self, pid: u32, name: &str) -> io::Result<()>;
    fn thread(&mut self, pid: u32, tid: u32, name: &str) -> io::Result<()>;
    fn event(&mut self, event: &Event) -> io::Result<()>;
    /// Comes after both of its spans. A flow that lost either one does not come at all.
    fn link(&mut self, _: &Link) -> io::Result<()> {
        Ok(())
    }
}

/// The pid and tid under which the server's own events are shown.
pub(crate) fn server_thread(trace: &Trace) -> (u32, u32) {
    (trace.producers.first().map_or(0, |server| server.producer.pid), SERVER_TID)
}

/// Walks `trace` once, copying none of it.
pub(crate) fn replay(trace: &Trace, visitor: &mut impl Visitor) -> io::Result<()> {
    announce(trace, visitor)?;
    let mut flows = Flows::default();
    events(trace).try_for_each(|event| {
        visitor.event(&event)?;
        flows.note(&event, |link| visitor.link(link))
    })?;
    remarks::replay(trace, visitor)
}

/// The recorded events alone, in the order in which [`replay`] gives them.
pub(crate) fn events(trace: &Trace) -> impl Iterator<Item = Event<'_>> {
    trace.producers.iter().flat_map(|ProducerTrace { producer, chunks }| {
        let stored = chunks.iter().flat_map(|chunk| chunk.events());
        stored.map(|event| Event::new(producer, &event, trace.redaction))
    })
}

fn announce(trace: &Trace, visitor: &mut impl Visitor) -> io::Result<()> {
    const SERVER_NAME: &str = "cdp-trace";
    let (server_pid, server_tid) = server_thread(trace);
    // An embedded server shares its process with a producer, whose name is the one to show.
    let mut processes = BTreeMap::from([(server_pid, SERVER_NAME)]);
    let mut threads = BTreeMap::from([((server_pid, server_tid), SERVER_NAME.to_owned())]);
    for part in &trace.producers {
        let (pid, name) = (part.producer.pid, &part.producer.name);
        if !name.is_empty() {
            processes.insert(pid, name);
        }
        for thread in part.chunks.iter().flat_map(|chunk| chunk.threads()) {
            let (known, name) = (threads.entry((pid, thread.tid)).or_default(), thread.name());
            if !name.is_empty() {
                *known = name;
            }
        }
    }
    for (pid, name) in processes {
        visitor.process(pid, name)?;
    }
    for ((pid, tid), name) in threads {
        visitor.thread(pid, tid, if name.is_empty() { "thread" } else { &name })?;
    }
    Ok(())
}
