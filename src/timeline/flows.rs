//! Joins the two ends of each flow, which may come in either order.

use std::io;

use foldhash::HashMap;

use super::event::Event;
use crate::collector::{Lane, Shape};

/// The span at one end of an arrow.
#[derive(Debug)]
pub(crate) struct FlowEnd {
    pub pid: u32,
    pub tid: u32,
    pub lane: Option<Lane>,
    pub category: String,
    pub start_ns: u64,
}

/// It runs from the span that began first, because viewers draw no arrow backwards.
#[derive(Debug)]
pub(crate) struct Link {
    /// Unique in the trace.
    pub id: u64,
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
        let Shape::Span { lane, .. } = event.shape else { return Ok(()) };
        for flow in event.flow_ids() {
            let Event { pid, tid, start_ns, site, .. } = *event;
            let this = FlowEnd { pid, tid, lane, category: site.category.clone(), start_ns };
            if let Some(other) = self.waiting.remove(&flow) {
                let (from, to) =
                    if start_ns < other.start_ns { (this, other) } else { (other, this) };
                self.links += 1;
                report(&Link { id: self.links, from, to })?;
            } else {
                self.waiting.insert(flow, this);
            }
        }
        Ok(())
    }
}
