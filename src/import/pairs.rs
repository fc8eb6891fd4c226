//! Joins each begin to its end. They must come in order of time, or with each end after its begin
//! and before the next begin on its track.

use std::mem;

use foldhash::HashMap;

use super::{
    item::{BeginOrEnd, Item, ItemContent},
    names::ThreadIndex,
};
use crate::{
    bounded::{Permit, Quota},
    event::packed,
    model::{Body, Fields, ImportedAnnotations, ThreadTime},
};

const MAX_FILE_OPEN_SPANS: usize = 1 << 18;
const MAX_FILE_OPEN_BYTES: usize = 64 << 20;
/// About what an open span takes, beside its begin.
const OPEN_SPAN_BYTES: usize = 128;
/// How far down an end looks for a begin of its own name.
const SEARCH_DEPTH: usize = 256;
/// How many of an end's arguments may replace the begin's.
const MAX_REPLACING_FIELDS: usize = 256;

struct UnpairedBegin {
    name_hash: Option<u64>,
    thread: ThreadIndex,
    order: u64,
    /// An encoded [`Item`].
    begin: Box<[u8]>,
}

pub(crate) struct Pairs {
    /// By [`BeginOrEnd::key`], with the innermost last.
    open: HashMap<u64, Vec<UnpairedBegin>>,
    /// The one key whose list may be empty. It is kept since the next begin most often has it.
    emptied_key: Option<u64>,
    open_count: usize,
    max_open_count: usize,
    memory: Permit,
    scratch: Vec<u8>,
    /// How many ends closed nothing.
    pub strays: u64,
    /// How many spans were taken to be unfinished because too many were open.
    pub given_up: u64,
    /// How many of those may yet have their ends, which are then no strays.
    awaited_ends: u64,
}

/// For a file.
impl Default for Pairs {
    fn default() -> Self {
        let bytes = MAX_FILE_OPEN_BYTES + MAX_FILE_OPEN_SPANS * OPEN_SPAN_BYTES;
        Self::new(MAX_FILE_OPEN_SPANS, &Quota::new(bytes, ""))
    }
}

impl UnpairedBegin {
    fn bytes(&self) -> usize {
        OPEN_SPAN_BYTES + self.begin.len()
    }
}

impl Pairs {
    pub const GIVEN_UP_NOTICE: &str = "Too many spans were open at once, so the oldest were cut \
        short. They are marked unfinished, and their times are lower bounds";

    pub fn new(max_open_count: usize, table_bytes: &Quota) -> Self {
        Self {
            open: HashMap::default(),
            emptied_key: None,
            open_count: 0,
            max_open_count,
            memory: table_bytes.empty_permit(),
            scratch: Vec::new(),
            strays: 0,
            given_up: 0,
            awaited_ends: 0,
        }
    }

    /// Forgets the spans that are open.
    pub fn clear(&mut self) {
        let open = mem::take(&mut self.open);
        self.memory.shrink(open.values().flatten().map(UnpairedBegin::bytes).sum());
        self.open_count = 0;
        self.awaited_ends = 0;
    }

    /// Gives `emit` whatever this begin or end finishes.
    pub(super) fn add(&mut self, event: BeginOrEnd, emit: &mut impl FnMut(Item)) {
        if event.is_begin {
            return self.open(event, emit);
        }
        match self.take_begin(&event) {
            Some(open) => close(&open, &event.item, emit),
            None => {
                match self.awaited_ends {
                    0 => self.strays += 1,
                    _ => self.awaited_ends -= 1,
                }
                if event.item.annotations.json_original.is_some() {
                    emit(Item { content: ItemContent::Event(Body::OriginalOnly), ..event.item });
                }
            }
        }
    }

    fn open(
        &mut self,
        BeginOrEnd { item, key, name_hash, .. }: BeginOrEnd,
        emit: &mut impl FnMut(Item),
    ) {
        let now_ns = item.start_ns.unwrap_or(0);
        self.scratch.clear();
        packed::append(&item, &mut self.scratch);
        let begin = Box::<[u8]>::from(&self.scratch[..]);
        let open = UnpairedBegin { name_hash, thread: item.thread, order: item.order, begin };
        while self.open_count >= self.max_open_count || self.memory.grow(open.bytes()).is_err() {
            if self.open_count == 0 {
                self.given_up += 1;
                self.awaited_ends += 1;
                return cut_off(&open, now_ns, emit);
            }
            self.give_up_older_half(now_ns, emit);
        }
        self.open_count += 1;
        self.open.entry(key).or_insert_with(|| Vec::with_capacity(1)).push(open);
    }

