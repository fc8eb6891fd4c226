//! An explanation as plain text, for a terminal or a log.

use std::iter::once;

use super::{
    findings::{self, SHOWN_FINDINGS},
    outline::{self, MAX_VALUE_WIDTH, OutlineLine},
};
use crate::{
    analysis::explain::{
        CallPlace, ExplainedCrash, ExplainedFunction, Explanation, Instance, LoggedErrors,
    },
    cli::{crashes, escape, functions::place, shortening, table, trace_notices, units},
    model::Trace,
};

const SHOWN_CRASHES: usize = 10;
const SHOWN_ERRORS: usize = 3;
const SHOWN_MESSAGE_LINES: usize = 20;
const SHOWN_OPEN_SPANS: usize = 30;
const SHOWN_CALL_PLACES: usize = 15;
const MAX_CALL_WIDTH: usize = 400;

pub(super) fn render(
    explanation: &Explanation,
    trace: &Trace,
    file: &str,
    span: Option<&str>,
    is_narrowed: bool,
) -> String {
    let mut paragraphs = crash_paragraphs(explanation);
    paragraphs.extend(loss_paragraph(trace));
    let errors = error_paragraph(&explanation.errors, trace, MAX_VALUE_WIDTH);
    if explanation.slowest.is_empty()
        && explanation.instance_count > 0
        && paragraphs.is_empty()
        && errors.is_none()
    {
        paragraphs.push("The trace has no crashes, losses or errors.\n".into());
    }
    paragraphs.extend(finding_paragraphs(explanation, file));
    if span.is_none()
        && (explanation.instance_count > 0 || explanation.has_samples || explanation.has_heaps)
    {
        paragraphs.extend(findings::remark(explanation).map(|remark| lines([remark.into()])));
    }
    paragraphs.extend(errors);
    paragraphs.extend(explanation.function.iter().flat_map(function_paragraphs));
    let of_what = span.map_or("outermost spans".into(), |span| format!("instances of {span:?}"));
    match (explanation.slowest.len(), explanation.instance_count) {
        (_, 0) if span.is_none() && explanation.has_heaps => {}
        (_, 0) if span.is_none() && !is_narrowed => {
            paragraphs.push("The trace has no spans. If it has samples, `cdp-trace summary` lists their functions.\n".into());
        }
        (0, _) => {}
        (_, _) => paragraphs.push(lines([format!(
            "{}. A * marks the path that decided the duration.",
            outline::slowest_heading(explanation, &of_what)
        )])),
    }
    for (instance, rank) in explanation.slowest.iter().zip(1..) {
        paragraphs.extend(instance_paragraphs(instance, rank, trace));
    }
    let trigger =
        trace.trigger.iter().map(|it| lines([format!("The trace was taken on the trigger {it}.")]));
    trigger.chain(paragraphs).collect::<Vec<_>>().join("\n")
}

fn finding_paragraphs(explanation: &Explanation, file: &str) -> Vec<String> {
    let all = &explanation.findings;
    if all.is_empty() {
        return Vec::new();
    }
    let mut paragraphs = vec!["Findings, the costliest first:\n".into()];
    for (finding, rank) in all.iter().take(SHOWN_FINDINGS).zip(1..) {
        let worded = findings::word(finding, file);
        let call = worded.call.map(|call| shortening::shortened(&call, MAX_CALL_WIDTH));
        let command = worded.command.map(|command| format!("$ {command}"));
        let rest = [call, Some(worded.detail), command]
            .into_iter()
            .flatten()
            .map(|line| format!("   {line}"));
        paragraphs.push(lines(once(format!("{rank}. {}", worded.headline)).chain(rest)));
    }
    if all.len() > SHOWN_FINDINGS {
        paragraphs
            .push(format!("Further findings, which --json has: {}\n", all.len() - SHOWN_FINDINGS));
    }
    paragraphs
}

fn function_paragraphs(function: &ExplainedFunction) -> [String; 3] {
    let list = |title, places: &[CallPlace]| {
        let cells = |it: &CallPlace| {
            vec![
                it.name.clone(),
                units::time(it.cpu_ns),
                units::time(it.waiting_ns),
                place(&it.file, it.line),
            ]
        };
        let heading = table::heading(&[title, "cpu", "waiting", "at"]);
        table::render_fitted(once(heading).chain(places.iter().take(SHOWN_CALL_PLACES).map(cells)))
    };
    let [cpu, waiting] = [function.cpu_ns, function.waiting_ns].map(units::time);
    [
        lines([format!(
            "{} computed for {cpu} and waited for {waiting}, with all that it called.",
            function.name
        )]),
        list("called by", &function.callers),
        list("calls", &function.callees),
    ]
}

