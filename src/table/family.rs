//! Each row's children and self time, and the walk through them.

use std::io;

use bytemuck::{Pod, Zeroable};

use super::{Row, RowKind, rows::OptionalIndex};
use crate::{bounded::Column, model::TimeUnion};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Family {
    pub first_child: OptionalIndex,
    pub next_sibling: OptionalIndex,
    /// The union of its children's times, each clipped to it.
    pub children_ns: u64,
}

/// `holders` is what [`find`](super::parents::find) has returned.
pub(super) fn gather(rows: &mut [Row], holders: &[[u32; 2]]) -> io::Result<Column<Family>> {
    let mut families = Column::<Family>::zeroed(rows.len())?;
    let mut children_times = Column::<TimeUnion>::zeroed(rows.len())?;
    for &[_, holder] in holders {
        rows[holder as usize].note_child();
    }
    let mut holders = holders.iter().peekable();
    for (inner, row) in rows.iter().enumerate() {
        let holder = holders
            .next_if(|[held, _]| *held as usize == inner)
            .map(|[_, holder]| *holder as usize);
        // A poll takes nothing from its own future, but one inside another's takes from that future.
        let parent = match holder {
            _ if row.duration_ns == 0 => continue,
            _ if row.is_span() => row.parent(),
            Some(holder) if rows[holder].kind == RowKind::POLL => rows[holder].parent(),
            _ => None,
        };
        for index in holder.into_iter().chain(parent) {
            let outer = &rows[index];
            let (start_ns, end_ns) =
                (row.start_ns.max(outer.start_ns), row.end_ns().min(outer.end_ns()));
            families[index].children_ns += children_times[index].add(start_ns, end_ns);
        }
    }
    for index in (0..rows.len()).rev() {
        if let Some(parent) = rows[index].parent() {
            rows[parent].note_child();
            families[index].next_sibling = families[parent].first_child;
            families[parent].first_child = Some(index).into();
        }
    }
    Ok(families)
}

#[derive(Clone, Copy)]
pub(crate) enum WalkStep {
    Enter(usize),
    /// All of the row's descendants have been entered and left.
    Leave(usize),
}

/// It needs no stack, so a tree may be of any depth.
pub(crate) struct Walk<'a> {
    rows: &'a [Row],
    families: &'a [Family],
    root: usize,
    latest: Option<WalkStep>,
    skips_children: bool,
}

impl<'a> Walk<'a> {
    #[inline]
    pub(super) fn new(rows: &'a [Row], families: &'a [Family], root: usize) -> Self {
        Self { rows, families, root, latest: None, skips_children: false }
    }

    /// The row that has just been entered is left next.
    #[inline]
    pub fn skip_children(&mut self) {
        self.skips_children = true;
    }

    #[inline]
    pub fn entered(self) -> impl Iterator<Item = usize> + use<'a> {
        self.filter_map(|step| if let WalkStep::Enter(index) = step { Some(index) } else { None })
    }
}

impl Iterator for Walk<'_> {
    type Item = WalkStep;

    #[inline]
    fn next(&mut self) -> Option<WalkStep> {
        let skips_children = std::mem::take(&mut self.skips_children);
        let step = match self.latest {
            None => WalkStep::Enter(self.root),
            Some(WalkStep::Enter(index)) if skips_children || !self.rows[index].has_children() => {
                WalkStep::Leave(index)
            }
            Some(WalkStep::Enter(index)) => self.families[index]
                .first_child
                .get()
                .map_or(WalkStep::Leave(index), WalkStep::Enter),
            Some(WalkStep::Leave(index)) if index == self.root => return None,
            Some(WalkStep::Leave(index)) => match self.families[index].next_sibling.get() {
                Some(sibling) => WalkStep::Enter(sibling),
                None => WalkStep::Leave(self.rows[index].parent()?),
            },
        };
        self.latest = Some(step);
        Some(step)
    }
}
