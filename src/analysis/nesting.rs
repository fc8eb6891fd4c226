//! Finds each span's parent, for a [`Visitor`] that works something out from that.
//!
//! Spans come in order of their start. Each is looked at once, and is kept only while it runs.

use std::{cmp::Reverse, collections::BinaryHeap, io};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::model::{self, Body, Event, Span, SpanId, Track};

/// The most spans that may be running at one moment. Each takes about 200 bytes.
const MAX_RUNNING_SPANS: usize = 1 << 19;
/// How many spans that begin together are searched for one another's parents.
const MAX_TIED_SPANS: usize = 1 << 16;

/// All that decides whose child a span is.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Position {
    pub start_ns: u64,
    pub end_ns: u64,
    /// Spans with one key nest by their times. A span without one has only a named parent.
    pub track_key: Option<u64>,
    pub id: Option<SpanId>,
    pub parent: Option<SpanId>,
    pub is_poll: bool,
    pub is_unfinished: bool,
}

impl Position {
    #[inline]
    pub fn of(event: &Event, span: &Span) -> Self {
        Self {
            start_ns: event.start_ns,
            end_ns: event.end_ns(),
            track_key: match event.track {
                Track::Async(work) => work.map(|work| model::hash(("async", work))),
                _ => Some(model::hash(("thread", event.pid, event.thread.id))),
            },
            id: span.id,
            parent: span.parent,
            is_poll: span.is_poll,
            is_unfinished: span.is_unfinished,
        }
    }

    /// An event that is no span finds its parent as a span of no length would.
    pub fn of_any(event: &Event) -> Self {
        match event.body {
            Body::Span(span) => Self::of(event, &span),
            Body::Instant { parent } => Self::of(event, &Span { parent, ..Span::default() }),
            _ => Self::of(event, &Span::default()),
        }
    }

    pub fn duration_ns(&self) -> u64 {
        self.end_ns - self.start_ns
    }

    /// The earliest end of a span that holds this one's start and nine tenths of its time.
    pub fn least_enclosing_end_ns(&self) -> u64 {
        (self.end_ns - self.duration_ns() / 10).max(self.start_ns.saturating_add(1))
    }
}

pub(super) trait Visitor {
    /// What it needs to know of a span beside its position.
    type Details;
    /// What it keeps of a span for the span's children.
    type Node: Clone;
    /// What it keeps of a track while any span runs there.
    type TrackData: Default;

    fn visit(
        &mut self,
        position: &Position,
        details: Self::Details,
        relatives: Relatives<Self::Node>,
        track: Option<&mut Self::TrackData>,
    ) -> Self::Node;
}

/// Those of a span's relatives that are running when it begins.
pub(super) struct Relatives<Node> {
    /// For a poll it is the span around it on its thread.
    pub parent: Option<Node>,
    /// For a poll, the future that was polled.
    pub future: Option<Node>,
    /// The latest end among its children that began before it did.
    pub early_children_end_ns: Option<u64>,
}

struct Running<Node> {
    end_ns: u64,
    is_poll: bool,
    is_unfinished: bool,
    node: Node,
}

struct TrackState<V: Visitor> {
    /// The spans that may yet be a parent. Each began after, and ends before, the one under it.
    stack: Vec<Running<V::Node>>,
    data: V::TrackData,
}

/// Something to forget once its time has passed.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Expiring {
    Track(u64),
    Id(u64),
}

pub(super) struct Nesting<V: Visitor> {
    visitor: V,
    /// The spans that begin at the latest time.
    tied: Vec<(Position, V::Details)>,
    tracks: HashMap<u64, TrackState<V>>,
    by_id: HashMap<u64, Running<V::Node>>,
    /// By the id of a parent that has not begun, the latest end among its children.
    early_children: HashMap<u64, u64>,
    expiries: BinaryHeap<Reverse<(u64, Expiring)>>,
    stacked_count: usize,
    has_too_many_running: bool,
}

impl<V: Visitor> Nesting<V> {
    pub fn new(visitor: V) -> Self {
        Self {
            visitor,
            tied: Vec::new(),
            tracks: HashMap::default(),
            by_id: HashMap::default(),
            early_children: HashMap::default(),
            expiries: BinaryHeap::new(),
            stacked_count: 0,
            has_too_many_running: false,
        }
    }

    /// Spans must come by their start, and the longer first among those that start together.
    pub fn add(&mut self, position: Position, details: V::Details) {
        let running_count = self.stacked_count.max(self.by_id.len() + self.early_children.len());
        self.has_too_many_running |= running_count > MAX_RUNNING_SPANS;
        if self.has_too_many_running {
            return;
        }
        let is_later =
            self.tied.first().is_some_and(|(first, _)| first.start_ns < position.start_ns);
        if is_later || self.tied.len() == MAX_TIED_SPANS {
            self.visit_tied();
        }
        self.tied.push((position, details));
    }

    /// It fails if too many spans ran at once.
    pub fn finish(mut self) -> io::Result<V> {
        self.visit_tied();
        if self.has_too_many_running {
            let reason =
                format!("more than {MAX_RUNNING_SPANS} spans run at once, which is the limit");
            return Err(io::Error::other(reason));
        }
        Ok(self.visitor)
    }

