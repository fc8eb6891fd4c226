//! What is worth showing of an instance's tree, as lines for a terminal or a page.

use std::{cmp::Reverse, collections::BTreeSet, ops::Range};

use serde_json::Value as Json;

use crate::{
    analysis::explain::{
        BriefArgs, Explanation, Group, GroupFigures, Instance, SpanBrief, TimeOnThreads, Wait,
    },
    cli::{
        functions::{FunctionTables, place},
        shortening::shortened,
        units,
    },
    model::{OTEL_KIND_KEY, OTEL_SCOPE_KEY, OTEL_SPAN_ID_KEY, OTEL_TRACE_ID_KEY},
};

const MAX_LINES: usize = 40;
const SHOWN_FUNCTIONS: usize = 5;
const SHOWN_WAITS: usize = 3;
/// A wait that is this many times shorter than all of them together is not mentioned.
const MAX_WAIT_RATIO: u64 = 20;
const MAX_NAME_WIDTH: usize = 80;
/// The starts of the keys of ids and connections. They would fill each line, and only JSON shows them.
const ROUTINE_OTEL_KEYS: [&str; 14] = [
    OTEL_TRACE_ID_KEY,
    OTEL_SPAN_ID_KEY,
    OTEL_KIND_KEY,
    OTEL_SCOPE_KEY,
    "client.",
    "server.",
    "net.",
    "network.",
    "user_agent.",
    "url.scheme",
    "http.user_agent",
    "http.scheme",
    "http.host",
    "http.flavor",
];
/// In a terminal. A page shows whole values.
pub(super) const MAX_VALUE_WIDTH: usize = 120;

#[derive(Default)]
pub(in crate::cli) struct OutlineLine {
    /// The drawing of the tree that goes before the label.
    pub branches: String,
    pub label: String,
    pub is_critical: bool,
    pub total: String,
    pub own_time: String,
    pub in_median: String,
    pub details: String,
    pub bars: Vec<Range<u64>>,
}

/// The instance itself comes first.
pub(in crate::cli) fn lines(instance: &Instance, max_value_width: usize) -> Vec<OutlineLine> {
    let time = |ns| units::time_or_more(ns, instance.unfinished);
    let whole = instance.start_ns..instance.start_ns.saturating_add(instance.duration_ns);
    let mut outline = OutlineBuilder {
        max_value_width,
        least_total_ns: least_shown_total_ns(instance),
        lines: vec![OutlineLine {
            label: shortened(&instance.name, MAX_NAME_WIDTH),
            is_critical: true,
            total: time(instance.duration_ns),
            own_time: time(instance.self_ns),
            in_median: instance
                .median
                .as_ref()
                .map(|median| units::time(median.duration_ns))
                .unwrap_or_default(),
            bars: vec![whole],
            ..OutlineLine::default()
        }],
    };
    outline.add_children(&instance.children, "");
    outline.lines
}

/// A large tree shows only the groups that took longer than the largest one left out.
fn least_shown_total_ns(instance: &Instance) -> u64 {
    let mut totals: Vec<_> =
        instance.groups().map(|group| Reverse(group.figures.total_ns)).collect();
    totals.sort_unstable();
    totals.get(MAX_LINES).map_or(0, |Reverse(total_ns)| total_ns.saturating_add(1))
}

struct OutlineBuilder {
    max_value_width: usize,
    least_total_ns: u64,
    lines: Vec<OutlineLine>,
}

impl OutlineBuilder {
    /// Concurrent children may take longer in all than their parent.
    fn is_shown(&self, group: &Group) -> bool {
        group.figures.total_ns >= self.least_total_ns
            || group.children.iter().any(|child| self.is_shown(child))
    }

