//! Follows each navigation of a tab, and knows which page an event is for.
//!
//! A tab keeps its frame's id from page to page, even when it moves to another process. Most events
//! name only that frame or their process, so each of those has a history of the pages that it showed.

use foldhash::{HashMap, HashSet};

use super::{
    BrowserEvent, MAX_OF_A_KIND,
    milestones::Page,
    network_log::NetworkLog,
    processes::PageProcesses,
    progress::{Departure, LoadProgress},
};
use crate::{
    import::{json::Json, names::ThreadIndex},
    model::{Fields, Value, page},
};

/// A load's place in the [finished list](PageLoads::pages) too.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct LoadIndex(pub usize);

#[derive(Default)]
pub(super) struct PageLoads {
    loads: Vec<PageLoad>,
    by_navigation_id: HashMap<String, LoadIndex>,
    /// By frame, the page that each tab committed last, in whichever process.
    latest_in_tab: HashMap<String, LoadIndex>,
    /// By pid.
    renderers: HashMap<u32, Renderer>,
}

#[derive(Default)]
struct Renderer {
    /// By frame.
    tabs: HashMap<String, LoadingTab>,
    history: History,
    /// By id, the page that first drew with each layer tree. A page keeps its tree while it is in
    /// the back/forward cache, and nothing else in the trace says which page has come back.
    layer_trees: HashMap<String, LoadIndex>,
    latest_drawn: Option<LoadIndex>,
    /// When a page came back, if it is not yet known which.
    resumed_ns: Option<i64>,
}

#[derive(Default)]
struct LoadingTab {
    /// When it got the empty document with which it begins.
    opened_ns: Option<i64>,
    /// Its latest navigation. The old document stays, and may fire its load event, until that commits.
    navigating: Option<LoadIndex>,
    history: History,
}

/// Each page, with the time from which it was shown, in order. `None` is no web page.
#[derive(Default)]
struct History(Vec<(i64, Option<LoadIndex>)>);

struct PageLoad {
    navigation_id: String,
    url: String,
    frame: String,
    thread: ThreadIndex,
    pid: u32,
    start_ns: i64,
    replaced_ns: Option<i64>,
    progress: LoadProgress,
}

impl History {
    fn at(&self, ns: i64) -> Option<LoadIndex> {
        let count = self.0.partition_point(|&(since_ns, _)| since_ns <= ns);
        self.0[..count].last()?.1
    }

    fn latest(&self) -> Option<LoadIndex> {
        self.0.last()?.1
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn push(&mut self, since_ns: i64, load: Option<LoadIndex>) {
        let since_ns = self.0.last().map_or(since_ns, |&(last_ns, _)| last_ns.max(since_ns));
        self.0.push((since_ns, load));
    }
}

impl LoadingTab {
    fn shown(&self) -> Option<LoadIndex> {
        if self.history.is_empty() { self.navigating } else { self.history.latest() }
    }
}

impl PageLoads {
    /// Events must come by their start.
    pub fn add(&mut self, event: &BrowserEvent, processes: &PageProcesses) {
        match event.name {
            "navigationStart" => self.start(event),
            "CommitLoad" => self.commit(event),
            "SetLayerTreeId" => self.note_layer_tree(event),
            "EventDispatch" if event.dom_event().as_deref() == Some("resume") => self.resume(event),
            name if LoadProgress::EVENTS_OF_FRAME.contains(&name) => {
                // Older versions of Chromium name no navigation in a paint.
                let load = match event.detail("navigationId").as_str() {
                    "" => self.shown_in_frame(event),
                    id => self.of_navigation(id),
                };
                if let Some(LoadIndex(index)) = load {
                    self.loads[index].progress.add(event);
                }
            }
            _ if event.is_on_main_thread()
                && let Some(LoadIndex(index)) = self.latest_in_process(event.pid) =>
            {
                self.loads[index].progress.add_of_process(event, processes);
            }
            _ => {}
        }
    }

