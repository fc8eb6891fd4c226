//! Makes the model's events of items.

use std::sync::Arc;

use super::{
    Definitions,
    facts::InputTraits,
    format_v1::Polls,
    item::{Item, ItemContent},
    names::ThreadIndex,
    stacks::StackTables,
};
use crate::{
    event::site::{Site, SiteId},
    model::{
        Annotations, Body, Frame, ImportedAnnotations, Sample, StoredEvent, Thread, Track, Weight,
    },
};

#[derive(Default)]
pub(crate) struct Resolver {
    threads: Vec<Arc<Thread>>,
    stacks: StackTables,
    inputs: Vec<InputTraits>,
    polls: Polls,
    frames: Vec<Arc<Frame>>,
}

impl Resolver {
    /// Gives back the new sites, which events refer to by their place among all so far.
    pub fn define(&mut self, definitions: Definitions) -> Vec<Site> {
        self.threads.extend(definitions.threads);
        self.stacks.extend(definitions.stacks);
        for input in definitions.inputs {
            self.inputs.pop_if(|last| last.first_thread == input.first_thread);
            self.inputs.push(input);
        }
        definitions.sites
    }

    /// Lets the same items be resolved again.
    #[cfg(feature = "cli")]
    pub fn forget_items(&mut self) {
        self.polls = Polls::default();
    }

    /// Each with the index of its input.
    #[cfg(feature = "cli")]
    pub(super) fn threads_with_inputs(&self) -> Vec<(Arc<Thread>, usize)> {
        let input = |index| self.input_of(ThreadIndex(index)).map_or(0, |input| input.index);
        self.threads.iter().cloned().zip((0..).map(input)).collect()
    }

    fn input_of(&self, thread: ThreadIndex) -> Option<InputTraits> {
        self.inputs[..self.inputs.partition_point(|input| input.first_thread <= thread)]
            .last()
            .copied()
    }

    /// Gives `emit` the item's event, and then the points of its flows.
    #[inline]
    pub fn resolve(&mut self, item: &Item, mut emit: impl FnMut(&StoredEvent)) {
        let input = self.input_of(item.thread);
        let body = match item.content {
            ItemContent::Event(body) => body,
            ItemContent::Sample(sample) => {
                self.stacks.expand(sample.stack, &mut self.frames);
                let period_ns = input.map_or(0, |input| input.sample_period_ns);
                let ns = sample.weight_ns.unwrap_or(period_ns.saturating_mul(sample.count.into()));
                let weight = Weight { ns, count: sample.count };
                Body::Sample(Sample { weight, state: sample.state, frames: &self.frames })
            }
        };
        let mut event = StoredEvent {
            site: SiteId::from_index(item.site as usize),
            thread: &self.threads[item.thread.0 as usize],
            track: item.track,
            start_ns: item.start_ns.unwrap_or(0).max(0).cast_unsigned(),
            body,
            annotations: Annotations::Imported(item.annotations),
        };
        if let Body::Span(mut span) = body
            && input.is_some_and(|input| input.is_format_v1)
        {
            self.polls.recognise(&event, item.annotations.fields, &mut span);
            event.body = Body::Span(span);
        }
        emit(&event);

        for &point in &item.flows {
            let annotations = Annotations::Imported(ImportedAnnotations {
                name: Some("flow"),
                // The event's own text has its flows.
                json_original: item.annotations.json_original.map(|_| ""),
                ..ImportedAnnotations::default()
            });
            emit(&StoredEvent {
                track: Track::Thread,
                body: Body::FlowPoint(point),
                annotations,
                ..event
            });
        }
    }
}
