//! How many rounds to run, when the user has not said.
//!
//! The runs are judged after each batch of rounds. Each such look is another chance to be wrong, so
//! the looks are fixed beforehand and share the error rate. Every interval then holds at every look
//! at once, and it does not matter why the rounds stop where they do.

use std::time::Duration;

use super::{ComparedRow, Comparison, Outcome};

/// How many rounds have been run at each look.
pub(crate) const LOOKS: [usize; 6] = [15, 30, 60, 120, 240, 480];
/// Identical commands nearly always leave some gate undecided. So past this many rounds a gate
/// keeps them going only if it seems slower by this many margins.
const USUAL_ROUNDS: usize = 60;
const SUSPECT_MARGINS: f64 = 2.0;
/// Past this many rounds, no batch begins after this much time.
const UNTIMED_ROUNDS: usize = 30;
const TIME_LIMIT: Duration = Duration::from_secs(600);

impl Comparison {
    pub fn needs_more_rounds(&self, elapsed: Duration) -> bool {
        let can_be_decided = |row: &&ComparedRow| row.has_greatest;
        let mut undecided = self.undecided_gates().filter(can_be_decided);
        if self.runs >= UNTIMED_ROUNDS && elapsed > TIME_LIMIT {
            false
        } else if self.runs < USUAL_ROUNDS {
            undecided.next().is_some()
        } else {
            self.outcome != Outcome::Slower
                && undecided.any(|row| row.seems_slower_by(SUSPECT_MARGINS * self.margin))
        }
    }
}
