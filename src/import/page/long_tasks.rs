//! Finds the tasks that a page's `PerformanceObserver` reports as long, and those that it never
//! could because they did not end.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::{
    BrowserEvent, LONG_TASK_NS, MAX_OF_A_KIND, PageSpan,
    loads::{LoadIndex, PageLoads},
    milestones::Page,
    processes::PageProcesses,
};
use crate::{
    import::names::ThreadIndex,
    model::{Fields, Track, Value, page},
};

/// A renderer is killed when its tab closes, most often inside a task of its own, which a busy
/// machine may have held up for a while. Such a task is a freeze only if it had lasted this long.
const FROZEN_OUTSIDE_SCRIPT_NS: i64 = 1_000_000_000;

#[derive(Default)]
pub(super) struct LongTasks {
    tasks: Vec<BrowserTask>,
    latest_on_thread: HashMap<ThreadIndex, usize>,
    /// By pid. A renderer's tasks before it has a tab's page are its own start, or those of another
    /// site's `iframe`, which do not block the page.
    has_page_since_ns: HashMap<u32, i64>,
    /// The frames that are known to be no tabs.
    inner_frames: HashSet<String>,
}

struct BrowserTask {
    thread: ThreadIndex,
    pid: u32,
    time_ns: Range<i64>,
    is_unfinished: bool,
    /// That of its first script, or empty.
    frame: String,
    /// When its first script began.
    script_start_ns: Option<i64>,
    has_page_script: bool,
    /// A test's own scripts come through DevTools, and the page's observer does not see them.
    has_injected_script: bool,
    /// The start of a script that never ended, other than a handler of the page's closing.
    stuck_since_ns: Option<i64>,
}

/// A long task, once the whole trace is known.
pub(super) struct LongTask {
    thread: ThreadIndex,
    time_ns: Range<i64>,
    pub is_unfinished: bool,
    pub load: Option<LoadIndex>,
}

impl LongTasks {
    /// Events must come by their start.
    pub fn add(&mut self, event: &BrowserEvent, processes: &PageProcesses) {
        match event.name {
            "RunTask" if event.is_task() => self.note_task(event),
            "TracingStartedInBrowser" => self.note_earlier_frames(event),
            "CommitLoad" => {
                let is_inner = |key| event.detail(key) == "false";
                if is_inner("isMainFrame") || is_inner("isOutermostMainFrame") {
                    self.inner_frames.insert(event.frame());
                } else if page::is_web_url(&event.detail("url")) {
                    self.has_page_since_ns.entry(event.pid).or_insert(event.time_ns.start);
                }
            }
            "FunctionCall" | "EvaluateScript" | "RunMicrotasks" | "v8.evaluateModule"
                if event.is_on_main_thread() =>
            {
                self.note_earlier_page(event);
                self.note_script(event, processes);
            }
            _ => {}
        }
    }

    fn note_task(&mut self, event: &BrowserEvent) {
        let BrowserEvent { thread, pid, ref time_ns, is_unfinished, .. } = *event;
        let is_long = time_ns.end.saturating_sub(time_ns.start) > LONG_TASK_NS;
        if is_long && !self.is_full() {
            self.latest_on_thread.insert(thread, self.tasks.len());
            self.tasks.push(BrowserTask {
                thread,
                pid,
                time_ns: time_ns.clone(),
                is_unfinished,
                frame: String::new(),
                script_start_ns: None,
                has_page_script: false,
                has_injected_script: false,
                stuck_since_ns: None,
            });
        }
    }

    /// A trace that DevTools takes begins with the frames that the tab has already.
    fn note_earlier_frames(&mut self, event: &BrowserEvent) {
        #[derive(serde::Deserialize)]
        struct Frame {
            frame: String,
            parent: Option<String>,
        }
        let frames: Vec<Frame> = serde_json::from_str(&event.detail("frames")).unwrap_or_default();
        let inner = frames.into_iter().filter(|frame| frame.parent.is_some());
        self.inner_frames.extend(inner.map(|frame| frame.frame));
    }

