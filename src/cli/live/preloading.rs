//! Has a command load a library of ours before its own.

use std::{env, ffi::OsStr, path::Path, process::Command};

const VARIABLE: &str = "LD_PRELOAD";
const SANITIZER_VARIABLE: &str = "ASAN_OPTIONS";

/// The user's own libraries stay first.
pub(super) fn add(command: &mut Command, library: &Path) {
    append(command, VARIABLE, library.as_os_str());
    // A program with AddressSanitizer would otherwise refuse to start after any preloaded library.
    append(command, SANITIZER_VARIABLE, OsStr::new("verify_asan_link_order=0"));
}

fn append(command: &mut Command, variable: &str, item: &OsStr) {
    let mut list = env::var_os(variable).unwrap_or_default();
    list.extend([OsStr::new(if list.is_empty() { "" } else { ":" }), item]);
    command.env(variable, list);
}

pub(super) fn remove(command: &mut Command, library_name: &OsStr) {
    let list = env::var_os(VARIABLE).unwrap_or_default();
    let others = env::split_paths(&list).filter(|library| !library.ends_with(library_name));
    command.env(VARIABLE, env::join_paths(others).unwrap_or_default());
}
