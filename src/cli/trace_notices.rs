//! A trace's notices and losses, in words.

use super::say;
use crate::model::{Loss, Trace};

pub(super) fn say_notices(trace: &Trace) {
    for notice in &trace.notices {
        say(format_args!("Notice: {notice}"));
    }
}

pub(super) fn say_notices_and_losses(trace: &Trace) {
    say_notices(trace);
    for line in &describe_losses(trace) {
        say(line);
    }
}

/// One sentence for each cause and category.
pub(super) fn describe_losses(trace: &Trace) -> Vec<String> {
    let mut losses = trace.losses.clone();
    Loss::merge_processes(&mut losses);
    let describe =
        |loss: &Loss| describe_loss(loss.count, &loss.category, None, loss.cause.explanation());
    losses.iter().filter(|loss| loss.count > 0).map(describe).collect()
}

/// An empty category is one that is not known.
pub(super) fn describe_loss(
    count: u64,
    category: &str,
    pid: Option<u32>,
    explanation: &str,
) -> String {
    let category =
        if category.is_empty() { String::new() } else { format!(" of category {category:?}") };
    let process = pid.map(|pid| format!(" in process {pid}")).unwrap_or_default();
    format!("Lost {count}{category}{process}. {explanation}")
}
