//! Makes the [spans of page loads](crate::model::page) from a browser's events, in any format.

mod client_routes;
mod interactions;
mod loads;
mod long_tasks;
mod milestones;
mod network_log;
mod overall_values;
mod processes;
mod progress;
mod recorded;
mod requests;

use std::{io, ops::Range};

use foldhash::{HashMap, HashSet};

use self::{
    client_routes::ClientRoutes,
    interactions::{EVENT_TIMING, Interactions},
    loads::PageLoads,
    long_tasks::LongTasks,
    milestones::Page,
    network_log::NetworkLog,
    overall_values::LayoutShifts,
    processes::PageProcesses,
    recorded::RecordedMetrics,
    requests::PageRequests,
};
use super::{
    Intake,
    item::{Item, ItemContent},
    json::Json,
    names::ThreadIndex,
};
use crate::{
    bounded::Sorter,
    event::site::Site,
    model::{Body, Fields, ImportedAnnotations, SpanBody, SpanId, Track, Value, page},
};

/// The most page loads, requests, long tasks, interactions or layout shifts of one input. They are all held in memory.
const MAX_OF_A_KIND: usize = 1 << 18;
/// The limit of the Long Tasks API.
const LONG_TASK_NS: i64 = 50_000_000;

#[derive(Clone, Copy, PartialEq)]
enum BrowserThreadRole {
    Main,
    ServiceWorker,
    Other,
}

impl BrowserThreadRole {
    fn of(thread_name: &str) -> Self {
        match thread_name {
            page::MAIN_THREAD => Self::Main,
            "ServiceWorker thread" => Self::ServiceWorker,
            _ => Self::Other,
        }
    }
}

/// One of a browser's events.
struct BrowserEvent<'a> {
    category: &'a str,
    name: &'a str,
    thread: ThreadIndex,
    thread_role: BrowserThreadRole,
    pid: u32,
    track: Track,
    /// An unfinished span lasts until the end of the input, which may be long after its process's.
    time_ns: Range<i64>,
    is_unfinished: bool,
    fields: &'a [u8],
}

impl<'a> BrowserEvent<'a> {
    fn argument(&self, name: &str) -> Option<Value<'a>> {
        Fields::find(self.fields, name)
    }

    fn object(&self, name: &str) -> Json<'a> {
        if let Some(Value::Json(json)) = self.argument(name) { Json(json) } else { Json("{}") }
    }

    /// A member of the argument `data`, where Chromium puts most details. It is empty if absent.
    fn detail(&self, name: &str) -> String {
        self.object("data").member(name).map(|value| value.text().into()).unwrap_or_default()
    }

    /// It is empty if the event names none.
    fn frame(&self) -> String {
        let own = self.argument("frame").and_then(Value::as_str).map(String::from);
        let member = |name| Some(self.object(name).member("frame")?.text().into());
        own.or_else(|| member("data")).or_else(|| member("beginData")).unwrap_or_default()
    }

    fn is_on_main_thread(&self) -> bool {
        self.thread_role == BrowserThreadRole::Main
    }

    /// Whether it is a task of a renderer's main thread.
    fn is_task(&self) -> bool {
        self.name == "RunTask" && self.is_on_main_thread()
    }

    /// The type of the DOM event that it dispatches, such as `click`.
    fn dom_event(&self) -> Option<String> {
        (self.name == "EventDispatch").then(|| self.detail("type"))
    }
}

/// All that is gathered from one input's events.
#[derive(Default)]
struct BrowserEvents {
    processes: PageProcesses,
    network_log: NetworkLog,
    loads: PageLoads,
    requests: PageRequests,
    long_tasks: LongTasks,
    client_routes: ClientRoutes,
    interactions: Interactions,
    shifts: LayoutShifts,
    recorded_metrics: RecordedMetrics,
}

impl BrowserEvents {
    /// Events must come by their start.
    fn add(&mut self, event: &BrowserEvent) {
        self.processes.add(event);
        self.network_log.add(event);
        self.loads.add(event, &self.processes);
        self.requests.add(event, &self.loads, &self.processes);
        self.long_tasks.add(event, &self.processes);
        self.client_routes.add(event, &self.loads);
        self.interactions.add(event, &self.loads, &self.processes);
        self.shifts.add(event, &self.loads);
        self.recorded_metrics.add(event);
    }

    fn is_full(&self) -> bool {
        self.loads.is_full()
            || self.requests.is_full()
            || self.long_tasks.is_full()
            || self.client_routes.is_full()
            || self.interactions.is_full()
            || self.shifts.is_full()
    }

