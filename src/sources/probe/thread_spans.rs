//! Follows one ring's records: who is writing, and which spans are open.

use std::{ops::RangeInclusive, sync::Arc};

use super::{
    keyed_spans::KeyedSpans,
    late_args,
    shared_records::{Action, SharedRecords, SingleEntry},
    slice::Slice,
    thread_numbering::ThreadNumbering,
    timebase::Timebase,
};
use crate::{
    collector::{Epoch, Sink},
    event::{
        args::{Arg, Args},
        record::{Kind, Leaf, UntrustedRecord},
        site::SiteId,
    },
    model::{Body, SpanBody, StoredEvent, TID_LIMIT, Thread, ThreadId},
};

/// A probe keeps room for each open span's end, so even its largest ring allows fewer.
const MAX_DEPTH: usize = 1 << 18;
/// Larger allocations are not kept for the next span.
const REUSED_WORDS: usize = 64;
const MAX_NAME_BYTES: usize = 256;
/// Stands for a writer whose announcement was garbage.
const UNKNOWN_THREAD: ThreadId = ThreadId::Number(TID_LIMIT - 1);

pub(super) struct ThreadSpans {
    thread: Arc<Thread>,
    /// The number that the probe has for `thread`, if it has announced one.
    announced_tid: Option<u32>,
    numbering: ThreadNumbering,
    /// The stamp and the time of the latest record.
    last_ticks: u64,
    last_ns: u64,
    /// The first `depth` are open, outermost first. The rest keep their allocations for reuse.
    stack: Vec<StackedSpan>,
    depth: usize,
}

struct StackedSpan {
    position: u64,
    site: SiteId,
    start_ns: u64,
    has_ended: bool,
    epoch: Epoch,
    /// For an entry of a `tracing` span, whose arguments are kept with that span.
    key: Option<u64>,
    /// The key of the innermost entry that is this span or is around it.
    innermost_key: Option<u64>,
    args: Vec<u64>,
}

impl ThreadSpans {
    pub fn new(numbering: ThreadNumbering) -> Self {
        Self {
            thread: Thread::new(UNKNOWN_THREAD, ""),
            announced_tid: None,
            numbering,
            last_ticks: 0,
            last_ns: 0,
            stack: Vec::new(),
            depth: 0,
        }
    }

    /// Gives `None` for a record that no probe would write.
    #[inline(always)]
    pub fn apply(
        &mut self,
        record: &UntrustedRecord,
        position: u64,
        ns: u64,
        shared: &mut SharedRecords,
        sink: &mut Sink,
    ) -> Option<()> {
        self.advance(record.ticks, ns);
        let site = declared_site(record, sink);
        let [operand, parent] = record.operands;
        let args = record.args;
        match record.kind {
            Kind::Begin | Kind::Enter if self.depth == MAX_DEPTH => return None,
            Kind::Begin => self.begin(position, site?, None, args, sink),
            Kind::End => self.end_innermost(false, shared, sink),
            Kind::EndAt | Kind::UnwindAt => {
                self.end_at(operand, record.kind == Kind::UnwindAt, shared, sink)
            }
            Kind::AmendAt => {
                if let Some(at) = self.find(operand) {
                    let span = &mut self.stack[at];
                    late_args::merge(&mut span.args, args, span.site, sink);
                }
            }
            Kind::Instant if let Some(parent) = self.omitted_entry(sink) => {
                self.share(Action::InstantInEntry { parent, site: site? }, args, shared);
            }
            Kind::Instant => {
                let event =
                    StoredEvent::recorded(site?, &self.thread, self.last_ns, Body::INSTANT, args);
                sink.push(&event, sink.epoch());
            }
            Kind::Counter => self.share(Action::Counter(site?), args, shared),
            Kind::AsyncBegin | Kind::Create => {
                let is_async = record.kind == Kind::AsyncBegin;
                let open = Action::Open { key: operand, parent, site: site?, is_async };
                self.share(open, args, shared);
            }
            Kind::Enter => {
                let within = self.implied_key(sink);
                self.share(Action::Enter { key: operand, within }, &[], shared);
                self.begin(position, site?, Some(operand), &[], sink);
            }
            Kind::Amend => self.share(Action::Amend(operand), args, shared),
            Kind::Close | Kind::Unwind => {
                let is_unfinished = record.kind == Kind::Unwind;
                self.share(Action::Close { key: operand, is_unfinished }, &[], shared);
            }
            Kind::Thread => {
                let Arg::Name(name) = Args(args).next()? else { return None };
                self.announce(operand, &name[..name.floor_char_boundary(MAX_NAME_BYTES)])
                    .then_some(())?;
            }
            Kind::ThreadExit => {
                self.abandon(self.last_ns, shared, sink);
                self.thread = Thread::new(UNKNOWN_THREAD, "");
                self.announced_tid = None;
            }
        }
        Some(())
    }

