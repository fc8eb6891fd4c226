//! Commands that are joined from the start, and the descriptor limit that they must not inherit.
#![allow(unsafe_code)]

use std::{
    ffi::OsString, os::unix::process::CommandExt, path::Path, process::Command, sync::LazyLock,
};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::probe::link::{JOIN_VARIABLE, socket_path::SOCKET_VARIABLE};

static GIVEN_LIMIT: LazyLock<Rlimit> = LazyLock::new(|| getrlimit(Resource::Nofile));

/// Each producer takes two descriptors, and the usual soft limit is 1024.
pub(super) fn raise_descriptor_limit() {
    _ = setrlimit(Resource::Nofile, Rlimit { current: GIVEN_LIMIT.maximum, ..*GIVEN_LIMIT });
}

/// `words` is not empty.
pub(crate) fn joined_command(words: &[OsString], socket: &Path) -> Command {
    let (mut command, limit) = (Command::new(&words[0]), *GIVEN_LIMIT);
    command.args(&words[1..]).env(SOCKET_VARIABLE, socket).env(JOIN_VARIABLE, "1");
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Nofile, limit)?)) };
    command
}