    /// An end closes the innermost span. One with a name closes only a span of that name, and
    /// prefers one that began on its own thread.
    fn take_begin(&mut self, end: &BeginOrEnd) -> Option<UnpairedBegin> {
        let stack = self.open.get_mut(&end.key)?;
        let is_match =
            |open: &UnpairedBegin| end.name_hash.is_none() || open.name_hash == end.name_hash;
        let searched = stack.iter().enumerate().rev().take(SEARCH_DEPTH);
        let mut matches = searched.filter(|(_, open)| is_match(open));
        let innermost = matches.clone().next()?;
        let (at, _) = matches
            .find(|(_, open)| end.name_hash.is_none() || open.thread == end.item.thread)
            .unwrap_or(innermost);
        let open = stack.remove(at);
        if stack.is_empty() {
            self.keep_emptied(end.key);
        }
        self.open_count -= 1;
        self.memory.shrink(open.bytes());
        Some(open)
    }

    fn keep_emptied(&mut self, key: u64) {
        if let Some(earlier_key) = self.emptied_key.replace(key)
            && earlier_key != key
            && self.open.get(&earlier_key).is_some_and(Vec::is_empty)
        {
            self.open.remove(&earlier_key);
        }
    }

    /// With so many open, the oldest most likely never end.
    fn give_up_older_half(&mut self, now_ns: i64, emit: &mut impl FnMut(Item)) {
        let mut orders: Vec<_> = self.open.values().flatten().map(|open| open.order).collect();
        let middle = orders.len() / 2;
        let last_order = *orders.select_nth_unstable(middle).1;
        self.open.retain(|_, stack| {
            for open in stack.extract_if(.., |open| open.order <= last_order) {
                self.open_count -= 1;
                self.memory.shrink(open.bytes());
                self.given_up += 1;
                self.awaited_ends += 1;
                cut_off(&open, now_ns, emit);
            }
            !stack.is_empty()
        });
    }

    pub(super) fn open_count(&self) -> usize {
        self.open_count
    }

    /// Gives `emit` the spans that are open, as if they were cut off at that time.
    pub fn for_each_open(&self, end_ns: i64, mut emit: impl FnMut(Item)) {
        for open in self.open.values().flatten() {
            cut_off(open, end_ns, &mut emit);
        }
    }
}

/// The begin, lasting until `end_ns`.
fn until(open: &UnpairedBegin, end_ns: i64, is_cut_off: bool) -> Option<Item<'_>> {
    let mut item: Item = postcard::from_bytes(&open.begin).ok()?;
    if let ItemContent::Event(Body::Span(span)) = &mut item.content {
        span.duration_ns = end_ns.saturating_sub(item.start_ns?).max(0).cast_unsigned();
        span.is_unfinished |= is_cut_off;
    }
    Some(item)
}

fn cut_off(open: &UnpairedBegin, end_ns: i64, emit: &mut impl FnMut(Item)) {
    if let Some(item) = until(open, end_ns, true) {
        emit(item);
    }
}

fn close(open: &UnpairedBegin, end: &Item, emit: &mut impl FnMut(Item)) {
    let Some(mut item) = end.start_ns.and_then(|end_ns| until(open, end_ns, false)) else { return };
    let first = item.annotations;
    let last = end.annotations;
    let merged_fields = (!last.fields.is_empty()).then(|| merge_fields(first.fields, last.fields));
    let originals =
        first.json_original.zip(last.json_original).map(|(begin, end)| format!("{begin},\n{end}"));
    let thread_time = first.thread_time.map(|ThreadTime { start_ns, duration_ns }| {
        let until_end_ns = last.thread_time.and_then(|end| end.start_ns.checked_sub(start_ns));
        ThreadTime { start_ns, duration_ns: until_end_ns.or(duration_ns) }
    });
    item.flows.extend(&end.flows);
    let annotations = ImportedAnnotations {
        fields: merged_fields.as_ref().map_or(first.fields, Fields::encoded),
        json_original: originals.as_deref(),
        thread_time,
        ..first
    };
    emit(Item { annotations, ..item });
}

/// The end's arguments replace the begin's of the same key.
fn merge_fields(of_begin: &[u8], of_end: &[u8]) -> Fields {
    let end_keys: Vec<_> =
        Fields::decode(of_end).take(MAX_REPLACING_FIELDS).map(|(key, _)| key).collect();
    let kept = Fields::decode(of_begin).filter(|(key, _)| !end_keys.contains(key));
    let mut merged = Fields::default();
    for (key, value) in kept.chain(Fields::decode(of_end)) {
        merged.push(key, value);
    }
    merged
}
