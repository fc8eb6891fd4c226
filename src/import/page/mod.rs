//! Makes the [spans of page loads](crate::model::page) from a browser's events, in any format.

mod loads;
mod long_tasks;
mod network_log;
mod requests;

use std::{io, ops::Range};

use self::{loads::PageLoads, long_tasks::LongTasks, requests::Requests};
use super::{
    Intake,
    item::{Content, Item},
    json::Json,
    names::ThreadIndex,
};
use crate::{
    bounded::Sorter,
    event::site::Site,
    model::{Body, Fields, ImportedAnnotations, Span, SpanId, Track, Value, page},
};

/// The most page loads, requests or long tasks of one input. They are all held in memory.
const MAX_OF_A_KIND: usize = 1 << 18;

/// One of a browser's events.
struct BrowserEvent<'a> {
    name: &'a str,
    thread: ThreadIndex,
    pid: u32,
    track: Track,
    time_ns: Range<i64>,
    fields: &'a [u8],
}

impl<'a> BrowserEvent<'a> {
    fn argument(&self, name: &str) -> Option<Value<'a>> {
        Fields::find(self.fields, name)
    }

    fn object(&self, name: &str) -> Json<'a> {
        if let Some(Value::Json(json)) = self.argument(name) { Json(json) } else { Json("{}") }
    }

    /// A member of the argument `data`, where Chromium puts most details. It is empty if absent.
    fn detail(&self, name: &str) -> String {
        self.object("data").member(name).map(|value| value.text().into()).unwrap_or_default()
    }

    fn frame(&self) -> String {
        let own = self.argument("frame").and_then(Value::as_str);
        own.map_or_else(|| self.detail("frame"), String::from)
    }
}

struct PageSpan {
    name: &'static str,
    thread: ThreadIndex,
    track: Track,
    time_ns: Range<i64>,
    id: Option<SpanId>,
    parent: Option<SpanId>,
    is_unfinished: bool,
    fields: Fields,
}

pub(super) struct PageFindings {
    /// Whether the input has any span of a page, of its own or new.
    pub has_pages: bool,
    pub notices: Vec<String>,
}

/// Whether any input so far has had events of a browser's timeline.
pub(super) fn may_have_pages(intake: &Intake) -> bool {
    let is_of_browser =
        |site: &Site| page::is_browser_work(&site.category) || site.name == "navigationStart";
    intake.names.added.sites.iter().any(is_of_browser)
}

/// Adds the spans to one input's items, unless it has them from an earlier import.
pub(super) fn add_spans(items: &mut Sorter<3>, intake: &mut Intake) -> io::Result<PageFindings> {
    let mut loads = PageLoads::default();
    let mut requests = Requests::default();
    let mut long_tasks = LongTasks::default();
    let mut has_own_spans = false;
    let mut sorted = std::mem::take(items).finish()?;
    while let Some((_, mut item)) = sorted.next::<Item>()? {
        let site = &intake.names.added.sites[item.site as usize];
        if site.category == page::USER_TIMING {
            mend_short_measure(&mut item);
        }
        item.add_to_sorter(items);
        let name = item.annotations.name.unwrap_or(&site.name);
        has_own_spans |= page::is_page_span(&site.category, name);
        let (Some(start_ns), Some(end_ns)) = (item.start_ns, item.end_ns()) else { continue };
        let event = BrowserEvent {
            name,
            thread: item.thread,
            pid: intake.names.process_of(item.thread).pid,
            track: item.track,
            time_ns: start_ns..end_ns,
            fields: item.annotations.fields,
        };
        match item.content {
            Content::Event(Body::Span(span)) if span.is_unfinished => {}
            Content::Event(Body::Span(_) | Body::Instant { .. }) => {
                loads.add(&event);
                requests.add(&event, &loads);
                long_tasks.add(&event, &loads, intake.names.thread_label(item.thread));
            }
            _ => {}
        }
    }
    if has_own_spans {
        return Ok(PageFindings { has_pages: true, notices: Vec::new() });
    }

    let mut notices = loads.notices();
    notices.extend(requests.notice());
    if loads.is_full() || requests.is_full() || long_tasks.is_full() {
        notices.push(format!(
            "Only the first {MAX_OF_A_KIND} page loads, requests and long tasks have spans"
        ));
        intake.tally.rejected += 1;
    }
    let spans = loads.spans().chain(requests.spans(&loads));
    let mut has_pages = false;
    for span in spans.chain(long_tasks.into_spans(&loads)) {
        span.add_to(items, intake);
        has_pages = true;
    }
    Ok(PageFindings { has_pages, notices })
}

/// A measure is written once it has ended, so none is unfinished. But a page's clock is blurred by
/// 0.1 ms, and a measure that is shorter than that may seem to end before it begins.
fn mend_short_measure(item: &mut Item) {
    if let Content::Event(Body::Span(span)) = &mut item.content
        && span.is_unfinished
    {
        span.is_unfinished = false;
        span.duration_ns = 0;
    }
}

impl PageSpan {
    fn add_to(&self, items: &mut Sorter<3>, intake: &mut Intake) {
        let (site, name) = intake.names.site(page::CATEGORY, self.name, None);
        let span = Span {
            id: self.id,
            parent: self.parent,
            is_unfinished: self.is_unfinished,
            ..Span::lasting(self.time_ns.end.abs_diff(self.time_ns.start))
        };
        let fields = self.fields.encoded();
        let item = Item {
            thread: self.thread,
            site,
            track: self.track,
            start_ns: Some(self.time_ns.start),
            // A long task has the times of the browser's own task, and is to enclose it.
            order: 0,
            content: Content::Event(Body::Span(span)),
            annotations: ImportedAnnotations { name, fields, ..ImportedAnnotations::default() },
            flows: Vec::new(),
        };
        item.add_to_sorter(items);
    }
}
