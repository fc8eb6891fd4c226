//! Sets up runtimes through a command's environment. Node passes on its user timings, Node and
//! Python tell of spans that they have not sent, test runners tell of their tests, and Node and the JVM name
//! their code for the sampler.

#[cfg(sampler)]
mod leftovers;
mod script_folder;
mod scripts;
mod variables;

use std::process::Command;

use clap::Args;

pub(super) use self::{script_folder::ScriptFolder, scripts::require_in_node};
use self::{
    scripts::Scripts,
    variables::{
        JAVA_MAP_FLAG, JAVA_VARIABLE, MARK_VARIABLE, NODE_MAP_FLAG, NODE_VARIABLE, add_flags,
    },
};
use super::rust_tests::TestRunner;
use crate::{cli::say, server::Context};

const NODE_SAMPLING_FLAGS: [&str; 2] = [NODE_MAP_FLAG, "--interpreted-frames-native-stack"];
const JAVA_SAMPLING_FLAGS: [&str; 5] = [
    // Without this, a JVM before version 17 would refuse to start.
    "-XX:+IgnoreUnrecognizedVMOptions",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:+PreserveFramePointer",
    // It can then be asked for its map while it runs.
    "-XX:+StartAttachListener",
    JAVA_MAP_FLAG,
];

#[derive(Args)]
pub(in crate::cli) struct RuntimeSetupFlag {
    /// Leave the variables of Node, Python, Java and Cargo alone. Otherwise they are added to, so that tests
    /// and Node's performance.measure() are recorded, unsent spans are noticed, and sampled code has names
    #[arg(long)]
    no_runtime_setup: bool,
}

/// The default one changes nothing. Dropping it removes the files that the flags have caused.
#[derive(Default)]
pub(super) struct RuntimeSetup {
    scripts: Option<Scripts>,
    test_runner: Option<TestRunner>,
    may_be_sampled: bool,
    #[cfg(sampler)]
    _leftovers: Option<leftovers::Leftovers>,
}

impl RuntimeSetupFlag {
    pub(super) fn start(&self, context: &Context, may_be_sampled: bool) -> RuntimeSetup {
        if self.no_runtime_setup {
            return RuntimeSetup::default();
        }
        let scripts = Scripts::start(context).inspect_err(|error| {
            say(format_args!("Warning: Node's performance.mark() and performance.measure() will not be recorded: {error}"));
        });
        #[cfg(sampler)]
        let leftovers = may_be_sampled.then(leftovers::Leftovers::watch).transpose().inspect_err(|error| {
            say(format_args!("Warning: Node and Java will leave /tmp/perf-PID.map behind, since /tmp cannot be watched: {error}"));
        });
        let test_runner = TestRunner::create().inspect_err(|error| {
            say(format_args!("Warning: Rust's tests will not be told apart: {error}"));
        });
        RuntimeSetup {
            scripts: scripts.ok(),
            test_runner: test_runner.ok(),
            may_be_sampled: cfg!(sampler) && may_be_sampled,
            #[cfg(sampler)]
            _leftovers: leftovers.ok().flatten(),
        }
    }
}

impl RuntimeSetup {
    pub fn apply_to(&self, command: &mut Command) {
        let mut node_flags = Vec::new();
        if self.may_be_sampled {
            node_flags.extend(NODE_SAMPLING_FLAGS);
            add_flags(command, JAVA_VARIABLE, &JAVA_SAMPLING_FLAGS.join(" "));
            command.env(MARK_VARIABLE, std::process::id().to_string());
        }
        if let Some(scripts) = &self.scripts {
            scripts.apply_to(command);
            if let Some(test_runner) = &self.test_runner {
                test_runner.apply_to(command);
            }
            if scripts::asks_for_permission_model(command) {
                say(
                    "Notice: Node's performance.mark() and performance.measure() cannot be recorded under its permission model",
                );
            } else {
                node_flags.push(&scripts.node_flag);
            }
        }
        if !node_flags.is_empty() {
            add_flags(command, NODE_VARIABLE, &node_flags.join(" "));
        }
    }

    /// Returns once the sessions have all that the command's programs have sent.
    pub fn catch_up(&self) {
        if let Some(scripts) = &self.scripts {
            scripts.pipe.catch_up();
        }
    }
}
