//! Finds the browsers among our descendants, so that one without a trace is noticed.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use crate::{
    os::{browser, process},
    sources::process_family,
};

/// No browser starts, loads a page and exits in less than this.
const UPDATE_INTERVAL: Duration = Duration::from_millis(200);
/// Every Chromium has a child of one of these kinds, whatever its program is called.
const CHILD_FLAGS: [&str; 3] = ["--type=zygote", "--type=gpu-process", "--type=renderer"];

/// Chromium rewrites it as one string.
fn command_line(pid: u32) -> String {
    process::arguments(pid).join(" ")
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
        for pid in family.into_iter().filter_map(browser_that_started) {
            let program = || process::executable(pid).unwrap_or_default().display().to_string();
            if let Some(group) = browser::group_of(pid) {
                self.programs.entry(group).or_insert_with(program);
            }
        }
    }
}

/// Gives the process's parent, if that is a browser's main process.
fn browser_that_started(child: u32) -> Option<u32> {
    if !command_line(child).split(' ').any(|word| CHILD_FLAGS.contains(&word)) {
        return None;
    }
    let parent = process::parent(child)?;
    let (parent_line, program) = (command_line(parent), process::executable(parent)?);
    // On macOS the helpers are other programs in the same bundle.
    let bundle =
        program.ancestors().find(|folder| folder.extension().is_some_and(|it| it == "app"));
    // A child that has just lost its browser belongs to another program, such as init.
    let is_same_program = process::executable(child)?.starts_with(bundle.unwrap_or(&program));
    (is_same_program && !parent_line.is_empty() && !parent_line.contains("--type="))
        .then_some(parent)
}
