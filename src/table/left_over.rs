//! Decides which of the blocks that a Node program left over were live at its end.
//!
//! Once a script has nothing left to do, its variables are garbage too, so the last collection frees a leak along
//! with whatever V8 had not come to yet. A stack is taken to have kept its blocks if nearly all of them were left
//! over, and its first ones had survived a collection, unless they are many and came in one burst.

use foldhash::{HashMap, HashSet};

use crate::model::allocation::{Allocation, Witness};

const MIN_KEPT_PERCENT: u128 = 80;
const MIN_BURST_BYTES: u64 = 10_000_000;
/// A burst lasts for less than this share of what the other stacks allocate, and of the time.
const MAX_BURST_PERCENT: u128 = 25;
/// A program may do little else, and yet this is a burst.
const SHORT_NS: u64 = 500_000_000;

/// The allocations are those of one process, each with its time, and in order of that.
pub(super) fn kept_stacks(allocations: &[(u64, Allocation)]) -> HashSet<u64> {
    let mut by_stack = HashMap::<u64, Vec<usize>>::default();
    let mut bytes_before = vec![0_u128];
    for (index, (_, allocation)) in allocations.iter().enumerate() {
        by_stack.entry(allocation.stack).or_default().push(index);
        bytes_before.push(bytes_before[index] + u128::from(allocation.bytes));
    }
    let bytes_of = |&index: &usize| u128::from(allocations[index].1.bytes);
    let ns_between = |first: usize, last: usize| allocations[last].0 - allocations[first].0;
    let is_burst = |indexes: &[usize], own_bytes: u128| {
        let middle = &indexes[indexes.len() / 10..indexes.len() - indexes.len() / 10];
        let (first, last) = (middle[0], middle[middle.len() - 1]);
        let others_meanwhile = bytes_before[last + 1]
            - bytes_before[first]
            - middle.iter().map(bytes_of).sum::<u128>();
        let all_others = bytes_before[allocations.len()] - own_bytes;
        let life_ns = u128::from(ns_between(0, allocations.len() - 1));
        own_bytes >= MIN_BURST_BYTES.into()
            && others_meanwhile * 100 <= all_others * MAX_BURST_PERCENT
            && (ns_between(first, last) < SHORT_NS
                || u128::from(ns_between(first, last)) * 100 < life_ns * MAX_BURST_PERCENT)
    };
    let latest_collected = allocations.iter().rposition(|(_, allocation)| {
        allocation.witness == Witness::V8
            && allocation.life_ns.is_some()
            && !allocation.is_left_over
    });
    by_stack.retain(|_, indexes| {
        let own_bytes: u128 = indexes.iter().map(bytes_of).sum();
        let is_left = |index: &&usize| {
            let (_, allocation) = allocations[**index];
            allocation.is_left_over || allocation.life_ns.is_none()
        };
        let left_bytes: u128 = indexes.iter().filter(is_left).map(bytes_of).sum();
        left_bytes * 100 >= own_bytes * MIN_KEPT_PERCENT
            && Some(indexes[indexes.len() / 10]) < latest_collected
            && !is_burst(indexes, own_bytes)
    });
    by_stack.into_keys().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each letter is a megabyte of one stack. A capital was left over, and any other was collected.
    fn kept(letters: &str) -> String {
        let allocation = |letter: char| Allocation {
            life_ns: Some(1),
            is_left_over: letter.is_uppercase(),
            ..Allocation::live(1_000_000, 0, letter.to_ascii_lowercase().into(), Witness::V8)
        };
        let stacks = kept_stacks(&(0..).zip(letters.chars().map(allocation)).collect::<Vec<_>>());
        ('a'..='z').filter(|&letter| stacks.contains(&letter.into())).collect()
    }

    #[test]
    fn a_leak_is_kept_and_neither_churn_nor_a_spike_is() {
        let requests = "Lcc".repeat(10);
        assert_eq!(kept(&format!("{requests}{}{requests}LCC", "S".repeat(50))), "l");
    }

    #[test]
    fn nothing_is_kept_that_no_collection_has_passed_over() {
        assert_eq!(kept("cAABB"), "");
        assert_eq!(kept("AAcBB"), "a");
    }
}
