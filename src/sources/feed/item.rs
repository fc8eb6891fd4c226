//! Events that have been read, and not yet paired or laid out.

use std::cmp::Reverse;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Kind {
    #[default]
    Span,
    UnfinishedSpan,
    Begin,
    End,
    Instant,
    Counter,
    Opaque,
    /// The points of a flow. They bind to the span around them, or to the one named by `parent`.
    FlowStart,
    FlowStep,
    FlowEnd,
    /// It binds to the next span to begin.
    FlowEndAhead,
    /// One end of the arrow `id`, in the async span `parent`. The other may be in another feed.
    Link,
}

impl Kind {
    const ALL: [Self; 12] = {
        use Kind::*;
        [
            Span,
            UnfinishedSpan,
            Begin,
            End,
            Instant,
            Counter,
            Opaque,
            FlowStart,
            FlowStep,
            FlowEnd,
            FlowEndAhead,
            Link,
        ]
    };
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Item {
    pub kind: Kind,
    /// Indexes into what [`Names`](super::Names) has defined.
    pub thread: u32,
    pub site: u32,
    pub start_ns: i64,
    pub duration_ns: u64,
    /// Its place in its input, which breaks ties.
    pub order: u64,
    /// Shared by async events that belong together. Zero for those on a thread.
    pub group: u64,
    /// An async span nests directly in one whose `id` is its `parent`. For a begin or an end,
    /// `id` is the hash of its name, or zero.
    pub id: u64,
    pub parent: u64,
}

pub(super) type SortKey = (i64, Reverse<u64>, u8, u64);

impl Item {
    /// The time of an opaque event that has none.
    pub const TIMELESS: i64 = i64::MIN;
    pub(super) const WORDS: usize = 8;

    pub fn end_ns(&self) -> i64 {
        self.start_ns.saturating_add_unsigned(self.duration_ns)
    }

    /// A span comes before all that is inside it, and a flow after what it may bind to.
    pub(super) fn sort_key(&self) -> SortKey {
        let rank = match self.kind {
            Kind::Span | Kind::UnfinishedSpan => 0,
            Kind::Begin | Kind::End | Kind::Instant | Kind::Counter | Kind::Opaque => 1,
            _ => 2,
        };
        (self.start_ns, Reverse(self.duration_ns), rank, self.order)
    }

    pub(super) fn encode(&self, arg_words: usize) -> [u64; Self::WORDS] {
        let Self { kind, thread, site, start_ns, duration_ns, order, group, id, parent } = *self;
        let (head, place) =
            ((arg_words as u64) << 8 | kind as u64, u64::from(thread) << 32 | u64::from(site));
        [head, place, start_ns as u64, duration_ns, order, group, id, parent]
    }

    /// Returns it, and how many words of arguments follow.
    pub(super) fn decode(words: &[u64; Self::WORDS]) -> (Self, usize) {
        let [head, place, start, duration_ns, order, group, id, parent] = *words;
        let kind = Kind::ALL[head as u8 as usize % Kind::ALL.len()];
        let (thread, site, start_ns) = ((place >> 32) as u32, place as u32, start as i64);
        let item = Self { kind, thread, site, start_ns, duration_ns, order, group, id, parent };
        (item, (head >> 8) as usize)
    }
}

/// Items, each followed by its encoded arguments.
#[derive(Clone, Debug, Default)]
pub(crate) struct Items(Vec<u64>);

impl Items {
    pub fn push(&mut self, item: &Item, args: &[u64]) {
        self.0.extend(item.encode(args.len()));
        self.0.extend_from_slice(args);
    }

    pub fn append(&mut self, other: &Self) {
        self.0.extend_from_slice(&other.0);
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.0[..])
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    fn at(&self, offset: usize) -> Option<(Item, &[u64])> {
        let (head, rest) = self.0[offset..].split_first_chunk()?;
        let (item, arg_words) = Item::decode(head);
        Some((item, &rest[..arg_words]))
    }

    fn with_offsets(&self) -> impl Iterator<Item = (usize, Item, &[u64])> {
        let mut next = 0;
        std::iter::from_fn(move || {
            let (offset, (item, args)) = (next, self.at(next)?);
            next += Item::WORDS + args.len();
            Some((offset, item, args))
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = (Item, &[u64])> {
        self.with_offsets().map(|(_, item, args)| (item, args))
    }

    pub fn sorted(&self) -> impl Iterator<Item = (Item, &[u64])> {
        let mut index = Vec::from_iter(self.with_offsets().map(|(at, it, _)| (it.sort_key(), at)));
        index.sort_unstable();
        index.into_iter().filter_map(|(_, offset)| self.at(offset))
    }
}
