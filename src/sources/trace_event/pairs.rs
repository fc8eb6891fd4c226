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
    /// Begins that there was no room to keep.
    pub overflows: u64,
}

impl Pairs {
    /// Takes a begin or an end. Returns the span that it completes, or whatever must be kept of it.
    pub fn add(&mut self, item: Item, args: &[u64]) -> Option<OwnedItem> {
        let key = (if item.group == 0 { item.thread } else { u32::MAX }, item.parent);
        if item.kind == Kind::Begin {
            if self.open_bytes < MAX_OPEN_BYTES {
                self.open_bytes += size(args);
                self.open.entry(key).or_default().push((item, args.to_vec()));
            } else {
                self.overflows += 1;
            }
            return None;
        }
        let Some(stack) = self.open.get_mut(&key) else {
            self.strays += 1;
            let is_verbatim = Args(args).all(true).any(|arg| matches!(arg, Arg::Verbatim(_)));
            return is_verbatim.then(|| (Item { kind: Kind::Opaque, ..item }, args.to_vec()));
        };
        let candidates = stack.iter().enumerate().rev().take(SEARCH_DEPTH);
        let likeness = |begin: &Item| (begin.site == item.site, begin.thread == item.thread);
        let best = candidates.max_by_key(|(depth, (begin, _))| (likeness(begin), *depth));
        let (begin, begin_args) = stack.remove(best?.0);
        if stack.is_empty() {
            self.open.remove(&key);
        }
        self.open_bytes -= size(&begin_args);
        let duration_ns = (item.start_ns - begin.start_ns).max(0) as u64;
        Some((Item { kind: Kind::Span, duration_ns, ..begin }, merge(begin_args, args)))
    }

    /// The spans that are open, as if they ended then.
    pub fn unfinished(&self, end_ns: i64) -> Items {
        let mut items = Items::default();
        for (begin, args) in self.open.values().flatten() {
            let duration_ns = end_ns.saturating_sub(begin.start_ns).max(0) as u64;
            let parent = if begin.group == 0 { 0 } else { begin.parent };
            items.push(&Item { kind: Kind::UnfinishedSpan, duration_ns, parent, ..*begin }, args);
        }
        items
    }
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
