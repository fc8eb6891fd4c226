//! What the threads inside an instance were doing, by their stack samples.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::Serialize;

use crate::{
    analysis::own_code::ChargedFrame,
    model::{FrameId, Sample, SampleState},
};

const LISTED_WAITS: usize = 10;
/// Beyond this, a wait at a new place counts only in the total.
const MAX_PLACES: usize = 1000;

/// The times of threads that worked side by side are added up.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TimeOnThreads {
    pub running_ns: u64,
    pub waiting_for_cpu_ns: u64,
    pub blocked_ns: u64,
    /// Where they were blocked. The longest comes first.
    pub waits: Vec<Wait>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Wait {
    /// The innermost frame, such as `(waiting: lock)`.
    pub kind: String,
    /// The innermost of the program's own functions, and its file and the line that waited.
    /// They are empty if they are unknown.
    pub function: String,
    pub location: String,
    pub ns: u64,
}

#[derive(Default)]
pub(super) struct ThreadTimeBuilder {
    totals: Option<TimeOnThreads>,
    /// By the frames of their kind and of their function.
    waits: HashMap<(FrameId, Option<FrameId>), Wait>,
}

impl ThreadTimeBuilder {
    pub fn add(&mut self, sample: &Sample, charge: Option<ChargedFrame>) {
        let totals = self.totals.get_or_insert_default();
        let total_ns = match sample.state {
            SampleState::Running => &mut totals.running_ns,
            SampleState::Preempted => &mut totals.waiting_for_cpu_ns,
            SampleState::Waiting => &mut totals.blocked_ns,
        };
        *total_ns = total_ns.saturating_add(sample.weight.ns);
        if sample.state == SampleState::Waiting {
            self.add_wait(sample, charge);
        }
    }

    fn add_wait(&mut self, sample: &Sample, charge: Option<ChargedFrame>) {
        let Some(innermost) = sample.frames.first() else { return };
        let own = charge.map(|charge| charge.frame);
        let key = (innermost.id, own.map(|frame| frame.id));
        if self.waits.len() == MAX_PLACES && !self.waits.contains_key(&key) {
            return;
        }
        let wait = self.waits.entry(key).or_insert_with(|| Wait {
            kind: innermost.function.clone(),
            function: own.map(|frame| frame.function.clone()).unwrap_or_default(),
            location: own.map_or(String::new(), |frame| match frame.current_line {
                0 => frame.location(),
                line => format!("{}:{line}", frame.file),
            }),
            ns: 0,
        });
        wait.ns = wait.ns.saturating_add(sample.weight.ns);
    }

    /// It gives nothing if there was no sample.
    pub fn build(&self) -> Option<TimeOnThreads> {
        let mut waits: Vec<_> = self.waits.values().cloned().collect();
        waits.sort_by_key(|wait| (Reverse(wait.ns), wait.location.clone()));
        waits.truncate(LISTED_WAITS);
        Some(TimeOnThreads { waits, ..*self.totals.as_ref()? })
    }
}
