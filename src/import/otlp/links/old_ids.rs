//! Release 8e54237 made a span's id from OpenTelemetry's ids with another hash, and its files hold
//! those. A span's arguments give both its old id and its new one. Its children have only the old,
//! so they learn the new one from it.

use std::io;

use serde::{Deserialize, Serialize};

use super::{OtelSpan, reference};
use crate::{
    bounded::{Sorted, Sorter},
    import::item::{Item, ItemContent},
    model::{Body, Fields, OtelIds, SpanId},
};

/// The hash was that of foldhash 0.2.0 on a 64-bit, little-endian machine. That crate does not
/// promise to keep its values, so this is the arithmetic that they came to for these two ids.
pub(super) fn id_of(ids: OtelIds) -> SpanId {
    const START: u64 = 0x082e_fa98_ec4e_6c89;
    const FOR_BYTES: u64 = 0x3f84_d5b5_b547_0917;
    const FOR_LENGTHS: u64 = 0xc0ac_29b7_c97c_50dd;
    const FINISH: u64 = 0x243f_6a88_85a3_08d3;
    let mix = |left: u64, right: u64| {
        let product = u128::from(left) * u128::from(right);
        product as u64 ^ (product >> 64) as u64
    };
    let (trace, span) = (ids.trace.swap_bytes(), ids.span.swap_bytes());
    let of_trace = mix(START.rotate_right(16) ^ trace as u64, FOR_BYTES ^ (trace >> 64) as u64);
    let of_both = mix(of_trace.rotate_right(8) ^ span, FOR_BYTES ^ span);
    SpanId::global(mix(mix(of_both ^ 16, FOR_LENGTHS ^ 8), FINISH))
}

/// Entries are sorted by an old id, and its replacement comes before the items that refer to it.
#[derive(Serialize, Deserialize)]
enum OldIdEntry<'a> {
    Replacement(SpanId),
    Referrer(#[serde(borrow)] Item<'a>),
}

pub(super) fn replace(mut items: Sorted<3>) -> io::Result<Sorted<3>> {
    let mut mended = Sorter::default();
    let mut entries = Sorter::default();
    while let Some((_, mut item)) = items.next::<Item>()? {
        let own_ids = OtelSpan::of(&item).map(|span| span.ids);
        for ids in own_ids.into_iter().chain(traceparent(&item)) {
            entries.push([id_of(ids).get(), 0], &OldIdEntry::Replacement(ids.span_id()));
        }
        if let (Some(ids), ItemContent::Event(Body::Span(span))) = (own_ids, &mut item.content)
            && span.id == Some(id_of(ids))
        {
            span.id = Some(ids.span_id());
        }
        match reference(&mut item).copied() {
            Some(id) => entries.push([id.get(), 1], &OldIdEntry::Referrer(item)),
            None => item.add_to_sorter(&mut mended),
        }
    }
    drop(items);

    let mut entries = entries.finish()?;
    let mut latest = None;
    while let Some(([old_id, _], entry)) = entries.next()? {
        match entry {
            OldIdEntry::Replacement(new_id) => latest = Some((old_id, new_id)),
            OldIdEntry::Referrer(mut item) => {
                if let (Some((replaced, new_id)), Some(id)) = (latest, reference(&mut item))
                    && replaced == old_id
                {
                    *id = new_id;
                }
                item.add_to_sorter(&mut mended);
            }
        }
    }
    mended.finish()
}

fn traceparent(item: &Item) -> Option<OtelIds> {
    OtelIds::of_traceparent(Fields::find(item.annotations.fields, "traceparent")?.as_str()?)
}