    fn start(&mut self, event: &BrowserEvent) {
        let ns = event.time_ns.start;
        let url = event.detail("documentLoaderURL");
        let navigation_id = event.detail("navigationId");
        let is_of_tab = event.detail("isLoadingMainFrame") == "true"
            && event.detail("isOutermostMainFrame") != "false";
        let is_new = !self.by_navigation_id.contains_key(&navigation_id);
        if !is_of_tab || !is_new || self.is_full() {
            return;
        }
        let frame = event.frame();
        if let Some(&LoadIndex(old)) = self.latest_in_tab.get(&frame) {
            self.loads[old].progress.note_next_navigation(ns);
        }
        let start_ns = self.popup_start_ns(event, &url).unwrap_or(ns);
        let renderer = self.renderers.entry(event.pid).or_default();
        let tab = renderer.tabs.entry(frame.clone()).or_default();
        if url.is_empty() {
            tab.opened_ns.get_or_insert(ns);
        }
        if !page::is_web_url(&url) {
            return;
        }
        let index = LoadIndex(self.loads.len());
        self.by_navigation_id.insert(navigation_id.clone(), index);
        tab.navigating = Some(index);
        if renderer.history.is_empty() {
            renderer.history.push(ns, Some(index));
        }
        self.loads.push(PageLoad {
            navigation_id,
            url,
            frame,
            thread: event.thread,
            pid: event.pid,
            start_ns,
            replaced_ns: None,
            progress: LoadProgress::default(),
        });
    }

    /// A popup's first page keeps the window of the empty document if it has its opener's origin.
    /// The page's own clock then counts from when that window was opened.
    fn popup_start_ns(&self, navigation: &BrowserEvent, url: &str) -> Option<i64> {
        let tab = self.tab(navigation.pid, &navigation.frame())?;
        let LoadIndex(opener) = self.latest_in_process(navigation.pid)?;
        let keeps_window =
            tab.history.is_empty() && origin(url)? == origin(&self.loads[opener].url)?;
        if keeps_window { tab.opened_ns } else { None }
    }

    fn commit(&mut self, event: &BrowserEvent) {
        let ns = event.time_ns.start;
        let frame = event.frame();
        let url = event.detail("url");
        let renderer = self.renderers.entry(event.pid).or_default();
        let Some(tab) = renderer.tabs.get_mut(&frame) else { return };
        let committed = if page::is_web_url(&url) { tab.navigating } else { None };
        if committed.is_some() && committed == tab.history.latest() {
            return;
        }
        tab.history.push(ns, committed);
        if let Some(LoadIndex(old)) = self.latest_in_tab.remove(&frame) {
            self.loads[old].replaced_ns.get_or_insert(ns);
        }
        if let Some(index) = committed {
            let load = &mut self.loads[index.0];
            load.progress.forget_empty_document();
            // After a redirect, the URL that a navigation starts with is only its origin.
            load.url = url;
            renderer.history.push(ns, committed);
            renderer.resumed_ns = None;
            self.latest_in_tab.insert(frame, index);
        }
    }

    fn note_layer_tree(&mut self, event: &BrowserEvent) {
        let Some(shown) = self.shown_in_frame(event) else { return };
        let renderer = self.renderers.entry(event.pid).or_default();
        let drawn = *renderer.layer_trees.entry(event.detail("layerTreeId")).or_insert(shown);
        renderer.latest_drawn = Some(drawn);
        if let Some(ns) = renderer.resumed_ns.take() {
            self.restore(drawn, ns);
        }
    }

    /// The page that has come back may draw just before this event, or only some tasks later.
    fn resume(&mut self, event: &BrowserEvent) {
        let Some(renderer) = self.renderers.get_mut(&event.pid) else { return };
        renderer.resumed_ns = Some(event.time_ns.start);
        if let Some(drawn) = renderer.latest_drawn {
            self.restore(drawn, event.time_ns.start);
        }
    }

