//! Finds each page's Interaction to Next Paint, as the web-vitals package does.
//!
//! An interaction is the events of one click or key, and lasts as long as the longest of them. A page's INP is its
//! longest interaction, apart from one in every fifty.

use std::{cmp::Reverse, collections::BTreeMap, ops::Range};

use super::{
    BrowserEvent, MAX_OF_A_KIND, PageSpan,
    loads::{LoadIndex, PageLoads},
    milestones::Page,
    processes::PageProcesses,
    progress::FRAME_TIMEOUT_NS,
};
use crate::{
    model::{Fields, Track, Value, page},
    schema::json::script_function,
};

pub(super) const EVENT_TIMING: &str = "EventTiming";
const FUNCTION_CALL: &str = "FunctionCall";
/// A shorter call is nobody's reason for a slow interaction.
const MIN_HANDLER_NS: u64 = 5_000_000;
const INTERACTIONS_FOR_AN_OUTLIER: usize = 50;
/// Unlike `click`, these seldom come from a script.
const INTERACTION_EVENTS: [&str; 4] = ["pointerdown", "pointerup", "keydown", "keyup"];

#[derive(Default)]
pub(super) struct Interactions {
    /// By their page and Chromium's id.
    reported: BTreeMap<(LoadIndex, u64), Interaction>,
    /// The tasks that handled input. Chromium reports an interaction only once its frame is on the screen.
    handlings: Vec<(LoadIndex, Interaction)>,
    /// By their page and their start, each with its duration and its function.
    long_calls: BTreeMap<(LoadIndex, i64), (u64, String)>,
}

#[derive(Clone)]
struct Interaction {
    time_ns: Range<i64>,
    /// From the start of its first handler to the end of its last.
    handling_ns: Range<i64>,
    /// The event whose handlers took longest, and how long.
    slowest_event: (i64, String),
    is_estimate: bool,
    is_unfinished: bool,
}

impl Interactions {
    pub fn is_full(&self) -> bool {
        self.reported.len() + self.handlings.len() >= MAX_OF_A_KIND
    }

    /// Events must come by their start.
    pub fn add(&mut self, event: &BrowserEvent, loads: &PageLoads, processes: &PageProcesses) {
        if self.is_full() {
            return;
        }
        if event.name == EVENT_TIMING {
            self.add_timing(event, loads);
        } else if event.name == FUNCTION_CALL {
            self.add_call(event, loads);
        } else if let Some(kind) =
            event.dom_event().filter(|kind| INTERACTION_EVENTS.contains(&kind.as_str()))
            && let Some(load) = loads.current(event)
        {
            let process = processes.get(event.pid);
            let time_ns = event.time_ns.start..process.task_end_ns.max(event.time_ns.end);
            let interaction = Interaction {
                handling_ns: time_ns.clone(),
                time_ns,
                slowest_event: (0, kind),
                is_estimate: true,
                is_unfinished: process.is_task_unfinished,
            };
            self.handlings.push((load, interaction));
        }
    }

    /// Calls only name an interaction's handler, so no figure suffers if there is no room for one.
    fn add_call(&mut self, event: &BrowserEvent, loads: &PageLoads) -> Option<()> {
        if self.long_calls.len() >= MAX_OF_A_KIND {
            return None;
        }
        let Range { start, end } = event.time_ns;
        let duration_ns = Some(end.abs_diff(start)).filter(|&ns| ns >= MIN_HANDLER_NS)?;
        let [name, url, line] = ["functionName", "url", "lineNumber"].map(|key| event.detail(key));
        let file = url.split(['?', '#']).next()?.rsplit('/').next()?;
        let function = format!("{}@{file}:{line}", script_function(&name));
        self.long_calls.insert((loads.current(event)?, start), (duration_ns, function));
        Some(())
    }

