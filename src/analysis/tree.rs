//! Walks a trace as trees of spans, across threads and processes, for a [`TreeVisitor`].
//!
//! Polls are not in the trees. What happens inside a poll belongs to its future.

use std::{io, sync::Arc};

use super::{
    crashes,
    nesting::{Nesting, Position, Relatives, Visitor},
    parents_first::ParentsFirst,
};
use crate::{
    bounded::Recent,
    event::site::Site,
    model::{
        Body, Event, Fields, Frame, Sample, SampleState, Span, Thread, Trace, Track, Weight,
        is_error_level,
    },
};

pub(super) trait TreeVisitor {
    /// What it keeps of a span for all that happens inside the span.
    type Node: Clone;
    /// Without this, spans come without their arguments, and there are no samples, panics or errors.
    const NEEDS_DETAILS: bool;

    /// Spans come by their start, and each comes after its parent.
    fn span(&mut self, span: TreeSpan, parent: Option<&Self::Node>) -> Self::Node;

    fn sample(&mut self, _: &Sample, _innermost: &Self::Node) {}

    fn panic(&mut self, _pid: u32, _at_ns: u64, _innermost: &Self::Node) {}

    /// An error comes as a span of no length, with no number of its own.
    fn error(&mut self, _: TreeSpan, _innermost: Option<&Self::Node>) {}
}

pub(super) struct TreeSpan {
    /// Spans have the same numbers in every walk of one trace.
    pub number: u64,
    /// A span that seems to begin before its parent is cut to begin with it. `duration_ns` is not.
    pub position: Position,
    pub duration_ns: u64,
    pub is_unfinished: bool,
    pub pid: u32,
    pub thread: Arc<Thread>,
    pub site: Arc<Site>,
    /// Set if its name is not its site's.
    own_name: Option<Box<str>>,
    pub fields: Fields,
}

impl TreeSpan {
    pub fn name(&self) -> &str {
        self.own_name.as_deref().unwrap_or(&self.site.name)
    }

    pub fn process_name(&self) -> String {
        self.thread.process.as_ref().map(|process| process.label.name()).unwrap_or_default()
    }
}

/// Samples, panics and errors find the span around them as a span of no length would.
enum Step {
    Span(TreeSpan),
    Poll,
    Sample { weight: Weight, state: SampleState, frames: Vec<Arc<Frame>> },
    Panic { pid: u32 },
    Error(TreeSpan),
}

impl Step {
    fn heap_bytes(&self) -> usize {
        match self {
            Self::Span(span) | Self::Error(span) => span.name().len() + span.fields.encoded().len(),
            Self::Sample { frames, .. } => size_of_val(&frames[..]),
            Self::Poll | Self::Panic { .. } => 0,
        }
    }
}

pub(super) struct TreeWalk<V: TreeVisitor> {
    span_count: u64,
    queue: ParentsFirst<Step>,
    nesting: Nesting<Adapter<V>>,
}

impl<V: TreeVisitor> TreeWalk<V> {
    pub fn new(visitor: V) -> Self {
        let nesting = Nesting::new(Adapter { visitor, recent: Recent::default() });
        Self { span_count: 0, queue: ParentsFirst::default(), nesting }
    }

    /// The events of all the parts together must be in order of their start.
    pub fn add(&mut self, part: &Trace) {
        for event in part.events() {
            let Some(step) = self.step(&event) else { continue };
            let position = Position::of_any(&event);
            self.queue.push(position, step.heap_bytes(), step);
            while let Some((position, step)) = self.queue.pop_if_full() {
                self.nesting.add(position, step);
            }
        }
    }

    pub fn finish(mut self) -> io::Result<V> {
        while let Some((position, step)) = self.queue.pop() {
            self.nesting.add(position, step);
        }
        Ok(self.nesting.finish()?.visitor)
    }

    fn step(&mut self, event: &Event) -> Option<Step> {
        match event.body {
            _ if event.track == Track::ThreadState => None,
            Body::Span(span) if span.is_poll => Some(Step::Poll),
            Body::Span(span) => {
                self.span_count += 1;
                Some(Step::Span(self.tree_span(event, &span)))
            }
            _ if !V::NEEDS_DETAILS => None,
            Body::Sample(Sample { weight, state, frames }) => {
                Some(Step::Sample { weight, state, frames: frames.to_vec() })
            }
            Body::Instant { .. } if crashes::is_panic(event) => {
                Some(Step::Panic { pid: event.pid })
            }
            Body::Instant { .. } if event.own_fields().any(is_error_level) => {
                Some(Step::Error(self.tree_span(event, &Span::default())))
            }
            _ => None,
        }
    }

    fn tree_span(&self, event: &Event, span: &Span) -> TreeSpan {
        let mut fields = Fields::default();
        if V::NEEDS_DETAILS {
            for (key, value) in event.own_fields() {
                fields.push(key, value);
            }
        }
        TreeSpan {
            number: self.span_count,
            position: Position::of(event, span),
            duration_ns: event.end_ns() - event.start_ns,
            is_unfinished: span.is_unfinished,
            pid: event.pid,
            thread: event.thread.clone(),
            site: event.site.clone(),
            own_name: (event.name != event.site.name).then(|| event.name.into()),
            fields,
        }
    }
}

struct Adapter<V: TreeVisitor> {
    visitor: V,
    /// The latest spans that have ids, for children that begin after their parent has ended.
    recent: Recent<V::Node>,
}

impl<V: TreeVisitor> Visitor for Adapter<V> {
    type Details = Step;
    /// The innermost span at a step. A step that is outside every span has none.
    type Node = Option<V::Node>;
    type TrackData = ();

    fn visit(
        &mut self,
        position: &Position,
        step: Step,
        relatives: Relatives<Self::Node>,
        _: Option<&mut ()>,
    ) -> Self::Node {
        let parent = relatives.parent.flatten();
        match step {
            Step::Span(span) => {
                let parent = parent.as_ref().or_else(|| self.recent.get(position.parent?.get()));
                let node = self.visitor.span(TreeSpan { position: *position, ..span }, parent);
                if let Some(id) = position.id {
                    self.recent.insert(id.get(), node.clone());
                }
                return Some(node);
            }
            Step::Poll => return relatives.future.flatten().or(parent),
            Step::Sample { weight, state, frames } => {
                self.visitor.sample(&Sample { weight, state, frames: &frames }, parent.as_ref()?);
            }
            Step::Panic { pid } => self.visitor.panic(pid, position.start_ns, parent.as_ref()?),
            Step::Error(error) => self.visitor.error(error, parent.as_ref()),
        }
        parent
    }
}
