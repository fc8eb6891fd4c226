//! Lays out one tree in lanes, in each of which spans nest strictly.
//!
//! Under each span go its slowest children, as many as do not overlap. So the first lane shows where
//! the time went. The other children go in further lanes, with their own children under them.

use std::{cmp::Reverse, collections::BTreeMap, ops::Range};

use foldhash::HashMap;

use crate::model::Lanes;

pub(super) struct TreeMember {
    pub time_ns: Range<u64>,
    /// The index of an earlier member. The first is the root, and alone has none.
    pub parent: Option<usize>,
}

impl TreeMember {
    fn duration_ns(&self) -> u64 {
        self.time_ns.end - self.time_ns.start
    }
}

pub(super) struct TreeLayout {
    /// The root is in lane 0. The other lanes follow by their slowest span.
    pub lane_of_member: Vec<usize>,
    /// For each lane, how many spans lie on top of one another there.
    pub depths: Vec<usize>,
}

impl TreeLayout {
    pub fn of(members: &[TreeMember]) -> Self {
        let is_nested = nest(members);
        let apart: Vec<_> = (1..members.len()).filter(|&index| !is_nested[index]).collect();
        let rows =
            pack(&apart.iter().map(|&index| members[index].time_ns.clone()).collect::<Vec<_>>());

        let mut lane_of_member = vec![0; members.len()];
        for (index, row) in apart.into_iter().zip(rows) {
            lane_of_member[index] = 1 + row;
        }
        let mut depth_of_member = vec![1; members.len()];
        let mut depths = vec![0; 1 + lane_of_member.iter().max().unwrap_or(&0)];
        for (index, member) in members.iter().enumerate() {
            if let Some(parent) = member.parent
                && is_nested[index]
            {
                lane_of_member[index] = lane_of_member[parent];
                depth_of_member[index] = depth_of_member[parent] + 1;
            }
            let depth = &mut depths[lane_of_member[index]];
            *depth = depth_of_member[index].max(*depth);
        }
        Self { lane_of_member, depths }
    }
}

/// Says of each member whether it is drawn directly under its parent.
fn nest(members: &[TreeMember]) -> Vec<bool> {
    let mut slowest_first: Vec<_> = (0..members.len()).collect();
    slowest_first.sort_by_key(|&index| Reverse(members[index].duration_ns()));
    // By parent, the start and the end of each child that is under it.
    let mut taken = HashMap::<usize, BTreeMap<u64, u64>>::default();
    let mut is_nested = vec![false; members.len()];
    for index in slowest_first {
        let TreeMember { time_ns, parent: Some(parent) } = &members[index] else { continue };
        let outer_ns = &members[*parent].time_ns;
        if time_ns.start < outer_ns.start || !is_no_later(time_ns.end, outer_ns.end) {
            continue;
        }
        // An instant can spoil no nesting.
        if time_ns.is_empty() {
            is_nested[index] = true;
            continue;
        }
        let siblings = taken.entry(*parent).or_default();
        let before = siblings.range(..=time_ns.start).next_back();
        let after = siblings.range(time_ns.start..).next();
        is_nested[index] = before.is_none_or(|(_, &end_ns)| is_no_later(end_ns, time_ns.start))
            && after.is_none_or(|(&start_ns, _)| is_no_later(time_ns.end, start_ns));
        if is_nested[index] {
            siblings.insert(time_ns.start, time_ns.end);
        }
    }
    is_nested
}

/// The panel adds microseconds in floating point, and drops a span that then seems to overlap
/// another. So two times may be equal only if they are whole microseconds.
fn is_no_later(first_ns: u64, second_ns: u64) -> bool {
    first_ns < second_ns || first_ns == second_ns && first_ns.is_multiple_of(1000)
}

/// Gives each stretch of time a row in which it overlaps no other, using as few rows as possible.
/// Rows are numbered by their longest stretch, from the longest down.
pub(super) fn pack(times_ns: &[Range<u64>]) -> Vec<usize> {
    let mut by_start: Vec<_> = (0..times_ns.len()).collect();
    by_start.sort_by_key(|&index| times_ns[index].start);
    let mut lanes = Lanes::default();
    let mut longest_ns_of_row = Vec::new();
    let mut rows = vec![0; times_ns.len()];
    for index in by_start {
        let time_ns = &times_ns[index];
        // A lane must have been free before a start. In half nanoseconds, that can allow for a tie.
        let may_tie = is_no_later(time_ns.start, time_ns.start);
        let start = time_ns.start.saturating_mul(2) | u64::from(may_tie);
        let row = lanes.place(start, time_ns.end.saturating_mul(2)).index as usize;
        longest_ns_of_row.resize(longest_ns_of_row.len().max(row + 1), 0);
        longest_ns_of_row[row] = (time_ns.end - time_ns.start).max(longest_ns_of_row[row]);
        rows[index] = row;
    }

    let mut longest_first: Vec<_> = (0..longest_ns_of_row.len()).collect();
    longest_first.sort_by_key(|&row| Reverse(longest_ns_of_row[row]));
    let mut number_of_row = vec![0; longest_first.len()];
    for (number, row) in longest_first.into_iter().enumerate() {
        number_of_row[row] = number;
    }
    rows.into_iter().map(|row| number_of_row[row]).collect()
}
