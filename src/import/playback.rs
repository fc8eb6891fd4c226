//! Gives out an archive's trace, as parts or as a table.

use std::{io, mem, sync::Arc};

use foldhash::HashMap;

use super::{
    Resolver,
    item::{Item, ItemContent},
};
#[cfg(feature = "cli")]
use crate::table::{Table, TableBuilder};
use crate::{
    bounded::Sorted,
    event::site::Site,
    model::{
        Body, Chunk, EventOrder, MAX_CHUNK_WORDS, ProducerEvents, ProducerKind, SpanId, Trace,
    },
};

const PART_BYTES: usize = 512 << 10;

/// An archive's trace, a part at a time. There is at least one part.
pub(crate) struct Playback {
    pub sites: Arc<[Arc<Site>]>,
    /// Those of the notices that concern the last input's page loads.
    pub page_notices: Vec<String>,
    pub item_count: u64,
    pub played_count: u64,
    pub(super) items: Sorted<3>,
    /// By an event's number, the page's request that is its parent.
    pub(super) served_requests: HashMap<u32, SpanId>,
    pub(super) is_over: bool,
    pub(super) trace: Trace,
    pub(super) resolver: Resolver,
    pub(super) shift_ns: i64,
    pub(super) keeps_originals: bool,
}

#[cfg(feature = "cli")]
impl Playback {
    /// Goes back to the first part.
    pub fn rewind(&mut self) -> io::Result<()> {
        self.played_count = 0;
        self.is_over = false;
        self.trace.event_count = 0;
        self.resolver.forget_items();
        self.items.rewind()
    }

    /// From now on, a span that served a page's request names it as its parent.
    pub fn link_requests(&mut self) -> io::Result<()> {
        if self.trace.has_browser {
            let table = self.fill(TableBuilder::default())?;
            self.served_requests = table.served_requests;
            self.trace.notices = table.trace.notices;
        }
        Ok(())
    }

    pub(super) fn fill(&mut self, mut builder: TableBuilder) -> io::Result<Table> {
        self.rewind()?;
        while let Some(part) = self.next_part()? {
            builder.add(&part);
        }
        builder.finish()
    }
}

impl Playback {
    pub fn next_part(&mut self) -> io::Result<Option<Trace>> {
        if self.is_over {
            return Ok(None);
        }
        let mut chunks = Vec::new();
        let mut chunk = Chunk::default();
        let mut bytes = 0;
        while bytes < PART_BYTES {
            let Some((_, mut item)) = self.items.next::<Item>()? else {
                self.is_over = true;
                break;
            };
            self.played_count += 1;
            item.start_ns = item.start_ns.map(|ns| ns + self.shift_ns);
            if let ItemContent::Event(Body::Span(span)) = &mut item.content
                && let Some(&request) = self.served_requests.get(&(self.trace.event_count as u32))
            {
                span.parent = Some(request);
            }
            if !self.keeps_originals {
                item.annotations.json_original = None;
                if matches!(item.content, ItemContent::Event(Body::OriginalOnly)) {
                    continue;
                }
            }
            self.resolver.resolve(&item, |event| {
                if chunk.bytes() >= MAX_CHUNK_WORDS * size_of::<u64>() {
                    bytes += chunk.bytes();
                    chunks.push(mem::take(&mut chunk).seal());
                }
                chunk.push(event);
                self.trace.event_count += 1;
            });
        }
        chunks.push(chunk.seal());
        let producer = ProducerEvents {
            kind: ProducerKind::Imported(EventOrder::ByStart),
            sites: self.sites.clone(),
            chunks,
            ..ProducerEvents::default()
        };
        Ok(Some(Trace { producers: vec![producer], ..self.trace.clone() }))
    }
}
