//! Writes the event that tells the panel which tabs a trace has, as a browser does only when one tab
//! alone is traced.

use std::io;

use serde_json::json;

use super::{
    event_writer::{EventWriter, Head, JsonPhase},
    tabs::Tabs,
};
use crate::{
    event::category_filter::METADATA,
    model::{Event, Track},
    schema::{
        json::{self as text, PAGE_MARKERS},
        marks::Marks,
    },
};

const NAME: &str = "TracingStartedInBrowser";
const CATEGORY: &str = "disabled-by-default-devtools.timeline";

#[derive(Default)]
pub(super) struct PageMarker {
    pub tabs: Tabs,
    first_ns: Option<u64>,
    /// The panel reads a navigation rightly only after the event that names the main frame.
    held_navigations: Vec<String>,
    has_browsers_marker: bool,
}

impl PageMarker {
    pub fn add(&mut self, event: &Event, is_in_browser: bool) {
        if event.start_ns > 0 && event.site.category != METADATA {
            self.first_ns = Some(self.first_ns.unwrap_or(u64::MAX).min(event.start_ns));
        }
        self.tabs.add(event, is_in_browser);
    }

    /// Has `write` write one of the browser's events, now or after the marker.
    pub fn pass_on(
        &mut self,
        event: &Event,
        out: &mut EventWriter,
        write: impl FnOnce(&mut EventWriter) -> io::Result<()>,
    ) -> io::Result<()> {
        if is_empty(event) {
            return Ok(());
        }
        self.has_browsers_marker |= PAGE_MARKERS.contains(&event.name);
        let is_navigation = event.name == "navigationStart" && event.span().is_none();
        if is_navigation && !self.has_browsers_marker {
            self.held_navigations.push(out.as_text(write)?);
            return Ok(());
        }
        write(out)
    }

    /// `marks` go on the marker, if one has to be made. Without a tab none is, and the panel shows
    /// the trace as it shows any other.
    pub fn finish(&self, marks: Option<&Marks>, out: &mut EventWriter) -> io::Result<()> {
        if !self.has_browsers_marker
            && let Some((main_pid, frames)) = self.tabs.frames()
        {
            let arguments = json!({ "data": { "frames": frames, "persistentIds": true } });
            let head = Head::new(NAME, CATEGORY, (main_pid, 0), self.first_ns.unwrap_or(0));
            let phase = JsonPhase::Instant(Track::Thread);
            out.event_with(Head { marks, ..head }, phase, |out| text::tree(out, &arguments))?;
        }
        self.held_navigations.iter().try_for_each(|json| out.original(json))
    }
}

/// The marker in the trace of a whole browser names no tab, and the panel fails on it.
pub(super) fn is_empty(event: &Event) -> bool {
    PAGE_MARKERS.contains(&event.name) && event.field("data").is_none()
}
