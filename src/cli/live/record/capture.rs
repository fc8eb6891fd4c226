//! The flags that say what to capture, and in what buffer.

use std::time::Duration;

use clap::{Args, ValueEnum};

use crate::{
    cli::units::{parse_hertz, parse_seconds},
    collector::{FillPolicy, MAX_BUFFER_MB},
    event::allocations::ALLOCATIONS,
    recording::{Hertz, RecordingConfig},
};

#[derive(Args, Clone, Default)]
pub(in crate::cli) struct CaptureArguments {
    /// Stop after this long
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    pub duration: Option<Duration>,
    /// Names or globs, separated by commas; a leading - excludes. -polls leaves out futures' polls
    #[arg(long, value_name = "LIST", value_delimiter = ',', allow_hyphen_values = true, value_parser = parse_category)]
    pub categories: Vec<String>,
    /// Sample the stacks of all threads and children
    #[arg(long)]
    pub sample: bool,
    /// Like --sample, with this many samples a second [default: 997]
    #[arg(long, value_name = "HZ", value_parser = parse_hertz)]
    sample_rate: Option<u32>,
    /// Sample allocations, to find the lines that leak, spike or churn. It is for C, C++, Rust, Python and Node
    #[arg(long)]
    pub memory: bool,
    /// Keep the frames of interpreters, executors and the standard library in sampled stacks
    #[arg(long)]
    all_frames: bool,
    /// Show each process as a span, when each thread ran, and each process's use of CPU, memory and I/O
    #[arg(long)]
    systrace: bool,
    /// [default: streaming for record and oneshot for start, or circular if a trigger needs it]
    #[arg(long, value_name = "MODE")]
    buffering_mode: Option<Mode>,
    /// The buffer's size in megabytes [default: 200, or 16 when streaming]
    #[arg(long, value_name = "MB", value_parser = clap::value_parser!(u32).range(1..=MAX_BUFFER_MB as i64))]
    buffer_size: Option<u32>,
    /// Have the program wait when events come too fast, instead of dropping them. This is always on
    /// with `-- COMMAND`
    #[arg(long)]
    lossless: bool,
    /// How long the end waits for programs that send events in batches [default: the daemon's, or
    /// 0.5 with a command]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    flush_timeout: Option<Duration>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(in crate::cli) enum Mode {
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

fn parse_category(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|name| !name.is_empty()).ok_or("the list has an empty item")
}

impl CaptureArguments {
    pub fn samples(&self) -> bool {
        self.sample || self.sample_rate.is_some()
    }

    pub fn samples_heaps(&self) -> bool {
        self.memory || self.names_allocations()
    }

    fn names_allocations(&self) -> bool {
        self.categories.iter().any(|category| category == ALLOCATIONS)
    }

    pub fn uses_system(&self) -> bool {
        self.samples() || self.systrace
    }

    pub fn usual_extension(&self) -> &'static str {
        if self.samples() { "pftrace" } else { "fxt" }
    }

    pub(super) fn config(&self, usual_mode: Mode) -> RecordingConfig {
        let policy = match self.buffering_mode.unwrap_or(usual_mode) {
            Mode::Oneshot => FillPolicy::KeepOldest,
            Mode::Circular => FillPolicy::KeepNewest,
            Mode::Streaming => FillPolicy::Stream,
        };
        let allocations = (self.memory && !self.names_allocations()).then(|| ALLOCATIONS.into());
        RecordingConfig {
            categories: Some(self.categories.iter().cloned().chain(allocations).collect()),
            buffer_size_megabytes_hint: self.buffer_size.map(u64::from),
            buffering_mode: Some(policy),
            flush_timeout_milliseconds: self
                .flush_timeout
                .map(|timeout| timeout.as_millis() as u64),
            lossless: Some(self.lossless),
            enable_sampling: self.sample.then_some(true),
            sampling_frequency: self.sample_rate.map(Hertz),
            all_frames: self.all_frames.then_some(true),
            enable_systrace: self.systrace.then_some(true),
            ..RecordingConfig::default()
        }
    }
}
