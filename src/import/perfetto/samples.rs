//! Stack samples, as Perfetto's profiler and as Chromium's write them.

use super::{PerfettoReader, SequenceState};
use crate::{
    import::{Rejection, item::RawSample},
    schema::{
        marks::{Marks, WeightMark},
        perfetto::{PerfSample, StreamingProfilePacket},
    },
};

impl PerfettoReader<'_> {
    pub(super) fn perf_sample(
        &mut self,
        sample: &PerfSample,
        ns: Option<i64>,
        marks: Option<Box<Marks>>,
        sequence: &SequenceState,
    ) -> Result<(), Rejection> {
        // Without a stack it is only the reading of a counter, or the profiler's note to itself.
        let Some(iid) = sample.callstack_iid else {
            self.other_packets += 1;
            return Ok(());
        };
        self.weight = marks.and_then(|mut marks| marks.weights.pop()).or(self.weight);
        if self.intake.facts.is_format_v1 {
            // The first release had no marks, but counted the time sampled so far.
            let before_ns = std::mem::replace(&mut self.sampled_ns, sample.timebase_count());
            let ns = self.sampled_ns.saturating_sub(before_ns);
            self.weight = Some(WeightMark { ns, count: 1, waiting: false, preempted: false });
        }
        let stack = *sequence.interned.callstacks.get(iid)?;
        let thread = self.machine.thread(sample.pid().into(), sample.tid().into(), self.intake)?;
        self.intake.add_sample(
            thread,
            ns.ok_or("it has no time")?,
            RawSample::marked(stack, self.weight),
            None,
        )?;
        self.intake.tally.accepted += 1;
        Ok(())
    }

    pub(super) fn streaming_samples(
        &mut self,
        samples: &StreamingProfilePacket,
        sequence: &mut SequenceState,
    ) -> Result<(), Rejection> {
        let thread = sequence.thread.ok_or("its sequence has no thread")?;
        for (&iid, &delta_us) in samples.callstack_iid.iter().zip(&samples.timestamp_delta_us) {
            sequence.time_us = sequence.time_us.saturating_add(delta_us);
            let ns = self.clocks().convert_microseconds(sequence.time_us);
            let stack = sequence.interned.callstacks.get(iid);
            let added = stack
                .and_then(|&stack| self.intake.add_sample(thread, ns, RawSample::of(stack), None));
            self.intake.tally.count(self.offset, added);
        }
        Ok(())
    }
}
