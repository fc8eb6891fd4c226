//! Turns the parameters of `Tracing.start` into a session and a way to deliver it.
//!
//! No option is dropped in silence: it works, it is refused, or the trace gets a notice.

use std::time::Duration;

use super::{
    delivery::Output,
    start_params::{
        Backend, Compression, RecordMode, StartParams, StreamFormat, TraceConfig, TransferMode,
    },
    unsupported,
};
use crate::{
    collector::{FillPolicy, SessionConfig},
    event::category_filter::{CategoryFilter, DEVTOOLS_TIMELINE},
    formats::json::Flavor,
    server::{
        error::{Error, Result},
        params,
    },
};

const DEFAULT_BUFFER_KB: f64 = 200.0 * 1024.0;
const LARGE_BUFFER_KB: f64 = 1024.0 * 1024.0;
const MAX_BUFFER_KB: f64 = 4.0 * 1024.0 * 1024.0;
const MIN_USAGE_INTERVAL_MS: f64 = 10.0;
const MAX_USAGE_INTERVAL_MS: f64 = 24.0 * 3600.0 * 1000.0;

pub(super) struct Config {
    pub session: SessionConfig,
    pub output: Output,
    pub usage_interval: Option<Duration>,
}

impl Config {
    pub fn resolve(params: StartParams) -> Result<Self> {
        let mut notices = Vec::new();
        let uses_strings = params.categories.is_some() || params.options.is_some();
        let (config, filter) = match params.trace_config {
            Some(_) if uses_strings => {
                return Err(Error::invalid_params(
                    "Either trace config (preferred), or categories+options should be specified, \
                     but not both.",
                ));
            }
            Some(config) => {
                let [included, excluded] =
                    [&config.included, &config.excluded].map(|it| it.iter().map(String::as_str));
                let filter = CategoryFilter::new(included, excluded);
                (config, filter)
            }
            None => (
                from_options(&params.options.unwrap_or_default(), &mut notices),
                CategoryFilter::parse(&params.categories.unwrap_or_default()),
            ),
        };
        let is_stream = params.transfer_mode == Some(TransferMode::Stream);
        if params.stream_format == Some(StreamFormat::Proto) && !is_stream {
            let reason = "Proto format is only supported when using stream transfer mode.";
            return Err(Error::invalid_params(reason));
        }
        for (is_asked_for, feature) in [
            (params.stream_format == Some(StreamFormat::Proto), "streamFormat \"proto\""),
            (params.perfetto_config.is_some(), "perfettoConfig"),
            (params.backend == Some(Backend::System), "tracingBackend \"system\""),
            (config.argument_filter, "enableArgumentFilter"),
        ] {
            if is_asked_for {
                return Err(unsupported(feature));
            }
        }
        for (is_asked_for, feature) in [
            (config.sampling, "enableSampling"),
            (config.systrace, "enableSystrace"),
            (config.memory_dumps.is_some(), "memoryDumpConfig"),
            (!config.synthetic_delays.is_empty(), "syntheticDelays"),
            (config.record_mode == Some(RecordMode::EchoToConsole), "Echoing to the console"),
        ] {
            notices.extend(is_asked_for.then(|| unsupported(feature).message));
        }
        notices.extend(filter.futile_globs().map(|glob| {
            format!("{glob} matches nothing: name each disabled-by-default category in full")
        }));

        let compression = params.compression.unwrap_or(Compression::None);
        if compression != Compression::None && !is_stream {
            notices.push("streamCompression applies only to ReturnAsStream".into());
        }
        let flavor =
            if filter.names(DEVTOOLS_TIMELINE) { Flavor::DevTools } else { Flavor::Standard };
        let policy = match config.record_mode {
            Some(RecordMode::Continuously) => FillPolicy::KeepNewest,
            _ => FillPolicy::KeepOldest,
        };
        let interval_ms = params.usage_interval_ms.filter(|&ms| ms != 0.0);
        Ok(Self {
            session: SessionConfig {
                filter,
                buffer_bytes: buffer_bytes(&config)?,
                policy,
                notices,
            },
            output: Output { flavor, stream: is_stream.then_some(compression) },
            usage_interval: interval_ms.map(|ms| {
                Duration::from_secs_f64(
                    ms.clamp(MIN_USAGE_INTERVAL_MS, MAX_USAGE_INTERVAL_MS) / 1e3,
                )
            }),
        })
    }
}

/// Reads the `options` string, in which the last mode wins.
fn from_options(options: &str, notices: &mut Vec<String>) -> TraceConfig {
    let mut config = TraceConfig::default();
    for option in options.split(',').map(str::trim).filter(|option| !option.is_empty()) {
        match option.split('=').next().unwrap_or(option) {
            "record-until-full" => config.record_mode = Some(RecordMode::UntilFull),
            "record-continuously" => config.record_mode = Some(RecordMode::Continuously),
            "record-as-much-as-possible" => config.record_mode = Some(RecordMode::AsMuchAsPossible),
            "trace-to-console" => config.record_mode = Some(RecordMode::EchoToConsole),
            "enable-sampling" => config.sampling = true,
            "enable-systrace" => config.systrace = true,
            "enable-argument-filter" => config.argument_filter = true,
            _ => notices.push(format!("{option:?} in options is unknown, and was ignored")),
        }
    }
    config
}

fn buffer_bytes(config: &TraceConfig) -> Result<usize> {
    let kb = match config.buffer_kb {
        Some(kb) if !(0.0..=MAX_BUFFER_KB).contains(&kb) => {
            let problem = format!("{kb} is not between 0 and {MAX_BUFFER_KB} (4 GB)");
            return Err(params::unusable("params.traceConfig.traceBufferSizeInKb", &problem));
        }
        Some(kb @ 1.0..) => kb.trunc(),
        _ if config.record_mode == Some(RecordMode::AsMuchAsPossible) => LARGE_BUFFER_KB,
        _ => DEFAULT_BUFFER_KB,
    };
    Ok((kb * 1024.0) as usize)
}
