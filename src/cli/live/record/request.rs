//! The flags that describe a recording. They have ffx's names where it has them.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    time::Duration,
};

use clap::Args;

use super::capture::{CaptureArguments, Mode};
use crate::{
    cli::{
        Result,
        flavor::FlavorFlag,
        live::{client::ServerClient, trigger},
        masking::SecretsFlag,
        say,
        units::parse_seconds,
    },
    recording::{Started, Trigger, target_query},
    server::api::{
        Seconds,
        inventory::{GetTargets, TargetState},
        recording::{StartRecording, TargetQuery, TraceOptions},
    },
};

#[derive(Args, Default)]
pub(in crate::cli) struct RequestArguments {
    /// The file to write: .json, .pftrace or .fxt, with or without .gz [default: trace.fxt, or
    /// trace.pftrace with samples]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The program to record, or a part of its name [default: all]
    #[arg(long, value_name = "NAME")]
    pub target: Option<String>,
    /// Take --target as the whole name of a program that may start later. A trigger implies it if
    /// no running program matches
    #[arg(long, requires = "target")]
    wait_for_target: bool,
    /// WHEN is an alert's name, @crash, @panic, @error, @span:NAME>TIME or @open:NAME>TIME. ACTION is
    /// terminate or snapshot, and may be followed by ,delay=TIME and ,lookback=TIME
    #[arg(long = "trigger", value_name = "WHEN:ACTION", value_parser = trigger::parse)]
    triggers: Vec<Trigger>,
    #[command(flatten)]
    pub capture: CaptureArguments,
    #[command(flatten)]
    pub secrets: SecretsFlag,
    #[command(flatten)]
    flavor_flag: FlavorFlag,
    /// The least time between two snapshots by triggers [default: 10]
    #[arg(long, requires = "triggers", value_name = "SECONDS", value_parser = parse_seconds)]
    snapshot_interval: Option<Duration>,
    /// How many of the latest snapshots by triggers are kept [default: 10]
    #[arg(long, requires = "triggers", value_name = "N")]
    max_snapshots: Option<u32>,
}

pub(in crate::cli) struct OutputChoice {
    pub path: PathBuf,
    /// The user did not choose the name, and so may not expect a file to be replaced.
    pub is_default: bool,
}

impl RequestArguments {
    pub fn to_file(path: &Path, capture: CaptureArguments, secrets: SecretsFlag) -> Self {
        Self { output: Some(path.into()), capture, secrets, ..Self::default() }
    }

    pub fn output_file(&self) -> OutputChoice {
        let usual = Path::new("trace").with_extension(self.capture.usual_extension());
        OutputChoice {
            path: self.output.clone().unwrap_or(usual),
            is_default: self.output.is_none(),
        }
    }

    pub fn start(
        &self,
        client: &mut ServerClient,
        usual_mode: Mode,
        wants_copy: bool,
        command: &[OsString],
    ) -> Result<Started> {
        let output = self.output_file();
        let options = TraceOptions {
            duration: self.capture.duration.map(Seconds),
            triggers: Some(self.triggers.clone()),
            snapshot_interval: self.snapshot_interval.map(Seconds),
            max_snapshots: self.max_snapshots.map(u64::from),
            flavor: Some(self.flavor_flag.flavor),
            summary: None,
            command: Some(command.iter().map(|word| word.to_string_lossy().into()).collect()),
            keep_earlier_file_if_empty: Some(true),
            keep_previous_file: output.is_default.then_some(true),
            hold_file_if_no_folder: Some(true),
            hold_copy: wants_copy.then_some(true),
        };
        let usual_mode = if self.triggers.iter().any(Trigger::needs_the_past) {
            Mode::Circular
        } else {
            usual_mode
        };
        let mut config = self.capture.config(usual_mode);
        config.keep_secrets = self.secrets.keep_secrets.then_some(true);
        // A command is there to be measured, and can wait for that.
        if !command.is_empty() {
            config.lossless = Some(true);
        }
        let target_query = Some(self.target_query(client)?);
        let started = client.call(&StartRecording {
            target_query,
            output_file: client.path_for(&output.path)?,
            options: Some(options),
            target_config: Some(config),
        })?;
        // A command has yet to show its names.
        if command.is_empty() {
            for notice in &started.notices {
                say(format_args!("Notice: {notice}"));
            }
        }
        Ok(started)
    }

    fn target_query(&self, client: &mut ServerClient) -> Result<TargetQuery> {
        let mut query = TargetQuery { string_matcher: self.target.clone(), wait_for_target: None };
        let may_wait = self.wait_for_target || !self.triggers.is_empty();
        let Some(name) = self.target.as_deref() else { return Ok(query) };
        if !may_wait {
            return Ok(query);
        }
        let targets = client.call(&GetTargets {})?.targets;
        let mut meant = target_query::matches(name, targets.iter(), |target| &target.name);
        if self.wait_for_target {
            meant.retain(|target| target.name == name);
        }
        let is_running = meant.iter().any(|target| target.state == TargetState::Live);
        if !is_running {
            say(format_args!(
                "No program named {name:?} is running. It will be recorded when it starts"
            ));
        }
        query.wait_for_target = (self.wait_for_target || !is_running).then_some(true);
        Ok(query)
    }
}
