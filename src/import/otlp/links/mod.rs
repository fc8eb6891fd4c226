//! Mends the links between OpenTelemetry's spans that can be mended only with every input at hand.
//!
//! Each kind of mending sorts the items by the id that they refer to, so that they meet the span
//! with that id in bounded memory. Few traces need either, and the others are only looked through.

mod old_ids;
mod shared_ids;

use std::io;

use crate::{
    bounded::Sorted,
    event::site::Site,
    import::item::{Item, ItemContent},
    model::{
        Binding, Body, Fields, FlowPoint, OTEL_CATEGORY, OTEL_KIND_KEY, OTEL_SPAN_ID_KEY,
        OTEL_TRACE_ID_KEY, OtelIds, SpanId,
    },
};

/// `merges_own_file` says that there are several inputs, and that cdp-trace wrote one of them.
pub(in crate::import) fn mend(
    mut items: Sorted<3>,
    sites: &[Site],
    merges_own_file: bool,
) -> io::Result<Sorted<3>> {
    if !sites.iter().any(|site| site.category == OTEL_CATEGORY) {
        return Ok(items);
    }
    // Even a file whose own ids are new may name a parent that it lacks by an old one.
    let mut may_have_old_ids = merges_own_file;
    let mut calls = shared_ids::Calls::default();
    while let Some((_, item)) = items.next::<Item>()? {
        if let Some(span) = OtelSpan::of(&item) {
            may_have_old_ids |= span.stored_id == old_ids::id_of(span.ids);
            calls.add(&span);
        }
    }
    items.rewind()?;
    if may_have_old_ids {
        items = old_ids::replace(items)?;
    }
    if calls.share_an_id()? {
        items = shared_ids::separate(items)?;
    }
    Ok(items)
}

/// What a span's arguments say of it, whether it comes from OTLP or from one of our files.
struct OtelSpan<'a> {
    stored_id: SpanId,
    ids: OtelIds,
    kind: Option<&'a str>,
}

impl<'a> OtelSpan<'a> {
    fn of(item: &Item<'a>) -> Option<Self> {
        let ItemContent::Event(Body::Span(span)) = item.content else { return None };
        let stored_id = span.id?;
        let (mut trace_id, mut span_id, mut kind) = (None, None, None);
        for (key, value) in Fields::decode(item.annotations.fields) {
            match key {
                OTEL_TRACE_ID_KEY => trace_id = value.as_str(),
                OTEL_SPAN_ID_KEY => span_id = value.as_str(),
                OTEL_KIND_KEY => kind = value.as_str(),
                _ => {}
            }
        }
        Some(Self { stored_id, ids: OtelIds::from_hex(trace_id?, span_id?)?, kind })
    }
}

/// The one span that an item names beside itself: its parent, or the end of its arrow.
fn reference<'a>(item: &'a mut Item) -> Option<&'a mut SpanId> {
    match &mut item.content {
        ItemContent::Event(Body::Span(span)) => span.parent.as_mut(),
        ItemContent::Event(Body::Instant { parent }) => parent.as_mut(),
        ItemContent::Event(Body::FlowPoint(FlowPoint { binding: Binding::Span(id), .. })) => {
            Some(id)
        }
        _ => None,
    }
}
