//! The rows of a table, and the details that few answers need.
//!
//! A row takes 40 bytes. Its details lie in an arena of 32-bit words, in this order, and each is there
//! only if the row's flags say so: its links, its own name, and its payload. The last two begin with
//! their length in bytes. A payload is a span's arguments, a sample, an allocation, or a counter's value and then any arguments.

use std::{cmp::Reverse, io};

use bytemuck::{Pod, Zeroable};

use crate::{
    bounded::Column,
    model::{Fields, SpanBody, SpanId, Track, Value, WorkId},
};

const IS_UNFINISHED: u16 = 1;
const IS_ASYNC: u16 = 1 << 1;
const HAS_LINKS: u16 = 1 << 2;
const HAS_OWN_NAME: u16 = 1 << 3;
const HAS_PAYLOAD: u16 = 1 << 4;
/// Most rows have none, and so their family need never be read.
const HAS_CHILDREN: u16 = 1 << 5;
const IS_AMID_SPANS: u16 = 1 << 6;
const LINK_WORDS: usize = 6;
/// The links are three numbers, and this stands for an absent one. Ids have only 53 bits.
const NO_LINK: u64 = u64::MAX;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Row {
    pub start_ns: u64,
    pub duration_ns: u64,
    pub site: u32,
    pub thread: u32,
    /// Its place among the events that it came with, which breaks ties.
    pub order: u32,
    pub(super) parent: OptionalIndex,
    /// Where its details begin.
    details: u32,
    pub kind: RowKind,
    flags: u16,
}

/// It is no enum, since a row must be valid whatever its bytes are.
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct RowKind(u16);

impl RowKind {
    pub const SPAN: Self = Self(0);
    /// Its parent is its future, and it has no children: what lies inside it is the future's.
    pub const POLL: Self = Self(1);
    pub const SAMPLE: Self = Self(2);
    pub const READING: Self = Self(3);
    /// Only panics, errors and the instants of async work are kept.
    pub const INSTANT: Self = Self(4);
    pub const ALLOCATION: Self = Self(5);
    /// How many blocks and bytes were allocated, by an exact count, directly inside its parent.
    pub const ALLOCATION_COUNT: Self = Self(6);

    #[inline]
    pub fn has_duration(self) -> bool {
        matches!(self, Self::SPAN | Self::POLL)
    }
}

/// The index of a row, or none. All zeros are none, as a new column is.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct OptionalIndex(u32);

impl OptionalIndex {
    #[inline]
    pub fn get(self) -> Option<usize> {
        (self.0 as usize).checked_sub(1)
    }
}

impl From<Option<usize>> for OptionalIndex {
    #[inline]
    fn from(index: Option<usize>) -> Self {
        Self(index.map_or(0, |index| index as u32 + 1))
    }
}

impl Row {
    #[inline]
    pub fn end_ns(&self) -> u64 {
        self.start_ns.saturating_add(self.duration_ns)
    }

    #[inline]
    pub fn parent(&self) -> Option<usize> {
        self.parent.get()
    }

    #[inline]
    pub fn is_span(&self) -> bool {
        self.kind == RowKind::SPAN
    }

    /// Whether its duration, or a reading's value, is only what had been seen when the trace ended.
    #[inline]
    pub fn is_unfinished(&self) -> bool {
        self.has(IS_UNFINISHED)
    }

    /// Whether it is work that no one thread does.
    #[inline]
    pub fn is_async(&self) -> bool {
        self.has(IS_ASYNC)
    }

    /// Whether it is a sample that belongs to one of several concurrent spans, and nothing says which.
    #[inline]
    pub fn is_amid_spans(&self) -> bool {
        self.has(IS_AMID_SPANS)
    }

    pub(super) fn note_amid_spans(&mut self) {
        self.flags |= IS_AMID_SPANS;
    }

    #[inline]
    pub fn has_children(&self) -> bool {
        self.has(HAS_CHILDREN)
    }