    /// On a coarse clock a child may begin with its parent and sort before it, so a named parent
    /// is moved ahead of its child.
    fn visit_tied(&mut self) {
        if self.tied.len() <= 1 {
            if let Some((position, details)) = self.tied.pop() {
                self.visit(&position, details);
            }
            return;
        }
        let ids = self.tied.iter().enumerate().filter_map(|(at, (span, _))| Some((span.id?, at)));
        let index_by_id: HashMap<SpanId, usize> = ids.collect();
        let mut unvisited: Vec<_> = self.tied.drain(..).map(Some).collect();
        let mut ancestry = Vec::new();
        for first in 0..unvisited.len() {
            let mut next = Some(first);
            while let Some((position, details)) = next.and_then(|at| unvisited[at].take()) {
                next = position.parent.and_then(|parent| index_by_id.get(&parent).copied());
                ancestry.push((position, details));
            }
            while let Some((position, details)) = ancestry.pop() {
                self.visit(&position, details);
            }
        }
    }

    fn visit(&mut self, position: &Position, details: V::Details) {
        self.forget_ended(position.start_ns);
        let relatives = self.relatives(position);
        let mut track = position.track_key.map(|key| {
            self.tracks.entry(key).or_insert_with(|| {
                self.expiries.push(Reverse((position.end_ns, Expiring::Track(key))));
                TrackState { stack: Vec::new(), data: Default::default() }
            })
        });
        let track_data = track.as_mut().map(|track| &mut track.data);
        let node = self.visitor.visit(position, details, relatives, track_data);

        let Position { end_ns, is_poll, is_unfinished, .. } = *position;
        if let Some(id) = position.id {
            self.by_id
                .insert(id.get(), Running { end_ns, is_poll, is_unfinished, node: node.clone() });
            self.expiries.push(Reverse((end_ns, Expiring::Id(id.get()))));
        }
        if let Some(TrackState { stack, .. }) = track {
            // A span that ends no later than this one can be no later span's parent.
            let kept_count = stack.partition_point(|outer| outer.end_ns > end_ns);
            self.stacked_count = self.stacked_count + 1 - (stack.len() - kept_count);
            stack.truncate(kept_count);
            stack.push(Running { end_ns, is_poll, is_unfinished, node });
        }
    }

    fn relatives(&mut self, position: &Position) -> Relatives<V::Node> {
        let named = position.parent.and_then(|parent| self.by_id.get(&parent.get()));
        let is_implied = position.is_poll || position.parent.is_none();
        let parent = if is_implied { self.enclosing(position) } else { named };
        let future = named.filter(|future| position.is_poll && !future.is_poll);
        let parent = parent.map(|running| running.node.clone());
        let future = future.map(|running| running.node.clone());

        if let Some(id) = position.parent
            && !is_implied
            && parent.is_none()
        {
            self.note_early_child(id, position.end_ns);
        }
        let early_children_end_ns =
            position.id.and_then(|id| self.early_children.remove(&id.get()));
        Relatives { parent, future, early_children_end_ns }
    }

    /// The span that began last among those that hold this one's start and nine tenths of its time.
    fn enclosing(&self, position: &Position) -> Option<&Running<V::Node>> {
        let stack = &self.tracks.get(&position.track_key?)?.stack;
        let least_end_ns = position.least_enclosing_end_ns();
        let holders = &stack[..stack.partition_point(|outer| outer.end_ns >= least_end_ns)];
        // A span that has ended cannot be known to hold most of one that has not.
        holders.iter().rfind(|outer| outer.is_unfinished || !position.is_unfinished)
    }

    /// Clocks of two processes may differ, so a child may seem to begin before its parent.
    fn note_early_child(&mut self, parent: SpanId, end_ns: u64) {
        let latest_end_ns = self.early_children.entry(parent.get()).or_insert_with(|| {
            self.expiries.push(Reverse((end_ns, Expiring::Id(parent.get()))));
            end_ns
        });
        *latest_end_ns = end_ns.max(*latest_end_ns);
    }

    fn forget_ended(&mut self, now_ns: u64) {
        while let Some(Reverse((_, expiring))) = self.pop_due(now_ns) {
            let end_ns = match expiring {
                Expiring::Track(key) => {
                    self.tracks.get(&key).and_then(|track| Some(track.stack.first()?.end_ns))
                }
                Expiring::Id(id) => {
                    let running_end_ns = self.by_id.get(&id).map(|span| span.end_ns);
                    running_end_ns.or(self.early_children.get(&id).copied())
                }
            };
            match (end_ns, expiring) {
                (Some(end_ns), expiring) if end_ns > now_ns => {
                    self.expiries.push(Reverse((end_ns, expiring)))
                }
                (_, Expiring::Track(key)) => {
                    self.stacked_count -=
                        self.tracks.remove(&key).map_or(0, |track| track.stack.len());
                }
                (_, Expiring::Id(id)) => {
                    self.by_id.remove(&id);
                    self.early_children.remove(&id);
                }
            }
        }
    }

    fn pop_due(&mut self, now_ns: u64) -> Option<Reverse<(u64, Expiring)>> {
        let Reverse((due_ns, _)) = self.expiries.peek()?;
        if *due_ns <= now_ns { self.expiries.pop() } else { None }
    }
}
