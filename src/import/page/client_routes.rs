//! The pages that an app shows without a new document: a click changes the URL, and new content is drawn.
//!
//! Chromium calls these soft navigations. Each counts from its click, and ends as a real load does: at its
//! largest paint before the next input.

use foldhash::HashMap;

use super::{
    BrowserEvent, MAX_OF_A_KIND,
    loads::{LoadIndex, PageLoads},
    milestones::Page,
    progress::{FRAME_TIMEOUT_NS, INPUT_EVENTS, MilestoneEnd},
};
use crate::model::page;

#[derive(Default)]
pub(super) struct ClientRoutes {
    routes: Vec<ClientRoute>,
    /// By pid, the route that may still paint.
    painting: HashMap<u32, usize>,
}

struct ClientRoute {
    load: LoadIndex,
    url: String,
    start_ns: i64,
    /// Chromium gives it once it has taken the change for a navigation.
    first_paint_ns: Option<i64>,
    largest_paint: Option<(i64, String)>,
    first_drawn_ns: Option<i64>,
    /// When the largest content so far was drawn, and its area.
    largest_drawn: (i64, f64),
}

impl ClientRoutes {
    pub fn is_full(&self) -> bool {
        self.routes.len() >= MAX_OF_A_KIND
    }

    /// Events must come by their start.
    pub fn add(&mut self, event: &BrowserEvent, loads: &PageLoads) {
        let ns = event.time_ns.start;
        let painting = self.painting.get(&event.pid).map(|&index| &mut self.routes[index]);
        match (event.name, painting) {
            // The first is dated back to the click, and comes only if the content reached the screen.
            (
                "SoftNavigationStart" | "SoftNavigationHeuristics::SameDocumentNavigationCommitted",
                _,
            ) => {
                self.begin(event, loads);
            }
            ("SoftNavigationContext::AttributablePaintInAnimationFrame", Some(route)) => {
                let side = |name| event.argument(name).and_then(|it| it.as_f64()).unwrap_or(0.0);
                let area = side("rect_width") * side("rect_height");
                route.first_drawn_ns.get_or_insert(ns);
                if area > route.largest_drawn.1 {
                    route.largest_drawn = (ns, area);
                }
            }
            ("largestContentfulPaint::CandidateForSoftNavigation", Some(route)) => {
                route.largest_paint = Some((ns, event.detail("nodeName")));
            }
            // The route's own click may be handled after the time that it is dated back to.
            (_, Some(route))
                if event.dom_event().is_some_and(|it| INPUT_EVENTS.contains(&it.as_str()))
                    && (route.first_drawn_ns.is_some() || route.first_paint_ns.is_none()) =>
            {
                self.painting.remove(&event.pid);
            }
            _ => {}
        }
    }

    fn begin(&mut self, event: &BrowserEvent, loads: &PageLoads) -> Option<()> {
        let member = |name| Some(event.object("context").member(name)?.text().into_owned());
        let time_ns =
            |name| member(name)?.parse::<i64>().ok()?.checked_mul(1000).filter(|&ns| ns > 0);
        let (load, url, start_ns) = (loads.current(event)?, member("URL")?, time_ns("timeOrigin")?);
        let is_known = self
            .painting
            .get(&event.pid)
            .is_some_and(|&index| self.routes[index].start_ns == start_ns);
        if !is_known && !self.is_full() {
            self.painting.insert(event.pid, self.routes.len());
            self.routes.push(ClientRoute {
                load,
                url,
                start_ns,
                first_paint_ns: time_ns("firstContentfulPaint"),
                largest_paint: None,
                first_drawn_ns: None,
                largest_drawn: (0, 0.0),
            });
        }
        Some(())
    }

    /// `waits_ns` has, for each page, when it last began a request that got no answer.
    pub fn add_to(&self, pages: &mut [Page], waits_ns: &HashMap<LoadIndex, i64>) {
        for route in &self.routes {
            let document = &mut pages[route.load.0];
            let is_waiting = waits_ns.get(&route.load).is_some_and(|&ns| ns >= route.start_ns);
            let Some(ends) = route.ends(document.time_ns.end, is_waiting) else { continue };
            document.client_routes.push(Page {
                navigation_id: format!("{} {}", document.navigation_id, route.start_ns),
                url: route.url.clone(),
                thread: document.thread,
                time_ns: route.start_ns..document.time_ns.end,
                largest_element: route.largest_paint.clone().unwrap_or_default().1,
                ends: ends.into(),
                is_client_route: true,
                client_routes: Vec::new(),
            });
        }
    }
}

impl ClientRoute {
    /// Gives nothing if only the URL changed, as it does for a filter or an anchor.
    fn ends(&self, left_ns: i64, is_waiting: bool) -> Option<[(&'static str, MilestoneEnd); 2]> {
        let drawn = |ns| MilestoneEnd::Estimated(ns, "the content was drawn");
        let was_left_before_frame = |ns: i64| left_ns.saturating_sub(ns) < FRAME_TIMEOUT_NS;
        let first_paint = match (self.first_paint_ns, self.first_drawn_ns) {
            (Some(ns), _) => MilestoneEnd::Seen(ns),
            (None, Some(ns)) if was_left_before_frame(ns) => drawn(ns),
            (None, None) if is_waiting => MilestoneEnd::Unseen,
            _ => return None,
        };
        let (drawn_ns, _) = self.largest_drawn;
        let largest_paint = match self.largest_paint {
            Some((ns, _)) if ns >= drawn_ns || !was_left_before_frame(drawn_ns) => {
                MilestoneEnd::Seen(ns)
            }
            _ if self.first_drawn_ns.is_some() => drawn(drawn_ns),
            _ => first_paint,
        };
        Some([(page::LCP, largest_paint), (page::FCP, first_paint)])
    }
}
