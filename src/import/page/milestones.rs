//! The spans that last from the start of a page load to its paints and its load event.
//!
//! The spans of one page load begin together, so each is made the child of the next longer one.
//! Whichever of them a user asks about then holds all that happened before its end.

use std::{cmp::Reverse, iter, ops::Range};

use super::{PageSpan, progress::MilestoneEnd};
use crate::{
    import::names::ThreadIndex,
    model::{self, Fields, SpanId, Track, Value, page},
};

/// A page load that is over.
pub(super) struct Page {
    pub navigation_id: String,
    pub url: String,
    pub thread: ThreadIndex,
    /// From its start until it was left.
    pub time_ns: Range<i64>,
    pub largest_element: String,
    pub ends: Vec<(&'static str, MilestoneEnd)>,
    pub is_client_route: bool,
    /// The pages that its document went on to show, in order.
    pub client_routes: Vec<Page>,
}

struct Milestone {
    name: &'static str,
    end: MilestoneEnd,
    end_ns: i64,
}

impl Page {
    pub fn with_client_routes(&self) -> impl Iterator<Item = &Self> {
        iter::once(self).chain(&self.client_routes)
    }

    /// The click that leads to a route is on the page before it.
    pub fn shown_at(&self, ns: i64) -> &Self {
        self.client_routes.iter().rfind(|route| route.time_ns.start < ns).unwrap_or(self)
    }

    /// From the longest to the shortest.
    fn milestones(&self) -> Vec<Milestone> {
        let milestone = |&(name, end)| {
            let end_ns = match end {
                MilestoneEnd::Seen(ns) | MilestoneEnd::Estimated(ns, _) => ns,
                MilestoneEnd::Unseen => self.time_ns.end,
            };
            // A prerendered page may have loaded before it was shown.
            Milestone { name, end, end_ns: end_ns.max(self.time_ns.start) }
        };
        let mut milestones: Vec<_> = self.ends.iter().map(milestone).collect();
        milestones.sort_by_key(|milestone| Reverse(milestone.end_ns));
        milestones
    }

    pub fn span_id(&self, name: &str) -> SpanId {
        SpanId::global(model::hash((name, &self.navigation_id, self.time_ns.start)))
    }

    /// The shortest of the page's spans that lasts until `end_ns`. The page did not wait for what
    /// ended later than them all, or before it began.
    pub fn parent_for(&self, end_ns: i64) -> Option<SpanId> {
        let holds_it =
            |milestone: &Milestone| (self.time_ns.start..=milestone.end_ns).contains(&end_ns);
        let shortest = self.milestones().into_iter().rfind(holds_it)?;
        Some(self.span_id(shortest.name))
    }

    pub fn spans(&self) -> impl Iterator<Item = PageSpan> {
        let mut longer = None;
        self.milestones().into_iter().map(move |Milestone { name, end, end_ns }| {
            let mut fields = Fields::default();
            fields.push("url", Value::Str(&self.url));
            fields
                .push("navigation", Value::Str(if self.is_client_route { "soft" } else { "hard" }));
            match end {
                MilestoneEnd::Estimated(_, moment) => fields.push("endsWhen", Value::Str(moment)),
                MilestoneEnd::Seen(_) if name == page::LCP && !self.largest_element.is_empty() => {
                    fields.push(page::ELEMENT_KEY, Value::Str(&self.largest_element));
                }
                _ => {}
            }
            let id = self.span_id(name);
            PageSpan {
                name,
                thread: self.thread,
                track: Track::Async(None),
                time_ns: self.time_ns.start..end_ns,
                id: Some(id),
                parent: longer.replace(id),
                is_unfinished: matches!(end, MilestoneEnd::Unseen),
                fields,
            }
        })
    }

    fn lacks(&self, wanted: &str) -> bool {
        self.ends.iter().any(|&(name, end)| name == wanted && matches!(end, MilestoneEnd::Unseen))
    }
}

/// A row says only how many of its spans are unfinished, so these name a page to look at.
pub(super) fn notices(pages: &[Page]) -> Vec<String> {
    let notice = |(name, event)| {
        let url =
            &pages.iter().flat_map(Page::with_client_routes).find(|page| page.lacks(name))?.url;
        Some(format!(
            "Some pages were left before {event}, so their {name} is unfinished, such as \
             {url:.200}. If that page is healthy, have the test wait for it"
        ))
    };
    let events = [(page::LCP, "they had painted their content"), (page::LOAD, "their load event")];
    events.into_iter().filter_map(notice).collect()
}
