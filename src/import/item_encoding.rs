//! How an item is serialised.
//!
//! Most items are plain spans. Copying a few whole words for one of those takes a fraction of the
//! time that it takes to write each of an item's members.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use super::{
    item::{Item, ItemContent},
    names::ThreadIndex,
};
use crate::{
    event::packed,
    model::{Body, ImportedAnnotations, SpanBody, Track},
};

#[derive(Serialize, Deserialize)]
enum SerialisedItem<'a> {
    /// A finished span on a thread, which carries nothing but its arguments.
    PlainSpan {
        /// The bytes of a [`SpanWords`].
        #[serde(serialize_with = "packed::serialise_bytes")]
        words: &'a [u8],
        #[serde(serialize_with = "packed::serialise_bytes")]
        fields: &'a [u8],
    },
    Other(#[serde(borrow, with = "Item")] Item<'a>),
}

/// A plain span's start, its duration, its order, and a word with its thread in the high half and
/// its site in the low half.
type SpanWords = [u64; 4];

impl Item<'_> {
    #[inline]
    fn plain_span_words(&self) -> Option<SpanWords> {
        let ItemContent::Event(Body::Span(span)) = &self.content else { return None };
        let is_plain = *span == SpanBody::lasting(span.duration_ns)
            && self.track == Track::Thread
            && self.annotations.has_only_fields()
            && self.flows.is_empty();
        let thread_and_site = u64::from(self.thread.0) << 32 | u64::from(self.site);
        is_plain.then_some([
            self.start_ns?.cast_unsigned(),
            span.duration_ns,
            self.order,
            thread_and_site,
        ])
    }
}

impl Serialize for Item<'_> {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.plain_span_words() {
            Some(words) => {
                let words = bytemuck::bytes_of(words);
                SerialisedItem::PlainSpan { words, fields: self.annotations.fields }
                    .serialize(serializer)
            }
            None => SerialisedItem::Other(self.clone()).serialize(serializer),
        }
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Item<'a> {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (words, fields) = match SerialisedItem::deserialize(deserializer)? {
            SerialisedItem::PlainSpan { words, fields } => (words, fields),
            SerialisedItem::Other(item) => return Ok(item),
        };
        let words: SpanWords = bytemuck::try_pod_read_unaligned(words).map_err(D::Error::custom)?;
        let [start_ns, duration_ns, order, thread_and_site] = words;
        Ok(Self {
            thread: ThreadIndex((thread_and_site >> 32) as u32),
            site: thread_and_site as u32,
            track: Track::Thread,
            start_ns: Some(start_ns.cast_signed()),
            order,
            content: ItemContent::Event(Body::Span(SpanBody::lasting(duration_ns))),
            annotations: ImportedAnnotations::of_fields(fields),
            flows: Vec::new(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Binding, FlowPoint, FlowStep, SpanId, ThreadTime};

    #[test]
    fn whatever_sets_an_item_apart_from_a_plain_span_is_kept() {
        fn span<'a>(item: &'a mut Item) -> &'a mut SpanBody {
            let ItemContent::Event(Body::Span(span)) = &mut item.content else { unreachable!() };
            span
        }
        const FLOW: FlowPoint = FlowPoint { flow: 1, step: FlowStep::End, binding: Binding::Next };
        const THREAD_TIME: ThreadTime = ThreadTime { start_ns: 1, duration_ns: None };
        let changes: [fn(&mut Item); _] = [
            |_| {},
            |item| item.start_ns = None,
            |item| item.track = Track::Async(None),
            |item| item.content = ItemContent::Event(Body::INSTANT),
            |item| item.flows.push(FLOW),
            |item| item.annotations.name = Some(""),
            |item| item.annotations.thread_time = Some(THREAD_TIME),
            |item| item.annotations.json_members = r#""cname":"bad""#,
            |item| item.annotations.json_original = Some(""),
            |item| span(item).id = Some(SpanId::next()),
            |item| span(item).parent = Some(SpanId::next()),
            |item| span(item).is_poll = true,
            |item| span(item).is_unfinished = true,
        ];
        for change in changes {
            let mut item = Item {
                thread: ThreadIndex(u32::MAX - 1),
                site: u32::MAX,
                track: Track::Thread,
                start_ns: Some(-5),
                order: 3,
                content: ItemContent::Event(Body::Span(SpanBody::lasting(7))),
                annotations: ImportedAnnotations::of_fields(&[1, 2, 3]),
                flows: Vec::new(),
            };
            change(&mut item);
            let bytes = postcard::to_allocvec(&item).unwrap();
            let decoded: Item = postcard::from_bytes(&bytes).unwrap();
            assert_eq!(format!("{decoded:?}"), format!("{item:?}"));
        }
    }
}
