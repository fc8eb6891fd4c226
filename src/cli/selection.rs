//! `--where`, `--from`, `--to` and `--by`: which part of a trace an answer is about.

use std::time::Duration;

use clap::Args;

use super::{Result, units::parse_seconds};
use crate::analysis::select::{Condition, Selection};

#[derive(Args, Default)]
pub(super) struct SelectionArguments {
    /// Count only what has this value, such as 'route=/cart/*'. KEY is an argument of a span or of its
    /// nearest ancestor that has it, or route, test, process, thread or file
    #[arg(long = "where", value_name = "KEY=GLOB")]
    conditions: Vec<Condition>,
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
    pub fn selection(&self) -> Result<Selection> {
        if self.to.is_some_and(|to| to <= self.from.unwrap_or_default()) {
            return Err("--to must be later than --from".into());
        }
        let [from_ns, to_ns] = [self.from, self.to].map(|time| Some(time?.as_nanos() as u64));
        Ok(Selection { conditions: self.conditions.clone(), from_ns, to_ns })
    }

    pub fn has_any(&self) -> bool {
        !self.conditions.is_empty() || self.from.is_some() || self.to.is_some()
    }
}