    fn spans_and_notices(&self) -> (Vec<PageSpan>, Vec<String>) {
        let Self { processes, network_log, loads, .. } = self;
        let long_tasks = self.long_tasks.finish(loads, processes);
        let exchanges = self.requests.exchanges(network_log, processes);

        let frozen = long_tasks.iter().filter(|task| task.is_unfinished).map(|task| task.load);
        let mut waits_ns = HashMap::default();
        for exchange in exchanges.iter().filter(|exchange| exchange.is_unfinished) {
            if let Some(load) = exchange.load {
                let latest_ns = waits_ns.entry(load).or_insert(i64::MIN);
                *latest_ns = exchange.time_ns.start.max(*latest_ns);
            }
        }
        let held_up: HashSet<_> = frozen.flatten().chain(waits_ns.keys().copied()).collect();
        let mut pages = loads.pages(processes, network_log, &held_up);
        self.client_routes.add_to(&mut pages, &waits_ns);
        let mut notices = milestones::notices(&pages);

        let unanswered = network_log.unanswered_pages(processes);
        if let Some(page) = unanswered.first() {
            notices.push(format!(
                "Some pages were left before their server had answered, so all their rows are \
                 unfinished, such as {:.200}",
                page.url
            ));
        }
        pages.extend(unanswered);

        let interactions = self.interactions.spans(&pages);
        let mut spans: Vec<_> =
            pages.iter().flat_map(Page::with_client_routes).flat_map(Page::spans).collect();
        let unrecorded = self.recorded_metrics.missing();
        if !unrecorded.is_empty() {
            for milestone in &mut spans {
                milestone.fields.push(page::UNRECORDED_KEY, Value::Str(&unrecorded.join(" ")));
            }
        }
        let figures = overall_values::instants(&pages, &self.shifts, &exchanges).into_iter();
        spans.extend(figures.filter(|figure| !unrecorded.contains(&figure.name)));
        spans.extend(exchanges.into_iter().map(|exchange| exchange.into_span(&pages)));
        spans.extend(long_tasks.into_iter().map(|task| task.into_span(&pages, &interactions)));
        spans.extend(interactions);
        (spans, notices)
    }
}

/// A span, or the instant that has one of a page's figures.
struct PageSpan {
    name: &'static str,
    thread: ThreadIndex,
    track: Track,
    time_ns: Range<i64>,
    id: Option<SpanId>,
    parent: Option<SpanId>,
    is_unfinished: bool,
    fields: Fields,
}

pub(super) struct PageFindings {
    /// Whether the input has any span of a page, of its own or new.
    pub has_pages: bool,
    pub notices: Vec<String>,
}

/// Whether any input so far has had events of a browser's timeline.
pub(super) fn may_have_pages(intake: &Intake) -> bool {
    let is_of_browser =
        |site: &Site| page::is_browser_work(&site.category) || site.name == "navigationStart";
    intake.names.added.sites.iter().any(is_of_browser)
}

/// Adds the spans to one input's items, unless it has them from an earlier import.
pub(super) fn add_spans(items: &mut Sorter<3>, intake: &mut Intake) -> io::Result<PageFindings> {
    let mut browser = BrowserEvents::default();
    let mut thread_roles = HashMap::default();
    let mut has_own_spans = false;
    let mut sorted = std::mem::take(items).finish()?;
    while let Some((_, mut item)) = sorted.next::<Item>()? {
        let site = &intake.names.added.sites[item.site as usize];
        if site.category == page::USER_TIMING {
            mend_short_user_timing(&mut item);
        }
        let name = item.annotations.name.unwrap_or(&site.name);
        // In Perfetto's format these belong to no process, and the panel wants them in their page's.
        if name == EVENT_TIMING {
            item.thread =
                browser.loads.thread_of_timing(item.annotations.fields).unwrap_or(item.thread);
        }
        item.add_to_sorter(items);
        has_own_spans |= page::is_page_span(&site.category, name);
        let (Some(start_ns), Some(end_ns)) = (item.start_ns, item.end_ns()) else { continue };
        let is_unfinished = match item.content {
            ItemContent::Event(Body::Span(span)) => span.is_unfinished,
            ItemContent::Event(Body::Instant { .. }) => false,
            _ => continue,
        };
        let thread_role = || BrowserThreadRole::of(&intake.names.thread_label(item.thread).name());
        browser.add(&BrowserEvent {
            category: &site.category,
            name,
            thread: item.thread,
            thread_role: *thread_roles.entry(item.thread).or_insert_with(thread_role),
            pid: intake.names.process_of(item.thread).pid,
            track: item.track,
            time_ns: start_ns..end_ns,
            is_unfinished,
            fields: item.annotations.fields,
        });
    }
    if has_own_spans {
        return Ok(PageFindings { has_pages: true, notices: Vec::new() });
    }

    let (spans, mut notices) = browser.spans_and_notices();
    if browser.is_full() {
        notices.push(format!(
            "Only the first {MAX_OF_A_KIND} page loads, requests, long tasks, interactions and layout shifts are counted"
        ));
        intake.tally.rejected += 1;
    }
    for span in &spans {
        span.add_to(items, intake);
    }
    Ok(PageFindings { has_pages: !spans.is_empty(), notices })
}

/// A user timing is written once it has ended, so none is unfinished. But a page's clock is blurred by
/// 0.1 ms, and one that is shorter than that may seem to end before it begins.
fn mend_short_user_timing(item: &mut Item) {
    if let ItemContent::Event(Body::Span(span)) = &mut item.content
        && span.is_unfinished
    {
        span.is_unfinished = false;
        span.duration_ns = 0;
    }
}

impl PageSpan {
    fn add_to(&self, items: &mut Sorter<3>, intake: &mut Intake) {
        let (site, name) = intake.names.site(page::CATEGORY, self.name, None);
        let span = SpanBody {
            id: self.id,
            parent: self.parent,
            is_unfinished: self.is_unfinished,
            ..SpanBody::lasting(self.time_ns.end.abs_diff(self.time_ns.start))
        };
        let fields = self.fields.encoded();
        let item = Item {
            thread: self.thread,
            site,
            track: self.track,
            start_ns: Some(self.time_ns.start),
            // A long task has the times of the browser's own task, and is to enclose it.
            order: 0,
            content: ItemContent::Event(if page::is_overall_of_page(page::CATEGORY, self.name) {
                Body::INSTANT
            } else {
                Body::Span(span)
            }),
            annotations: ImportedAnnotations { name, fields, ..ImportedAnnotations::default() },
            flows: Vec::new(),
        };
        item.add_to_sorter(items);
    }
}
