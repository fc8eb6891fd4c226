//! `--keep-secrets`, and the parts of each report that may hold a program's secrets.
//!
//! A report is masked after it has been worked out and judged, so masking changes no figure.

use std::{collections::BTreeMap, mem, ops::AddAssign};

use clap::Args;

use crate::{
    analysis::{
        baseline::Counts,
        compare::Comparison,
        explain::{
            self, CallPlace, Example, ExplainedCrash, ExplainedFunction, Explanation, Finding,
            Group, Instance, LongPolls, Problem, SpanBrief, TimeOnThreads, Wait,
        },
        flame_graph::{FlameFrame, FlameGraph, FlameSubject},
        select::By,
        summary::{FunctionRow, Summary, SummaryRow},
    },
    model::Trace,
    secrets::Mask,
    table::crashes::Crash,
};

#[derive(Args, Clone, Copy, Default)]
pub(super) struct SecretsFlag {
    /// Leave passwords, tokens and headers as they are. Otherwise they are masked
    #[arg(long)]
    pub keep_secrets: bool,
}

impl SecretsFlag {
    pub fn mask(self) -> Mask {
        Mask::new(self.keep_secrets)
    }
}

pub(super) trait Maskable {
    fn mask(&mut self, mask: &Mask);
}

/// Masks the members that are listed for each type.
macro_rules! maskable {
    ($($kind:ty { $($($member:ident).+),* })*) => {$(
        impl Maskable for $kind {
            fn mask(&mut self, mask: &Mask) {
                $(self.$($member).+.mask(mask);)*
            }
        }
    )*};
}

maskable! {
    Summary { spans, measures, functions, flame_graph, crashes.listed }
    SummaryRow { name, by, by_category }
    FunctionRow { by, location, file }
    Finding { problem, span, route, test, file, example }
    Example { name }
    ExplainedFunction { callers, callees }
    CallPlace { file }
    LongPolls { name }
    Instance { name, route, long_polls, args, within, children, functions, thread_time }
    TimeOnThreads { waits }
    Wait { location }
    Group { name, args, children }
    SpanBrief { name, args }
    ExplainedCrash { crash, open_spans, spans }
    FlameFrame { name, children }
}

impl Maskable for String {
    fn mask(&mut self, mask: &Mask) {
        mask.apply(self);
    }
}

impl<T: Maskable> Maskable for Vec<T> {
    fn mask(&mut self, mask: &Mask) {
        for item in self {
            item.mask(mask);
        }
    }
}

impl<T: Maskable> Maskable for Option<T> {
    fn mask(&mut self, mask: &Mask) {
        if let Some(item) = self {
            item.mask(mask);
        }
    }
}

impl Maskable for explain::BriefArgs {
    fn mask(&mut self, mask: &Mask) {
        for (key, value) in &mut self.0 {
            mask.argument(key, value);
        }
    }
}

impl Maskable for By {
    fn mask(&mut self, mask: &Mask) {
        for (key, text) in self.iter_mut().filter_map(|(key, value)| Some((key, value.as_mut()?))) {
            *text = mask.value(key, text).into();
        }
    }
}

impl Maskable for Counts {
    fn mask(&mut self, mask: &Mask) {
        for run in &mut self.runs {
            run.title.mask(mask);
            mask_names(&mut run.counts, mask);
        }
        mask_names(&mut self.in_doubt, mask);
        mask_names(&mut self.of_no_test, mask);
        self.unpassed = self.unpassed.iter().map(|title| mask.text(title).into()).collect();
    }
}

/// Names that differ only in a secret become one, which has the sum of their counts.
fn mask_names<T: AddAssign + Default>(by_name: &mut BTreeMap<String, T>, mask: &Mask) {
    for (name, count) in mem::take(by_name) {
        *by_name.entry(mask.text(&name).into()).or_default() += count;
    }
}

impl Maskable for Crash {
    fn mask(&mut self, mask: &Mask) {
        if let Some(panic) = &mut self.panic {
            panic.message.mask(mask);
        }
    }
}

impl Maskable for Problem {
    fn mask(&mut self, mask: &Mask) {
        if let Self::Repeated { call, .. } | Self::Call { call, .. } = self {
            call.mask(mask);
        }
    }
}

/// A function's name holds no secret, but may look like one.
impl Maskable for FlameGraph {
    fn mask(&mut self, mask: &Mask) {
        if self.subject == FlameSubject::Spans {
            self.root.mask(mask);
        }
    }
}

impl Maskable for Explanation {
    fn mask(&mut self, mask: &Mask) {
        self.crashes.mask(mask);
        self.findings.mask(mask);
        self.function.mask(mask);
        self.slowest.mask(mask);
        for median in self.slowest.iter_mut().filter_map(|instance| instance.median.as_mut()) {
            median.args.mask(mask);
        }
        for error in &mut self.errors.latest {
            error.name.mask(mask);
            error.args.mask(mask);
            error.within.mask(mask);
        }
    }
}

impl Maskable for Comparison {
    fn mask(&mut self, mask: &Mask) {
        for row in &mut self.rows {
            row.name.mask(mask);
            row.by.mask(mask);
        }
        for graph in self.flame_graphs.iter_mut().flatten() {
            graph.mask(mask);
        }
        for crashed in self.base_crashes.iter_mut().chain(&mut self.head_crashes) {
            crashed.first.mask(mask);
        }
    }
}

/// A trace that was recorded with its secrets, or by an earlier release, has them here too.
impl Maskable for Trace {
    fn mask(&mut self, mask: &Mask) {
        self.command = mask.command(&self.command);
        self.trigger.mask(mask);
        self.notices.mask(mask);
    }
}
