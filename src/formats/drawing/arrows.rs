//! Joins flows into arrows. The two ends of an arrow may come in either order.

use std::{collections::VecDeque, sync::Arc};

use foldhash::HashMap;

use super::{
    loose_points::{LoosePoints, PointKind},
    place::Place,
    rows::SpanOutline,
};
use crate::{
    bounded::Recent,
    event::site::Site,
    model::{Binding, Body, Event, EventOrder, FlowPoint, FlowStep, SpanId, ThreadId},
    schema::marks::Marks,
};

/// In a stream without end, ends whose partner was lost would pile up.
const MAX_RECORDED_ENDS: usize = 1 << 20;
const MAX_OPEN_FLOWS: usize = 1 << 17;
const MAX_WAITING: usize = 1 << 17;
const MAX_WAITING_ON_A_THREAD: usize = 64;
const MAX_THREADS: usize = 1 << 16;

/// It runs from its earlier end, because viewers draw no arrow backwards.
pub(crate) struct Arrow {
    /// It is unique in the trace.
    pub id: u64,
    pub name: String,
    pub origin: ArrowOrigin,
    pub from: ArrowEnd,
    pub to: ArrowEnd,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ArrowOrigin {
    /// Both spans have the flow's id, so a format may have joined them already.
    Recorded,
    FlowPoints,
    /// It leads from a span to its child in another process.
    Call,
}

/// The span or instant at one end of an arrow.
#[derive(Clone)]
pub(crate) struct ArrowEnd {
    pub place: Place,
    pub site: Arc<Site>,
    id: Option<SpanId>,
    pub start_ns: u64,
    end_ns: u64,
    /// Where the arrow touches it.
    pub at_ns: u64,
}

impl Arrow {
    /// For an event that only draws this end, in a lane.
    pub fn marks_of(&self, end: &ArrowEnd) -> Option<Marks> {
        let parent = match self.origin {
            ArrowOrigin::Call => None,
            _ if end.place.lane.is_none() => return None,
            _ => Some(end.id?.get()),
        };
        Some(Marks { arrow: true, parent, ..Marks::default() })
    }
}

impl ArrowEnd {
    fn of(event: &Event, place: &Place) -> Self {
        Self {
            place: *place,
            site: event.site.clone(),
            id: event.span().and_then(|span| span.id),
            start_ns: event.start_ns,
            end_ns: event.end_ns(),
            at_ns: event.start_ns,
        }
    }

    /// Readers bind an arrow to whatever is open at its time, so it must touch before the end.
    fn touched_at(&self, ns: u64) -> Self {
        Self { at_ns: ns.min(self.end_ns.saturating_sub(1)).max(self.start_ns), ..self.clone() }
    }
}

struct NamedPoint {
    point: FlowPoint,
    kind: PointKind,
    name: String,
    ns: u64,
}

/// What needs a span that has not come yet.
enum Waiter {
    Point(NamedPoint),
    Child(ArrowEnd),
}

/// The point that a flow's next one is joined to.
struct FlowHead {
    step: FlowStep,
    kind: PointKind,
    ns: u64,
    end: ArrowEnd,
    is_joined: bool,
}

#[derive(Default)]
pub(super) struct Arrows {
    ready: VecDeque<Arrow>,
    count: u64,
    /// By the id of a probe's flow.
    recorded_ends: HashMap<u64, ArrowEnd>,
    heads: Recent<FlowHead, MAX_OPEN_FLOWS>,
    loose_points: LoosePoints,
    /// The latest imported span or instant.
    previous: Option<ArrowEnd>,
    /// By pid and thread.
    latest_instants: HashMap<(u32, ThreadId), ArrowEnd>,
    waiting_on_threads: HashMap<(u32, ThreadId), VecDeque<NamedPoint>>,
    spans_by_id: Recent<ArrowEnd>,
    waiting_by_id: HashMap<SpanId, Vec<Waiter>>,
    waiting_count: usize,
}

impl Arrows {
    #[inline(always)]
    pub fn take(&mut self) -> Option<Arrow> {
        self.ready.pop_front()
    }

    pub fn loose_points(&self) -> &LoosePoints {
        &self.loose_points
    }

    /// The points that were waiting stay counted as loose.
    pub fn forget_unused(&mut self) {
        if self.latest_instants.len() > MAX_THREADS {
            self.latest_instants.clear();
        }
        if self.waiting_on_threads.values().map(VecDeque::len).sum::<usize>() > MAX_WAITING {
            self.waiting_on_threads.clear();
        }
    }

    #[inline(always)]
    pub fn add_recorded(&mut self, event: &Event, place: &Place) {
        for flow in event.flow_ids() {
            self.add_recorded_end(flow, ArrowEnd::of(event, place));
        }
    }

    fn add_recorded_end(&mut self, flow: u64, end: ArrowEnd) {
        if let Some(other) = self.recorded_ends.remove(&flow) {
            return self.join("flow", ArrowOrigin::Recorded, other, end);
        }
        if self.recorded_ends.len() >= MAX_RECORDED_ENDS {
            self.loose_points.add(PointKind::Other, self.recorded_ends.len() as u64);
            self.recorded_ends.clear();
        }
        self.recorded_ends.insert(flow, end);
    }