    /// A holder counts as having children too.
    #[inline]
    pub(super) fn note_child(&mut self) {
        self.flags |= HAS_CHILDREN;
    }

    /// The earliest end of a span that holds this one's start and nine tenths of its time.
    #[inline]
    pub fn least_enclosing_end_ns(&self) -> u64 {
        (self.end_ns() - self.duration_ns / 10).max(self.start_ns.saturating_add(1))
    }

    #[inline]
    fn has(&self, flag: u16) -> bool {
        self.flags & flag != 0
    }
}

/// A row with its details.
pub(crate) struct NewRow<'a> {
    pub kind: RowKind,
    pub site: u32,
    pub thread: u32,
    pub order: u32,
    pub track: Track,
    pub start_ns: u64,
    /// What is no span has at most a parent here.
    pub span: SpanBody,
    /// Set if its name is not its site's.
    pub own_name: Option<&'a str>,
    pub payload: &'a [u8],
}

/// All that ties a row to others, as its source gave it.
#[derive(Clone, Copy, Default)]
pub(super) struct Links {
    pub id: Option<SpanId>,
    pub parent: Option<SpanId>,
    pub work: Option<WorkId>,
}

#[derive(Default)]
pub(crate) struct Rows {
    rows: Column<Row>,
    details: Column<u32>,
    /// Once a row could not be added, no other is.
    error: Option<io::Error>,
}

impl Rows {
    #[inline]
    pub fn all(&self) -> &[Row] {
        &self.rows
    }

    #[inline]
    pub fn all_mut(&mut self) -> &mut [Row] {
        &mut self.rows
    }

    pub(super) fn detail_bytes(&self) -> usize {
        size_of_val(&*self.details)
    }

    /// If it fails, [`sort`](Self::sort) says so.
    #[inline]
    pub fn push(&mut self, row: &NewRow) {
        if self.error.is_none()
            && let Err(error) = self.try_push(row)
        {
            self.error = Some(error);
        }
    }

    #[inline]
    fn try_push(&mut self, new: &NewRow) -> io::Result<()> {
        let NewRow { kind, site, thread, order, start_ns, ref span, .. } = *new;
        if self.rows.len().max(self.details.len()) >= u32::MAX as usize {
            return Err(io::Error::other("it has over four billion spans, or 16 GB of arguments"));
        }
        let details = self.details.len() as u32;
        let mut flags = if span.is_unfinished { IS_UNFINISHED } else { 0 };
        let mut work = None;
        if let Track::Async(own_work) = new.track {
            flags |= IS_ASYNC;
            work = own_work;
        }
        if span.id.is_some() || span.parent.is_some() || work.is_some() {
            flags |= HAS_LINKS;
            let links =
                [span.id.map(SpanId::get), span.parent.map(SpanId::get), work.map(WorkId::get)];
            let links = links.map(|link| link.unwrap_or(NO_LINK));
            self.details.append(LINK_WORDS)?.copy_from_slice(bytemuck::cast_slice(&links));
        }
        if let Some(name) = new.own_name {
            flags |= HAS_OWN_NAME;
            self.push_bytes(name.as_bytes())?;
        }
        if !new.payload.is_empty() {
            flags |= HAS_PAYLOAD;
            self.push_bytes(new.payload)?;
        }
        let (duration_ns, parent) = (span.duration_ns, OptionalIndex::default());
        self.rows.push(Row {
            start_ns,
            duration_ns,
            site,
            thread,
            order,
            parent,
            details,
            kind,
            flags,
        })
    }

