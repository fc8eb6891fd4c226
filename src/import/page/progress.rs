//! How far one page has come towards its paints and its load event, and when each of those ends.
//!
//! Chromium reports a paint only once it is on the screen, and a test often closes a page a few
//! milliseconds after its content is there. So a paint without a report is estimated if the trace
//! shows that the page had done its part, and only the browser's next frame was lacking. In every
//! other case it is unseen, and its span is unfinished.

use std::ops::RangeInclusive;

use super::{BrowserEvent, LONG_TASK_NS, processes::PageProcesses};
use crate::model::page;

/// An empty page has three layout objects, and four with the element that an app renders into.
const MIN_OBJECTS_WITH_CONTENT: u64 = 5;
/// A page that has changed this often and still shows nothing is only animating a blank screen.
const MAX_BLANK_CHANGES: u32 = 8;
/// A tab that is visible and idle gets its frame onto the screen in less than this.
pub(super) const FRAME_TIMEOUT_NS: i64 = 2_000_000_000;
/// A page that sends the browser on in less than this is a redirect, and no page of its own.
const MAX_REDIRECT_NS: i64 = 1_000_000_000;
/// Chromium stops looking for a larger paint at the first of these.
pub(super) const INPUT_EVENTS: [&str; 5] =
    ["pointerdown", "mousedown", "touchstart", "keydown", "wheel"];

#[derive(Clone, Copy)]
pub(super) enum MilestoneEnd {
    Seen(i64),
    /// The text says what happened at that time, for the span's arguments.
    Estimated(i64, &'static str),
    Unseen,
}

/// The circumstances in which a page was left, or its trace ended.
pub(super) struct Departure {
    pub ns: i64,
    /// Whether it was frozen, or had a request without an answer.
    pub was_held_up: bool,
}

#[derive(Default)]
pub(super) struct LoadProgress {
    loaded_ns: Option<i64>,
    /// When a prerendered page was shown.
    pub activated_ns: Option<i64>,
    first_paint_ns: Option<i64>,
    /// The latest of Chromium's candidates for the largest contentful paint.
    largest_paint: Option<PaintedContent>,
    largest_element: String,
    /// When the main thread first drew some text or an image.
    first_drawn_ns: Option<i64>,
    /// Content that is drawn and is larger than the candidate, but is not yet on the screen.
    larger_drawn: Option<PaintedContent>,
    /// Whether the page has changes that may be content, and that no frame has drawn yet.
    is_frame_due: bool,
    drawn_change_count: u32,
    has_had_frame: bool,
    /// The end of its load event or of its latest long task. Either may hold a frame back.
    busy_until_ns: i64,
    was_in_background: bool,
    has_had_input: bool,
    /// The rest of the task in which the page last asked to be left.
    asked_to_leave_ns: Option<RangeInclusive<i64>>,
    redirected_ns: Option<i64>,
    /// Once the next navigation has begun, its document reports changes under this one's frame.
    is_being_replaced: bool,
}

#[derive(Clone, Copy)]
struct PaintedContent {
    ns: i64,
    /// In pixels.
    area: f64,
}

impl LoadProgress {
    /// The events that name their page or its frame.
    pub const EVENTS_OF_FRAME: [&str; 10] = [
        "loadEventEnd",
        "MarkLoad",
        "activationStart",
        "firstContentfulPaint",
        "largestContentfulPaint::Candidate",
        "PaintTimingVisualizer::LayoutObjectPainted",
        "ScheduleStyleRecalculation",
        "Layout",
        "Paint",
        "Layerize",
    ];

    /// Takes one of [those](Self::EVENTS_OF_FRAME).
    pub fn add(&mut self, event: &BrowserEvent) {
        let ns = event.time_ns.start;
        match event.name {
            "loadEventEnd" | "MarkLoad" if self.loaded_ns.is_none() => {
                self.loaded_ns = Some(ns);
                self.busy_until_ns = ns;
            }
            "activationStart" => self.activated_ns = Some(ns),
            "firstContentfulPaint" => _ = self.first_paint_ns.get_or_insert(ns),
            "largestContentfulPaint::Candidate" => {
                let area = event.detail("size").parse().unwrap_or(f64::MAX);
                self.largest_paint = Some(PaintedContent { ns, area });
                self.largest_element = event.detail("nodeName");
                self.larger_drawn.take_if(|drawn| drawn.area <= area);
            }
            "PaintTimingVisualizer::LayoutObjectPainted" => self.note_drawing(event),
            _ if self.is_being_replaced => {}
            // What changes before the load event is laid out with it.
            "ScheduleStyleRecalculation" => self.is_frame_due |= self.loaded_ns.is_some(),
            "Layout" => {
                let objects = event.object("beginData").member("totalObjects");
                let count = objects.and_then(|count| count.text().parse().ok()).unwrap_or(0);
                self.is_frame_due = count >= MIN_OBJECTS_WITH_CONTENT;
            }
            "Paint" | "Layerize" if !event.is_unfinished => {
                self.has_had_frame = true;
                self.drawn_change_count =
                    self.drawn_change_count.saturating_add(self.is_frame_due.into());
                self.is_frame_due = false;
            }
            _ => {}
        }
    }