    fn add_timing(&mut self, event: &BrowserEvent, loads: &PageLoads) -> Option<()> {
        let id = event.detail("interactionId").parse().ok().filter(|&id| id > 0)?;
        // These are in milliseconds, on the page's own clock.
        let number = |name| event.detail(name).parse::<f64>().ok();
        let after_start =
            |milliseconds: f64| event.time_ns.start.saturating_add((milliseconds * 1e6) as i64);
        let moment = |name| Some(after_start(number(name)? - number("timeStamp")?));
        let handling_ns = moment("processingStart")?..moment("processingEnd")?;
        let own = Interaction {
            time_ns: event.time_ns.start..after_start(number("duration")?.max(0.0)),
            slowest_event: (
                handling_ns.end.saturating_sub(handling_ns.start),
                event.detail("type"),
            ),
            handling_ns,
            is_estimate: false,
            is_unfinished: false,
        };
        let all = self.reported.entry((loads.in_tab(&event.frame())?, id)).or_insert(own.clone());
        if own.duration_ns() > all.duration_ns() {
            all.time_ns = own.time_ns;
        }
        all.handling_ns = all.handling_ns.start.min(own.handling_ns.start)
            ..all.handling_ns.end.max(own.handling_ns.end);
        all.slowest_event = own.slowest_event.max(all.slowest_event.clone());
        Some(())
    }

    pub fn spans(&self, pages: &[Page]) -> Vec<PageSpan> {
        let mut handled_until_ns = BTreeMap::new();
        for (&(load, _), interaction) in &self.reported {
            let until_ns = handled_until_ns.entry(load).or_insert(i64::MIN);
            *until_ns = interaction.handling_ns.end.max(*until_ns);
        }
        let was_left_unreported = |(load, handling): &&(LoadIndex, Interaction)| {
            handled_until_ns.get(load).is_none_or(|&ns| handling.time_ns.start > ns)
                && pages[load.0].time_ns.end.saturating_sub(handling.time_ns.end) < FRAME_TIMEOUT_NS
        };
        let unreported =
            self.handlings.iter().filter(was_left_unreported).map(|(load, it)| (load, it));
        let mut by_page = BTreeMap::<_, (LoadIndex, &Page, Vec<&Interaction>)>::new();
        for (load, interaction) in
            self.reported.iter().map(|((load, _), it)| (load, it)).chain(unreported)
        {
            let page = pages[load.0].shown_at(interaction.time_ns.start);
            by_page
                .entry(&page.navigation_id)
                .or_insert((*load, page, Vec::new()))
                .2
                .push(interaction);
        }
        let span = |(load, page, mut interactions): (LoadIndex, &Page, Vec<&Interaction>)| {
            interactions.sort_by_key(|it| (!it.is_unfinished, Reverse(it.duration_ns())));
            let interaction = interactions[interactions.len() / INTERACTIONS_FOR_AN_OUTLIER];
            let Range { start, end } = interaction.time_ns;
            let calls = self.long_calls.range((load, start)..=(load, end.max(start)));
            interaction
                .span(page, calls.map(|(_, call)| call).max().map(|(_, function)| &**function))
        };
        by_page.into_values().map(span).collect()
    }
}

impl Interaction {
    fn duration_ns(&self) -> u64 {
        self.time_ns.end.abs_diff(self.time_ns.start)
    }

    fn span(&self, page: &Page, handler: Option<&str>) -> PageSpan {
        let Range { start, mut end } = self.time_ns;
        if self.is_unfinished {
            end = end.min(page.time_ns.end).max(start);
        }
        let mut fields = Fields::default();
        fields.push("url", Value::Str(&page.url));
        fields.push("event", Value::Str(&self.slowest_event.1));
        if let Some(handler) = handler {
            fields.push("handler", Value::Str(handler));
        }
        let [began_ns, handled_ns] =
            [self.handling_ns.start, self.handling_ns.end].map(|ns| ns.clamp(start, end));
        if self.is_estimate {
            fields.push("endsWhen", Value::Str("the input was handled"));
        } else {
            for (key, from_ns, to_ns) in [
                ("delayMs", start, began_ns),
                ("handlersMs", began_ns, handled_ns),
                ("paintMs", handled_ns, end),
            ] {
                fields.push(key, Value::Float((to_ns.abs_diff(from_ns) / 1000) as f64 / 1000.0));
            }
        }
        PageSpan {
            name: page::INP,
            thread: page.thread,
            track: Track::Async(None),
            time_ns: start..end,
            id: Some(page.span_id(page::INP)),
            parent: None,
            is_unfinished: self.is_unfinished,
            fields,
        }
    }
}