    /// A script of a page without a commit shows that the page was loaded before the trace began.
    fn note_earlier_page(&mut self, script: &BrowserEvent) {
        if !self.has_page_since_ns.contains_key(&script.pid)
            && page::is_web_url(&script.detail("url"))
            && !self.inner_frames.contains(&script.frame())
        {
            self.has_page_since_ns.insert(script.pid, i64::MIN);
        }
    }

    fn note_script(&mut self, script: &BrowserEvent, processes: &PageProcesses) {
        let task = self.latest_on_thread.get(&script.thread).map(|&index| &mut self.tasks[index]);
        let Some(task) = task.filter(|task| script.time_ns.start < task.time_ns.end) else {
            return;
        };
        let url = script.detail("url");
        let frame = script.frame();
        task.has_page_script |= page::is_web_url(&url);
        // A script element that a page inserts has no URL either, but it has a frame.
        task.has_injected_script |=
            url.starts_with("pptr:") || script.name == "EvaluateScript" && frame.is_empty();
        if script.is_unfinished && !processes.may_be_closing(script) {
            task.stuck_since_ns.get_or_insert(script.time_ns.start);
        }
        task.script_start_ns.get_or_insert(script.time_ns.start);
        if task.frame.is_empty() {
            task.frame = frame;
        }
    }

    pub fn is_full(&self) -> bool {
        self.tasks.len() >= MAX_OF_A_KIND
    }

    pub fn finish(&self, loads: &PageLoads, processes: &PageProcesses) -> Vec<LongTask> {
        let of_page = |task: &BrowserTask| {
            let start_ns = task.time_ns.start;
            let load =
                loads.shown_at(task.pid, &task.frame, task.script_start_ns.unwrap_or(start_ns));
            let is_of_page = match self.has_page_since_ns.get(&task.pid) {
                Some(&since_ns) => since_ns <= start_ns || task.has_page_script,
                None => load.is_some(),
            };
            let is_seen_by_page = task.has_page_script || !task.has_injected_script;
            let end_ns = task.end_ns(processes)?;
            (is_of_page && is_seen_by_page).then_some(LongTask {
                thread: task.thread,
                time_ns: start_ns..end_ns,
                is_unfinished: task.is_unfinished,
                load,
            })
        };
        self.tasks.iter().filter_map(of_page).collect()
    }
}

impl BrowserTask {
    /// Gives nothing for a task that was only cut off by the closing of its tab.
    fn end_ns(&self, processes: &PageProcesses) -> Option<i64> {
        if !self.is_unfinished {
            return Some(self.time_ns.end);
        }
        let end_ns = processes.get(self.pid).last_heard_ns;
        let has_lasted = |since_ns, least_ns| end_ns.saturating_sub(since_ns) > least_ns;
        let is_frozen = self.stuck_since_ns.is_some_and(|ns| has_lasted(ns, LONG_TASK_NS))
            || has_lasted(self.time_ns.start, FROZEN_OUTSIDE_SCRIPT_NS);
        is_frozen.then_some(end_ns)
    }
}

impl LongTask {
    /// A task that held up one of the `interactions` is its child.
    pub fn into_span(self, pages: &[Page], interactions: &[PageSpan]) -> PageSpan {
        let page = self.load.map(|LoadIndex(index)| pages[index].shown_at(self.time_ns.start));
        let held_up = interactions.iter().find(|span| {
            span.thread == self.thread
                && span.time_ns.start < self.time_ns.end
                && self.time_ns.start < span.time_ns.end
        });
        let mut fields = Fields::default();
        if let Some(page) = page {
            fields.push("url", Value::Str(&page.url));
        }
        PageSpan {
            name: page::LONG_TASK,
            thread: self.thread,
            track: Track::Thread,
            id: None,
            parent: held_up.map_or_else(|| page?.parent_for(self.time_ns.end), |span| span.id),
            time_ns: self.time_ns,
            is_unfinished: self.is_unfinished,
            fields,
        }
    }
}
