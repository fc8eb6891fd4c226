//! A begin that is held back until the next begin or end has been read.
//!
//! If that is its own end, the two become a span at once. Otherwise they would be encoded, sorted and
//! decoded, which takes several times as long as reading them.

use super::{
    RawEvent,
    item::{BeginOrEnd, Item, ItemContent},
    store::Store,
};
use crate::model::{self, Body, ImportedAnnotations};

#[derive(Default)]
pub(super) struct LatestBegin {
    /// It lacks its arguments, which are in `fields`.
    begin: Option<BeginOrEnd<'static>>,
    fields: Vec<u8>,
}

impl LatestBegin {
    #[inline]
    pub fn is_held(&self) -> bool {
        self.begin.is_some()
    }

    /// Returns whether it could, which it can if the begin carries nothing but arguments.
    #[inline(always)]
    pub fn hold(&mut self, begin: &Item, key: u64, name_hash: Option<u64>) -> bool {
        let ItemContent::Event(Body::Span(span)) = begin.content else { return false };
        if !begin.annotations.has_only_fields() || !begin.flows.is_empty() {
            return false;
        }
        begin.annotations.fields.clone_into(&mut self.fields);
        let Item { thread, site, track, start_ns, order, .. } = *begin;
        let (content, annotations) =
            (ItemContent::Event(Body::Span(span)), ImportedAnnotations::default());
        let item =
            Item { thread, site, track, start_ns, order, content, annotations, flows: Vec::new() };
        self.begin = Some(BeginOrEnd { item, is_begin: true, key, name_hash });
        true
    }

    /// Returns whether this is the end of the held begin. Their span has then been added to `store`.
    #[inline]
    pub fn close(&mut self, end: &RawEvent, key: u64, store: &mut Store) -> bool {
        let Some(BeginOrEnd { item: begin, key: own_key, name_hash, .. }) = &self.begin else {
            return false;
        };
        let (Some(start_ns), Some(end_ns), ItemContent::Event(Body::Span(mut span))) =
            (begin.start_ns, end.ns, begin.content)
        else {
            return false;
        };
        let adds_nothing = end.annotations.has_only_fields()
            && end.annotations.fields.is_empty()
            && end.flows.is_empty();
        let has_name = end.name.is_empty() || *name_hash == Some(model::hash(end.name));
        if key != *own_key || end_ns < start_ns || !adds_nothing || !has_name {
            return false;
        }
        span.duration_ns = end_ns.abs_diff(start_ns);
        let (content, annotations) =
            (ItemContent::Event(Body::Span(span)), ImportedAnnotations::of_fields(&self.fields));
        store.add(&Item { content, annotations, flows: Vec::new(), ..*begin });
        self.begin = None;
        true
    }

    pub fn as_begin(&self) -> Option<BeginOrEnd<'_>> {
        let begin = self.begin.as_ref()?;
        let item = Item {
            annotations: ImportedAnnotations::of_fields(&self.fields),
            ..begin.item.clone()
        };
        Some(BeginOrEnd { item, ..*begin })
    }
}
