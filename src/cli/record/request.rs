//! The flags that describe a recording. They have ffx's names where it has them.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use clap::{Args, ValueEnum};
use serde_json::{Value, json};

use crate::cli::{
    Result,
    client::Client,
    trigger,
    units::{parse_hertz, parse_seconds},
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
    triggers: Vec<Value>,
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

    /// Starts the recording, and returns the server's reply.
    pub fn start(
        &self,
        client: &mut Client,
        usual_mode: Mode,
        wants_summary: bool,
        command: &[OsString],
    ) -> Result<Value> {
        let needs_past = self
            .triggers
            .iter()
            .any(|it| it["action"] == "snapshot" || it.get("lookback").is_some());
        let mode =
            self.buffering_mode.unwrap_or(if needs_past { Mode::Circular } else { usual_mode });
        let seconds = |time: Option<Duration>| time.map(|time| time.as_secs_f64());
        let mut config = json!({
            "bufferingMode": mode.to_possible_value().map(|it| it.get_name().to_owned()),
            "categories": self.categories,
            "lossless": self.lossless,
        });
        if let Some(megabytes) = self.buffer_size {
            config["bufferSizeMegabytesHint"] = megabytes.into();
        }
        if let Some(timeout) = self.flush_timeout {
            config["flushTimeoutMilliseconds"] = (timeout.as_millis() as u64).into();
        }
        for (key, is_set) in [("enableSampling", self.sample), ("enableSystrace", self.systrace)] {
            if is_set {
                config[key] = true.into();
            }
        }
        if let Some(hz) = self.sample_rate {
            config["samplingFrequency"] = hz.into();
        }
        let usual_file = if self.samples() { "trace.pftrace" } else { "trace.fxt" };
        let params = json!({
            "targetQuery": { "stringMatcher": self.target },
            "outputFile": client.path_for(self.output.as_deref().unwrap_or(usual_file.as_ref()))?,
            "targetConfig": config,
            "options": {
                "duration": seconds(self.duration),
                "triggers": self.triggers,
                "flavor": self.flavor,
                "snapshotInterval": seconds(self.snapshot_interval),
                "maxSnapshots": self.max_snapshots,
                "summary": wants_summary,
                "command": Vec::from_iter(command.iter().map(|word| word.to_string_lossy())),
            },
        });
        client.call("Recording.startRecording", params)
    }
}
