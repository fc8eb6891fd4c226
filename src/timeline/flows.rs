//! Joins the two ends of each flow, which may come in either order.

use std::io;

use foldhash::HashMap;

use super::event::Event;
use crate::{
    collector::{Lane, ProducerId, Shape},
    event::args::{Arg, Args},
};

/// The span at one end of an arrow.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FlowEnd<'a> {
    pub pid: u32,
    pub tid: u32,
    pub lane: Option<Lane>,
    pub category: &'a str,
    pub start_ns: u64,
    pub end_ns: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Link<'a> {
    /// Unique in the trace.
    pub id: u64,
    pub from: FlowEnd<'a>,
    pub to: FlowEnd<'a>,
}

#[derive(Default)]
pub(super) struct Flows<'a> {
    /// The ends still waiting for their partner; the flag is set for a start.
    waiting: HashMap<(ProducerId, u64, bool), FlowEnd<'a>>,
    links: u64,
}

impl<'a> Flows<'a> {
    /// Reports each arrow that `event` completes.
    #[inline]
    pub fn note(
        &mut self,
        event: &Event<'a>,
        mut report: impl FnMut(&Link) -> io::Result<()>,
    ) -> io::Result<()> {
        let Shape::Span { duration_ns, lane, .. } = event.shape else { return Ok(()) };
        for arg in Args(event.args) {
            let (flow, is_start) = match arg {
                Arg::FlowOut(flow) => (flow, true),
                Arg::FlowIn(flow) => (flow, false),
                _ => continue,
            };
            let Event { producer, pid, tid, start_ns, site, .. } = *event;
            let end_ns = start_ns + duration_ns;
            let this = FlowEnd { pid, tid, lane, category: &site.category, start_ns, end_ns };
            if let Some(other) = self.waiting.remove(&(producer, flow, !is_start)) {
                let (from, to) = if is_start { (this, other) } else { (other, this) };
                self.links += 1;
                report(&Link { id: self.links, from, to })?;
            } else {
                self.waiting.insert((producer, flow, is_start), this);
            }
        }
        Ok(())
    }
}
