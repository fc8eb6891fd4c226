//! Compares runs, both between rounds and at the end.

use crate::{
    analysis::compare::{self, Comparison, Criteria, GateError, Runs},
    cli::{Result, spelling},
};

/// A gate that is in no run is refused with the name that may have been meant.
pub(super) fn judge(runs: &Runs, criteria: &Criteria) -> Result<Comparison> {
    compare::compare(runs, criteria).map_err(|error| match &error {
        GateError::InNoRun(gate)
            if let Some(name) = spelling::near_name(&gate.span, runs.all()) =>
        {
            format!("{error}. Did you mean {name:?}?").into()
        }
        _ => error.into(),
    })
}
