//! Lays out spans that belong to no thread, as they come, in rows where they nest strictly.
//!
//! A span goes under its parent if nothing else is there, and otherwise into the first lane
//! that has been free since it began. Viewers drop spans that overlap in part, so that never
//! happens: a child that outlives its parent is moved away.

use foldhash::HashMap;

use super::Lane;

/// Closing a span may move all those above it, so deeper ones start a new lane.
const MAX_DEPTH: usize = 32;

#[derive(Default)]
pub(crate) struct Lanes {
    rows: Vec<LaneRow>,
    free_since: MinTree,
    /// The row of each open span, by key, and its depth there.
    places: HashMap<u64, (usize, usize)>,
    families: u32,
}

#[derive(Default)]
struct LaneRow {
    /// Keys and start times, outermost first.
    open: Vec<(u64, u64)>,
    /// The latest start or end in this row.
    last_ns: u64,
    family: u32,
}

impl Lanes {
    pub fn contains(&self, key: u64) -> bool {
        self.places.contains_key(&key)
    }

    /// Places a span, which may have begun long ago. Its key must not be open already.
    pub fn open(&mut self, key: u64, parent: u64, start_ns: u64) {
        let under_parent = self.places.get(&parent).filter(|&&(row, depth)| {
            depth < MAX_DEPTH
                && self.rows[row].open.len() == depth + 1
                && self.rows[row].last_ns < start_ns
        });
        let row = match under_parent {
            Some(&(row, _)) => row,
            None => self.occupy(start_ns),
        };
        self.put(row, key, start_ns);
    }

    /// Ends a span. Returns its lane, and its end, which is later if its children need that.
    pub fn close(&mut self, key: u64, end_ns: u64) -> Option<(Lane, u64)> {
        let (index, depth) = self.places.remove(&key)?;
        let (lane, row) = (self.lane(index), &mut self.rows[index]);
        let survivors = row.open.split_off(depth + 1);
        row.open.pop();
        let end_ns = end_ns.max(row.last_ns + 1);
        row.last_ns = end_ns;
        if row.open.is_empty() {
            self.free_since.set(index, end_ns);
        }
        if let Some(&(_, start_ns)) = survivors.first() {
            let row = self.occupy(start_ns);
            for (key, start_ns) in survivors {
                self.put(row, key, start_ns);
            }
        }
        Some((lane, end_ns))
    }

    /// Places a span that is over already.
    pub fn place(&mut self, start_ns: u64, end_ns: u64) -> Lane {
        let index = self.occupy(start_ns);
        self.rows[index].last_ns = end_ns;
        self.free_since.set(index, end_ns);
        self.lane(index)
    }

    /// Like [`close`](Self::close) if all open spans ended at about `now_ns`, but changes nothing.
    pub fn peek(&self, key: u64, now_ns: u64) -> Option<(Lane, u64)> {
        let &(index, depth) = self.places.get(&key)?;
        let row = &self.rows[index];
        Some((self.lane(index), now_ns.max(row.last_ns) + (row.open.len() - depth) as u64))
    }

    fn lane(&self, index: usize) -> Lane {
        Lane { index: index as u32, family: self.rows[index].family }
    }

    fn occupy(&mut self, start_ns: u64) -> usize {
        let index = self.free_since.first_below(start_ns).unwrap_or_else(|| {
            self.rows.push(LaneRow::default());
            self.rows.len() - 1
        });
        self.free_since.set(index, MinTree::NEVER);
        self.families = self.families.wrapping_add(1);
        self.rows[index].family = self.families;
        index
    }

    fn put(&mut self, index: usize, key: u64, start_ns: u64) {
        let row = &mut self.rows[index];
        self.places.insert(key, (index, row.open.len()));
        row.open.push((key, start_ns));
        row.last_ns = start_ns;
    }
}

/// Finds the first value below a bound in logarithmic time: there may be a lane for each of a
/// million tasks. Node `n` holds the least of nodes `2n` and `2n + 1`; the values are the leaves.
#[derive(Default)]
struct MinTree(Vec<u64>);

