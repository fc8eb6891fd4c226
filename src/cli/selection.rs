//! `--where`, `--from`, `--to` and `--by`: which part of a trace an answer is about.

use std::time::Duration;

use clap::Args;

use super::{
    shell_word,
    units::{self, parse_seconds},
};
use crate::{
    analysis::select::{KeyCondition, Selection},
    secrets::Mask,
};

#[derive(Args, Default)]
pub(super) struct SelectionArguments {
    /// Count only what has this value, such as 'route=/cart/*'. KEY is an argument of a span or of its
    /// nearest ancestor that has it, or route, test, process, thread or file
    #[arg(long = "where", value_name = "KEY=GLOB")]
    conditions: Vec<KeyCondition>,
    /// Count only what begins this long after the trace's start, or later
    #[arg(long, value_name = "TIME", value_parser = parse_seconds)]
    from: Option<Duration>,
    /// Count only what begins less than this long after the trace's start
    #[arg(long, value_name = "TIME", value_parser = parse_seconds)]
    to: Option<Duration>,
}

#[derive(Args, Default)]
pub(super) struct SplitArgument {
    /// Give each value of this key a row of its own, and judge each by itself, as in --by route
    #[arg(long, value_name = "KEY", value_delimiter = ',', value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub by: Vec<String>,
}

impl SelectionArguments {
    pub fn selection(&self) -> Selection {
        let [from_ns, to_ns] = [self.from, self.to].map(|time| Some(time?.as_nanos() as u64));
        Selection { conditions: self.conditions.clone(), from_ns, to_ns }
    }

    pub fn has_any(&self) -> bool {
        !self.conditions.is_empty() || self.from.is_some() || self.to.is_some()
    }
}

/// A sentence for a report, whose reader did not see the flags. The whole trace needs none.
pub(super) fn describe(selection: &Selection, mask: &Mask) -> Option<String> {
    let conditions = selection
        .conditions
        .iter()
        .map(|it| mask.text(&format!("{}={}", it.key, it.glob)).into_owned());
    let from = selection.from_ns.map(|ns| format!("from {}", units::time(ns)));
    let to = selection.to_ns.map(|ns| format!("until {}", units::time(ns)));
    let parts: Vec<_> = conditions.chain(from).chain(to).collect();
    (!parts.is_empty()).then(|| format!("Only a part is counted: {}", parts.join(", ")))
}

/// The flags that give a command this selection, each after a space. A masked glob would match nothing, so it is left out.
pub(super) fn flags(selection: &Selection, mask: &Mask) -> String {
    let conditions =
        selection.conditions.iter().filter(|it| mask.value(&it.key, &it.glob) == it.glob);
    let conditions = conditions.map(|it| where_flag(&it.key, &it.glob));
    let from = selection.from_ns.map(|ns| format!(" --from {ns}ns"));
    let to = selection.to_ns.map(|ns| format!(" --to {ns}ns"));
    conditions.chain(from).chain(to).collect()
}

/// It begins with a space.
pub(super) fn where_flag(key: &str, glob: &str) -> String {
    format!(" --where {}", shell_word(&format!("{key}={glob}")))
}