    /// Has a page be shown again, if it had been replaced.
    fn restore(&mut self, index: LoadIndex, ns: i64) {
        let PageLoad { pid, frame, replaced_ns: Some(_), .. } = &self.loads[index.0] else {
            return;
        };
        let renderer = self.renderers.entry(*pid).or_default();
        renderer.history.push(ns, Some(index));
        renderer.tabs.entry(frame.clone()).or_default().history.push(ns, Some(index));
        if let Some(LoadIndex(old)) = self.latest_in_tab.insert(frame.clone(), index) {
            self.loads[old].replaced_ns.get_or_insert(ns);
        }
    }

    fn tab(&self, pid: u32, frame: &str) -> Option<&LoadingTab> {
        self.renderers.get(&pid)?.tabs.get(frame)
    }

    fn shown_in_frame(&self, event: &BrowserEvent) -> Option<LoadIndex> {
        self.renderers.get(&event.pid)?.tabs.get(&event.frame())?.shown()
    }

    fn latest_in_process(&self, pid: u32) -> Option<LoadIndex> {
        self.renderers.get(&pid)?.history.latest()
    }

    pub fn of_navigation(&self, navigation_id: &str) -> Option<LoadIndex> {
        self.by_navigation_id.get(navigation_id).copied()
    }

    /// The page that a tab shows now, in whichever process.
    pub fn in_tab(&self, frame: &str) -> Option<LoadIndex> {
        self.latest_in_tab.get(frame).copied()
    }

    /// Takes the arguments of an `EventTiming`.
    pub fn thread_of_timing(&self, fields: &[u8]) -> Option<ThreadIndex> {
        let Value::Json(data) = Fields::find(fields, "data")? else { return None };
        Some(self.loads[self.in_tab(&Json(data).member("frame")?.text())?.0].thread)
    }

    /// The page that the latest event is for. A request of an `iframe` is for its process's page.
    pub fn current(&self, event: &BrowserEvent) -> Option<LoadIndex> {
        self.shown_in_frame(event).or_else(|| self.latest_in_process(event.pid))
    }

    /// The page that a frame showed at some time. If that is no tab, it is the process's page.
    pub fn shown_at(&self, pid: u32, frame: &str, ns: i64) -> Option<LoadIndex> {
        let in_tab = self.tab(pid, frame).and_then(|tab| tab.history.at(ns));
        in_tab.or_else(|| self.renderers.get(&pid)?.history.at(ns))
    }

    pub fn is_full(&self) -> bool {
        self.loads.len() >= MAX_OF_A_KIND
    }

    /// `held_up` has the pages that ended frozen, or with a request that had no answer.
    pub fn pages(
        &self,
        processes: &PageProcesses,
        network_log: &NetworkLog,
        held_up: &HashSet<LoadIndex>,
    ) -> Vec<Page> {
        let page_of = |(index, load): (usize, &PageLoad)| {
            let PageLoad { url, progress, .. } = load;
            let last_heard_ns = processes.get(load.pid).last_heard_ns;
            let departure = Departure {
                ns: load.replaced_ns.map_or(last_heard_ns, |ns| ns.min(last_heard_ns)),
                was_held_up: held_up.contains(&LoadIndex(index)),
            };
            let start_ns = progress.activated_ns.unwrap_or(load.start_ns);
            let is_unused_prerender = !progress.was_shown() && network_log.was_prerendered(url);
            Page {
                navigation_id: load.navigation_id.clone(),
                url: url.clone(),
                thread: load.thread,
                time_ns: start_ns..departure.ns,
                largest_element: progress.largest_element().into(),
                ends: if is_unused_prerender {
                    Vec::new()
                } else {
                    progress.ends(start_ns, &departure)
                },
                is_client_route: false,
                client_routes: Vec::new(),
            }
        };
        self.loads.iter().enumerate().map(page_of).collect()
    }
}

/// The scheme and the host with its port. A `file:` or `data:` URL shares its origin with nothing.
fn origin(url: &str) -> Option<(&str, &str)> {
    let (scheme, rest) = url.split_once("://")?;
    let host = rest.split('/').next()?;
    scheme.starts_with("http").then_some((scheme, host))
}
