//! Decides which of the blocks that a Node program left over were live at its end.
//!
//! Once a script has nothing left to do, its variables are garbage too, so the last collection frees a leak along
//! with whatever V8 had not come to yet. A stack is taken to have kept its blocks if nearly all of them were left
//! over, and its first ones had survived a collection, unless they are many and came in one burst.

use foldhash::{HashMap, HashSet};

use crate::model::allocation::{Allocation, AllocationWitness};

const MIN_KEPT_PERCENT: u128 = 80;
const MIN_BURST_BYTES: u64 = 10_000_000;
/// A burst lasts for less than this share of what the other stacks allocate. If they do little, time decides.
const MAX_BURST_PERCENT: u128 = 25;
const SHORT_NS: u64 = 500_000_000;

/// The allocations are those of one process, each with its time, and in order of that.
pub(super) fn kept_stacks(allocations: &[(u64, Allocation)]) -> HashSet<u64> {
    let mut by_stack = HashMap::<u64, Vec<usize>>::default();
    let (mut bytes_before, mut native_bytes_before) = (vec![0_u128], vec![0_u128]);
    for (index, (_, allocation)) in allocations.iter().enumerate() {
        by_stack.entry(allocation.stack).or_default().push(index);
        let native_bytes =
            if allocation.witness == AllocationWitness::V8 { 0 } else { allocation.bytes };
        bytes_before.push(bytes_before[index] + u128::from(allocation.bytes));
        native_bytes_before.push(native_bytes_before[index] + u128::from(native_bytes));
    }
    let bytes_of = |&index: &usize| u128::from(allocations[index].1.bytes);
    let ns_between = |first: usize, last: usize| allocations[last].0 - allocations[first].0;
    let is_burst = |indexes: &[usize], own_bytes: u128| {
        let middle = &indexes[indexes.len() / 10..indexes.len() - indexes.len() / 10];
        let (first, last) = (middle[0], middle[middle.len() - 1]);
        let others_meanwhile = bytes_before[last + 1]
            - bytes_before[first]
            - middle.iter().map(bytes_of).sum::<u128>();
        // What was allocated outside V8's heap before is mostly Node's own start-up.
        let others = bytes_before[allocations.len()] - native_bytes_before[indexes[0]] - own_bytes;
        let is_small = |part: u128, whole: u128| part * 100 <= whole * MAX_BURST_PERCENT;
        let (ns, life_ns) = (ns_between(first, last), ns_between(0, allocations.len() - 1));
        let is_brief = match is_small(others, own_bytes) {
            true => ns < SHORT_NS || is_small(ns.into(), life_ns.into()),
            false => is_small(others_meanwhile, others),
        };
        own_bytes >= MIN_BURST_BYTES.into() && is_brief
    };
    let latest_collected = allocations.iter().rposition(|(_, allocation)| {
        allocation.witness == AllocationWitness::V8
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

    /// Each letter is a megabyte of one stack, and a tenth of a second. A capital was left over, and any other was collected.
    fn kept(letters: &str) -> String {
        let allocation = |letter: char| Allocation {
            life_ns: Some(1),
            is_left_over: letter.is_uppercase(),
            ..Allocation::live(
                1_000_000,
                0,
                letter.to_ascii_lowercase().into(),
                AllocationWitness::V8,
            )
        };
        let stacks = kept_stacks(
            &(0..).step_by(100_000_000).zip(letters.chars().map(allocation)).collect::<Vec<_>>(),
        );
        ('a'..='z').filter(|&letter| stacks.contains(&letter.into())).collect()
    }

    #[test]
    fn a_leak_is_kept_and_neither_churn_nor_a_spike_is() {
        let requests = "Lcc".repeat(10);
        assert_eq!(kept(&format!("{requests}{}{requests}LCC", "S".repeat(50))), "l");
        assert_eq!(kept(&format!("{0}c{0}", "L".repeat(25))), "l");
    }

    #[test]
    fn nothing_is_kept_that_no_collection_has_passed_over() {
        assert_eq!(kept("cAABB"), "");
        assert_eq!(kept("AAcBB"), "a");
    }
}
