//! The order in which rows are listed.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::row::ComparedRow;
use crate::{analysis::summary::Statistic, table::Role};

/// The groups in which rows are listed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// It says where to look, so it comes before the same span's row for the whole suite.
    SuspectInTest,
    Suspect,
    /// A page or a suite is slowed by whatever it waits for.
    Symptom,
    Bystander,
}

/// Puts the likeliest culprit first. The rows come in the plan's order, and a span's stay together.
pub(super) fn rank(mut rows: Vec<ComparedRow>, can_judge_all: bool) -> Vec<ComparedRow> {
    let mut ranks = HashMap::default();
    for of_span in rows.chunk_by(ComparedRow::shares_subject_with) {
        // On a busy machine the self time of any span may differ by chance, so ranking by that
        // alone would put innocent spans first.
        let is_suspect = of_span.iter().any(ComparedRow::stands_out);
        let rank = match (of_span[0].role, is_suspect) {
            (Role::PageMilestone | Role::PageInteraction | Role::PageRequest, true) => {
                Rank::Symptom
            }
            (_, true) if of_span[0].is_of_test => Rank::SuspectInTest,
            (Role::Test, true) => Rank::Symptom,
            (_, true) => Rank::Suspect,
            (role, false) if of_span[0].is_of_test || role == Role::Test => Rank::Bystander,
            // With few runs the self time is all that there is to go by. A browser's is too noisy.
            (role, false) if can_judge_all || role.is_of_page() || role == Role::BrowserWork => {
                Rank::Bystander
            }
            (_, false) => Rank::Suspect,
        };
        ranks.insert(of_span[0].label(), rank);
    }
    rows.sort_by_cached_key(|row| {
        let change_ns = row.self_change_ns.unsigned_abs();
        let order_in_span = (!row.stands_out(), row.statistic != Statistic::P50);
        (ranks[&row.label()], Reverse(change_ns), row.name.clone(), row.by.clone(), order_in_span)
    });
    rows
}
