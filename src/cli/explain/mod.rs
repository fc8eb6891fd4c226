//! `explain`: the crashes in a trace, its losses, and its slowest spans.

pub(super) mod outline;
pub(super) mod text;

use std::{collections::BTreeSet, io, path::PathBuf};

use clap::Args;
use serde::Serialize;

use super::{
    Result,
    masking::{Maskable, SecretsFlag},
    print,
    reading::{self, Progress, SortedTrace},
    table,
};
use crate::{
    analysis::{
        explain::{Explanation, Query, Survey},
        summary::MAX_NAMES,
    },
    model::Trace,
    secrets::Mask,
    server::api::recording::LossEntry,
    spelling::likeness,
};

pub(super) const DEFAULT_TOP: u16 = 5;

#[derive(Args)]
pub(super) struct Explain {
    /// Trace Event JSON, .pftrace, .fxt, OTLP or .cpuprofile, compressed or not; - is standard input
    #[arg(value_name = "FILE")]
    input: PathBuf,
    /// A span's name, or CATEGORY::NAME [default: the spans that have no parent]
    span: Option<String>,
    /// How many of the slowest instances to show
    #[arg(long, value_name = "N", default_value_t = DEFAULT_TOP, value_parser = clap::value_parser!(u16).range(..=1000))]
    top: u16,
    /// Print JSON, which leaves out no child and shortens no argument
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    secrets: SecretsFlag,
}

#[derive(Serialize)]
struct JsonReport<'a> {
    #[serde(flatten)]
    explanation: &'a Explanation,
    complete: bool,
    losses: Vec<LossEntry>,
}

impl Explain {
    pub fn run(self) -> Result {
        let mut sorted = SortedTrace::read(&self.input, Progress::Shown)?;
        let query = Query { span: self.span.clone(), top: self.top.into() };
        let mask = self.secrets.mask();
        let shown_span = self.span.as_deref().map(|span| mask.text(span));
        let explained = explain(&mut sorted, query, &mask, |_| {});
        let (explanation, trace) =
            explained.map_err(|error| format!("cannot explain the trace: {error}"))?;
        reading::say_notices(&trace);
        if self.json {
            let losses = trace.losses.iter().map(LossEntry::from).collect();
            print(&table::json(&JsonReport {
                explanation: &explanation,
                complete: trace.is_complete(),
                losses,
            }))?;
        } else {
            print(&text::render(&explanation, &trace, shown_span.as_deref()))?;
        }
        match &shown_span {
            Some(span) if explanation.instance_count == 0 => {
                Err(no_such_span(span, &mut sorted, &mask)?.into())
            }
            _ => Ok(()),
        }
    }
}

/// Also returns the trace's last part. `also_visit` is given each part once.
pub(super) fn explain(
    sorted: &mut SortedTrace,
    query: Query,
    mask: &Mask,
    mut also_visit: impl FnMut(&Trace),
) -> io::Result<(Explanation, Trace)> {
    let mut survey = Survey::new(query);
    sorted.for_each_part("Finding the slowest", |part| survey.add(part))?;
    let mut study = survey.finish()?;
    let mut trace = sorted.for_each_part("Looking inside them", |part| {
        study.add(part);
        also_visit(part);
    })?;
    let mut explanation = study.finish()?;
    explanation.mask(mask);
    trace.mask(mask);
    Ok((explanation, trace))
}

fn no_such_span(wanted: &str, sorted: &mut SortedTrace, mask: &Mask) -> io::Result<String> {
    let mut names = BTreeSet::new();
    sorted.for_each_part("Listing the names", |part| {
        for span in part.events().filter(|event| event.span().is_some()) {
            if names.len() < MAX_NAMES && !names.contains(span.name) {
                names.insert(span.name.to_owned());
            }
        }
    })?;
    let mut scored: Vec<_> = names.iter().map(|name| (likeness(wanted, name), name)).collect();
    scored.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    Ok(
        match table::short_list(scored.iter().map(|(_, name)| format!("{:?}", mask.text(name))))
            .as_str()
        {
            "" => format!("no span is named {wanted:?}; the trace has no spans"),
            list => format!("no span is named {wanted:?}; the closest names are {list}"),
        },
    )
}
