//! `list-targets`, `list-providers` and `list-categories`.

use clap::Args;
use serde::Serialize;

use super::client::{Endpoint, ServerClient};
use crate::{
    cli::{Result, escape, table},
    server::api::inventory::{GetCategories, GetProviders, GetTargets, TargetState},
    short_list::short_list,
};

#[derive(Args)]
pub(in crate::cli) struct ListArguments {
    #[command(flatten)]
    pub(super) endpoint: Endpoint,
    /// Print JSON instead of a table
    #[arg(long)]
    pub json: bool,
}

pub(super) fn print_targets(mut client: ServerClient, as_json: bool) -> Result {
    let targets = client.call(&GetTargets {})?.targets;
    print(&targets, as_json, ["NAME", "STATE", "PIDS"], |target| {
        let state = if target.state == TargetState::Live { "live" } else { "ended" };
        [target.name.clone(), state.into(), short_list(&target.pids)]
    })
}

pub(super) fn print_providers(mut client: ServerClient, as_json: bool) -> Result {
    let providers = client.call(&GetProviders {})?.providers;
    print(&providers, as_json, ["PID", "NAME", "TARGET", "RECORDING"], |provider| {
        let recording = if provider.recording { "yes" } else { "no" };
        [provider.pid.to_string(), provider.name.clone(), provider.target.clone(), recording.into()]
    })
}

pub(super) fn print_categories(mut client: ServerClient, as_json: bool) -> Result {
    let categories = client.call(&GetCategories {})?.categories;
    print(&categories, as_json, ["NAME", "TAGS", "DESCRIPTION"], |category| {
        [category.name.clone(), short_list(&category.tags), category.description.clone()]
    })
}

pub(super) fn print<T: Serialize, const COLUMNS: usize>(
    entries: &[T],
    as_json: bool,
    heading: [&str; COLUMNS],
    cells: impl Fn(&T) -> [String; COLUMNS],
) -> Result {
    if as_json {
        return crate::cli::print(&escape::json(&entries));
    }
    let rows = [heading.map(String::from)].into_iter().chain(entries.iter().map(cells));
    crate::cli::print(&table::render(rows.map(Vec::from)))
}
