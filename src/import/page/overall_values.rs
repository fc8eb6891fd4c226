//! The figures of a page that are no times: how far its content moved, and how many bytes it fetched.

use std::collections::BTreeMap;

use super::{
    BrowserEvent, MAX_OF_A_KIND, PageSpan,
    loads::{LoadIndex, PageLoads},
    milestones::Page,
    requests::Exchange,
};
use crate::model::{Fields, Track, VALUE_KEY, Value, overall, page};

/// Cumulative Layout Shift is the sum of the worst burst of shifts. These bound a burst.
const MAX_GAP_NS: i64 = 1_000_000_000;
const MAX_BURST_NS: i64 = 5_000_000_000;

#[derive(Default)]
pub(super) struct LayoutShifts(Vec<Shift>);

struct Shift {
    load: LoadIndex,
    ns: i64,
    score: f64,
    element: String,
}

#[derive(Clone, Copy)]
struct Burst<'a> {
    first_ns: i64,
    last_ns: i64,
    score: f64,
    largest: &'a Shift,
}

#[derive(Default)]
struct PageFigures<'a> {
    latest_burst: Option<Burst<'a>>,
    worst_burst: Option<Burst<'a>>,
    bytes: u64,
    has_unfinished_request: bool,
}

impl LayoutShifts {
    pub fn is_full(&self) -> bool {
        self.0.len() >= MAX_OF_A_KIND
    }

    /// Events must come by their start.
    pub fn add(&mut self, event: &BrowserEvent, loads: &PageLoads) {
        if event.name == "LayoutShift"
            && event.detail("had_recent_input") != "true"
            && !self.is_full()
            && let Some(load) = loads.current(event)
            && let Ok(score) = event.detail("weighted_score_delta").parse()
        {
            self.0.push(Shift {
                load,
                ns: event.time_ns.start,
                score,
                element: moved_element(event),
            });
        }
    }
}

/// Chromium lists the elements that moved, the largest first, and names them as in `MAIN id='top'`.
fn moved_element(shift: &BrowserEvent) -> String {
    let nodes: Vec<serde_json::Value> =
        serde_json::from_str(&shift.detail("impacted_nodes")).unwrap_or_default();
    nodes.first().and_then(|node| node["debug_name"].as_str()).unwrap_or_default().into()
}

impl<'a> PageFigures<'a> {
    fn add_shift(&mut self, shift: &'a Shift) {
        let goes_on = |burst: &Burst| {
            shift.ns - burst.last_ns < MAX_GAP_NS && shift.ns - burst.first_ns < MAX_BURST_NS
        };
        let new = Burst { first_ns: shift.ns, last_ns: shift.ns, score: 0.0, largest: shift };
        let mut burst = self.latest_burst.filter(goes_on).unwrap_or(new);
        (burst.last_ns, burst.score) = (shift.ns, burst.score + shift.score);
        if shift.score > burst.largest.score {
            burst.largest = shift;
        }
        self.latest_burst = Some(burst);
        if self.worst_burst.is_none_or(|worst| burst.score > worst.score) {
            self.worst_burst = Some(burst);
        }
    }
}

/// Two for each page that was shown.
pub(super) fn instants(
    pages: &[Page],
    shifts: &LayoutShifts,
    exchanges: &[Exchange],
) -> Vec<PageSpan> {
    let mut by_page = BTreeMap::<&str, PageFigures>::new();
    for shift in &shifts.0 {
        by_page
            .entry(&pages[shift.load.0].shown_at(shift.ns).navigation_id)
            .or_default()
            .add_shift(shift);
    }
    for exchange in exchanges.iter().filter(|exchange| !exchange.is_by_browser) {
        let Some(LoadIndex(index)) = exchange.load else { continue };
        let figures = by_page
            .entry(&pages[index].shown_at(exchange.time_ns.start).navigation_id)
            .or_default();
        figures.bytes = figures.bytes.saturating_add(exchange.bytes);
        figures.has_unfinished_request |= exchange.is_unfinished;
    }
    let mut instants = Vec::new();
    for page in pages.iter().flat_map(Page::with_client_routes).filter(|page| !page.ends.is_empty())
    {
        let PageFigures { worst_burst, bytes, has_unfinished_request, .. } =
            by_page.remove(&*page.navigation_id).unwrap_or_default();
        let score = Value::Float(worst_burst.map_or(0.0, |burst| burst.score));
        let element =
            worst_burst.map(|burst| burst.largest.element.as_str()).filter(|name| !name.is_empty());
        instants.push(instant(
            page::CLS,
            page,
            score,
            element.map(|name| (page::ELEMENT_KEY, Value::Str(name))),
        ));
        let partial = has_unfinished_request.then_some((overall::PARTIAL_KEY, Value::Bool(true)));
        instants.push(instant(page::BYTES, page, Value::Unsigned(bytes), partial));
    }
    instants
}

fn instant(
    name: &'static str,
    page: &Page,
    figure: Value,
    detail: Option<(&str, Value)>,
) -> PageSpan {
    let mut fields = Fields::default();
    for (key, value) in
        [(VALUE_KEY, figure), ("url", Value::Str(&page.url))].into_iter().chain(detail)
    {
        fields.push(key, value);
    }
    PageSpan {
        name,
        thread: page.thread,
        track: Track::Thread,
        time_ns: page.time_ns.start..page.time_ns.start,
        id: None,
        parent: None,
        is_unfinished: false,
        fields,
    }
}