    /// Takes an imported event that has been drawn.
    pub fn add_imported(&mut self, event: &Event, place: &Place) {
        let end = ArrowEnd::of(event, place);
        let thread = (event.pid, event.thread.id);
        match event.body {
            Body::Span(span) => {
                if place.lane.is_none() {
                    self.bind_waiting_on(thread, &end);
                }
                if let Some(id) = span.id {
                    for waiter in self.waiting_by_id.remove(&id).unwrap_or_default() {
                        self.waiting_count -= 1;
                        self.serve(waiter, &end);
                    }
                    self.spans_by_id.insert(id.get(), end.clone());
                }
                if let Some(parent) = span.parent
                    && !span.is_poll
                {
                    self.serve_or_wait(parent, Waiter::Child(end.clone()));
                }
            }
            Body::Instant { .. } if place.lane.is_none() => {
                self.latest_instants.insert(thread, end.clone());
            }
            _ => {}
        }
        self.previous = Some(end);
    }

    /// `enclosing` is the span on the point's thread that it could bind to.
    pub fn add_point(
        &mut self,
        event: &Event,
        point: FlowPoint,
        order: EventOrder,
        enclosing: Option<(Place, SpanOutline)>,
    ) {
        let kind = match (order, point.binding) {
            (EventOrder::Any, Binding::Enclosing | Binding::Next) => PointKind::Posted,
            _ => PointKind::Other,
        };
        self.loose_points.add(kind, 1);
        let ns = event.start_ns;
        let named = NamedPoint { point, kind, name: event.name.into(), ns };
        let thread = (event.pid, event.thread.id);
        match point.binding {
            Binding::Span(id) => self.serve_or_wait(id, Waiter::Point(named)),
            Binding::Previous => {
                if let Some(end) = self.previous.clone().filter(|end| end.start_ns == ns) {
                    self.bind(&named, &end);
                }
            }
            Binding::Enclosing | Binding::Next => {
                let instant = self.latest_instants.get(&thread).filter(|end| end.start_ns == ns);
                let span = enclosing.map(|(place, SpanOutline { start_ns, end_ns, site, .. })| {
                    let site = event.producer.sites[site.index()].clone();
                    ArrowEnd { place, site, id: None, start_ns, end_ns, at_ns: start_ns }
                });
                match instant.cloned().or(span) {
                    Some(end) => self.bind(&named, &end),
                    None => self.wait_on(thread, named),
                }
            }
        }
    }

    fn wait_on(&mut self, thread: (u32, ThreadId), point: NamedPoint) {
        let waiting = self.waiting_on_threads.entry(thread).or_default();
        if waiting.len() == MAX_WAITING_ON_A_THREAD {
            waiting.pop_front();
        }
        waiting.push_back(point);
    }

    fn bind_waiting_on(&mut self, thread: (u32, ThreadId), span: &ArrowEnd) {
        let Some(mut waiting) = self.waiting_on_threads.remove(&thread) else { return };
        waiting.retain(|named| {
            let binds = match named.point.binding {
                Binding::Next => named.ns <= span.start_ns,
                _ => (span.start_ns..=span.end_ns).contains(&named.ns),
            };
            if binds {
                self.bind(named, span);
            }
            !binds
        });
        if !waiting.is_empty() {
            self.waiting_on_threads.insert(thread, waiting);
        }
    }

    fn serve_or_wait(&mut self, id: SpanId, waiter: Waiter) {
        if let Some(span) = self.spans_by_id.get(id.get()).cloned() {
            return self.serve(waiter, &span);
        }
        if self.waiting_count >= MAX_WAITING {
            self.waiting_by_id.clear();
            self.waiting_count = 0;
        }
        self.waiting_by_id.entry(id).or_insert_with(|| Vec::with_capacity(1)).push(waiter);
        self.waiting_count += 1;
    }

    fn serve(&mut self, waiter: Waiter, span: &ArrowEnd) {
        match waiter {
            Waiter::Point(named) => self.bind(&NamedPoint { ns: span.start_ns, ..named }, span),
            Waiter::Child(child) if child.place.own_pid != span.place.own_pid => {
                self.join("call", ArrowOrigin::Call, span.clone(), child);
            }
            Waiter::Child(_) => {}
        }
    }

    fn bind(&mut self, named: &NamedPoint, span: &ArrowEnd) {
        let FlowPoint { flow, step, .. } = named.point;
        let end = span.touched_at(named.ns);
        let mut head = FlowHead { step, kind: named.kind, ns: named.ns, end, is_joined: false };
        if let Some(other) = self.heads.remove(flow) {
            let (earlier, later) =
                if other.ns <= named.ns { (other.step, step) } else { (step, other.step) };
            // Otherwise the id is being used again, for a new flow.
            if earlier != FlowStep::End && later != FlowStep::Start {
                self.loose_points.note_joined(named.kind);
                if !other.is_joined {
                    self.loose_points.note_joined(other.kind);
                }
                self.join(
                    &named.name,
                    ArrowOrigin::FlowPoints,
                    other.end.clone(),
                    head.end.clone(),
                );
                // One start may have several ends.
                if step == FlowStep::End {
                    head = other;
                }
                head.is_joined = true;
            }
        }
        self.heads.insert(flow, head);
    }

    fn join(&mut self, name: &str, origin: ArrowOrigin, first: ArrowEnd, second: ArrowEnd) {
        let (from, to) = if second.at_ns < first.at_ns { (second, first) } else { (first, second) };
        self.count += 1;
        self.ready.push_back(Arrow { id: self.count, name: name.into(), origin, from, to });
    }
}
