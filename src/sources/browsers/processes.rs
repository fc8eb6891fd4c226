//! Finds the browsers among our descendants, so that one without a trace is noticed.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use procfs::process::Process;

use crate::sources::process_family;

/// No browser starts, loads a page and exits in less than this.
const UPDATE_INTERVAL: Duration = Duration::from_millis(200);
/// Every Chromium has a child of one of these kinds, whatever its program is called.
const CHILD_FLAGS: [&str; 3] = ["--type=zygote", "--type=gpu-process", "--type=renderer"];

/// Chromium rewrites it as one string.
fn command_line(process: &Process) -> String {
    process.cmdline().unwrap_or_default().join(" ")
}

#[derive(Default)]
pub(super) struct SeenBrowsers {
    /// By process group.
    pub programs: BTreeMap<u32, String>,
    updated: Option<Instant>,
}

impl SeenBrowsers {
    pub fn update_if_due(&mut self) {
        if self.updated.is_some_and(|updated| updated.elapsed() < UPDATE_INTERVAL) {
            return;
        }
        self.updated = Some(Instant::now());
        let family = process_family::with_descendants([std::process::id()]);
        for browser in family.into_iter().filter_map(browser_that_started) {
            let program = || browser.exe().unwrap_or_default().display().to_string();
            if let Ok(stat) = browser.stat() {
                self.programs.entry(stat.pgrp.cast_unsigned()).or_insert_with(program);
            }
        }
    }
}

/// Gives the process's parent, if that is a browser's main process.
fn browser_that_started(pid: u32) -> Option<Process> {
    let child = Process::new(pid.cast_signed()).ok()?;
    if !command_line(&child).split(' ').any(|word| CHILD_FLAGS.contains(&word)) {
        return None;
    }
    let parent = Process::new(child.stat().ok()?.ppid).ok()?;
    let parent_line = command_line(&parent);
    // A child that has just lost its browser belongs to another program, such as init.
    let is_same_program = parent.exe().ok()? == child.exe().ok()?;
    (is_same_program && !parent_line.is_empty() && !parent_line.contains("--type="))
        .then_some(parent)
}
