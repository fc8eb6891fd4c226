//! Has Node and the JVM name their compiled code, through a command's environment.

mod leftovers;

use std::{env, ffi::OsString, process::Command};

use clap::Args;

use self::leftovers::Leftovers;
use crate::cli::say;

const NODE_VARIABLE: &str = "NODE_OPTIONS";
const NODE_MAP_FLAG: &str = "--perf-basic-prof";
const JAVA_VARIABLE: &str = "JAVA_TOOL_OPTIONS";
const JAVA_MAP_FLAG: &str = "-XX:+DumpPerfMapAtExit";

const NODE_FLAGS: [&str; 2] = [NODE_MAP_FLAG, "--interpreted-frames-native-stack"];
const JAVA_FLAGS: [&str; 5] = [
    // Without this, a JVM before version 17 would refuse to start.
    "-XX:+IgnoreUnrecognizedVMOptions",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:+PreserveFramePointer",
    // It can then be asked for its map while it runs.
    "-XX:+StartAttachListener",
    JAVA_MAP_FLAG,
];

#[derive(Args)]
pub(super) struct RuntimeSetupFlag {
    /// Leave NODE_OPTIONS and JAVA_TOOL_OPTIONS alone. Otherwise a command that may be sampled gets
    /// flags added to them, so that its JavaScript and Java functions have names
    #[arg(long)]
    no_runtime_setup: bool,
}

/// Dropping it removes the files that the flags have caused.
pub(super) struct RuntimeSetup {
    _leftovers: Option<Leftovers>,
}

impl RuntimeSetupFlag {
    pub fn start_if(&self, may_be_sampled: bool) -> Option<RuntimeSetup> {
        if self.no_runtime_setup || !may_be_sampled {
            return None;
        }
        let leftovers = Leftovers::watch().inspect_err(|error| {
            say(format_args!("Warning: Node and Java will leave /tmp/perf-PID.map behind, since /tmp cannot be watched: {error}"));
        });
        Some(RuntimeSetup { _leftovers: leftovers.ok() })
    }
}

impl RuntimeSetup {
    pub fn apply_to(&self, command: &mut Command) {
        for (variable, flags) in [(NODE_VARIABLE, &NODE_FLAGS[..]), (JAVA_VARIABLE, &JAVA_FLAGS)] {
            // The user's own come last, and so prevail.
            let mut value = OsString::from(flags.join(" "));
            if let Some(own) = env::var_os(variable) {
                value.extend([" ".into(), own]);
            }
            command.env(variable, value);
        }
        command.env(leftovers::MARK_VARIABLE, std::process::id().to_string());
    }
}
