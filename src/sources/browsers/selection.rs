//! Chooses the events of a browser's trace that concern its pages.
//!
//! Nine in ten are of the browser's own start, user interface and services. They would bury the
//! user's spans in every table. The network log is never kept, since it has requests' headers.

use std::io;

use foldhash::HashSet;

use crate::{
    event::{
        catalog::Catalog,
        category_filter::{CategoryFilter, DEVTOOLS_TIMELINE, METADATA, glob_matches},
        site::Site,
    },
    import::Playback,
    model::{Body, StoredEvent, Trace, Value, page, page::CONSOLE_TIMERS},
};

/// Of the browser's own process, the panel needs this alone. It starts a navigation's request.
const NAVIGATION_REQUEST: &str = "ResourceWillSendRequest";
/// Its instants are paints and layout shifts, but its spans are the insides of the loader.
const LOADING: &str = "loading";
/// There is an instant of such a name for every element that a client-side route draws.
const ROUTE_DETAILS: &str = "SoftNavigationContext";
/// The panel does not draw the spans with such names. They repeat its tasks, or are V8's insides.
const UNDRAWN_PREFIXES: [&str; 2] = ["AnimationFrame", "V8."];

pub(super) struct BrowserEventFilter {
    /// The processes that have shown a web page.
    pub page_pids: HashSet<u32>,
    /// By site, whether the user named its category. Such events are kept whatever their process is.
    is_asked_for: Vec<bool>,
    wants_page_spans: bool,
    wants_timeline: bool,
}

impl BrowserEventFilter {
    /// Goes through the trace once, and also gives its last part, which has its losses.
    pub fn of(
        playback: &mut Playback,
        filter: &CategoryFilter,
        asked: &[String],
    ) -> io::Result<(Self, Trace)> {
        let mut page_pids = HashSet::default();
        let mut last = Trace::default();
        while let Some(part) = playback.next_part()? {
            for event in part.events().filter(|event| event.site.category == page::CATEGORY) {
                page_pids.insert(event.pid);
                // A renderer whose tab was closed has no name but its command line.
                if let Some(process) = &event.thread.process
                    && event.thread.label.name() == page::MAIN_THREAD
                {
                    process.label.set_name("Renderer");
                }
            }
            last = part.without_events();
        }
        playback.rewind()?;
        let allows = |category| filter.allows(category, &Catalog::new());
        let wants_page_spans = allows(page::CATEGORY);
        let wants_timeline = allows(DEVTOOLS_TIMELINE);
        let is_asked = |name: &str| {
            name != page::NETWORK_LOG && asked.iter().any(|glob| glob_matches(glob, name))
        };
        let is_asked_for =
            playback.sites.iter().map(|site| site.category.split(',').any(is_asked)).collect();
        Ok((Self { page_pids, is_asked_for, wants_page_spans, wants_timeline }, last))
    }

    pub fn includes(&self, site: &Site, event: &StoredEvent) -> bool {
        if site.category == page::CATEGORY {
            return self.wants_page_spans;
        }
        self.is_asked_for[event.site.index()]
            || self.wants_timeline
                && (site.name == NAVIGATION_REQUEST || self.is_of_page(site, event))
    }

    fn is_of_page(&self, site: &Site, event: &StoredEvent) -> bool {
        let is_wanted_kind = match event.body {
            Body::Instant { .. } => {
                site.category != METADATA && !site.name.starts_with(ROUTE_DETAILS)
            }
            // Each move of the mouse has one too, but with no id.
            Body::Span(_) if site.name == "EventTiming" => {
                let data = event.annotations.fields(site).find(|&(key, _)| key == "data");
                matches!(data, Some((_, Value::Json(json))) if !json.contains(r#""interactionId":0"#))
            }
            // A renderer is killed when its tab closes, and its last task would seem to last for ever.
            // If that task was a freeze, it has a `page.longTask`.
            Body::Span(span) if span.is_unfinished => site.category == CONSOLE_TIMERS,
            Body::Span(_) if site.category == page::USER_TIMING => true,
            Body::Span(_)
                if UNDRAWN_PREFIXES.iter().any(|prefix| site.name.starts_with(prefix)) =>
            {
                false
            }
            Body::Span(_) => {
                page::is_browser_work(&site.category) || !site.category.contains(LOADING)
            }
            Body::Sample(_) => true,
            _ => false,
        };
        let process = event.thread.process.as_ref();
        let runs_scripts = || {
            let thread_name = event.thread.label.name();
            thread_name == page::MAIN_THREAD || thread_name.ends_with("Worker thread")
        };
        is_wanted_kind
            && process.is_some_and(|process| self.page_pids.contains(&process.pid))
            && runs_scripts()
    }
}
