//! Joins the points of flows into arrows between spans.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use super::{item::Kind, recent::Recent};
use crate::{
    collector::{Event, Lane, Shape, Sink, Thread},
    event::{
        args::{Arg, Encode},
        site::SiteId,
    },
};

/// An id that no other arrow in this process has.
pub(crate) fn new_arrow() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

/// A span that has been delivered.
#[derive(Clone)]
pub(super) struct Anchor {
    pub thread: Arc<Thread>,
    pub lane: Option<Lane>,
    pub site: SiteId,
    pub start_ns: u64,
    pub end_ns: u64,
}

impl Anchor {
    pub fn attach(&self, arrow: u64, name: &str, at_ns: u64, sink: &mut Sink) {
        // Readers bind it to whatever is open then.
        let at_ns = at_ns.min(self.end_ns.saturating_sub(1)).max(self.start_ns);
        let mut args = Vec::new();
        [Arg::Name(name), Arg::Flow(arrow), Arg::At(at_ns)]
            .iter()
            .for_each(|arg| arg.append_to(&mut args));
        let Self { ref thread, lane, site, start_ns, .. } = *self;
        let event = Event { site, thread, start_ns, shape: Shape::FlowEnd(lane), args: &args };
        sink.push(&event, sink.epoch());
    }
}

pub(super) struct Point {
    pub kind: Kind,
    pub flow: u64,
    pub name: String,
    pub ns: u64,
}

#[derive(Default)]
pub(super) struct Flows {
    /// Each flow's latest point, and whether that is in an arrow.
    latest: Recent<(Kind, u64, Anchor, bool), { 1 << 19 }>,
    /// How many points are in no arrow, so far.
    pub loose_points: u64,
}

impl Flows {
    pub fn bind(&mut self, point: &Point, anchor: Anchor, sink: &mut Sink) {
        let mut is_joined = false;
        if let Some((kind, ns, other, was_joined)) = self.latest.remove(point.flow) {
            let (earlier, later) =
                if ns <= point.ns { (kind, point.kind) } else { (point.kind, kind) };
            // Otherwise the id is being used again.
            is_joined =
                matches!(earlier, Kind::FlowStart | Kind::FlowStep) && later != Kind::FlowStart;
            if is_joined {
                let arrow = new_arrow();
                other.attach(arrow, &point.name, ns, sink);
                anchor.attach(arrow, &point.name, point.ns, sink);
                self.loose_points -= 1 + u64::from(!was_joined);
            }
            // One start may have several ends.
            if is_joined && matches!(point.kind, Kind::FlowEnd | Kind::FlowEndAhead) {
                return self.latest.insert(point.flow, (kind, ns, other, true));
            }
        }
        self.latest.insert(point.flow, (point.kind, point.ns, anchor, is_joined));
    }
}
