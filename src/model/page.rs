//! The spans that stand for a web page's loads, and how to know a browser's own events.
//!
//! A browser reports a page load as scattered instants. The importer makes spans of them, so that
//! every analysis can treat a page as it treats any other program.

use crate::event::category_filter::DEVTOOLS_TIMELINE;

pub(crate) const CATEGORY: &str = "page";

/// These three last from the start of a navigation to the moment that they name.
pub(crate) const LCP: &str = "page.LCP";
pub(crate) const FCP: &str = "page.FCP";
pub(crate) const LOAD: &str = "page.load";
/// A task that kept a page's main thread busy for more than 50 ms.
pub(crate) const LONG_TASK: &str = "page.longTask";
pub(crate) const REQUEST: &str = "page.request";
/// It lasts from a page's slowest click or key to the next paint.
pub(crate) const INP: &str = "page.INP";

/// These two are [figures](super::figure), one for each page.
pub(crate) const CLS: &str = "page.CLS";
pub(crate) const BYTES: &str = "page.bytes";
pub(crate) const ELEMENT_KEY: &str = "element";

/// Two arguments of a request: when it went out, and when its response began, from its start.
pub(crate) const SENT_KEY: &str = "sentMs";
pub(crate) const FIRST_BYTE_KEY: &str = "firstByteMs";
/// Three more: the size of its response, the port that it came from, and whether the browser made it unasked.
pub(crate) const BYTES_KEY: &str = "bytes";
pub(crate) const CLIENT_PORT_KEY: &str = "clientPort";
pub(crate) const BY_BROWSER_KEY: &str = "byBrowser";

/// An argument of a milestone whose trace lacks some of the categories below. It has the names of the metrics
/// that need those, with spaces between.
pub(crate) const UNRECORDED_KEY: &str = "unrecorded";

/// The event of Chromium's that a page's metric is made from, and the category that has it.
pub(crate) struct MetricSource {
    pub metric: &'static str,
    pub category: &'static str,
    pub event_name: &'static str,
}

pub(crate) const METRIC_SOURCES: [MetricSource; 5] = [
    MetricSource { metric: CLS, category: "loading", event_name: "LayoutShift" },
    MetricSource { metric: BYTES, category: DEVTOOLS_TIMELINE, event_name: "ResourceSendRequest" },
    MetricSource {
        metric: REQUEST,
        category: DEVTOOLS_TIMELINE,
        event_name: "ResourceSendRequest",
    },
    MetricSource { metric: INP, category: DEVTOOLS_TIMELINE, event_name: "EventTiming" },
    MetricSource {
        metric: LONG_TASK,
        category: "disabled-by-default-devtools.timeline",
        event_name: "RunTask",
    },
];

/// The category of a page's calls of `performance.mark` and `performance.measure`.
pub(crate) const USER_TIMING: &str = "blink.user_timing";

/// The category of its calls of `console.time`.
pub(crate) const CONSOLE_TIMERS: &str = "blink.console";

/// The category of the network log, which has every header of every request.
pub(crate) const NETWORK_LOG: &str = "netlog";

/// The category of the pictures of a page.
pub(crate) const SCREENSHOTS: &str = "disabled-by-default-devtools.screenshot";

/// The thread that runs a page's scripts and lays it out.
pub(crate) const MAIN_THREAD: &str = "CrRendererMain";

pub(crate) fn is_page_span(category: &str, name: &str) -> bool {
    category == CATEGORY && [LCP, FCP, LOAD, LONG_TASK, REQUEST, INP].contains(&name)
}

pub(crate) fn is_overall_of_page(category: &str, name: &str) -> bool {
    category == CATEGORY && [CLS, BYTES].contains(&name)
}

/// Whether it is one of the spans that begin with a navigation.
pub(crate) fn is_milestone(category: &str, name: &str) -> bool {
    category == CATEGORY && [LCP, FCP, LOAD].contains(&name)
}

/// Whether this is the category of a browser's own work, such as its tasks, parsing and layout.
pub(crate) fn is_browser_work(category: &str) -> bool {
    is_only_of_browsers(category) || category == "v8.execute"
}

/// Whether a process that has spans of this category is a browser's. Node has V8's too.
pub(crate) fn is_only_of_browsers(category: &str) -> bool {
    category.contains(DEVTOOLS_TIMELINE)
}

/// Whether this is the category of what a page did or measured, in the browser that showed it.
pub(crate) fn is_pages_own(category: &str) -> bool {
    [CATEGORY, USER_TIMING, CONSOLE_TIMERS].contains(&category)
}

/// Whether a URL is a page of the web, unlike `about:blank` and the browser's own user interface.
pub(crate) fn is_web_url(url: &str) -> bool {
    // A `data:` URL without content is blank too. ChromeDriver begins each session with one.
    let has_content = |data: &str| data.split_once(',').is_some_and(|(_, it)| !it.is_empty());
    ["http:", "https:", "file:"].iter().any(|scheme| url.starts_with(scheme))
        || url.strip_prefix("data:").is_some_and(has_content)
}
