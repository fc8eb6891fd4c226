//! The flags that describe a recording. They have ffx's names where it has them.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use clap::{Args, ValueEnum};

use crate::{
    cli::{
        Result,
        client::Client,
        trigger,
        units::{parse_hertz, parse_seconds},
    },
    collector::FillPolicy,
    formats::json::Flavor,
    recording::Action,
    server::{
        Choice, Hertz,
        api::{
            Seconds,
            recording::{
                StartRecording, Started, TargetQuery, TraceConfig, TraceOptions, TriggerSpec,
            },
        },
    },
};

#[derive(Args)]
pub(super) struct RequestArguments {
    /// The file to write: .json, .pftrace or .fxt, with or without .gz [default: trace.fxt, or
    /// trace.pftrace with samples]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The program to record, or a part of its name [default: all]
    #[arg(long, value_name = "NAME")]
    pub target: Option<String>,
    /// Stop after this long
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    pub duration: Option<Duration>,
    /// WHEN is an alert's name, @crash or @span:NAME>TIME. ACTION is terminate or snapshot, and
    /// may be followed by ,delay=TIME and ,lookback=TIME
    #[arg(long = "trigger", value_name = "WHEN:ACTION", value_parser = trigger::parse)]
    triggers: Vec<TriggerSpec>,
    /// Names or globs, separated by commas; a leading - excludes
    #[arg(long, value_name = "LIST", value_delimiter = ',', allow_hyphen_values = true, value_parser = parse_category)]
    pub categories: Vec<String>,
    /// Sample the stacks of all threads and children
    #[arg(long)]
    pub sample: bool,
    /// Sample, this many times a second [default: 997]
    #[arg(long, value_name = "HZ", value_parser = parse_hertz)]
    sample_rate: Option<u32>,
    /// Show when each thread ran, and each process's use of CPU, memory and I/O
    #[arg(long)]
    systrace: bool,
    /// [default: streaming for record and oneshot for start, or circular if a trigger needs it]
    #[arg(long, value_name = "MODE")]
    buffering_mode: Option<Mode>,
    /// The buffer's size in megabytes [default: 200, or 16 when streaming]
    #[arg(long, value_name = "MB", value_parser = clap::value_parser!(u32).range(1..=4096))]
    buffer_size: Option<u32>,
    /// Make threads wait for their rings, and for a stream, instead of dropping events
    #[arg(long)]
    lossless: bool,
    /// How long the end waits for programs that send events in batches [default: the daemon's, or
    /// 0.5 with a command]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    flush_timeout: Option<Duration>,
    /// With devtools, JSON shows async spans and counters in the Performance panel
    #[arg(long, value_parser = ["standard", "devtools"], default_value = "standard")]
    flavor: String,
    /// The least time between two snapshots by triggers [default: 10]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    snapshot_interval: Option<Duration>,
    /// The most snapshots that triggers may take [default: 10]
    #[arg(long, value_name = "N")]
    max_snapshots: Option<u32>,
}

pub(super) struct OutputFile {
    pub path: PathBuf,
    /// The user did not choose the name, and so may not expect a file to be replaced.
    pub is_default: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Mode {
    /// Keep the oldest events
    #[value(alias = "o")]
    Oneshot,
    /// Keep the newest events
    #[value(alias = "c")]
    Circular,
    /// Write events as they come
    #[value(alias = "s")]
    Streaming,
}

fn parse_category(text: &str) -> std::result::Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|it| !it.is_empty()).ok_or("the list has an empty item")
}

impl RequestArguments {
    fn samples(&self) -> bool {
        self.sample || self.sample_rate.is_some()
    }

    pub fn uses_system(&self) -> bool {
        self.samples() || self.systrace
    }

    pub fn output_file(&self) -> OutputFile {
        let usual = if self.samples() { "trace.pftrace" } else { "trace.fxt" };
        OutputFile {
            path: self.output.clone().unwrap_or(usual.into()),
            is_default: self.output.is_none(),
        }
    }

    pub fn start(
        &self,
        client: &mut Client,
        usual_mode: Mode,
        wants_summary: bool,
        command: &[OsString],
    ) -> Result<Started> {
        let output = self.output_file();
        let options = TraceOptions {
            duration: self.duration.map(Seconds),
            triggers: Some(self.triggers.clone()),
            snapshot_interval: self.snapshot_interval.map(Seconds),
            max_snapshots: self.max_snapshots.map(u64::from),
            flavor: Flavor::named(&self.flavor),
            summary: Some(wants_summary),
            command: Some(command.iter().map(|word| word.to_string_lossy().into()).collect()),
            keep_earlier_file_if_empty: Some(output.is_default),
            hold_file_if_no_folder: Some(true),
        };
        client.call(&StartRecording {
            target_query: Some(TargetQuery {
                string_matcher: self.target.clone(),
                wait_for_target: None,
            }),
            output_file: client.path_for(&output.path)?,
            options: Some(options),
            target_config: Some(self.config(usual_mode)),
        })
    }

    fn config(&self, usual_mode: Mode) -> TraceConfig {
        let needs_past = |trigger: &TriggerSpec| {
            trigger.action == Action::Snapshot || trigger.lookback.is_some()
        };
        let usual_mode =
            if self.triggers.iter().any(needs_past) { Mode::Circular } else { usual_mode };
        let policy = match self.buffering_mode.unwrap_or(usual_mode) {
            Mode::Oneshot => FillPolicy::KeepOldest,
            Mode::Circular => FillPolicy::KeepNewest,
            Mode::Streaming => FillPolicy::Stream,
        };
        TraceConfig {
            categories: Some(self.categories.clone()),
            buffer_size_megabytes_hint: self.buffer_size.map(u64::from),
            buffering_mode: Some(policy),
            flush_timeout_milliseconds: self
                .flush_timeout
                .map(|timeout| timeout.as_millis() as u64),
            lossless: Some(self.lossless),
            enable_sampling: self.sample.then_some(true),
            sampling_frequency: self.sample_rate.map(Hertz),
            enable_systrace: self.systrace.then_some(true),
            ..TraceConfig::default()
        }
    }
}