    /// Takes the spans at the start of `words` that end straight after they begin, as most do,
    /// without the stack. Returns how many words that was.
    #[inline(never)]
    pub fn apply_leaves(
        &mut self,
        words: &[u64],
        due_ticks: RangeInclusive<u64>,
        timebase: &Timebase,
        sink: &mut Sink,
    ) -> usize {
        if self.omitted_entry(sink).is_some() {
            return 0;
        }
        let mut rest = words;
        let mut last_ns = self.last_ns;
        let sites = sink.sites().len();
        while let Some(leaf) = Leaf::parse(rest)
            && leaf.site.index() < sites
            && leaf.begin_ticks >= *due_ticks.start()
            && leaf.end_ticks <= *due_ticks.end()
        {
            let start_ns = timebase.to_ns(leaf.begin_ticks).max(last_ns + 1);
            last_ns = timebase.to_ns(leaf.end_ticks).max(start_ns + 1);
            let body = Body::Span(SpanBody::lasting(last_ns - start_ns));
            let event = |args| StoredEvent::recorded(leaf.site, &self.thread, start_ns, body, args);
            // Twice, so that the compiler makes a short version for spans without arguments.
            match leaf.args {
                [] => sink.push(&event(&[]), sink.epoch()),
                args => sink.push(&event(args), sink.epoch()),
            };
            rest = leaf.rest;
        }
        self.last_ns = last_ns;
        words.len() - rest.len()
    }

    /// The same shortcut for a `tracing` span, given the ticks of its four records.
    #[inline]
    pub fn apply_single_entry(
        &mut self,
        create: &UntrustedRecord,
        ticks: [u64; 4],
        timebase: &Timebase,
        shared: &mut SharedRecords,
        sink: &Sink,
    ) -> Option<()> {
        let site = declared_site(create, sink)?;
        let ns = ticks.map(|ticks| self.advance(ticks, timebase.to_ns(ticks)));
        let [key, parent] = create.operands;
        let single = SingleEntry { key, parent, within: self.implied_key(sink), site, ticks, ns };
        shared.push_single_entry(single, &self.thread, create.args);
        Some(())
    }

    /// A thread's times rise strictly, even on a coarse clock: that keeps nesting unambiguous.
    #[inline]
    fn advance(&mut self, ticks: u64, ns: u64) -> u64 {
        (self.last_ticks, self.last_ns) = (ticks, ns.max(self.last_ns + 1));
        self.last_ns
    }

    /// Returns whether `tid` could be a thread's.
    pub fn announce(&mut self, tid: u64, name: &str) -> bool {
        let Some(tid) = u32::try_from(tid).ok().filter(|tid| (1..TID_LIMIT).contains(tid)) else {
            return false;
        };
        if self.announced_tid.replace(tid) == Some(tid) {
            self.thread.label.set_name(name);
        } else {
            self.thread = Thread::new(self.numbering.id(tid), name);
        }
        true
    }

    #[inline(always)]
    fn begin(
        &mut self,
        position: u64,
        site: SiteId,
        key: Option<u64>,
        args: &[u64],
        sink: &mut Sink,
    ) {
        let args = sink.hold(site, args);
        let start_ns = self.last_ns;
        let epoch = sink.epoch();
        let innermost_key = key.or(self.innermost_key());
        match self.stack.get_mut(self.depth) {
            Some(span) => {
                span.position = position;
                span.site = site;
                span.start_ns = start_ns;
                span.has_ended = false;
                span.epoch = epoch;
                span.key = key;
                span.innermost_key = innermost_key;
                if !args.is_empty() {
                    span.args.extend_from_slice(args);
                }
            }
            None => {
                self.stack.push(StackedSpan {
                    position,
                    site,
                    start_ns,
                    has_ended: false,
                    epoch,
                    key,
                    innermost_key,
                    args: args.into(),
                });
            }
        }
        self.depth += 1;
    }

    /// Positions rise from the outermost span to the innermost.
    fn find(&self, position: u64) -> Option<usize> {
        let at = self.stack[..self.depth].binary_search_by_key(&position, |span| span.position);
        at.ok().filter(|&at| !self.stack[at].has_ended)
    }

