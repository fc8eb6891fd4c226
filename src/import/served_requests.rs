//! Finds, among sorted items, the spans that served a page's requests.

use std::io;

use super::item::{Content, Item, time_key};
use crate::{
    bounded::Sorted,
    event::site::Site,
    model::{self, Body, Fields, HttpKeys, HttpSpan, PageRequests, RequestLinks, Track},
};

/// A span's number in the links is its [order](Item::order).
pub(super) fn find(items: &mut Sorted<3>, sites: &[Site]) -> io::Result<RequestLinks> {
    let mut requests = PageRequests::default();
    for_each_span(items, sites, |_, span, is_request| {
        if is_request {
            requests.add(span);
        }
    })?;
    let Some(mut linker) = requests.into_linker() else { return Ok(RequestLinks::default()) };
    for_each_span(items, sites, |order, span, is_request| {
        if !is_request {
            linker.add(order, span);
        }
    })?;
    Ok(linker.finish())
}

/// `visit` is given each span's order, and whether the span is a page's request.
fn for_each_span(
    items: &mut Sorted<3>,
    sites: &[Site],
    mut visit: impl FnMut(u64, HttpSpan, bool),
) -> io::Result<()> {
    while let Some((_, item)) = items.next::<Item>()? {
        let (Content::Event(Body::Span(span)), Some(start_ns)) = (item.content, item.start_ns)
        else {
            continue;
        };
        let site = &sites[item.site as usize];
        let name = item.annotations.name.unwrap_or(&site.name);
        let is_request = PageRequests::is_request(&site.category, name);
        if !is_request && !HttpSpan::may_serve(&site.category, &span) {
            continue;
        }
        let start_ns = time_key(start_ns);
        let http_span = HttpSpan {
            time_ns: start_ns..start_ns.saturating_add(span.duration_ns),
            id: span.id,
            parent: span.parent,
            track_key: match item.track {
                Track::Async(work) => work.map(|work| model::hash(("async", work))),
                _ => Some(model::hash(("thread", item.thread))),
            },
            keys: HttpKeys::of(name, Fields::decode(item.annotations.fields)),
        };
        visit(item.order, http_span, is_request);
    }
    items.rewind()
}
