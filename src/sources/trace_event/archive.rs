//! Whole traces, which are read to their end and sorted before any of them is laid out.

use std::{
    io::{self, Read},
    ops::Range,
};

use super::{
    input,
    members::{self, Json},
    pairs::Pairs,
    reader::{Origin, Reader},
    tally::Tally,
};
use crate::{
    event::args::{Arg, Args, Encode},
    sources::feed::{BATCH_BYTES, Definitions, Item, Items, Kind, Names, Pids, Sorter},
};

/// Where a trace that starts below zero is moved to. Viewers ignore a time of zero.
const SHIFTED_START_NS: i64 = 1000;

pub(crate) struct Archive {
    names: Names,
    origin: Origin,
    scope: u64,
    count: u64,
    /// Begins and ends.
    halves: Sorter,
    wholes: Sorter,
    time_ns: Option<Range<i64>>,
}

/// All of an archive's items, paired.
pub(crate) struct Sorted {
    pub definitions: Definitions,
    pub time_ns: Range<u64>,
    pub notices: Vec<String>,
    /// The spans of which only the end is known.
    pub lost: u64,
    shift_ns: i64,
    items: Sorter,
}

impl Archive {
    pub fn new(origin: Origin) -> Self {
        let (names, halves, wholes) =
            (Names::new(Pids::default(), ""), Sorter::default(), Sorter::default());
        Self { names, origin, scope: 0, count: 0, halves, wholes, time_ns: None }
    }

    /// What is read from now on has processes and ids of its own.
    pub fn begin_trace(&mut self, name: &str) {
        self.names.change_origin(name);
        self.scope += 1;
    }

    pub fn read(&mut self, input: impl Read) -> Result<Tally, String> {
        let Self { names, origin, scope, count, halves, wholes, time_ns } = self;
        let mut reader = Reader { names, origin: *origin, scope: *scope, count };
        let outcome = reader.read(input::open(input)?, &mut |item, args| {
            if item.start_ns != Item::TIMELESS {
                let time = time_ns.get_or_insert(item.start_ns..item.end_ns());
                *time = time.start.min(item.start_ns)..time.end.max(item.end_ns());
            }
            let is_half = matches!(item.kind, Kind::Begin | Kind::End);
            if is_half { halves.push(item, args) } else { wholes.push(item, args) }
        });
        outcome.map_err(|error| error.to_string())?
    }

    pub fn sort(mut self) -> io::Result<Sorted> {
        let (mut pairs, mut items, time_ns) =
            (Pairs::default(), self.wholes, self.time_ns.unwrap_or(0..0));
        let (mut paired, mut unfinished) = (Items::default(), 0);
        let mut keep = |paired: &mut Items| {
            let outcome = paired.iter().try_for_each(|(item, args)| {
                unfinished += u64::from(item.kind == Kind::UnfinishedSpan);
                items.push(&item, args)
            });
            paired.clear();
            outcome
        };
        self.halves.drain(|item, args| {
            pairs.add(item, args, |item, args| paired.push(&item, args));
            keep(&mut paired)
        })?;
        keep(&mut pairs.unfinished(time_ns.end))?;

        let shift_ns = if time_ns.start < 0 { SHIFTED_START_NS - time_ns.start } else { 0 };
        let counts = [
            (unfinished, "Spans that never end, and are marked unfinished"),
            (pairs.strays, "Ends that have no begin, and are left out"),
            (pairs.misnamed, "Ends that closed a span of another name"),
        ];
        let counts = counts.iter().filter(|(count, _)| *count > 0);
        let mut notices = Vec::from_iter(counts.map(|(count, what)| format!("{what}: {count}")));
        if shift_ns > 0 {
            let shift = members::microseconds(shift_ns);
            notices.push(format!("Times began below zero, so all are {shift} µs later"));
        }
        Ok(Sorted {
            definitions: self.names.take_new(),
            time_ns: (time_ns.start + shift_ns) as u64..(time_ns.end + shift_ns) as u64,
            notices,
            lost: pairs.strays,
            shift_ns,
            items,
        })
    }
}

impl Sorted {
    /// As [`Items::bytes`] counts them.
    pub fn bytes(&self) -> u64 {
        self.items.bytes()
    }

    pub fn in_batches(self, mut take: impl FnMut(Items) -> io::Result<()>) -> io::Result<()> {
        let mut batch = Items::default();
        self.items.drain(|mut item, args| {
            let is_moved = self.shift_ns != 0 && item.start_ns != Item::TIMELESS;
            item.start_ns += if is_moved { self.shift_ns } else { 0 };
            match item.kind {
                Kind::Opaque if is_moved => batch.push(&item, &retimed(args, item.start_ns)),
                _ => batch.push(&item, args),
            }
            if batch.bytes() >= BATCH_BYTES { take(std::mem::take(&mut batch)) } else { Ok(()) }
        })?;
        take(batch)
    }
}

fn retimed(args: &[u64], ns: i64) -> Vec<u64> {
    let (mut retimed, change) = (Vec::new(), [("ts", members::microseconds(ns))]);
    for arg in Args(args).all(true) {
        match arg {
            Arg::Verbatim(json) => {
                Arg::Verbatim(&members::with_members(Json(json), &change)).append_to(&mut retimed);
            }
            other => other.append_to(&mut retimed),
        }
    }
    retimed
}
