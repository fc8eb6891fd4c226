//! Follows each navigation of a tab to its paints and its load event.
//!
//! The spans of one page load begin together, so each is made the child of the next longer one.
//! Whichever of them a user asks about then holds all that happened before its end.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::{BrowserEvent, MAX_OF_A_KIND, PageSpan};
use crate::{
    import::names::ThreadIndex,
    model::{self, Fields, SpanId, Track, Value, page},
};

#[derive(Clone, Copy, PartialEq)]
pub(super) struct LoadIndex(usize);

#[derive(Default)]
pub(super) struct PageLoads {
    loads: Vec<PageLoad>,
    by_navigation_id: HashMap<String, LoadIndex>,
    /// By pid and frame, the latest navigation of each tab.
    navigating: HashMap<(u32, String), LoadIndex>,
    /// By pid and frame. The old document stays, and may fire its load event, until a navigation
    /// commits. `None` is a document that is no web page.
    showing: HashMap<(u32, String), Option<LoadIndex>>,
    /// By pid and frame, when each tab got the empty document with which it begins.
    opened_ns: HashMap<(u32, String), i64>,
    /// By pid, the page that the process has shown last.
    latest_in_process: HashMap<u32, LoadIndex>,
}

struct PageLoad {
    navigation_id: String,
    url: String,
    thread: ThreadIndex,
    start_ns: i64,
    first_paint_ns: Option<i64>,
    /// The time and the element of the latest candidate.
    largest_paint: Option<(i64, String)>,
    loaded_ns: Option<i64>,
}

impl PageLoads {
    /// Events must come by their start.
    pub fn add(&mut self, event: &BrowserEvent) {
        let ns = event.time_ns.start;
        match event.name {
            "navigationStart" => self.start(event),
            "CommitLoad" => self.commit(event),
            "loadEventEnd" | "MarkLoad"
                if let Some(LoadIndex(index)) = self.shown_in_frame(event) =>
            {
                self.loads[index].loaded_ns.get_or_insert(ns);
            }
            "firstContentfulPaint" if let Some(load) = self.named_by(event) => {
                load.first_paint_ns.get_or_insert(ns);
            }
            "largestContentfulPaint::Candidate" if let Some(load) = self.named_by(event) => {
                load.largest_paint = Some((ns, event.detail("nodeName")));
            }
            _ => {}
        }
    }

    fn start(&mut self, event: &BrowserEvent) {
        let url = event.detail("documentLoaderURL");
        let navigation_id = event.detail("navigationId");
        let is_of_tab = event.detail("isLoadingMainFrame") == "true"
            && event.detail("isOutermostMainFrame") != "false";
        let is_new = !self.by_navigation_id.contains_key(&navigation_id);
        if !is_of_tab || !is_new || self.is_full() {
            return;
        }
        if url.is_empty() {
            self.opened_ns.entry((event.pid, event.frame())).or_insert(event.time_ns.start);
        }
        if !page::is_web_url(&url) {
            return;
        }
        let start_ns = self.popup_start_ns(event, &url).unwrap_or(event.time_ns.start);
        let index = LoadIndex(self.loads.len());
        self.by_navigation_id.insert(navigation_id.clone(), index);
        self.navigating.insert((event.pid, event.frame()), index);
        self.latest_in_process.entry(event.pid).or_insert(index);
        self.loads.push(PageLoad {
            navigation_id,
            url,
            thread: event.thread,
            start_ns,
            first_paint_ns: None,
            largest_paint: None,
            loaded_ns: None,
        });
    }

    /// A popup's first page keeps the window of the empty document if it has its opener's origin.
    /// The page's own clock then counts from when that window was opened.
    fn popup_start_ns(&self, navigation: &BrowserEvent, url: &str) -> Option<i64> {
        let frame = (navigation.pid, navigation.frame());
        let is_first_page = !self.showing.contains_key(&frame);
        let opener = *self.latest_in_process.get(&navigation.pid)?;
        let keeps_window = is_first_page && origin(url)? == origin(self.url(opener))?;
        self.opened_ns.get(&frame).copied().filter(|_| keeps_window)
    }

