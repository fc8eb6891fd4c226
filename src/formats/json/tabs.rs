//! Finds the tabs of a trace among its events.
//!
//! The panel takes one of them for the main frame. That is the one with the slowest page load.

use std::{collections::BTreeMap, ops::Range};

use serde_json::{Value as Json, json};

use crate::model::{Body, Event, Value, page};

#[derive(Default)]
pub(super) struct Tabs {
    /// By pid and start. A tab that was loaded before the trace began has a start of zero.
    navigations: BTreeMap<(u32, u64), Tab>,
    /// The pid and the time of the longest milestone.
    slowest_load: Option<(u32, Range<u64>)>,
    /// The names of the other programs that have samples, by pid.
    sampled_programs: BTreeMap<u32, String>,
}

struct Tab {
    frame: String,
    url: String,
}

impl Tabs {
    pub fn add(&mut self, event: &Event, is_in_browser: bool) {
        let pid = event.pid;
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

    pub fn slowest_load(&self) -> Option<&(u32, Range<u64>)> {
        self.slowest_load.as_ref()
    }

    /// The main frame's pid, and every frame as a browser describes it. There are none without a tab.
    pub fn frames(&self) -> Option<(u32, Vec<Json>)> {
        // A popup's load may begin before its navigation does.
        let slowest = self.slowest_load.as_ref().and_then(|(pid, time_ns)| {
            self.navigations.range((*pid, time_ns.start)..=(*pid, time_ns.end)).next()
        });
        let (&(main_pid, _), main) = slowest.or(self.navigations.first_key_value())?;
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
        Some((main_pid, frames))
    }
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
