//! Puts the samples of V8's profiles in order, and works out how long each lasted.
//!
//! A sample lasts until the next one, as DevTools has it. V8 does not always write them in order of
//! time, and several profilers may sample one thread at once. So the samples of all profiles are
//! sorted together, and at each moment a thread takes its samples from one profile alone.

use std::{collections::BTreeSet, io, mem};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::{
    bounded::Sorter,
    import::{
        Intake,
        item::{RawSample, time_key},
        names::ThreadIndex,
        stacks::StackIndex,
    },
};

/// Who asked for a profile, in the order in which DevTools prefers them.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub(super) enum ProfileSource {
    /// The trace itself.
    Internal,
    /// `Profiler.start`, or `console.profile`.
    Inspector,
    /// The page, or a version of V8 that does not say.
    #[default]
    #[serde(other)]
    Other,
}

/// What is known of one profile's samples as a whole.
pub(super) struct ProfileSeries {
    pub source: ProfileSource,
    /// When the profiler was stopped. That may be long after its last sample.
    pub end_ns: Option<i64>,
    thread: ThreadIndex,
    count: u64,
    /// The time between the first sample to be added and what came before it.
    first_delta_ns: i64,
    /// How many samples have been taken off the timeline, and the time of the first of them.
    played_count: u64,
    first_ns: i64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct TimedSample {
    /// Its place among the timeline's series.
    pub series: usize,
    /// Where the input has it.
    pub offset: u64,
    pub ns: i64,
    pub stack: StackIndex,
}

#[derive(Default)]
pub(in crate::import) struct ProfileTimeline {
    pub(super) series: Vec<ProfileSeries>,
    samples: Sorter<2>,
}

#[derive(Default)]
struct SampledThread {
    /// The series that have begun and not ended. The first is the one that counts.
    running: BTreeSet<(ProfileSource, usize)>,
    /// The latest sample that counts, until the next says how long it lasted.
    latest: Option<TimedSample>,
}

impl ProfileTimeline {
    /// Gives the place of a new series.
    pub(super) fn add_series(&mut self, thread: ThreadIndex) -> usize {
        self.series.push(ProfileSeries {
            source: ProfileSource::default(),
            end_ns: None,
            thread,
            count: 0,
            first_delta_ns: 0,
            played_count: 0,
            first_ns: 0,
        });
        self.series.len() - 1
    }

    pub(super) fn add_sample(&mut self, sample: TimedSample, delta_ns: i64) {
        let series = &mut self.series[sample.series];
        if series.count == 0 {
            series.first_delta_ns = delta_ns;
        }
        series.count += 1;
        self.samples.push([time_key(sample.ns), self.samples.count()], &sample);
    }

    /// Gives the intake the samples that count, and forgets every series.
    pub fn flush(&mut self, intake: &mut Intake) -> io::Result<()> {
        let Self { series: mut all_series, samples } = mem::take(self);
        let mut threads = HashMap::<ThreadIndex, SampledThread>::default();
        let mut samples = samples.finish()?;
        while let Some((_, sample)) = samples.next::<TimedSample>()? {
            let series = &mut all_series[sample.series];
            let thread = threads.entry(series.thread).or_default();
            let rank = (series.source, sample.series);
            if series.played_count == 0 {
                series.first_ns = sample.ns;
                thread.running.insert(rank);
            }
            series.played_count += 1;
            let is_last = series.played_count == series.count;

            if thread.running.first() == Some(&rank) {
                if let Some(earlier) = thread.latest.take() {
                    series.deliver(earlier, Some(sample.ns.abs_diff(earlier.ns)), intake);
                }
                if is_last {
                    series.deliver(sample, series.last_weight_ns(sample.ns), intake);
                } else {
                    thread.latest = Some(sample);
                }
            }
            if is_last {
                thread.running.remove(&rank);
            }
        }
        Ok(())
    }
}

impl ProfileSeries {
    /// The last sample lasts as long as the others did on average, or until the end if that is sooner.
    fn last_weight_ns(&self, last_ns: i64) -> Option<u64> {
        let positive = |ns: i64| (ns > 0).then_some(ns.cast_unsigned());
        let mean_gap_ns = last_ns.abs_diff(self.first_ns).checked_div(self.count - 1);
        let usual_ns = mean_gap_ns.or(positive(self.first_delta_ns));
        let rest_ns = self.end_ns.and_then(|end_ns| positive(end_ns.saturating_sub(last_ns)));
        usual_ns.into_iter().chain(rest_ns).min()
    }

    fn deliver(&self, sample: TimedSample, weight_ns: Option<u64>, intake: &mut Intake) {
        let weighted = RawSample { weight_ns, ..RawSample::of(sample.stack) };
        let json_original = intake.keeps_originals.then_some("");
        if let Err(reason) = intake.add_sample(self.thread, sample.ns, weighted, json_original) {
            intake.tally.reject(sample.offset, reason);
        }
    }
}
