//! What a browser's events tell of each of its processes, whichever pages it has.

use foldhash::HashMap;

use super::BrowserEvent;

/// A renderer whose last tab has been unloaded is killed within this time.
const MAX_CLOSING_NS: i64 = 1_000_000_000;

/// By pid.
#[derive(Default)]
pub(super) struct PageProcesses(HashMap<u32, PageProcess>);

#[derive(Clone, Copy)]
pub(super) struct PageProcess {
    /// The start of its latest event. A renderer is killed when its last tab closes, and says
    /// nothing of that, so whatever has no end was still going on at this time.
    pub last_heard_ns: i64,
    /// The end of the latest task on its main thread.
    pub task_end_ns: i64,
    pub is_task_unfinished: bool,
    /// The end of the latest task in which a document was being left.
    unloading_until_ns: i64,
    /// Until when it may be closing, since a document was left and no other has come.
    closing_until_ns: i64,
}

impl Default for PageProcess {
    fn default() -> Self {
        Self {
            last_heard_ns: i64::MIN,
            task_end_ns: i64::MIN,
            is_task_unfinished: false,
            unloading_until_ns: i64::MIN,
            closing_until_ns: i64::MIN,
        }
    }
}

impl PageProcesses {
    /// Events must come by their start.
    pub fn add(&mut self, event: &BrowserEvent) {
        let process = self.0.entry(event.pid).or_default();
        process.last_heard_ns = event.time_ns.start;
        if event.is_task() {
            process.task_end_ns = event.time_ns.end;
            process.is_task_unfinished = event.is_unfinished;
        } else if event.dom_event().as_deref() == Some("pagehide") {
            process.unloading_until_ns = process.task_end_ns.max(event.time_ns.end);
            process.closing_until_ns = event.time_ns.start.saturating_add(MAX_CLOSING_NS);
        } else if event.name == "CommitLoad" {
            process.closing_until_ns = i64::MIN;
        }
    }

    pub fn get(&self, pid: u32) -> PageProcess {
        self.0.get(&pid).copied().unwrap_or_default()
    }

    /// Whether the latest event is part of the leaving of a document.
    pub fn is_unloading(&self, event: &BrowserEvent) -> bool {
        event.time_ns.start <= self.get(event.pid).unloading_until_ns
    }

    /// Whether the latest event may be one of those that follow the closing of a tab.
    pub fn may_be_closing(&self, event: &BrowserEvent) -> bool {
        event.time_ns.start <= self.get(event.pid).closing_until_ns
    }
}
