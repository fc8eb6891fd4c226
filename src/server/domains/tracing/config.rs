//! Turns the parameters of `Tracing.start` into a session and what goes on around it.
//!
//! No option is dropped in silence: it works, it is refused, or the trace gets a notice.

use std::time::Duration;

use super::{
    delivery::DeliveryForm,
    memory::DumpConfig,
    start_params::{Backend, Compression, RecordMode, StartParams, StreamFormat, TransferMode},
    trace_config::TraceConfig,
};
use crate::{
    collector::{DEFAULT_BUFFER_MB, FillPolicy, MAX_BUFFER_MB, SessionConfig, SystemConfig},
    event::{
        catalog::Catalog, category_filter::DEVTOOLS_TIMELINE, demand::Delay,
        memory_dump::MEMORY_INFRA, packed,
    },
    formats::{Encoding, Format, json::Flavor},
    server::{
        Options,
        error::{Error, Result},
        params::{self, Params},
    },
};

const DEFAULT_BUFFER_KB: f64 = DEFAULT_BUFFER_MB as f64 * 1024.0;
const LARGE_BUFFER_KB: f64 = 1024.0 * 1024.0;
const MAX_BUFFER_KB: f64 = MAX_BUFFER_MB as f64 * 1024.0;

/// Every session's must fit into one message to a producer.
const MAX_FILTER_BYTES: usize = 512 << 10;

pub(in crate::server) struct Config {
    pub session: SessionConfig,
    pub(super) output: DeliveryForm,
    pub usage_interval: Option<Duration>,
    pub(super) dumps: DumpConfig,
    pub echoes: bool,
}

impl Config {
    pub fn read(params: &mut Params, options: Options) -> Result<Self> {
        let mut params = StartParams::read(params)?;
        let mut notices = Vec::new();
        let config = trace_config(&mut params, &mut notices)?;
        let output = output(&params, &config, &mut notices)?;
        let system = system(&params, &config, options.sample_hz, &mut notices)
            .with_all_frames(options.all_frames);
        let size_path = match params.perfetto_config {
            Some(_) => "params.perfettoConfig",
            None => "params.traceConfig.traceBufferSizeInKb",
        };
        let buffer_bytes = buffer_bytes(&config, size_path)?;
        if size_of_val(&packed::pack(&(&config.filter, &config.delays))[..]) > MAX_FILTER_BYTES {
            return Err(Error::invalid_params(
                "The categories and delays are over the limit of 512 KiB",
            ));
        }
        remark_on(&config, &mut notices);
        if params.limits_screenshots {
            notices.push("There are no screenshots, so the limits on them have no effect".into());
        }

        let TraceConfig { filter, record_mode, duration, redaction, delays, dumps, .. } = config;
        let policy = match record_mode {
            RecordMode::Continuously => FillPolicy::KeepNewest,
            _ => FillPolicy::KeepOldest,
        };
        Ok(Self {
            session: SessionConfig {
                filter,
                buffer_bytes,
                policy,
                duration,
                delays,
                redaction,
                system,
                lossless: options.lossless,
                flush_timeout: options.flush_timeout,
                notices,
                ..SessionConfig::default()
            },
            output,
            usage_interval: params.usage_interval_ms.filter(|&ms| ms != 0.0).map(interval),
            dumps: dumps.unwrap_or_default(),
            echoes: record_mode == RecordMode::EchoToConsole,
        })
    }
}

/// The period of something that repeats: no less than 10 ms, and no more than a day.
pub(super) fn interval(ms: f64) -> Duration {
    Duration::from_secs_f64(ms.clamp(10.0, 86_400_000.0) / 1000.0)
}

/// Picks among the three ways of saying what to record.
fn trace_config(params: &mut StartParams, notices: &mut Vec<String>) -> Result<TraceConfig> {
    let uses_strings = params.categories.is_some() || params.options.is_some();
    match (&params.perfetto_config, params.trace_config.take()) {
        (Some(perfetto), _) => {
            if params.has_overridden {
                notices.push("perfettoConfig overrode categories, options and traceConfig".into());
            }
            perfetto.to_trace_config(params.backend, notices)
        }
        (None, Some(_)) if uses_strings => Err(Error::invalid_params(
            "Either trace config (preferred), or categories+options should be specified, \
             but not both.",
        )),
        (None, Some(config)) => Ok(config),
        (None, None) => {
            let [categories, options] = [&params.categories, &params.options]
                .map(|list| list.as_deref().unwrap_or_default());
            Ok(TraceConfig::from_strings(categories, options, notices))
        }
    }
}

