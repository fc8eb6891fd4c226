//! Where whole events wait until their input has ended.

use super::{
    item::{Item, ItemContent},
    names::ThreadIndex,
};
use crate::{
    bounded::Sorter,
    model::{Body, ImportedAnnotations, Track},
    table::{NewRow, RowKind, Rows},
};

#[derive(Default)]
pub(super) struct Store {
    pub items: Sorter<3>,
    /// Set if the events are only wanted for a table. Spans then go straight into its rows, with
    /// starts that are signed until the last input has ended.
    pub rows: Option<Rows>,
    /// How many points of flows the rows have dropped.
    pub flow_count: u64,
}

impl Store {
    #[inline(always)]
    pub fn add(&mut self, item: &Item) {
        let (
            Some(rows),
            ItemContent::Event(Body::Span(span)),
            Some(start_ns),
            Track::Thread | Track::Async(_),
        ) = (&mut self.rows, &item.content, item.start_ns, item.track)
        else {
            return item.add_to_sorter(&mut self.items);
        };
        self.flow_count += item.flows.len() as u64;
        rows.push(&NewRow {
            kind: if span.is_poll { RowKind::POLL } else { RowKind::SPAN },
            site: item.site,
            thread: item.thread.0,
            order: item.order as u32,
            track: item.track,
            start_ns: start_ns.cast_unsigned(),
            span: *span,
            own_name: item.annotations.name,
            payload: item.annotations.fields,
        });
    }

    /// Makes items again of the rows from this index on, for a step that needs all events in order.
    pub fn move_rows_to_items(&mut self, first: usize) {
        let Some(rows) = &mut self.rows else { return };
        rows.drain(first, |row| {
            let fields = ImportedAnnotations::of_fields(row.payload);
            let item = Item {
                thread: ThreadIndex(row.thread),
                site: row.site,
                track: row.track,
                start_ns: Some(row.start_ns.cast_signed()),
                order: row.order.into(),
                content: ItemContent::Event(Body::Span(row.span)),
                annotations: ImportedAnnotations { name: row.own_name, ..fields },
                flows: Vec::new(),
            };
            item.add_to_sorter(&mut self.items);
        });
    }

    pub fn row_count(&self) -> usize {
        self.rows.as_ref().map_or(0, |rows| rows.all().len())
    }

    /// Moves the rows from this index on in time.
    pub fn shift_rows(&mut self, first: usize, shift: impl Fn(i64) -> i64) {
        for row in self.rows.iter_mut().flat_map(|rows| &mut rows.all_mut()[first..]) {
            row.start_ns = shift(row.start_ns.cast_signed()).cast_unsigned();
        }
    }
}
