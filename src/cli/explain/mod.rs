//! `explain`: the crashes in a trace, its losses, its findings, and its slowest spans.

pub(super) mod findings;
pub(super) mod outline;
pub(super) mod text;

use std::{collections::BTreeSet, path::PathBuf};

use clap::Args;
use serde::Serialize;

use super::{
    Result, escape, file_list,
    masking::{Maskable, SecretsFlag},
    print,
    progress::ProgressBars,
    reading,
    selection::SelectionArguments,
    trace_notices,
};
use crate::{
    analysis::{
        explain::{Explanation, Query},
        select::Selector,
    },
    model::is_name_of,
    secrets::Mask,
    server::api::recording::ReportedLoss,
    spelling::closest,
    table::{Role, Table},
};

const NONE_SELECTED: &str = "no such span is among those selected; `cdp-trace summary FILE --by KEY` lists the values of a key";

#[derive(Args)]
pub(super) struct Explain {
    /// Trace Event JSON, .pftrace, .fxt, OTLP or .cpuprofile, compressed or not; - is standard input
    #[arg(value_name = "FILE")]
    input: PathBuf,
    /// A span's name or CATEGORY::NAME, perhaps with conditions, as in 'request{route=/cart}', or a sampled
    /// function [default: the outermost spans]
    selector: Option<Selector>,
    #[command(flatten)]
    selection: SelectionArguments,
    /// How many of the slowest instances to show [default: 5, and one for each route]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(..=1000))]
    top: Option<u16>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    trigger: Option<&'a str>,
    complete: bool,
    losses: Vec<ReportedLoss>,
    notices: &'a [String],
}

impl Explain {
    pub fn run(self) -> Result {
        let query = Query {
            selector: self.selector,
            selection: self.selection.selection(),
            top: self.top.map(usize::from),
        };
        let file = self.input.to_string_lossy().into_owned();
        let table =
            reading::read_table(&file_list::list_files(&[self.input])?, ProgressBars::Shown)?;
        let mask = self.secrets.mask();
        let shown_span = query.selector.as_ref().map(|selector| mask.text(&selector.text));
        let mut explanation = Explanation::of(&table, &query)?;
        explanation.mask(&mask);
        let mut trace = table.trace.clone();
        trace.mask(&mask);
        let is_narrowed = self.selection.has_any();
        trace_notices::say_notices(&trace);
        if self.json {
            let losses = trace.losses.iter().map(ReportedLoss::from).collect();
            print(&escape::json(&JsonReport {
                explanation: &explanation,
                trigger: trace.trigger.as_deref(),
                complete: trace.is_complete(),
                losses,
                notices: &trace.notices,
            }))?;
        } else {
            print(&text::render(&explanation, &trace, &file, shown_span.as_deref(), is_narrowed))?;
        }
        match &query.selector {
            _ if explanation.instance_count > 0 || explanation.function.is_some() => Ok(()),
            Some(selector) => Err(why_none(&selector.within(&table), &table, &mask).into()),
            None if is_narrowed => Err(NONE_SELECTED.into()),
            None => Ok(()),
        }
    }
}

fn why_none(selector: &Selector, table: &Table, mask: &Mask) -> String {
    let of_spans =
        table.sites.iter().filter(|site| site.role != Role::Poll && site.role != Role::Counter);
    if of_spans.clone().any(|site| is_name_of(&selector.name, &site.category, &site.name)) {
        return NONE_SELECTED.into();
    }
    let functions = table.frames().iter().map(|frame| frame.named_function());
    let names: BTreeSet<_> = of_spans
        .map(|site| site.name.as_str())
        .chain(functions)
        .filter(|name| !name.is_empty())
        .collect();
    if names.contains(selector.name.as_str()) {
        return NONE_SELECTED.into();
    }
    let wanted = mask.text(&selector.name);
    let closest: Vec<_> =
        closest(&wanted, names).iter().map(|name| format!("{:?}", mask.text(name))).collect();
    match closest.join(", ").as_str() {
        "" => format!("no span is named {wanted:?}; the trace has no spans"),
        list => format!("no span is named {wanted:?}; the closest names are {list}"),
    }
}