fn system(
    params: &StartParams,
    config: &TraceConfig,
    usual_hz: u32,
    notices: &mut Vec<String>,
) -> SystemConfig {
    // With a perfettoConfig, its sources say what is wanted.
    let wants_all = params.backend == Backend::System && params.perfetto_config.is_none();
    let hz = config.sample_hz.unwrap_or(usual_hz);
    let samples = wants_all || config.sampling || config.sample_hz.is_some();
    let mut system = SystemConfig::required(samples.then_some(hz), wants_all || config.systrace);
    system.scheduling |= config.system.scheduling;
    system.process_counters = config.system.process_counters.or(system.process_counters);
    system.machine_counters = config.system.machine_counters;
    system.is_required = system.is_wanted();
    if params.backend == Backend::Chrome {
        let notice =
            "With tracingBackend \"chrome\", enableSampling and enableSystrace do not apply";
        notices.extend(system.is_required.then(|| notice.into()));
        return SystemConfig::default();
    }
    system.or_sampling_for(&config.filter, hz)
}

fn output(
    params: &StartParams,
    config: &TraceConfig,
    notices: &mut Vec<String>,
) -> Result<DeliveryForm> {
    let implied = params.perfetto_config.as_ref().map(|perfetto| perfetto.format());
    let is_for_devtools = config.filter.names(DEVTOOLS_TIMELINE);
    let format = match params.stream_format.or(implied).unwrap_or_default() {
        StreamFormat::Json if is_for_devtools => Format::Json(Flavor::DevTools),
        StreamFormat::Json => Format::Json(Flavor::Standard),
        StreamFormat::Proto => Format::Proto,
    };
    let gzip = params.compression == Compression::Gzip;
    match (params.transfer_mode, format) {
        (TransferMode::Stream, format) => Ok(DeliveryForm::Stream(Encoding { format, gzip })),
        (TransferMode::Events, Format::Json(flavor)) => {
            notices.extend(gzip.then(|| "streamCompression applies only to ReturnAsStream".into()));
            Ok(DeliveryForm::Events(flavor))
        }
        (TransferMode::Events, _) => Err(Error::invalid_params(
            "Proto format is only supported when using stream transfer mode.",
        )),
    }
}

fn buffer_bytes(config: &TraceConfig, path: &str) -> Result<usize> {
    let kb = match config.buffer_kb {
        Some(kb) if !(0.0..=MAX_BUFFER_KB).contains(&kb) => {
            let problem =
                format!("a buffer of {kb} KB is not between 0 and {MAX_BUFFER_KB} (4 GB)");
            return Err(params::unusable(path, &problem));
        }
        Some(kb @ 1.0..) => kb.trunc(),
        _ if config.record_mode == RecordMode::AsMuchAsPossible => LARGE_BUFFER_KB,
        _ => DEFAULT_BUFFER_KB,
    };
    Ok((kb * 1024.0) as usize)
}

/// Adds a notice for each option that will do less than it says.
fn remark_on(config: &TraceConfig, notices: &mut Vec<String>) {
    notices.extend(config.filter.futile_globs().map(|glob| {
        format!("{glob} matches nothing: name each disabled-by-default category in full")
    }));
    for Delay { name, .. } in config.delays.iter().filter(|delay| delay.duration > Delay::MAX) {
        notices.push(format!("The synthetic delay {name:?} was capped at {:?}", Delay::MAX));
    }
    let is_set = config.dumps.as_ref().is_some_and(|dumps| *dumps != DumpConfig::default());
    if is_set && !config.filter.allows(MEMORY_INFRA, &Catalog::new()) {
        notices.push(format!("memoryDumpConfig has no effect unless {MEMORY_INFRA} is included"));
    }
}
