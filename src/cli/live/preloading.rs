//! Has a command load a library of ours before its own.

use std::{
    env,
    ffi::{OsStr, OsString},
    path::Path,
    process::Command,
};

const VARIABLE: &str = "LD_PRELOAD";
/// The libraries of a build for musl name no others. Before 2.34, glibc has some of their functions in these two, and
/// musl takes both names for its own.
const NEEDED_LIBRARIES: &str =
    if cfg!(target_env = "musl") { "libdl.so.2:libpthread.so.0" } else { "" };
const SANITIZER_VARIABLE: &str = "ASAN_OPTIONS";
/// A program with AddressSanitizer would otherwise refuse to start after any preloaded library.
const SANITIZER_OPTION: &str = "verify_asan_link_order=0";

/// The user's own libraries stay first.
pub(super) fn add(command: &mut Command, library: &Path) {
    set_list(command, VARIABLE, [&value_of(command, VARIABLE), library.as_os_str()]);
    prepare(command);
}

/// For a library that must see the calls which one of the user's would take.
pub(super) fn add_first(command: &mut Command, library: &Path) {
    set_list(command, VARIABLE, [library.as_os_str(), &value_of(command, VARIABLE)]);
    prepare(command);
}

pub(super) fn remove(command: &mut Command, library_name: &OsStr) {
    let list = value_of(command, VARIABLE);
    let others = env::split_paths(&list).filter(|library| !library.ends_with(library_name));
    command.env(VARIABLE, env::join_paths(others).unwrap_or_default());
}

fn prepare(command: &mut Command) {
    set_list(command, VARIABLE, [&value_of(command, VARIABLE), NEEDED_LIBRARIES.as_ref()]);
    set_list(
        command,
        SANITIZER_VARIABLE,
        [&value_of(command, SANITIZER_VARIABLE), SANITIZER_OPTION.as_ref()],
    );
}

/// The value that the command would get.
pub(super) fn value_of(command: &Command, variable: &str) -> OsString {
    match command.get_envs().find(|(name, _)| *name == variable) {
        Some((_, value)) => value.unwrap_or_default().into(),
        None => env::var_os(variable).unwrap_or_default(),
    }
}

fn set_list(command: &mut Command, variable: &str, parts: [&OsStr; 2]) {
    let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
    command.env(variable, parts.join(OsStr::new(":")));
}
