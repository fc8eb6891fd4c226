//! The DevTools flavour of a trace that has a web page in it.
//!
//! The panel shows Network, paints and long tasks only for a page's trace, and there it hides every
//! name that it does not know. So each of the other programs' spans is written a second time, as an
//! entry of a custom track. All that is added is marked, and is left out when the file is read.

mod custom_tracks;

use std::io;

use foldhash::HashSet;
use serde_json::json;

use self::custom_tracks::CustomTracks;
use super::{
    event_writer::{EventWriter, Head, JsonPhase},
    page_marker::PageMarker,
};
use crate::{
    formats::drawing::Place,
    model::{Body, Event, Label, Track, page},
    schema::marks::Marks,
};

/// The first screen has this fraction of the page load's time spare on each side.
const MARGIN_DIVISOR: u64 = 10;

#[derive(Default)]
pub(super) struct PageView {
    browser_pids: HashSet<u32>,
    custom_tracks: CustomTracks,
    marker: PageMarker,
}

impl PageView {
    pub fn note_process(&mut self, pid: u32, label: &Label) {
        self.custom_tracks.name_process(pid, &label.name);
    }

    pub fn note_thread(&mut self, pid: u32, tid: u32, label: &Label) {
        if is_browser_thread(&label.name) {
            self.browser_pids.insert(pid);
        }
        self.custom_tracks.name_thread(pid, tid, &label.name);
    }

    /// Returns whether the event is a browser's own, and so has been written.
    pub fn add(&mut self, event: &Event, place: &Place, out: &mut EventWriter) -> io::Result<bool> {
        let is_in_browser =
            self.browser_pids.contains(&event.pid) || event.site.category == page::SCREENSHOTS;
        self.marker.add(event, is_in_browser);
        if page::is_milestone(&event.site.category, event.name) {
            self.custom_tracks.add_page_load(event, place, out)?;
        } else if !is_in_browser && event.json_original().is_none() {
            self.custom_tracks.add(event, place, out)?;
        }
        let can_be_rewritten = matches!(event.body, Body::Span(_) | Body::Instant { .. });
        if event.json_original().is_none() && !(is_in_browser && can_be_rewritten) {
            return Ok(false);
        }

        self.marker.pass_on(event, out, |out| write_as_browser(event, place, out))?;
        Ok(true)
    }

    pub fn finish(&mut self, out: &mut EventWriter) -> io::Result<()> {
        self.marker.finish(Some(&Marks::of_decoration()), out)?;
        self.write_first_screen(out)
    }

    /// Has the script of `cdp-trace open` zoom to the slowest page load.
    fn write_first_screen(&self, out: &mut EventWriter) -> io::Result<()> {
        let Some((pid, time_ns)) = self.marker.tabs.slowest_load() else { return Ok(()) };
        let margin_ns = (time_ns.end - time_ns.start) / MARGIN_DIVISOR;
        let window_ns = [time_ns.start.saturating_sub(margin_ns), time_ns.end + margin_ns];
        let window_us = window_ns.map(|ns| ns.saturating_sub(out.origin_ns()) as f64 / 1000.0);
        out.arrangement(*pid, &json!({ "window": window_us }))
    }
}

/// Each of Chromium's processes has one such, as in `CrRendererMain`.
fn is_browser_thread(name: &str) -> bool {
    let name = name.rsplit('.').next().unwrap_or(name);
    name.starts_with("Cr") && name.ends_with("Main")
}

/// Only JSON keeps a browser's own text. From other formats it is made again.
fn write_as_browser(event: &Event, place: &Place, out: &mut EventWriter) -> io::Result<()> {
    if let Some(json) = event.json_original() {
        return out.original(json);
    }
    let place = match event.track {
        Track::Async(_) => Place { tid: place.own_tid, ..*place },
        _ => *place,
    };
    let marks = place.marks_of(event);
    let head = Head::of(event, &place, marks.as_deref());
    match (place.lane, event.span()) {
        (Some(lane), _) => out.async_event(head, lane.async_id, event),
        (None, Some(span)) => {
            out.with_fields(head, JsonPhase::Complete { duration_ns: span.duration_ns }, event)
        }
        (None, None) => out.with_fields(head, JsonPhase::Instant(event.track), event),
    }
}