    fn add_children(&mut self, children: &[Group], indent: &str) {
        let (shown, hidden): (Vec<_>, Vec<_>) =
            children.iter().partition(|group| self.is_shown(group));
        for (index, group) in shown.iter().enumerate() {
            let is_last = index + 1 == shown.len() && hidden.is_empty();
            let (branch, trunk) = if is_last { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            self.lines.push(OutlineLine {
                branches: format!("{indent}{branch}"),
                ..group_line(group, self.max_value_width)
            });
            self.add_children(&group.children, &format!("{indent}{trunk}"));
        }
        if !hidden.is_empty() {
            self.lines
                .push(OutlineLine { branches: format!("{indent}└─ "), ..hidden_line(&hidden) });
        }
    }
}

fn group_line(group: &Group, max_value_width: usize) -> OutlineLine {
    let GroupFigures { count, total_ns, self_ns, unfinished } = group.figures;
    let time = |ns| units::time_or_more(ns, unfinished > 0);
    let details = [
        group.process.as_ref().map(|process| format!("in {process}")),
        (unfinished > 0).then(|| "unfinished".into()),
        (group.deeper_spans > 0).then(|| format!("{} deeper spans", group.deeper_spans)),
        (count > 1).then(|| format!("slowest {}", time(group.max_ns))),
        Some(arguments(&group.args, max_value_width)).filter(|text| !text.is_empty()),
    ];
    OutlineLine {
        branches: String::new(),
        label: label(group),
        is_critical: group.critical_ns > 0,
        total: time(total_ns),
        own_time: time(self_ns),
        in_median: group.median.map(|median| in_median(median, count)).unwrap_or_default(),
        details: details.into_iter().flatten().collect::<Vec<_>>().join(", "),
        bars: group.bars.clone(),
    }
}

fn hidden_line(groups: &[&Group]) -> OutlineLine {
    let sum = |figure: fn(&GroupFigures) -> u64| {
        groups.iter().map(|group| figure(&group.figures)).fold(0, u64::saturating_add)
    };
    OutlineLine {
        label: format!("({} more)", sum(|figures| figures.count)),
        is_critical: groups.iter().any(|group| group.critical_ns > 0),
        total: units::time_or_more(
            sum(|figures| figures.total_ns),
            sum(|figures| figures.unfinished) > 0,
        ),
        ..OutlineLine::default()
    }
}

fn label(group: &Group) -> String {
    let name = shortened(&group.name, MAX_NAME_WIDTH);
    match group.figures.count {
        1 => name,
        count => format!("{count} × {name}"),
    }
}

fn in_median(median: GroupFigures, own_count: u64) -> String {
    let total = units::time_or_more(median.total_ns, median.unfinished > 0);
    match median.count {
        0 => "none".into(),
        count if count == own_count => total,
        count => format!("{total} for {count}"),
    }
}

/// Where the instance computed, if that was in the program's own code. Its waits are among its sentences.
pub(in crate::cli) fn function_cells(instance: &Instance) -> Option<Vec<Vec<String>>> {
    let has_any = instance.functions.iter().any(|function| function.own_cpu_ns > 0);
    has_any
        .then(|| FunctionTables::new(&instance.functions, &[], Some(SHOWN_FUNCTIONS)).computing())
}

/// `of_what` is a plural, such as "outermost spans".
pub(in crate::cli) fn slowest_heading(explanation: &Explanation, of_what: &str) -> String {
    let Explanation { slowest, instance_count, .. } = explanation;
    let routes: BTreeSet<_> =
        slowest.iter().filter_map(|instance| instance.route.as_ref()).collect();
    if routes.len() > 1 && routes.len() == slowest.len() {
        format!("The slowest of each of {} routes, among {instance_count} {of_what}", routes.len())
    } else if routes.len() > 1 {
        format!("The slowest of each route first: {} of {instance_count} {of_what}", slowest.len())
    } else {
        format!("The slowest {} of {instance_count} {of_what}", slowest.len())
    }
}

/// As `key=value`, with spaces between them.
fn arguments(BriefArgs(args): &BriefArgs, max_value_width: usize) -> String {
    let show = |(key, value): &(String, Json)| {
        let text = match value {
            Json::String(word) if !word.is_empty() && !word.contains(char::is_whitespace) => {
                word.clone()
            }
            other => other.to_string(),
        };
        format!("{key}={}", shortened(&text, max_value_width))
    };
    let is_from_otel = args.iter().any(|(key, _)| key == OTEL_SPAN_ID_KEY);
    let is_routine =
        |key: &str| is_from_otel && ROUTINE_OTEL_KEYS.iter().any(|start| key.starts_with(start));
    args.iter().filter(|(key, _)| !is_routine(key)).map(show).collect::<Vec<_>>().join(" ")
}

/// A name with its arguments.
pub(in crate::cli) fn title(name: &str, args: &BriefArgs, max_value_width: usize) -> String {
    format!("{} {}", shortened(name, max_value_width), arguments(args, max_value_width))
        .trim_end()
        .into()
}

/// Where the instance ran, how it compares with the median one, and what made the difference.
pub(in crate::cli) fn sentences(instance: &Instance, trace_started_ns: u64) -> Vec<String> {
    let mut sentences: Vec<_> = inside(&instance.within).into_iter().collect();
    let start = units::time(instance.start_ns.saturating_sub(trace_started_ns));
    let duration = units::time(instance.duration_ns);
    let how_long = if instance.unfinished { "was unfinished after" } else { "took" };
    sentences
        .push(format!("It began at {start} in {}, and {how_long} {duration}.", process(instance)));
    if let Some(median) = &instance.median {
        let count = instance.instance_count;
        let of_route = if instance.route.is_some() { " in its route" } else { "" };
        sentences.push(format!(
            "The median of {count}{of_route} took {}.",
            units::time(median.duration_ns)
        ));
    }
    if let Some((group, extra_ns)) = instance.largest_excess()
        && !instance.children.is_empty()
    {
        let place = group.map_or("its own self time".into(), label);
        sentences
            .push(format!("The largest difference is {} more in {place}.", units::time(extra_ns)));
    }
    sentences.extend(suspension_sentences(instance));
    sentences.extend(instance.thread_time.iter().flat_map(thread_time_sentences));
    sentences
}

/// A future's self time is mostly not its own work, but a wait for something that has no span.
fn suspension_sentences(instance: &Instance) -> Vec<String> {
    // A call is expected to be suspended until its answer comes.
    let groups = instance.groups().filter(|group| !group.is_call);
    let of_groups =
        groups.filter_map(|group| Some((label(group), group.suspended_ns?.min(group.critical_ns))));
    let own_ns = if instance.is_call { None } else { instance.suspended_ns };
    let all = of_groups.chain(own_ns.map(|ns| ("It".to_owned(), ns)));
    let longest = all.max_by_key(|&(_, ns)| ns).filter(|&(_, ns)| ns > instance.duration_ns / 2);
    let Some((subject, ns)) = longest else { return Vec::new() };
    let mut sentences =
        vec![format!("{subject} was suspended for {}, with no child running.", units::time(ns))];
    let polls = instance.long_polls.iter().map(|polls| {
        format!(
            "{} × {} ({})",
            polls.count,
            shortened(&polls.name, MAX_NAME_WIDTH),
            units::time(polls.total_ns)
        )
    });
    let polls: Vec<_> = polls.collect();
    if !polls.is_empty() {
        sentences.push(format!(
            "Meanwhile these long polls held up its executor: {}.",
            polls.join(", ")
        ));
    }
    sentences
}

fn thread_time_sentences(time: &TimeOnThreads) -> Vec<String> {
    let [running, waiting_for_cpu, blocked] =
        [time.running_ns, time.waiting_for_cpu_ns, time.blocked_ns].map(units::time);
    let mut sentences = vec![format!(
        "Its threads ran for {running}, waited {waiting_for_cpu} for a CPU, and were blocked for {blocked}."
    )];
    let is_worth_saying = |wait: &&Wait| wait.ns >= time.blocked_ns / MAX_WAIT_RATIO;
    for wait in time.waits.iter().filter(is_worth_saying).take(SHOWN_WAITS) {
        let mut sentence = format!("Blocked for {} {}", units::time(wait.ns), wait.kind);
        if !wait.function.is_empty() {
            let location = place(&wait.location, 0);
            sentence += &format!(" in {}, {location}", shortened(&wait.function, MAX_NAME_WIDTH));
        }
        sentences.push(sentence + ".");
    }
    sentences
}

/// Says which spans something was part of, if there were any.
pub(super) fn inside(within: &[SpanBrief]) -> Option<String> {
    let titles: Vec<_> =
        within.iter().map(|outer| title(&outer.name, &outer.args, MAX_VALUE_WIDTH)).collect();
    (!titles.is_empty()).then(|| format!("Inside {}", titles.join(" > ")))
}

fn process(instance: &Instance) -> String {
    if instance.process.is_empty() {
        format!("process {}", instance.pid)
    } else {
        instance.process.clone()
    }
}
