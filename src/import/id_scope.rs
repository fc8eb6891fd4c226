//! Keeps the ids of one trace apart from those of another.

use std::hash::Hash;

use crate::model::{self, SpanId, WorkId};

/// The default is the scope of a lone file, in which the ids of marks stay as they are.
#[derive(Clone, Copy, Default)]
pub(super) struct IdScope(u64);

impl IdScope {
    pub fn unique() -> Self {
        Self(SpanId::next().get())
    }

    pub fn advance(&mut self) {
        self.0 += 1;
    }

    pub fn id(self, id: impl Hash) -> u64 {
        model::hash((self.0, id))
    }

    pub fn marked_span(self, id: u64) -> SpanId {
        let id = SpanId::from_bits(id);
        if self.0 == 0 { id } else { id.within(self.0) }
    }

    pub fn marked_work(self, id: u64) -> WorkId {
        WorkId::from_bits(if self.0 == 0 { id } else { self.id(id) })
    }
}