    fn commit(&mut self, event: &BrowserEvent) {
        let frame = (event.pid, event.frame());
        let url = event.detail("url");
        let is_web_page = page::is_web_url(&url);
        let committed = self.navigating.get(&frame).copied().filter(|_| is_web_page);
        let replaced = self.showing.insert(frame, committed).flatten();
        if let Some(index) = committed.filter(|_| committed != replaced) {
            // A load event so far was that of the empty document with which a frame begins.
            self.loads[index.0].loaded_ns = None;
            // After a redirect, the URL that a navigation starts with is only its origin.
            self.loads[index.0].url = url;
            self.latest_in_process.insert(event.pid, index);
        }
    }

    fn named_by(&mut self, event: &BrowserEvent) -> Option<&mut PageLoad> {
        let LoadIndex(index) = self.of_navigation(&event.detail("navigationId"))?;
        Some(&mut self.loads[index])
    }

    fn shown_in_frame(&self, event: &BrowserEvent) -> Option<LoadIndex> {
        let frame = (event.pid, event.frame());
        self.showing.get(&frame).copied().unwrap_or_else(|| self.navigating.get(&frame).copied())
    }

    pub fn of_navigation(&self, navigation_id: &str) -> Option<LoadIndex> {
        self.by_navigation_id.get(navigation_id).copied()
    }

    /// The page that an event is for. A task, or a request of an `iframe`, names only its process.
    pub fn current(&self, event: &BrowserEvent) -> Option<LoadIndex> {
        self.shown_in_frame(event).or_else(|| self.latest_in_process.get(&event.pid).copied())
    }

    pub fn url(&self, LoadIndex(index): LoadIndex) -> &str {
        &self.loads[index].url
    }

    /// The shortest of the page's spans that lasts until `end_ns`. The page did not wait for what
    /// ended later than them all.
    pub fn parent_for(&self, load: Option<LoadIndex>, end_ns: i64) -> Option<SpanId> {
        let load = &self.loads[load?.0];
        let (name, _) =
            load.milestones().into_iter().rfind(|&(_, own_end_ns)| own_end_ns >= end_ns)?;
        Some(load.span_id(name))
    }

    pub fn is_full(&self) -> bool {
        self.loads.len() >= MAX_OF_A_KIND
    }

    /// The slowest pages are the likeliest to be left early, so their absence must not go unsaid.
    pub fn notices(&self) -> Vec<String> {
        let notice = |name| {
            let lacks_it = |load: &&PageLoad| load.milestones().iter().all(|(own, _)| *own != name);
            let url = &self.loads.iter().find(lacks_it)?.url;
            Some(format!(
                "Some pages were left before they had a {name}, and are missing from that row, \
                 such as {url:.200}"
            ))
        };
        [page::LCP, page::LOAD].into_iter().filter_map(notice).collect()
    }

    pub fn spans(&self) -> impl Iterator<Item = PageSpan> {
        self.loads.iter().flat_map(PageLoad::spans)
    }
}

impl PageLoad {
    /// The name and the end of each of its spans, from the longest to the shortest.
    fn milestones(&self) -> Vec<(&'static str, i64)> {
        let ends_ns = [
            (page::LCP, self.largest_paint.as_ref().map(|&(ns, _)| ns)),
            (page::LOAD, self.loaded_ns),
            (page::FCP, self.first_paint_ns),
        ];
        let mut reached: Vec<_> =
            ends_ns.iter().filter_map(|&(name, ns)| Some((name, ns?))).collect();
        reached.sort_by_key(|&(_, end_ns)| Reverse(end_ns));
        reached
    }

    fn span_id(&self, name: &str) -> SpanId {
        SpanId::global(model::hash((name, &self.navigation_id, self.start_ns)))
    }

    fn spans(&self) -> impl Iterator<Item = PageSpan> {
        let mut longer = None;
        self.milestones().into_iter().map(move |(name, end_ns)| {
            let mut fields = Fields::default();
            fields.push("url", Value::Str(&self.url));
            match &self.largest_paint {
                Some((_, element)) if name == page::LCP && !element.is_empty() => {
                    fields.push("element", Value::Str(element));
                }
                _ => {}
            }
            let id = self.span_id(name);
            PageSpan {
                name,
                thread: self.thread,
                track: Track::Async(None),
                time_ns: self.start_ns..end_ns,
                id: Some(id),
                parent: longer.replace(id),
                is_unfinished: false,
                fields,
            }
        })
    }
}

/// The scheme and the host with its port. A `file:` or `data:` URL shares its origin with nothing.
fn origin(url: &str) -> Option<(&str, &str)> {
    let (scheme, rest) = url.split_once("://")?;
    let host = rest.split('/').next()?;
    scheme.starts_with("http").then_some((scheme, host))
}