    /// Takes an event that names only the process, in which this page is the latest.
    pub fn add_of_process(&mut self, event: &BrowserEvent, processes: &PageProcesses) {
        let ns = event.time_ns.start;
        match event.name {
            "RunTask" if event.time_ns.end.saturating_sub(ns) > LONG_TASK_NS => {
                self.busy_until_ns = event.time_ns.end;
            }
            "AnimationFrame::Presentation" => self.larger_drawn = None,
            "FrameLoader::ShouldClose" => {
                self.asked_to_leave_ns = Some(ns..=processes.get(event.pid).task_end_ns);
            }
            _ => match event.dom_event().as_deref() {
                Some("visibilitychange") if !processes.is_unloading(event) => {
                    self.was_in_background |= self.activated_ns.is_none() && self.is_hidden(ns);
                }
                Some(name) => self.has_had_input |= INPUT_EVENTS.contains(&name),
                None => {}
            },
        }
    }

    fn note_drawing(&mut self, event: &BrowserEvent) {
        let ns = event.time_ns.start;
        self.first_drawn_ns.get_or_insert(ns);
        // It has the four corners, clockwise from the top left.
        let corners = serde_json::from_str::<[f64; 8]>(&event.detail("rect"));
        let Ok([left, top, _, _, right, bottom, _, _]) = corners else { return };
        let area = (right - left) * (bottom - top);
        let largest = self.larger_drawn.or(self.largest_paint);
        if !self.has_had_input && largest.is_some_and(|largest| area > largest.area) {
            self.larger_drawn = Some(PaintedContent { ns, area });
        }
    }

    /// Notes that another navigation of its tab has begun. One that the page itself starts begins
    /// inside the task that asks for it, and one that a test starts begins before that task.
    pub fn note_next_navigation(&mut self, ns: i64) {
        self.is_being_replaced = true;
        let is_own = self.asked_to_leave_ns.as_ref().is_some_and(|task_ns| task_ns.contains(&ns));
        if is_own && !self.has_had_input {
            self.redirected_ns = Some(ns);
        }
    }

    /// Whether the page has long been ready for a first frame and got none, like a background tab.
    fn is_hidden(&self, ns: i64) -> bool {
        !self.has_had_frame
            && self.loaded_ns.is_some()
            && ns.saturating_sub(self.busy_until_ns) > FRAME_TIMEOUT_NS
    }

    /// Until its commit, a page's frame reports the progress of an empty document.
    pub fn forget_empty_document(&mut self) {
        *self = Self { activated_ns: self.activated_ns, ..Self::default() };
    }

    pub fn was_shown(&self) -> bool {
        self.activated_ns.is_some() || self.has_had_frame || self.first_paint_ns.is_some()
    }

    /// The element of the largest paint, or nothing if that is not known.
    pub fn largest_element(&self) -> &str {
        &self.largest_element
    }

    /// The milestones that the page has or should have had, with their ends.
    pub fn ends(&self, start_ns: i64, departure: &Departure) -> Vec<(&'static str, MilestoneEnd)> {
        let unreached = match self.redirected_ns {
            Some(ns) if ns.saturating_sub(start_ns) < MAX_REDIRECT_NS => None,
            Some(ns) => Some(MilestoneEnd::Estimated(ns, "the page redirected")),
            None => Some(MilestoneEnd::Unseen),
        };
        let (first_paint, largest_paint) = if self.was_in_background {
            (None, None)
        } else {
            let first_paint = self.first_paint(departure, unreached);
            (first_paint, self.largest_paint(departure).or(first_paint))
        };
        let load = self.loaded_ns.map(MilestoneEnd::Seen).or(unreached);
        let ends = [(page::LCP, largest_paint), (page::LOAD, load), (page::FCP, first_paint)];
        ends.into_iter().filter_map(|(name, end)| Some((name, end?))).collect()
    }

    fn first_paint(
        &self,
        departure: &Departure,
        unreached: Option<MilestoneEnd>,
    ) -> Option<MilestoneEnd> {
        if let Some(ns) = self.first_paint_ns {
            return Some(MilestoneEnd::Seen(ns));
        }
        if let Some(ns) = self.first_drawn_ns.or(self.largest_paint.map(|paint| paint.ns)) {
            return Some(MilestoneEnd::Estimated(ns, "the content was drawn"));
        }
        let lacks_only_frame = self.is_frame_due
            && self.drawn_change_count < MAX_BLANK_CHANGES
            && self.loaded_ns.is_some()
            && self.redirected_ns.is_none()
            && !departure.was_held_up;
        if !lacks_only_frame {
            unreached
        } else if self.is_hidden(departure.ns) {
            None
        } else {
            Some(MilestoneEnd::Estimated(
                departure.ns,
                "the page was left, with its first frame due",
            ))
        }
    }

    /// Gives nothing for a page that has no paint on the screen.
    fn largest_paint(&self, departure: &Departure) -> Option<MilestoneEnd> {
        if let Some(drawn) = self.larger_drawn
            && departure.ns.saturating_sub(drawn.ns) < FRAME_TIMEOUT_NS
        {
            return Some(MilestoneEnd::Estimated(drawn.ns, "the content was drawn"));
        }
        if let Some(paint) = self.largest_paint {
            return Some(MilestoneEnd::Seen(paint.ns));
        }
        // Chromium has no candidate after an early click, or for a page with only a canvas.
        let first_paint_ns = self.first_paint_ns?;
        if self.first_drawn_ns.is_none() && departure.was_held_up {
            Some(MilestoneEnd::Unseen)
        } else {
            Some(MilestoneEnd::Estimated(first_paint_ns, "the first content was painted"))
        }
    }
}
