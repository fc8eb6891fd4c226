//! Commands that are joined from the start, and the descriptor limit that they must not inherit.
#![allow(unsafe_code)]

use std::{
    env, ffi::OsString, os::unix::process::CommandExt, path::Path, process::Command, sync::LazyLock,
};

use hyper::Uri;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::otel_environment::{self, Receiver, has_usual_collector};
use crate::probe::link::{JOIN_VARIABLE, socket_path::SOCKET_VARIABLE};

/// Some programs read only one of them.
const NO_PROXY_VARIABLES: [&str; 2] = ["no_proxy", "NO_PROXY"];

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
    let receiver = Receiver { url: &url, has_usual_collector: has_usual_collector() };
    command.envs(otel_environment::variables(&receiver, |name| env::var(name).ok()));
    bypass_proxy(&url, &mut command);
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Nofile, limit)?)) };
    command
}

/// Many clients send even to loopback through `$http_proxy`.
fn bypass_proxy(url: &str, command: &mut Command) {
    let uri = url.parse::<Uri>().unwrap_or_default();
    let address = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    let own = |variable| env::var(variable).ok().filter(|hosts| !hosts.is_empty());
    for variable in NO_PROXY_VARIABLES {
        let hosts = match own(variable).or_else(|| NO_PROXY_VARIABLES.into_iter().find_map(own)) {
            // A star means all hosts only where it stands alone.
            Some(hosts) if hosts == "*" => hosts,
            Some(hosts) => format!("{hosts},{address}"),
            None => address.into(),
        };
        command.env(variable, hosts);
    }
}
