//! Counts the browsers that run among our descendants, so that one without a trace is noticed.

use std::{
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    time::{Duration, Instant},
};

use procfs::process::Process;

use crate::sources::process_family;

/// No browser starts, loads a page and exits in less than this.
const UPDATE_INTERVAL: Duration = Duration::from_millis(200);
/// Every Chromium has a child of one of these kinds, whatever its program is called.
const CHILD_FLAGS: [&str; 3] = ["--type=zygote", "--type=gpu-process", "--type=renderer"];

#[derive(Default)]
pub(super) struct Census {
    /// The program of each browser's main process, by its pid.
    browsers: BTreeMap<i32, String>,
    running: Vec<Process>,
    updated: Option<Instant>,
}

impl Census {
    pub fn update_if_due(&mut self) {
        if self.updated.is_some_and(|updated| updated.elapsed() < UPDATE_INTERVAL) {
            return;
        }
        self.updated = Some(Instant::now());
        self.running.retain(is_running);
        let family = process_family::with_descendants([std::process::id()]);
        for browser in family.into_iter().filter_map(browser_that_started) {
            if let Entry::Vacant(room) = self.browsers.entry(browser.pid) {
                let program = browser.exe().unwrap_or_default();
                room.insert(program.display().to_string());
                self.running.push(browser);
            }
        }
    }

    pub fn count(&self) -> usize {
        self.browsers.len()
    }

    /// Separated by commas.
    pub fn programs(&self) -> String {
        let distinct: BTreeSet<_> = self.browsers.values().map(String::as_str).collect();
        distinct.into_iter().collect::<Vec<_>>().join(", ")
    }

    pub fn is_any_running(&self) -> bool {
        self.running.iter().any(is_running)
    }
}

fn is_running(process: &Process) -> bool {
    process.stat().is_ok_and(|stat| stat.vsize > 0)
}

/// Gives the process's parent, if that is a browser's main process.
fn browser_that_started(pid: u32) -> Option<Process> {
    let child = Process::new(pid.cast_signed()).ok()?;
    // Chromium rewrites its command line as one string.
    let child_line = child.cmdline().ok()?.join(" ");
    if !child_line.split(' ').any(|word| CHILD_FLAGS.contains(&word)) {
        return None;
    }
    let parent = Process::new(child.stat().ok()?.ppid).ok()?;
    let parent_line = parent.cmdline().ok()?.join(" ");
    // A child that has just lost its browser belongs to another program, such as init.
    let is_same_program = parent.exe().ok()? == child.exe().ok()?;
    (is_same_program && !parent_line.is_empty() && !parent_line.contains("--type="))
        .then_some(parent)
}
