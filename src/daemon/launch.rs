//! Commands that are joined from the start, and the descriptor limit that they must not inherit.
#![allow(unsafe_code)]

use std::{
    env, ffi::OsString, os::unix::process::CommandExt, path::Path, process::Command, sync::LazyLock,
};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::probe::link::{JOIN_VARIABLE, socket_path::SOCKET_VARIABLE};

const OTLP_PROTOCOL: &str = "http/protobuf";
const OTLP_BATCH_DELAY_MS: &str = "100";

static GIVEN_LIMIT: LazyLock<Rlimit> = LazyLock::new(|| getrlimit(Resource::Nofile));

/// Each producer takes two descriptors, and the usual soft limit is 1024.
pub(super) fn raise_descriptor_limit() {
    _ = setrlimit(Resource::Nofile, Rlimit { current: GIVEN_LIMIT.maximum, ..*GIVEN_LIMIT });
}

/// `words` is not empty. `host` has the token, if there is one.
pub(crate) fn joined_command(words: &[OsString], socket: &Path, host: &str) -> Command {
    let (mut command, limit) = (Command::new(&words[0]), *GIVEN_LIMIT);
    command.args(&words[1..]).env(SOCKET_VARIABLE, socket).env(JOIN_VARIABLE, "1");
    let url = format!("http://{host}");
    command.env("CDP_TRACE_URL", &url);
    command.env("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", format!("{url}/v1/traces"));
    command.env("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", OTLP_PROTOCOL);
    command.env("OTEL_BSP_SCHEDULE_DELAY", OTLP_BATCH_DELAY_MS);
    // Some SDKs know only these. Where they are set, metrics and logs must keep their way.
    if env::var_os("OTEL_EXPORTER_OTLP_ENDPOINT").is_none() {
        command
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", url)
            .env("OTEL_EXPORTER_OTLP_PROTOCOL", OTLP_PROTOCOL);
    }
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Nofile, limit)?)) };
    command
}
