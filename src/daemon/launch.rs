//! Commands that are joined from the start.

use std::{
    env,
    error::Error,
    ffi::OsString,
    net::SocketAddr,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use hyper_util::client::proxy::matcher::Matcher;

use super::otel_environment::{OtelEnvironment, has_usual_collector};
use crate::{
    os::{child, process},
    probe::link::{JOIN_VARIABLE, socket_path::SOCKET_VARIABLE},
    server::{Context, Forwarder},
};

/// Some programs read only one of them.
const NO_PROXY_VARIABLES: [&str; 2] = ["no_proxy", "NO_PROXY"];

/// What a command is told, so that its processes find this daemon.
pub(crate) struct CommandSetup {
    socket: PathBuf,
    /// It has the token, if there is one.
    url: String,
    /// The hosts of our URLs, with commas between them.
    hosts: String,
    otel_variables: Vec<(&'static str, String)>,
}

impl CommandSetup {
    /// `command_port` is where OpenTelemetry's spans are to come, which takes no token.
    pub fn new(context: &Context, socket: &Path, command_port: SocketAddr) -> Self {
        let environment = OtelEnvironment {
            variable: |name: &str| env::var(name).ok(),
            has_usual_collector: has_usual_collector(),
        };
        let forward = || -> Result<(), Box<dyn Error>> {
            if let Some(endpoint) = environment.own_endpoint(&Matcher::from_env())? {
                _ = context.forwarder.set(Arc::new(Forwarder::new(endpoint)?));
            }
            Ok(())
        };
        let otel_variables = match forward() {
            Ok(()) => environment.variables(&format!("http://{command_port}")),
            Err(reason) => {
                tracing::warn!(
                    "OpenTelemetry's spans go to your own endpoint alone, and are not recorded, \
                     since {reason}. To record them, unset OTEL_EXPORTER_OTLP_ENDPOINT and \
                     OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"
                );
                Vec::new()
            }
        };
        let address = context.local_address();
        let mut hosts = vec![address.ip().to_string(), command_port.ip().to_string()];
        hosts.dedup();
        let url = format!("http://{}", context.with_token(&address.to_string()));
        Self { socket: socket.into(), url, hosts: hosts.join(","), otel_variables }
    }

    /// `words` is not empty.
    pub fn command(&self, words: &[OsString]) -> Command {
        let mut command = child::command(&words[0], &words[1..]);
        process::mark_descendants(&mut command);
        command.env(SOCKET_VARIABLE, &self.socket).env(JOIN_VARIABLE, "1");
        command.env("CDP_TRACE_URL", &self.url).envs(self.otel_variables.clone());
        bypass_proxy(&self.hosts, &mut command);
        command
    }
}

/// Many clients send even to loopback through `$http_proxy`.
fn bypass_proxy(our_hosts: &str, command: &mut Command) {
    let own = |variable| env::var(variable).ok().filter(|hosts| !hosts.is_empty());
    for variable in NO_PROXY_VARIABLES {
        let hosts = match own(variable).or_else(|| NO_PROXY_VARIABLES.into_iter().find_map(own)) {
            // A star means all hosts only where it stands alone.
            Some(hosts) if hosts == "*" => hosts,
            Some(hosts) => format!("{hosts},{our_hosts}"),
            None => our_hosts.into(),
        };
        command.env(variable, hosts);
    }
}
