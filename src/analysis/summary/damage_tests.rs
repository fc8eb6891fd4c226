//! Damages a trace as recording can, and checks that no budget passes on what was not seen.

use std::{iter, sync::Arc};

use proptest::prelude::*;

use super::{Figure, NoFigure, Question, Standing, Statistic, Summary};
use crate::{
    analysis::plain_spans::{PlainSpan, spans, trace},
    model::{
        Body, EventOrder, Fields, Frame, Loss, LossCause, Sample, SampleState, Thread, ThreadId,
        Trace, Track, Weight,
        example::{TraceBuilder, seeded},
    },
    table::TableBuilder,
};

const FUNCTIONS: [&str; 3] = ["f", "g", "h"];
const SELECTORS: [&str; 7] = ["a", "b", "c", "x::a", "y::b", "never", "a{thread=1}"];

#[derive(Clone, Debug)]
struct PlainSample {
    tid: u32,
    at_ns: u64,
    weight_ns: u64,
    is_waiting: bool,
    /// The innermost comes first.
    stack: Vec<&'static str>,
}

#[derive(Clone, Debug)]
struct Recording {
    spans: Vec<PlainSpan>,
    samples: Vec<PlainSample>,
    loss: Option<LossCause>,
}

#[derive(Clone, Debug)]
enum Damage {
    /// The program is killed, or the recording ends, at this time.
    Kill { at_ns: u64 },
    /// Each event whose bit is set is lost, and counted.
    Drop { bits: u64 },
    /// The file ends before the events that ended after this time.
    Cut { at_ns: u64 },
    /// Each sample whose bit is set keeps only this many frames.
    LoseStacks { bits: u64, kept_frames: usize },
}

fn recording() -> impl Strategy<Value = Recording> {
    let stack = prop::collection::vec(prop::sample::select(&FUNCTIONS[..]), 1..4);
    let sample = (1..3u32, 0..110u64, 1..5u64, any::<bool>(), stack).prop_map(
        |(tid, at_ns, weight_ns, is_waiting, stack)| PlainSample {
            tid,
            at_ns,
            weight_ns,
            is_waiting,
            stack,
        },
    );
    (spans(), prop::collection::vec(sample, 0..60)).prop_map(|(spans, samples)| Recording {
        spans,
        samples,
        loss: None,
    })
}

fn damage() -> impl Strategy<Value = Damage> {
    let few_bits = || any::<[u64; 2]>().prop_map(|[a, b]| a & b);
    prop_oneof![
        3 => (0..110u64).prop_map(|at_ns| Damage::Kill { at_ns }),
        1 => few_bits().prop_map(|bits| Damage::Drop { bits }),
        1 => (0..110u64).prop_map(|at_ns| Damage::Cut { at_ns }),
        3 => (few_bits(), 0..3usize)
            .prop_map(|(bits, kept_frames)| Damage::LoseStacks { bits, kept_frames }),
    ]
}

/// The bits of a number, over and over.
fn each_bit(bits: u64) -> impl Iterator<Item = bool> {
    (0..u64::BITS).cycle().map(move |at| bits >> at & 1 == 1)
}

impl Recording {
    /// A span whose parent goes keeps naming it.
    fn keep_spans(&mut self, mut is_kept: impl FnMut(&PlainSpan) -> bool) {
        for span in &mut self.spans {
            span.is_missing |= !is_kept(span);
        }
    }

    /// What had begun by this time, with the rest of its life. No trace can tell of more.
    fn begun_before(&mut self, at_ns: u64) {
        self.keep_spans(|span| span.time.start < at_ns);
        self.samples.retain(|sample| sample.at_ns < at_ns);
    }

    fn suffer(&mut self, damage: &Damage) {
        match *damage {
            Damage::Kill { at_ns } => {
                for span in self.spans.iter_mut().filter(|span| span.time.end >= at_ns) {
                    span.time.end = at_ns.max(span.time.start);
                    span.is_unfinished = true;
                }
            }
            Damage::Drop { bits } => {
                let mut is_lost = each_bit(bits);
                self.keep_spans(|_| is_lost.next() == Some(false));
                self.samples.retain(|_| is_lost.next() == Some(false));
                self.loss = Some(LossCause::ThreadRingFull);
            }
            Damage::Cut { at_ns } => {
                self.keep_spans(|span| span.time.end < at_ns);
                self.samples.retain(|sample| sample.at_ns < at_ns);
                self.loss = Some(LossCause::CutShort);
            }
            Damage::LoseStacks { bits, kept_frames } => {
                for (sample, is_hit) in iter::zip(&mut self.samples, each_bit(bits)) {
                    if is_hit {
                        sample.stack.truncate(kept_frames);
                        sample.stack.push(match (kept_frames, sample.is_waiting) {
                            (0, false) => Frame::UNSAMPLED,
                            (0, true) => Frame::UNREAD_WAIT,
                            _ => Frame::TRUNCATED,
                        });
                    }
                }
            }
        }
    }

