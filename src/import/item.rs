//! An event as it is kept for sorting. It refers to its thread, site and stack by number.

use serde::{Deserialize, Serialize};

use super::{names::ThreadIndex, stacks::StackIndex};
use crate::{
    bounded::{MemoryBatch, Sorter},
    model::{Body, FlowPoint, ImportedAnnotations, SampleState, Track},
    schema::marks::WeightMark,
};

/// [`item_encoding`](super::item_encoding) serialises it, with what is derived here as its fallback.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub(crate) struct Item<'a> {
    pub(super) thread: ThreadIndex,
    pub(super) site: u32,
    pub(super) track: Track,
    /// Only metadata has no time.
    pub(super) start_ns: Option<i64>,
    /// Its place in the input, which breaks ties.
    pub(super) order: u64,
    #[serde(borrow)]
    pub(super) content: ItemContent<'a>,
    #[serde(borrow)]
    pub(super) annotations: ImportedAnnotations<'a>,
    pub(super) flows: Vec<FlowPoint>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum ItemContent<'a> {
    Event(#[serde(borrow)] Body<'a>),
    Sample(RawSample),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct RawSample {
    pub stack: StackIndex,
    /// Where the input does not say, it is estimated once all its samples are known.
    pub weight_ns: Option<u64>,
    pub count: u32,
    pub state: SampleState,
}

impl RawSample {
    pub fn of(stack: StackIndex) -> Self {
        Self { stack, weight_ns: None, count: 1, state: SampleState::Running }
    }

    pub fn marked(stack: StackIndex, weight: Option<WeightMark>) -> Self {
        let Some(weight) = weight else { return Self::of(stack) };
        Self { stack, weight_ns: Some(weight.ns), count: weight.count, state: weight.state() }
    }
}

/// A begin or an end.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct BeginOrEnd<'a> {
    /// It is a span of no length.
    #[serde(borrow)]
    pub(super) item: Item<'a>,
    pub(super) is_begin: bool,
    /// An end closes only a begin with the same key.
    pub(super) key: u64,
    /// An end without a name closes a begin of any name.
    pub(super) name_hash: Option<u64>,
}

/// Items that fit in memory.
pub(crate) type Items = MemoryBatch<3>;

impl Item<'_> {
    fn duration_ns(&self) -> u64 {
        if let ItemContent::Event(body) = self.content { body.duration_ns() } else { 0 }
    }

    pub fn end_ns(&self) -> Option<i64> {
        Some(self.start_ns?.saturating_add_unsigned(self.duration_ns()))
    }

    /// A span comes before all that is inside it, and a flow's point after what it may bind to.
    #[inline]
    fn sort_key(&self) -> [u64; 3] {
        let rank: u64 = match self.content {
            ItemContent::Event(Body::Span(_)) => 0,
            ItemContent::Event(Body::FlowPoint(_)) => 2,
            _ => 1,
        };
        [self.start_ns.map_or(0, time_key), !self.duration_ns(), rank << 62 | self.order]
    }

    #[inline]
    pub(super) fn add_to_sorter(&self, sorter: &mut Sorter<3>) {
        sorter.push(self.sort_key(), self);
    }

    pub fn add_to(&self, items: &mut Items) {
        items.push(self.sort_key(), self);
    }
}

/// An unsigned number that sorts as the time does.
pub(super) fn time_key(ns: i64) -> u64 {
    ns.cast_unsigned() ^ 1 << 63
}
