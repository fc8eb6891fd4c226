//! The variables through which runtimes take our flags.

use std::{ffi::OsString, process::Command};

use crate::cli::live::preloading;

pub(super) const NODE_VARIABLE: &str = "NODE_OPTIONS";
/// Where the runtimes are set up for sampling, it has our pid.
pub(super) const MARK_VARIABLE: &str = "CDP_TRACE_RUNTIME_SETUP";
pub(super) const NODE_MAP_FLAG: &str = "--perf-basic-prof";
pub(super) const JAVA_VARIABLE: &str = "JAVA_TOOL_OPTIONS";
pub(super) const JAVA_MAP_FLAG: &str = "-XX:+DumpPerfMapAtExit";

/// The user's own flags in the variable come last, and so prevail.
pub(super) fn add_flags(command: &mut Command, variable: &str, flags: &str) {
    let mut value = OsString::from(flags);
    let own = preloading::value_of(command, variable);
    if !own.is_empty() {
        value.extend([" ".into(), own]);
    }
    command.env(variable, value);
}
