//! How many threads were at work at each time, for the strip above the chart.
//!
//! The panel's own strip is drawn from the longer spans, so it shows a sleep as work and leaves out
//! many short spans. Samples say when a thread really ran. Only a trace without any goes by spans.

use std::ops::Range;

use foldhash::HashMap;

use crate::{
    formats::json::panel::Overview,
    model::{Body, SampleState, TimeUnion, Trace, Track},
};

/// About one for every two pixels of a laptop's screen.
const STEP_COUNT: u64 = 700;

pub(super) fn of(trace: &Trace, time_ns: &Range<u64>) -> Overview {
    let mut running = Vec::new();
    let mut in_spans = Vec::new();
    let mut has_samples = false;
    for event in trace.events() {
        let thread = (event.pid, event.thread.id);
        match event.body {
            Body::Sample(sample) => {
                has_samples = true;
                if sample.state == SampleState::Running {
                    running.push(event.start_ns..event.start_ns.saturating_add(sample.weight.ns));
                }
            }
            Body::Span(_) if event.track == Track::Thread => {
                in_spans.push((thread, event.start_ns..event.end_ns()));
            }
            _ => {}
        }
    }
    if !has_samples {
        in_spans.sort_unstable_by_key(|(_, span_ns)| span_ns.start);
        let mut unions = HashMap::<_, TimeUnion>::default();
        for (thread, span_ns) in in_spans {
            let new_ns = unions.entry(thread).or_default().add(span_ns.start, span_ns.end);
            running.push(span_ns.end - new_ns..span_ns.end);
        }
    }

    let step_ns = (time_ns.end - time_ns.start).div_ceil(STEP_COUNT).max(1);
    let mut busy_threads = vec![0.0; STEP_COUNT as usize];
    for work_ns in running {
        let start_ns = work_ns.start.saturating_sub(time_ns.start);
        let end_ns = work_ns.end.saturating_sub(time_ns.start);
        for step in start_ns / step_ns..end_ns.div_ceil(step_ns).min(STEP_COUNT) {
            let in_step_ns =
                end_ns.min((step + 1).saturating_mul(step_ns)) - start_ns.max(step * step_ns);
            busy_threads[step as usize] += in_step_ns as f32 / step_ns as f32;
        }
    }
    Overview { step_ns, busy_threads }
}
