//! Findings in words, for a terminal or a page.

use crate::{
    analysis::{
        explain::{Explanation, Finding, HeldUp, Problem},
        own_code::WaitKind,
    },
    cli::{functions::place, shell_word, shortening::shortened, units},
};

pub(in crate::cli) const SHOWN_FINDINGS: usize = 10;

pub(in crate::cli) struct Worded {
    /// What it is and where.
    pub headline: String,
    /// How often it happened, and what it cost.
    pub detail: String,
    /// The statement or the URL.
    pub call: Option<String>,
    pub command: Option<String>,
}

/// `file` is the trace's name, for the command.
pub(in crate::cli) fn word(finding: &Finding, file: &str) -> Worded {
    let Finding { problem, count, cost_ns, request_count, request_ns, .. } = finding;
    let span = shortened(&finding.span, 80);
    let subject = finding.function.as_deref().map_or(span.clone(), |name| shortened(name, 100));
    let bound = if finding.is_unfinished { "at least " } else { "" };
    let cost = format!("{bound}{}", units::time(*cost_ns));
    let mean = format!("{bound}{}", units::time(cost_ns / count.max(&1)));
    let requests =
        units::counted(*request_count, if finding.route.is_some() { "request" } else { "span" });
    let share = match *request_ns {
        0 => String::new(),
        whole_ns if *cost_ns > whole_ns => format!(", for {requests}"),
        whole_ns => {
            format!(", {:.0}% of the time of {requests}", *cost_ns as f64 * 100.0 / whole_ns as f64)
        }
    };
    let for_each = |bytes: u64| match *request_count {
        0 | 1 => String::new(),
        count => format!(": {} for each of {requests}", units::size(bytes / count)),
    };
    let (what, detail) = match problem {
        Problem::Repeated { most_in_a_request, .. } => (
            format!("{span} makes the same call up to {most_in_a_request} times in a row, an N+1"),
            format!("{} took {cost}{share}.", units::counted(*count, "call")),
        ),
        Problem::Call { usual_request_ns, .. } => {
            let usual = usual_request_ns.map(|ns| {
                format!(" A whole request of the usual route takes {}.", units::time(ns))
            });
            (
                format!("{span} makes a call that takes {mean}"),
                format!(
                    "{} took {cost}{share}.{}",
                    units::counted(*count, "call"),
                    usual.unwrap_or_default()
                ),
            )
        }
        Problem::Suspended { other_routes } => {
            let others = match other_routes {
                0 => String::new(),
                count => format!(
                    " {} waited about as long, perhaps for the same thing.",
                    units::counted(*count, "other span")
                ),
            };
            (
                format!(
                    "{span} is mostly suspended with no child running, as on an async lock, a pool or a busy executor"
                ),
                format!("It waited {mean} on average, and {cost} in all{share}.{others}"),
            )
        }
        Problem::Blocking { held_up, wait } => {
            let victim = match held_up {
                HeldUp::Executor => "an async executor",
                HeldUp::EventLoop => "the event loop",
                HeldUp::Page if finding.route.is_none() && finding.function.is_none() => {
                    "the main thread while pages load"
                }
                HeldUp::Page => "the page's main thread",
                HeldUp::Worker => "a worker thread",
            };
            let how = match wait {
                Some(WaitKind::Sleep) => " by sleeping",
                Some(WaitKind::Io) => " with blocking I/O",
                Some(WaitKind::Process) => " by waiting for a child process",
                Some(WaitKind::Lock | WaitKind::Gil | WaitKind::Thread) => {
                    " by waiting for another thread"
                }
                None => "",
            };
            let detail = match wait {
                Some(_) => format!("It blocked for {cost}{share}."),
                None if *count == 1 => format!("It did so once, for {cost}."),
                None => {
                    format!("It did so {count} times, for {mean} on average and {cost} in all.")
                }
            };
            (format!("{subject} holds up {victim}{how}"), detail)
        }
        Problem::Lock { threads } => (
            format!("{subject} waits for a lock"),
            format!("{} waited for {cost}{share}.", units::counted(*threads, "thread")),
        ),
        Problem::Cpu => (
            format!("{subject} computes for much of the time"),
            format!("It took {cost} of CPU with the libraries that it calls{share}."),
        ),
        Problem::Leak { bytes, callers, is_freed_at_exit } => (
            format!("{subject} leaks {}", units::size(*bytes)),
            format!(
                "Its live bytes grew for as long as the program worked{}.{}{}",
                for_each(*bytes),
                if *is_freed_at_exit { " They were freed only as it ended." } else { "" },
                called_by(callers)
            ),
        ),
        Problem::Spike { bytes, callers } => (
            format!("{subject} makes a spike of {}", units::size(*bytes)),
            format!(
                "It held that much at the peak of the heap, and freed it again.{}",
                called_by(callers)
            ),
        ),
        Problem::Churn { bytes, callers } => (
            format!("{subject} churns through {}", units::size(*bytes)),
            format!(
                "It allocated that much and soon freed it{}.{}",
                for_each(*bytes),
                called_by(callers)
            ),
        ),
    };
    let scope =
        finding.route.as_ref().map_or(String::new(), |route| format!("{}: ", shortened(route, 80)));
    let line = match place(&finding.file, finding.line) {
        nowhere if nowhere.is_empty() => nowhere,
        line => format!(" ({line})"),
    };
    let call = match problem {
        Problem::Repeated { call, .. } | Problem::Call { call, .. } => Some(call.clone()),
        _ => None,
    };
    let test = finding.test.as_ref().map_or(String::new(), |title| {
        format!(" It was worst in the test \"{}\".", shortened(title, 160))
    });
    let unfinished = if finding.is_unfinished { " Not all of that had ended." } else { "" };
    Worded {
        headline: format!("{scope}{what}{line}"),
        detail: detail + unfinished + &test,
        call,
        command: command(finding, file),
    }
}

fn called_by(callers: &[String]) -> String {
    let names: Vec<_> = callers.iter().map(|name| shortened(name, 80)).collect();
    if names.is_empty() {
        String::new()
    } else {
        format!(" It is called from {}.", names.join(", from "))
    }
}

fn command(finding: &Finding, file: &str) -> Option<String> {
    // An instance shows where time went, and not memory.
    if matches!(
        finding.problem,
        Problem::Leak { .. } | Problem::Spike { .. } | Problem::Churn { .. }
    ) {
        return None;
    }
    let name = finding.example.as_ref().map(|it| &it.name).or(finding.function.as_ref())?;
    let mut words = vec!["cdp-trace".to_owned(), "explain".into(), file.into(), name.clone()];
    if let Some(example) = &finding.example {
        let microseconds = example.at_ns / 1000;
        words.extend([
            "--from".into(),
            format!("{microseconds}us"),
            "--to".into(),
            format!("{}us", microseconds + 1),
        ]);
    }
    Some(words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" "))
}

/// What to say where there are none, and what could not be looked for.
pub(in crate::cli) fn remark(explanation: &Explanation) -> Option<&'static str> {
    match (explanation.findings.is_empty(), explanation.has_samples) {
        (true, false) if explanation.has_heaps => Some(
            "No findings: no leak, spike, churn or span stands out. Record with --sample to look at time in functions too.",
        ),
        (false, false) if explanation.has_heaps => None,
        (true, true) => Some("No findings: no call, lock, wait or function stands out."),
        (true, false) => Some(
            "No findings among the spans. Record with --sample to look at locks and functions too.",
        ),
        (false, true) => None,
        (false, false) => Some(
            "The trace has no samples. Record with --sample to look at locks and functions too.",
        ),
    }
}
