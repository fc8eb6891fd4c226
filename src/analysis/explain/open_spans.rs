//! Finds the spans that were open at each crash.

use std::{collections::BTreeMap, rc::Rc};

use foldhash::HashMap;
use serde::Serialize;

use super::context::{Context, SpanBrief};
use crate::analysis::{crashes::Crash, nesting::Position};

/// For one death. The spans around its panic come on top.
const MAX_OPEN_SPANS: usize = 200;
/// The spans that a dead process left open end at most this long before the mark of its death.
const DEATH_MARK_DELAY_NS: u64 = 100_000_000;
/// Their ends differ by a nanosecond for each level, so that they nest.
const SAME_MOMENT_NS: u64 = 100_000;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ExplainedCrash {
    #[serde(flatten)]
    pub crash: Crash,
    /// The names of `spans`.
    pub open_spans: Vec<String>,
    /// Those around the panic come first. Each comes after its parent.
    pub spans: Vec<SpanBrief>,
    pub unlisted_spans: u64,
}

/// The unfinished spans that were open when a process met its end.
#[derive(Default)]
struct LeftOpen {
    /// The time of the panic that it died of, if it did.
    panic_ns: Option<u64>,
    /// Whether the process called `exit`. Its spans then do not all end together: those of the
    /// calling thread end first, when its thread-locals are dropped.
    has_exited: bool,
    /// When the latest of the spans end.
    end_ns: u64,
    spans: Vec<Rc<Context>>,
    unlisted_count: u64,
}

pub(super) struct OpenSpans {
    crashes: Vec<Crash>,
    /// The innermost span at each panic. Both maps go by the process and the time.
    at_panics: BTreeMap<(u32, u64), Option<Rc<Context>>>,
    at_deaths: BTreeMap<(u32, u64), LeftOpen>,
}

fn panic_key(crash: &Crash) -> Option<(u32, u64)> {
    Some((crash.pid, crash.panic.as_ref()?.at_ns))
}

fn death_key(crash: &Crash) -> Option<(u32, u64)> {
    Some((crash.pid, crash.died_at_ns?))
}

impl OpenSpans {
    pub fn new(crashes: Vec<Crash>) -> Self {
        let at_panics = crashes.iter().filter_map(panic_key).map(|key| (key, None)).collect();
        let left_open = |crash: &Crash| LeftOpen {
            panic_ns: crash.panic.as_ref().map(|panic| panic.at_ns),
            has_exited: crash.exit_status.is_some(),
            ..LeftOpen::default()
        };
        let at_deaths = crashes
            .iter()
            .filter_map(|crash| Some((death_key(crash)?, left_open(crash))))
            .collect();
        Self { crashes, at_panics, at_deaths }
    }

    pub fn add_unfinished(&mut self, context: &Rc<Context>) {
        let span = &context.span;
        let mut later_deaths =
            self.at_deaths.range_mut((span.pid, span.position.start_ns)..=(span.pid, u64::MAX));
        if let Some((&(_, died_at_ns), left_open)) = later_deaths.next() {
            left_open.add(context, died_at_ns);
        }
    }

    pub fn add_panic(&mut self, pid: u32, at_ns: u64, innermost: &Rc<Context>) {
        self.at_panics.entry((pid, at_ns)).and_modify(|span| *span = Some(innermost.clone()));
    }

    pub fn finish(&self) -> Vec<ExplainedCrash> {
        self.crashes.iter().map(|crash| self.explain(crash)).collect()
    }

    fn explain(&self, crash: &Crash) -> ExplainedCrash {
        let left_open = death_key(crash).map(|key| &self.at_deaths[&key]);
        let mut open = self.around_panic(crash);
        open.extend(left_open.iter().flat_map(|left_open| &left_open.spans).map(Rc::as_ref));
        let spans = as_forest(&open);
        ExplainedCrash {
            crash: crash.clone(),
            open_spans: spans.iter().map(|span| span.name.clone()).collect(),
            spans,
            unlisted_spans: left_open.map_or(0, |open| open.unlisted_count),
        }
    }

    fn around_panic(&self, crash: &Crash) -> Vec<&Context> {
        let innermost = panic_key(crash).and_then(|key| self.at_panics[&key].as_deref());
        innermost.map(Context::lineage).unwrap_or_default()
    }
}

impl LeftOpen {
    fn add(&mut self, context: &Rc<Context>, died_at_ns: u64) {
        let Position { start_ns, end_ns, .. } = context.span.position;
        let was_open = match self.panic_ns {
            Some(panic_ns) => (start_ns..=end_ns).contains(&panic_ns),
            None => {
                end_ns.saturating_add(DEATH_MARK_DELAY_NS) >= died_at_ns
                    && (self.has_exited || self.is_among_the_last(end_ns))
            }
        };
        if was_open && self.spans.len() < MAX_OPEN_SPANS {
            self.spans.push(context.clone());
        } else if was_open {
            self.unlisted_count += 1;
        }
    }

    /// The collector ends all the open spans of a dead process at one moment. Those that ended
    /// before that are unfinished for another reason, such as a caught panic, and are forgotten.
    fn is_among_the_last(&mut self, end_ns: u64) -> bool {
        if end_ns > self.end_ns.saturating_add(SAME_MOMENT_NS) {
            *self = Self { end_ns, ..Self::default() };
        }
        end_ns.saturating_add(SAME_MOMENT_NS) >= self.end_ns
    }
}

/// Puts each span after its parent, and otherwise keeps their order. Repeats are left out.
fn as_forest(spans: &[&Context]) -> Vec<SpanBrief> {
    let mut ranks = HashMap::default();
    let mut unique = Vec::new();
    for &context in spans {
        ranks.entry(context.span.number).or_insert_with(|| {
            unique.push(context);
            unique.len()
        });
    }
    let path_of = |context: &Context| {
        context
            .lineage()
            .iter()
            .filter_map(|outer| ranks.get(&outer.span.number).copied())
            .collect::<Vec<_>>()
    };
    let by_path: BTreeMap<_, _> =
        unique.into_iter().map(|context| (path_of(context), context)).collect();
    by_path.iter().map(|(path, context)| context.brief(path.len() - 1)).collect()
}