    #[inline(always)]
    fn end_innermost(&mut self, is_unfinished: bool, shared: &mut SharedRecords, sink: &mut Sink) {
        let Some(depth) = self.depth.checked_sub(1) else { return };
        self.depth = depth;
        let slice = self.stack[depth].slice(self.last_ns, is_unfinished);
        let span = &self.stack[depth];
        match span.key {
            None if let Some(parent) = self.omitted_entry(sink) => {
                let action =
                    Action::SpanInEntry { parent, site: span.site, slice, epoch: span.epoch };
                self.share(action, &span.args, shared);
            }
            None => {
                let event = slice.event(slice.span(), span.site, &self.thread, &span.args);
                sink.push(&event, span.epoch);
            }
            Some(key) => self.share(Action::Exit { key, slice, crosses: false }, &[], shared),
        }
        self.stack[depth].give_up_args(sink);
        while let Some(gap) = self.depth.checked_sub(1).filter(|&top| self.stack[top].has_ended) {
            self.depth = gap;
        }
    }

    /// A span that ends before one that began inside it cannot nest on the thread, so it is
    /// given a lane instead.
    fn end_at(
        &mut self,
        position: u64,
        is_unfinished: bool,
        shared: &mut SharedRecords,
        sink: &mut Sink,
    ) {
        let Some(at) = self.find(position) else { return };
        if at + 1 == self.depth {
            return self.end_innermost(is_unfinished, shared, sink);
        }
        // It stays as a gap until the spans above it end, since closing up could take any time.
        self.stack[at].has_ended = true;
        let span = &self.stack[at];
        let slice = span.slice(self.last_ns, is_unfinished);
        let action = match span.key {
            Some(key) => Action::Exit { key, slice, crosses: true },
            None => Action::CrossingSpan { site: span.site, slice, epoch: span.epoch },
        };
        self.share(action, &span.args, shared);
        self.stack[at].give_up_args(sink);
    }

    #[inline(always)]
    fn innermost_key(&self) -> Option<u64> {
        self.stack[..self.depth].last()?.innermost_key
    }

    /// The key of the innermost open span, if that is an entry which a session may leave out as a poll.
    #[inline(always)]
    fn omitted_entry(&self, sink: &Sink) -> Option<u64> {
        self.omitted_entry_below(self.depth, sink)
    }

    #[inline(always)]
    fn omitted_entry_below(&self, depth: usize, sink: &Sink) -> Option<u64> {
        if sink.omits_polls() { self.stack[..depth].last()?.key } else { None }
    }

    /// The keyed span that nesting alone shows a new span to be within, in every session.
    #[inline(always)]
    fn implied_key(&self, sink: &Sink) -> Option<u64> {
        let key = self.innermost_key()?;
        self.omitted_entry(sink).is_none().then_some(key)
    }

    #[inline(always)]
    fn share(&self, action: Action, args: &[u64], shared: &mut SharedRecords) {
        shared.push(self.last_ticks, self.last_ns, &self.thread, action, args);
    }

    /// Ends all open spans as unfinished, because their own ends will never come.
    pub fn abandon(&mut self, now_ns: u64, shared: &mut SharedRecords, sink: &mut Sink) {
        while self.depth > 0 {
            self.last_ns = now_ns.max(self.last_ns + 1);
            self.end_innermost(true, shared, sink);
        }
    }

    pub fn report_open(&self, now_ns: u64, keyed: &mut KeyedSpans, sink: &mut Sink) {
        let ends = now_ns.max(self.last_ns) + 1..;
        let open =
            self.stack[..self.depth].iter().enumerate().rev().filter(|(_, span)| !span.has_ended);
        for ((depth, span), end_ns) in open.zip(ends) {
            let slice = span.slice(end_ns, true);
            if let Some(key) = span.key {
                keyed.report_open_entry(key, slice, &self.thread, sink);
                continue;
            }
            let parent = self.omitted_entry_below(depth, sink).and_then(|key| keyed.name(key));
            let named = SpanBody { parent, ..slice.span() };
            sink.push(&slice.event(named, span.site, &self.thread, &span.args), span.epoch);
        }
    }
}

impl StackedSpan {
    #[inline(always)]
    fn give_up_args(&mut self, sink: &mut Sink) {
        sink.let_go(self.args.len());
        self.args.clear();
        if self.args.capacity() > REUSED_WORDS {
            self.args = Vec::new();
        }
    }

    #[inline(always)]
    fn slice(&self, end_ns: u64, is_unfinished: bool) -> Slice {
        Slice { start_ns: self.start_ns, end_ns, is_unfinished }
    }
}

#[inline]
fn declared_site(record: &UntrustedRecord, sink: &Sink) -> Option<SiteId> {
    record.site.filter(|site| site.index() < sink.sites().len())
}
