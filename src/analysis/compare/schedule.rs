//! How many rounds to run, when the user has not said.
//!
//! The runs are judged after each batch of rounds. Each such look is another chance to be wrong, so
//! the looks are fixed beforehand and share the error rate. Every interval then holds at every look
//! at once, and it does not matter why the rounds stop where they do.

use std::time::Duration;

use super::{Comparison, Outcome};

/// How many rounds have been run at each look.
pub(crate) const LOOKS: [usize; 6] = [15, 30, 60, 120, 240, 480];
/// Past this many rounds, a gate that is slower ends them, since the job fails whatever the others
/// come to. So does the time limit.
const USUAL_ROUNDS: usize = 30;
const TIME_LIMIT: Duration = Duration::from_secs(600);
/// Identical commands nearly always leave some gate undecided. So past this many rounds a gate keeps
/// them going only if it would fail the job as it stands, or is known to be slower by some amount.
const PATIENT_ROUNDS: usize = 60;

impl Comparison {
    pub fn needs_more_rounds(&self, elapsed: Duration) -> bool {
        if self.runs >= USUAL_ROUNDS && (self.outcome == Outcome::Slower || elapsed > TIME_LIMIT) {
            return false;
        }
        if self.runs_needed_by_test.is_some() && elapsed <= TIME_LIMIT {
            return true;
        }
        // No number of rounds can decide a figure that has no greatest value.
        self.undecided_gates().filter(|row| row.has_greatest).any(|row| {
            let is_suspect = row.doubt.is_some() || row.low.is_some_and(|low| low > 1.0);
            self.runs < PATIENT_ROUNDS || is_suspect
        })
    }
}