    fn summary(&self) -> Summary {
        let mut samples = TraceBuilder::default();
        for sample in &self.samples {
            let frame = |name: &&str| Frame::new((*name).into(), String::new(), 0, String::new());
            let frames: Vec<Arc<Frame>> = sample.stack.iter().map(frame).collect();
            let state = if sample.is_waiting { SampleState::Waiting } else { SampleState::Running };
            let weight = Weight::of_one(sample.weight_ns);
            let body = Body::Sample(Sample { weight, state, frames: &frames });
            let thread = Thread::new(ThreadId::Number(sample.tid), "");
            samples.add(("", ""), &thread, Track::Stacks, sample.at_ns, body, &Fields::default());
        }
        let loss = |cause| Loss { pid: 0, cause, category: String::new(), count: 1, at_ns: 0 };
        let losses = self.loss.map(loss).into_iter().collect();

        let mut table = TableBuilder::default();
        table.add(&trace(&self.spans));
        table.add(&Trace { losses, ..samples.build(EventOrder::Any) });
        let figures =
            SELECTORS.iter().map(|text| (text.parse().unwrap(), Statistic::MIN)).collect();
        Summary::of(&table.finish().unwrap(), &Question { figures, ..Question::default() }).unwrap()
    }
}

/// Each name with each statistic that it can have.
fn budgets() -> impl Iterator<Item = (&'static str, Statistic)> {
    let of_spans = SELECTORS.into_iter().flat_map(|name| {
        Statistic::TIMED
            .into_iter()
            .chain(Statistic::SAMPLED)
            .chain([Statistic::MIN])
            .map(move |it| (name, it))
    });
    let of_functions = FUNCTIONS.into_iter().flat_map(|name| {
        [Statistic::SelfTime, Statistic::Cpu, Statistic::Waiting].map(|it| (name, it))
    });
    of_spans.chain(of_functions)
}

fn figure(summary: &Summary, selector: &str, statistic: Statistic) -> Result<Figure, NoFigure> {
    Ok(summary.figures(selector, statistic)?[0].1)
}

/// The lowest ceiling under which the figure passes.
fn tightest_pass(figure: Figure) -> Option<f64> {
    let ceilings = [Some(figure.seen), Some(figure.least()), figure.greatest(), Some(1e15)];
    let ceilings = ceilings.into_iter().flatten().map(|value| value + 1.0);
    ceilings.filter(|&ceiling| figure.standing(ceiling) == Standing::Kept).min_by(f64::total_cmp)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, ..seeded() })]
    #[test]
    fn a_budget_that_passes_on_a_damaged_trace_passes_on_the_whole_one(
        mut whole in recording(),
        damages in prop::collection::vec(damage(), 1..3),
    ) {
        for damage in &damages {
            if let Damage::Kill { at_ns } = *damage {
                whole.begun_before(at_ns);
            }
        }
        let mut damaged = whole.clone();
        for damage in &damages {
            damaged.suffer(damage);
        }
        let (whole, damaged) = (whole.summary(), damaged.summary());
        for (name, statistic) in budgets() {
            if let Some(ceiling) = figure(&damaged, name, statistic).ok().and_then(tightest_pass) {
                let standing = figure(&whole, name, statistic).map(|figure| figure.standing(ceiling));
                prop_assert_eq!(standing, Ok(Standing::Kept), "{}:{} < {}", name, statistic, ceiling);
            }
        }
    }

    /// Without this, failing every budget would satisfy the property above.
    #[test]
    fn the_counts_and_durations_of_a_whole_trace_are_exact(whole in recording()) {
        let summary = whole.summary();
        for row in &summary.spans {
            for statistic in Statistic::TIMED {
                prop_assert_eq!(figure(&summary, &row.name, statistic).map(Figure::unseen), Ok(None));
            }
        }
    }
}