/// Panics at one place are shown once, since a failing handler may panic for every request.
pub(in crate::cli) fn crash_paragraphs(explanation: &Explanation) -> Vec<String> {
    let mut folded = Vec::<(&ExplainedCrash, u64)>::new();
    for explained in &explanation.crashes {
        let place = survived_panic_place(explained);
        match folded
            .iter_mut()
            .find(|(first, _)| place.is_some() && survived_panic_place(first) == place)
        {
            Some((_, count)) => *count += 1,
            None => folded.push((explained, 1)),
        }
    }
    let hidden = folded.split_off(folded.len().min(SHOWN_CRASHES));
    let more = hidden.iter().map(|(_, count)| count).sum::<u64>() + explanation.unlisted_crashes;
    let paragraphs = folded.into_iter().map(|(explained, count)| crash_paragraph(explained, count));
    paragraphs.chain((more > 0).then(|| format!("Further crashes and panics: {more}\n"))).collect()
}

fn survived_panic_place(ExplainedCrash { crash, .. }: &ExplainedCrash) -> Option<(u32, &str)> {
    let panic = crash.panic.as_ref()?;
    crash.died_at_ns.is_none().then_some((crash.pid, &panic.location))
}

fn crash_paragraph(
    ExplainedCrash { crash, spans, unlisted_spans, .. }: &ExplainedCrash,
    count: u64,
) -> String {
    let mut text = vec![format!("Crash: {}", crashes::headline(crash))];
    let message_lines = crash.panic.iter().flat_map(|panic| panic.message.lines());
    text.extend(message_lines.take(SHOWN_MESSAGE_LINES).map(|line| format!("  > {line}")));
    if count > 1 {
        text.push(format!("  This is the first of {count} panics at that place."));
    }
    text.push(if spans.is_empty() { "  No span was open." } else { "  Open spans:" }.into());
    for span in spans.iter().take(SHOWN_OPEN_SPANS) {
        text.push(format!(
            "    {}{}",
            "  ".repeat(span.depth),
            outline::title(&span.name, &span.args, MAX_VALUE_WIDTH)
        ));
    }
    let more = spans.len().saturating_sub(SHOWN_OPEN_SPANS) as u64 + unlisted_spans;
    text.extend((more > 0).then(|| format!("    ({more} more)")));
    lines(text)
}

fn loss_paragraph(trace: &Trace) -> Option<String> {
    let heading = "The trace is incomplete, so slow spans and their children may be missing.";
    let losses = trace_notices::describe_losses(trace).into_iter().map(|loss| format!("  {loss}"));
    (!trace.is_complete()).then(|| lines(once(heading.into()).chain(losses)))
}

pub(in crate::cli) fn error_paragraph(
    errors: &LoggedErrors,
    trace: &Trace,
    max_value_width: usize,
) -> Option<String> {
    let shown = errors.latest.iter().skip(errors.latest.len().saturating_sub(SHOWN_ERRORS));
    let mut text = vec![format!("The last {} of {} ERROR events:", shown.len(), errors.count)];
    for error in shown {
        let time = units::time(error.at_ns.saturating_sub(trace.started_ns));
        // An event from `tracing` is named after its message.
        let mut args = error.args.clone();
        args.0.retain(|(key, value)| key != "level" && *value != *error.name);
        text.push(format!("  At {time}: {}", outline::title(&error.name, &args, max_value_width)));
        text.extend(outline::inside(&error.within).map(|inside| format!("    {inside}")));
    }
    (errors.count > 0).then(|| lines(text))
}

fn instance_paragraphs(instance: &Instance, rank: usize, trace: &Trace) -> Vec<String> {
    let title =
        format!("{rank}. {}", outline::title(&instance.name, &instance.args, MAX_VALUE_WIDTH));
    let sentences = outline::sentences(instance, trace.started_ns);
    let mut paragraphs =
        vec![lines(once(title).chain(sentences.iter().map(|text| format!("   {text}"))))];
    if !instance.children.is_empty() {
        paragraphs.push(tree(instance));
    }
    if let Some(cells) = outline::function_cells(instance) {
        let table = table::render_fitted(cells);
        paragraphs.push(table.lines().map(|line| format!("   {line}\n")).collect());
    }
    paragraphs
}

fn tree(instance: &Instance) -> String {
    let cells = |line: OutlineLine| {
        let mark = if line.is_critical { "*" } else { "" };
        vec![
            mark.into(),
            line.branches + &line.label,
            line.total,
            line.own_time,
            line.in_median,
            line.details,
        ]
    };
    let median_heading = if instance.median.is_some() { "in the median" } else { "" };
    let heading = table::heading(&["", "span", "total", "self", median_heading, ""]);
    table::render(
        once(heading).chain(outline::lines(instance, MAX_VALUE_WIDTH).into_iter().map(cells)),
    )
}

fn lines(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| escape::text(&line) + "\n").collect()
}
