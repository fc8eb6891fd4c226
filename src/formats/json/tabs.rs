//! Tells the panel which tabs a trace has, as a browser does only when one tab alone is traced.
//!
//! The panel takes one of them for the main frame. That is the one with the slowest page load.

use std::{collections::BTreeMap, io, ops::Range};

use serde_json::{Value as Json, json};

use super::{
    event_writer::{EventWriter, Head, Phase},
    panel::ARRANGEMENT_EVENT,
};
use crate::{
    event::category_filter::METADATA,
    model::{Body, Event, Track, Value, page},
    schema::{
        json::{self as text, PAGE_MARKERS},
        marks::Marks,
    },
};

const MARKER: &str = "TracingStartedInBrowser";
const MARKER_CATEGORY: &str = "disabled-by-default-devtools.timeline";
/// The first screen has this fraction of the page load's time spare on each side.
const MARGIN_DIVISOR: u64 = 10;

#[derive(Default)]
pub(super) struct Tabs {
    /// By pid and start. A tab that was loaded before the trace began has a start of zero.
    navigations: BTreeMap<(u32, u64), Tab>,
    /// The pid and the time of the longest milestone.
    slowest_load: Option<(u32, Range<u64>)>,
    /// The names of the other programs that have samples, by pid.
    sampled_programs: BTreeMap<u32, String>,
    first_ns: Option<u64>,
    /// The panel reads a navigation rightly only after the event that names the main frame.
    held_navigations: Vec<String>,
    has_browsers_marker: bool,
}

struct Tab {
    frame: String,
    url: String,
}

impl Tabs {
    pub fn add(&mut self, event: &Event, is_in_browser: bool) {
        let pid = event.pid;
        if event.start_ns > 0 && event.site.category != METADATA {
            self.first_ns = Some(self.first_ns.unwrap_or(u64::MAX).min(event.start_ns));
        }
        let has_tab = || self.navigations.range((pid, 0)..=(pid, u64::MAX)).next().is_some();
        match (event.name, event.body) {
            (_, Body::Sample(_)) if !is_in_browser => {
                self.sampled_programs.entry(pid).or_insert_with(|| event.process_name());
            }
            ("navigationStart", _) if let Some(tab) = tab_of(event, "documentLoaderURL") => {
                self.navigations.insert((pid, event.start_ns), tab);
            }
            ("FunctionCall" | "EvaluateScript", _) if !has_tab() => {
                self.navigations.extend(tab_of(event, "url").map(|tab| ((pid, 0), tab)));
            }
            (name, Body::Span(span)) if page::is_milestone(&event.site.category, name) => {
                let is_slower = |(_, time_ns): &(u32, Range<u64>)| {
                    span.duration_ns > time_ns.end - time_ns.start
                };
                if self.slowest_load.as_ref().is_none_or(is_slower) {
                    self.slowest_load = Some((pid, event.start_ns..event.end_ns()));
                }
            }
            _ => {}
        }
    }

    /// Has `write` write one of the browser's events, now or after the marker.
    pub fn pass_on(
        &mut self,
        event: &Event,
        out: &mut EventWriter,
        write: impl FnOnce(&mut EventWriter) -> io::Result<()>,
    ) -> io::Result<()> {
        if is_empty_marker(event) {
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

    /// `marks` go on the marker, if one has to be made.
    pub fn finish(&self, marks: Option<&Marks>, out: &mut EventWriter) -> io::Result<()> {
        if !self.has_browsers_marker {
            self.write_marker(marks, out)?;
        }
        self.held_navigations.iter().try_for_each(|json| out.original(json))
    }

    /// Without a tab it writes nothing, and the panel shows the trace as it shows any other.
    fn write_marker(&self, marks: Option<&Marks>, out: &mut EventWriter) -> io::Result<()> {
        // A popup's load may begin before its navigation does.
        let slowest = self.slowest_load.as_ref().and_then(|(pid, time_ns)| {
            self.navigations.range((*pid, time_ns.start)..=(*pid, time_ns.end)).next()
        });
        let Some((&(main_pid, _), main)) = slowest.or(self.navigations.first_key_value()) else {
            return Ok(());
        };
        let frame = |id: &str, url: &str, pid: u32, is_main: bool| {
            json!({
                "frame": id, "url": url, "name": "", "processId": pid,
                "isOutermostMainFrame": is_main, "isInPrimaryMainFrame": is_main,
            })
        };
        let mut frames = vec![frame(&main.frame, &main.url, main_pid, true)];
        // The panel learns of the other tabs from their navigations, if it sees any.
        let loaded_earlier = self.navigations.iter().filter(|((_, start_ns), _)| *start_ns == 0);
        for (&(pid, _), tab) in loaded_earlier.filter(|((pid, _), _)| *pid != main_pid) {
            frames.push(frame(&tab.frame, &tab.url, pid, false));
        }
        // It draws the stacks of a process only if that process has a frame.
        for (&pid, name) in &self.sampled_programs {
            frames.push(frame(&format!("process {pid}"), &format!("process:{name}"), pid, false));
        }
        let arguments = json!({ "data": { "frames": frames, "persistentIds": true } });
        let head = Head::new(MARKER, MARKER_CATEGORY, (main_pid, 0), self.first_ns.unwrap_or(0));
        let head = Head { marks, ..head };
        out.event_with(head, Phase::Instant(Track::Thread), |out| text::tree(out, &arguments))
    }

    /// Has the script of `cdp-trace open` zoom to the slowest page load.
    pub fn write_first_screen(&self, out: &mut EventWriter) -> io::Result<()> {
        let Some((pid, time_ns)) = &self.slowest_load else { return Ok(()) };
        let margin_ns = (time_ns.end - time_ns.start) / MARGIN_DIVISOR;
        let window_ns = [time_ns.start.saturating_sub(margin_ns), time_ns.end + margin_ns];
        let window_us = window_ns.map(|ns| ns.saturating_sub(out.origin_ns()) as f64 / 1000.0);
        let arguments = json!({ "window": window_us });
        let marks = Marks::of_decoration();
        let head =
            Head { marks: Some(&marks), ..Head::new(ARRANGEMENT_EVENT, METADATA, (*pid, 0), 0) };
        out.event_with(head, Phase::Metadata, |out| text::tree(out, &arguments))
    }
}

/// The marker in the trace of a whole browser names no tab, and the panel fails on it.
pub(super) fn is_empty_marker(event: &Event) -> bool {
    PAGE_MARKERS.contains(&event.name) && event.field("data").is_none()
}

/// The tab that an event names, if that shows a web page.
fn tab_of(event: &Event, url_key: &str) -> Option<Tab> {
    let Value::Json(data) = event.field("data")? else { return None };
    let data: Json = serde_json::from_str(data).ok()?;
    let frame = event.field("frame").and_then(Value::as_str).or(data["frame"].as_str())?;
    let url = data[url_key].as_str().filter(|url| page::is_web_url(url))?;
    let is_subframe = data["isLoadingMainFrame"] == false;
    (!is_subframe).then(|| Tab { frame: frame.into(), url: url.into() })
}
