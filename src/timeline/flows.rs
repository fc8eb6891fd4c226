//! Joins the two ends of each flow, which may come in either order.

use std::io;

use foldhash::HashMap;

use super::event::{self, Event};
use crate::collector::{Lane, Shape};

/// The span at one end of an arrow.
#[derive(Debug)]
pub(crate) struct FlowEnd {
    pub pid: u32,
    pub tid: u32,
    pub lane: Option<Lane>,
    pub category: String,
    pub start_ns: u64,
    /// Where the arrow touches the span.
    pub at_ns: u64,
}

impl FlowEnd {
    pub fn async_id(&self) -> Option<u64> {
        self.lane.map(|lane| event::async_id(self.pid, lane))
    }
}

/// It runs from its earlier end, because viewers draw no arrow backwards.
#[derive(Debug)]
pub(crate) struct Link<'a> {
    /// Unique in the trace.
    pub id: u64,
    pub name: &'a str,
    /// Its spans were given without its id.
    pub is_detached: bool,
    pub from: FlowEnd,
    pub to: FlowEnd,
}

#[derive(Default)]
pub(super) struct Flows {
    waiting: HashMap<u64, FlowEnd>,
    links: u64,
}

impl Flows {
    /// In a stream without end, flows that lost an end would pile up.
    pub fn forget_if_many(&mut self) {
        if self.waiting.len() > 1 << 20 {
            self.waiting.clear();
        }
    }

    /// Reports each arrow that `event` completes.
    #[inline]
    pub fn note(
        &mut self,
        event: &Event,
        mut report: impl FnMut(&Link) -> io::Result<()>,
    ) -> io::Result<()> {
        for flow in event.flow_ids() {
            let (lane, is_detached) = (event.lane(), matches!(event.shape, Shape::FlowEnd(_)));
            let Event { pid, tid, start_ns, site, .. } = *event;
            let this = FlowEnd {
                pid,
                tid,
                lane,
                category: site.category.clone(),
                start_ns,
                at_ns: event.flow_ns(),
            };
            if let Some(other) = self.waiting.remove(&flow) {
                let (from, to) =
                    if this.at_ns < other.at_ns { (this, other) } else { (other, this) };
                self.links += 1;
                let name = if is_detached { event.name } else { "flow" };
                report(&Link { id: self.links, name, is_detached, from, to })?;
            } else {
                self.waiting.insert(flow, this);
            }
        }
        Ok(())
    }
}