    #[inline]
    fn push_bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        let words = self.details.append(1 + bytes.len().div_ceil(4))?;
        words[0] = bytes.len() as u32;
        bytemuck::cast_slice_mut(&mut words[1..])[..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    /// Gives `take` the rows from this index on as they were pushed, and removes them.
    pub fn drain(&mut self, first: usize, mut take: impl FnMut(NewRow)) {
        for row in &self.rows[first..] {
            let Links { id, parent, work } = self.links(row);
            let Row { kind, site, thread, order, start_ns, duration_ns, .. } = *row;
            let (is_poll, is_unfinished) = (kind == RowKind::POLL, row.is_unfinished());
            let span = SpanBody { duration_ns, id, parent, is_poll, is_unfinished, lane: None };
            let track = if row.is_async() { Track::Async(work) } else { Track::Thread };
            let (own_name, payload) = (self.own_name(row), self.payload(row));
            take(NewRow { kind, site, thread, order, track, start_ns, span, own_name, payload });
        }
        if let Some(row) = self.rows.get(first) {
            self.details.truncate(row.details as usize);
        }
        self.rows.truncate(first);
    }

    /// Removes the rows at these indexes, which are in order.
    pub(super) fn remove(&mut self, indexes: &[u32]) {
        let mut removed = indexes.iter().peekable();
        let mut kept_count = 0;
        for index in 0..self.rows.len() {
            if removed.next_if(|&&next| next as usize == index).is_none() {
                self.rows[kept_count] = self.rows[index];
                kept_count += 1;
            }
        }
        self.rows.truncate(kept_count);
    }

    /// A span comes before all that lies inside it.
    pub(super) fn sort(&mut self) -> io::Result<()> {
        self.error.take().map_or(Ok(()), Err)?;
        self.rows.sort_unstable_by_key(|row| {
            (row.start_ns, Reverse(row.duration_ns), !row.kind.has_duration(), row.order)
        });
        Ok(())
    }

    #[inline]
    pub(super) fn links(&self, row: &Row) -> Links {
        if !row.has(HAS_LINKS) {
            return Links::default();
        }
        let words = &self.details[row.details as usize..][..LINK_WORDS];
        let links: [u64; 3] = bytemuck::pod_read_unaligned(bytemuck::cast_slice(words));
        let [id, parent, work] = links.map(|link| (link != NO_LINK).then_some(link));
        Links {
            id: id.map(SpanId::from_bits),
            parent: parent.map(SpanId::from_bits),
            work: work.map(WorkId::from_bits),
        }
    }

    #[inline]
    pub(super) fn own_name(&self, row: &Row) -> Option<&str> {
        let name = row.has(HAS_OWN_NAME).then(|| split_bytes(self.after_links(row)).0)?;
        str::from_utf8(name).ok()
    }

    #[inline]
    pub(super) fn payload(&self, row: &Row) -> &[u8] {
        if !row.has(HAS_PAYLOAD) {
            return &[];
        }
        let words = self.after_links(row);
        split_bytes(if row.has(HAS_OWN_NAME) { split_bytes(words).1 } else { words }).0
    }

    #[inline]
    pub(super) fn argument(&self, row: &Row, wanted: &str) -> Option<Value<'_>> {
        self.arguments(row).find_map(|(key, value)| (key == wanted).then_some(value))
    }

    #[inline]
    pub(super) fn arguments(&self, row: &Row) -> impl Iterator<Item = (&str, Value<'_>)> + use<'_> {
        Fields::decode(match row.kind {
            RowKind::SAMPLE | RowKind::ALLOCATION | RowKind::ALLOCATION_COUNT => &[],
            RowKind::READING => &self.payload(row)[size_of::<f64>()..],
            _ => self.payload(row),
        })
    }

    #[inline]
    fn after_links(&self, row: &Row) -> &[u32] {
        &self.details[row.details as usize + if row.has(HAS_LINKS) { LINK_WORDS } else { 0 }..]
    }
}

/// Gives the bytes that [`Rows::push_bytes`] added, and the words after them.
#[inline]
fn split_bytes(words: &[u32]) -> (&[u8], &[u32]) {
    let len = words[0] as usize;
    let (own, rest) = words[1..].split_at(len.div_ceil(4));
    (&bytemuck::cast_slice(own)[..len], rest)
}
