//! Finds each row's parent.
//!
//! That is the span that its source names. If it names none, it is the span that began last among
//! those on its track that hold its start and nine tenths of its time. A poll only stands in for its
//! future there.

use std::{cmp::Reverse, io, iter};

use foldhash::HashMap;

use super::{Role, Row, RowKind, Rows, TableSite, rows::OptionalIndex};
use crate::{
    bounded::Column,
    model::{SpanId, WorkId},
};

/// The rows must be sorted. `served_requests` has parents that replace the named ones, by index.
///
/// Returns, in order, each row that has a holder with that holder: for a poll the span or poll around it on
/// its thread, and for any other row the poll that it lies in. That is no parent, but loses self time as one does.
pub(super) fn find(
    rows: &mut Rows,
    sites: &[TableSite],
    served_requests: &HashMap<usize, SpanId>,
) -> io::Result<Column<[u32; 2]>> {
    let ids = SpanIds::of(rows)?;
    let mut holders = Column::default();
    let mut tracks = ParentsByTrack::default();
    let mut has_later_parent = false;
    for index in 0..rows.all().len() {
        let all = rows.all();
        let (row, links) = (&all[index], rows.links(&all[index]));
        // A counter is its process's. Not every format says which thread took a reading.
        if row.kind == RowKind::READING {
            continue;
        }
        // A client that traces itself has given its own span as the parent, and that is the better one.
        let has_named_parent = || links.parent.is_some_and(|id| ids.find(id, index).is_some());
        let is_test_request = |id: &SpanId| {
            ids.find(*id, index)
                .is_some_and(|it| sites[all[it].site as usize].role == Role::TestRequest)
        };
        let served =
            served_requests.get(&index).filter(|id| !(is_test_request(id) && has_named_parent()));
        let named_id = served.copied().or(links.parent);
        let is_poll = row.kind == RowKind::POLL;
        let is_implied = named_id.is_none() || is_poll;
        let enclosing = tracks.of(row, links.work).and_then(|track| track.add(index, row));
        let mut parent = if is_implied { enclosing } else { None };
        if let Some(outer) = parent {
            let is_in_poll = all[outer].kind == RowKind::POLL;
            if is_poll || is_in_poll {
                holders.push([index as u32, outer as u32])?;
            }
            if is_in_poll {
                parent = all[outer].parent();
            }
        }
        parent = named_id.and_then(|id| ids.find(id, index)).or(parent);
        if parent.is_some() {
            has_later_parent |= parent >= Some(index);
            rows.all_mut()[index].parent = parent.into();
        }
    }
    if has_later_parent {
        break_cycles(rows)?;
    }
    Ok(holders)
}

/// Each id with the index of its span, in order.
struct SpanIds(Column<[u64; 2]>);

impl SpanIds {
    fn of(rows: &Rows) -> io::Result<Self> {
        let mut ids = Column::default();
        for (index, row) in rows.all().iter().enumerate() {
            if let (RowKind::SPAN, Some(id)) = (row.kind, rows.links(row).id) {
                ids.push([id.get(), index as u64])?;
            }
        }
        ids.sort_unstable();
        Ok(Self(ids))
    }

    /// If several spans have the id, it is the last that began before the child, or else the first.
    fn find(&self, id: SpanId, child: usize) -> Option<usize> {
        let (before, after) =
            self.0.split_at(self.0.partition_point(|it| *it < [id.get(), child as u64]));
        let found = before.last().into_iter().chain(after.first()).find(|it| it[0] == id.get())?;
        Some(found[1] as usize)
    }
}

#[derive(Default)]
struct ParentsByTrack {
    of_threads: Vec<TrackParents>,
    of_work: HashMap<WorkId, TrackParents>,
    /// Async work that is over is forgotten once there are this many entries.
    tidy_at: usize,
}

impl ParentsByTrack {
    #[inline]
    fn of(&mut self, row: &Row, work: Option<WorkId>) -> Option<&mut TrackParents> {
        if !row.is_async() {
            let thread = row.thread as usize;
            if self.of_threads.len() <= thread {
                self.of_threads.resize_with(thread + 1, TrackParents::default);
            }
            return Some(&mut self.of_threads[thread]);
        }
        let work = work?;
        if self.of_work.len() >= self.tidy_at {
            self.of_work
                .retain(|_, track| track.all.0.first().is_some_and(|it| it.end_ns > row.start_ns));
            self.tidy_at = 2 * self.of_work.len() + 1024;
        }
        Some(self.of_work.entry(work).or_default())
    }
}

#[derive(Default)]
struct TrackParents {
    all: PossibleParents,
    /// A span that has ended cannot be known to hold most of one that has not.
    unfinished: PossibleParents,
}

impl TrackParents {
    /// Rows must come in order. Gives the span that encloses this one.
    #[inline]
    fn add(&mut self, index: usize, row: &Row) -> Option<usize> {
        let enclosing =
            if row.is_unfinished() { &self.unfinished } else { &self.all }.enclosing(row);
        if row.kind.has_duration() {
            self.all.push(index, row);
        }
        if row.is_unfinished() {
            self.unfinished.push(index, row);
        }
        enclosing
    }
}

/// The spans that may yet be a parent. Each began after, and ends before, the one under it.
#[derive(Default)]
struct PossibleParents(Vec<PossibleParent>);

struct PossibleParent {
    index: usize,
    end_ns: u64,
}

impl PossibleParents {
    #[inline]
    fn enclosing(&self, row: &Row) -> Option<usize> {
        let least_end_ns = row.least_enclosing_end_ns();
        Some(self.0[..self.0.partition_point(|outer| outer.end_ns >= least_end_ns)].last()?.index)
    }

    #[inline]
    fn push(&mut self, index: usize, row: &Row) {
        while self.0.pop_if(|outer| outer.end_ns <= row.end_ns()).is_some() {}
        self.0.push(PossibleParent { index, end_ns: row.end_ns() });
    }
}

/// In each cycle one span loses its parent: the first whose parent is only implied, or else the first.
/// A coarse clock makes such a cycle of a child that sorts before the parent that it names.
fn break_cycles(rows: &mut Rows) -> io::Result<()> {
    let mut reached_from = Column::<OptionalIndex>::zeroed(rows.all().len())?;
    for start in 0..rows.all().len() {
        let mut next = Some(start);
        while let Some(index) = next.filter(|&index| reached_from[index].get().is_none()) {
            reached_from[index] = Some(start).into();
            next = rows.all()[index].parent();
        }
        let Some(member) = next.filter(|&index| reached_from[index].get() == Some(start)) else {
            continue;
        };
        let next_member = |&index: &usize| rows.all()[index].parent().filter(|&it| it != member);
        let weakness =
            |&index: &usize| (rows.links(&rows.all()[index]).parent.is_none(), Reverse(index));
        let weakest = iter::successors(Some(member), next_member).max_by_key(weakness);
        rows.all_mut()[weakest.unwrap_or(member)].parent = OptionalIndex::default();
    }
    Ok(())
}
