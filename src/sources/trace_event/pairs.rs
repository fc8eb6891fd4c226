//! Joins each begin to its end. They must come in order of time.

use foldhash::HashMap;

use crate::{
    event::args::{Arg, Args, Encode},
    sources::feed::{Item, Items, Kind},
};

const MAX_OPEN_BYTES: usize = 64 << 20;
/// How far down an end looks for a begin of its own name.
const SEARCH_DEPTH: usize = 256;

type OwnedItem = (Item, Vec<u64>);

#[derive(Default)]
pub(super) struct Pairs {
    /// By thread, or by async id.
    open: HashMap<(u32, u64), Vec<OwnedItem>>,
    open_bytes: usize,
    /// Ends that had no begin.
    pub strays: u64,
    /// Ends that closed a span of another name.
    pub misnamed: u64,
}

impl Pairs {
    /// Takes a begin or an end, and gives `emit` whatever that finishes.
    pub fn add(&mut self, item: Item, args: &[u64], mut emit: impl FnMut(Item, &[u64])) {
        let key = (if item.group == 0 { item.thread } else { u32::MAX }, item.parent);
        if item.kind == Kind::Begin {
            if self.open_bytes >= MAX_OPEN_BYTES {
                self.give_up_older_half(item.start_ns, emit);
            }
            self.open_bytes += size(args);
            return self
                .open
                .entry(key)
                .or_insert_with(|| Vec::with_capacity(1))
                .push((item, args.to_vec()));
        }
        let Some((begin, begin_args)) = self.take_begin(key, &item) else {
            self.strays += 1;
            if Args(args).all(true).any(|arg| matches!(arg, Arg::Verbatim(_))) {
                emit(Item { kind: Kind::Opaque, ..item }, args);
            }
            return;
        };
        self.misnamed += u64::from(item.id != 0 && item.id != begin.id);
        emit(span(Kind::Span, begin, item.start_ns), &merge(begin_args, args));
    }

    /// On a thread any end closes the innermost span, if none has its name.
    fn take_begin(&mut self, key: (u32, u64), end: &Item) -> Option<OwnedItem> {
        let stack = self.open.get_mut(&key)?;
        let candidates = stack.iter().map(|(begin, _)| begin).enumerate().rev().take(SEARCH_DEPTH);
        let (at, _) = candidates
            .filter(|(_, begin)| end.group == 0 || end.id == 0 || begin.id == end.id)
            .max_by_key(|&(at, begin)| {
                (end.id != 0 && begin.id == end.id, begin.thread == end.thread, at)
            })?;
        let begin = stack.remove(at);
        if stack.is_empty() {
            self.open.remove(&key);
        }
        self.open_bytes -= size(&begin.1);
        Some(begin)
    }

    /// With so many open, the oldest most likely never end.
    fn give_up_older_half(&mut self, now_ns: i64, mut emit: impl FnMut(Item, &[u64])) {
        let mut orders = Vec::from_iter(self.open.values().flatten().map(|(begin, _)| begin.order));
        let middle = orders.len() / 2;
        let last = *orders.select_nth_unstable(middle).1;
        self.open.retain(|_, stack| {
            for (begin, args) in stack.extract_if(.., |(begin, _)| begin.order <= last) {
                self.open_bytes -= size(&args);
                emit(span(Kind::UnfinishedSpan, begin, now_ns), &args);
            }
            !stack.is_empty()
        });
    }

    /// The spans that are open, as if they ended then.
    pub fn unfinished(&self, end_ns: i64) -> Items {
        let mut items = Items::default();
        for (begin, args) in self.open.values().flatten() {
            items.push(&span(Kind::UnfinishedSpan, *begin, end_ns), args);
        }
        items
    }
}

fn span(kind: Kind, begin: Item, end_ns: i64) -> Item {
    let duration_ns = end_ns.saturating_sub(begin.start_ns).max(0) as u64;
    Item { kind, duration_ns, id: begin.group, parent: begin.group, ..begin }
}

fn size(args: &[u64]) -> usize {
    4 * size_of::<Item>() + size_of_val(args)
}

/// The end's arguments replace the begin's of the same key.
fn merge(begin: Vec<u64>, end: &[u64]) -> Vec<u64> {
    if end.is_empty() {
        return begin;
    }
    let added = || Args(end).all(true).filter(|it| matches!(it, Arg::Field(..) | Arg::Verbatim(_)));
    let is_replaced = |arg: &Arg| {
        let mut added = added().take(SEARCH_DEPTH);
        added.any(|new| matches!((arg, new), (Arg::Field(a, _), Arg::Field(b, _)) if *a == b))
    };
    let mut merged = Vec::new();
    let kept = Args(&begin).all(true).filter(|arg| !is_replaced(arg));
    kept.chain(added()).for_each(|arg| arg.append_to(&mut merged));
    merged
}