impl MinTree {
    const NEVER: u64 = u64::MAX;

    fn leaves(&self) -> usize {
        self.0.len() / 2
    }

    fn set(&mut self, index: usize, value: u64) {
        if index >= self.leaves() {
            let larger = Self(vec![Self::NEVER; 2 * (index + 1).next_power_of_two()]);
            let old = std::mem::replace(self, larger);
            for (at, &value) in old.0[old.leaves()..].iter().enumerate() {
                self.set(at, value);
            }
        }
        let mut node = self.leaves() + index;
        self.0[node] = value;
        while node > 1 {
            node /= 2;
            self.0[node] = self.0[2 * node].min(self.0[2 * node + 1]);
        }
    }

    fn first_below(&self, bound: u64) -> Option<usize> {
        self.0.get(1).filter(|&&least| least < bound)?;
        let mut node = 1;
        while node < self.leaves() {
            node = 2 * node + usize::from(self.0[2 * node] >= bound);
        }
        Some(node - self.leaves())
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::Index};

    use super::*;

    const ROOT: u64 = 0;

    fn close(lanes: &mut Lanes, key: u64, end_ns: u64) -> Lane {
        lanes.close(key, end_ns).unwrap().0
    }

    #[test]
    fn children_nest_in_turn_and_step_aside_when_concurrent() {
        let mut lanes = Lanes::default();
        lanes.open(1, ROOT, 10);
        lanes.open(2, 1, 20);
        lanes.open(3, 1, 30);
        let (first, concurrent) = (close(&mut lanes, 2, 40), close(&mut lanes, 3, 50));
        lanes.open(4, 1, 60);
        let (second, parent) = (close(&mut lanes, 4, 70), close(&mut lanes, 1, 80));
        assert_eq!([first, second], [parent; 2]);
        assert_eq!((parent.index, concurrent.index), (0, 1));

        let next = lanes.place(90, 100);
        assert_eq!(next.index, 0);
        assert_ne!(next.family, parent.family);
    }

    #[test]
    fn a_child_that_outlives_its_parent_moves() {
        let mut lanes = Lanes::default();
        lanes.open(1, ROOT, 10);
        lanes.open(2, 1, 20);
        assert_eq!((close(&mut lanes, 1, 30).index, close(&mut lanes, 2, 40).index), (0, 1));
    }

    #[test]
    fn a_long_chain_is_spread_over_lanes() {
        let mut lanes = Lanes::default();
        for key in 1..=1000 {
            lanes.open(key, key - 1, key);
        }
        assert!(lanes.rows.iter().all(|row| row.open.len() <= MAX_DEPTH + 1));
    }

    proptest! {
        #[test]
        fn spans_in_a_lane_always_nest_strictly(steps: Vec<(bool, Index, u8, u8)>) {
            let (mut lanes, mut now) = (Lanes::default(), 1000);
            let (mut open, mut spans) = (Vec::<(u64, u64)>::new(), Vec::new());
            for (key, (opens, pick, pause, age)) in (1..).zip(steps) {
                now += u64::from(pause % 4);
                if opens || open.is_empty() {
                    let parent = open.get(pick.index(open.len() + 1)).map_or(ROOT, |span| span.0);
                    open.push((key, now - u64::from(age % 3)));
                    lanes.open(key, parent, open[open.len() - 1].1);
                } else {
                    let (key, start) = open.swap_remove(pick.index(open.len()));
                    spans.push((start, lanes.close(key, now).unwrap()));
                }
            }
            spans.extend(open.iter().map(|&(key, start)| (start, lanes.peek(key, now).unwrap())));
            spans.sort_by_key(|span| span.0);
            for (at, &(start, (lane, end))) in spans.iter().enumerate() {
                prop_assert!(start < end);
                for &(later_start, (other, later_end)) in &spans[at + 1..] {
                    let inside = start < later_start && later_end < end;
                    prop_assert!(lane.index != other.index || end < later_start || inside);
                }
            }
        }
    }
}
