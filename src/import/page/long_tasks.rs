//! Finds the tasks that a page's `PerformanceObserver` reports as long.

use std::ops::Range;

use foldhash::HashMap;

use super::{
    BrowserEvent, MAX_OF_A_KIND, PageSpan,
    loads::{LoadIndex, PageLoads},
};
use crate::{
    import::names::ThreadIndex,
    model::{Fields, SharedLabel, Track, Value, page},
};

/// The limit of the Long Tasks API.
const LONG_TASK_NS: i64 = 50_000_000;

#[derive(Default)]
pub(super) struct LongTasks {
    tasks: Vec<Task>,
    latest_on_thread: HashMap<ThreadIndex, usize>,
    /// By pid. A renderer's tasks before it has a page are its own start, and nothing of the user's.
    has_page_since_ns: HashMap<u32, i64>,
}

struct Task {
    thread: ThreadIndex,
    pid: u32,
    time_ns: Range<i64>,
    load: Option<LoadIndex>,
    has_page_script: bool,
    /// A test's own scripts come through DevTools, and the page's observer does not see them.
    has_injected_script: bool,
}

impl LongTasks {
    /// Events must come by their start.
    pub fn add(&mut self, event: &BrowserEvent, loads: &PageLoads, thread_label: &SharedLabel) {
        let BrowserEvent { thread, pid, ref time_ns, .. } = *event;
        let is_first_sign_of_page =
            || !self.has_page_since_ns.contains_key(&pid) && page::is_web_url(&event.detail("url"));
        let is_long_task = || {
            time_ns.end - time_ns.start > LONG_TASK_NS && thread_label.name() == page::MAIN_THREAD
        };
        match event.name {
            "RunTask" if is_long_task() && !self.is_full() => {
                let load = loads.current(event);
                self.latest_on_thread.insert(thread, self.tasks.len());
                self.tasks.push(Task {
                    thread,
                    pid,
                    time_ns: time_ns.clone(),
                    load,
                    has_page_script: false,
                    has_injected_script: false,
                });
            }
            "CommitLoad" if is_first_sign_of_page() => {
                self.has_page_since_ns.insert(pid, time_ns.start);
            }
            // The page was loaded before the trace began.
            "FunctionCall" | "EvaluateScript" if is_first_sign_of_page() => {
                self.has_page_since_ns.insert(pid, i64::MIN);
            }
            _ => {}
        }
        if matches!(event.name, "FunctionCall" | "EvaluateScript") {
            self.note_script(event);
        }
    }

    fn note_script(&mut self, script: &BrowserEvent) {
        let task = self.latest_on_thread.get(&script.thread).map(|&index| &mut self.tasks[index]);
        if let Some(task) = task.filter(|task| script.time_ns.start < task.time_ns.end) {
            let url = script.detail("url");
            task.has_page_script |= page::is_web_url(&url);
            task.has_injected_script |=
                url.starts_with("pptr:") || url.is_empty() && script.name == "EvaluateScript";
        }
    }

    pub fn is_full(&self) -> bool {
        self.tasks.len() >= MAX_OF_A_KIND
    }

    pub fn into_spans(self, loads: &PageLoads) -> impl Iterator<Item = PageSpan> {
        let is_of_page = move |task: &Task| match self.has_page_since_ns.get(&task.pid) {
            Some(&since_ns) => since_ns <= task.time_ns.start,
            None => task.load.is_some(),
        };
        let is_seen_by_page = |task: &Task| task.has_page_script || !task.has_injected_script;
        let tasks = self.tasks.into_iter().filter(is_of_page).filter(is_seen_by_page);
        tasks.map(|task| task.into_span(loads))
    }
}

impl Task {
    fn into_span(self, loads: &PageLoads) -> PageSpan {
        let mut fields = Fields::default();
        if let Some(load) = self.load {
            fields.push("url", Value::Str(loads.url(load)));
        }
        PageSpan {
            name: page::LONG_TASK,
            thread: self.thread,
            track: Track::Thread,
            id: None,
            parent: loads.parent_for(self.load, self.time_ns.end),
            time_ns: self.time_ns,
            is_unfinished: false,
            fields,
        }
    }
}
