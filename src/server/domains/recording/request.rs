//! Checks the parameters of `Recording.startRecording`, and fills in their defaults.

use std::time::Duration;

use crate::{
    bounded::Permit,
    collector::{
        DEFAULT_BUFFER_MB, FillPolicy, MAX_BUFFER_MB, ProducerOverride, SessionConfig, SystemConfig,
    },
    event::category_filter::{CategoryFilter, Lists},
    formats::json::Flavor,
    recording::{Hertz, ProviderSpec, RecordingConfig, RecordingPlan, RecordingRequest},
    secrets::Mask,
    server::{
        Access, Options,
        api::{
            Seconds,
            recording::{StartRecording, TraceOptions},
        },
        error::Result,
        params,
    },
};

const DEFAULT_STREAM_BUFFER_MB: u64 = 16;
const MAX_ENTRIES: usize = 100;
const MAX_CATEGORY_BYTES: usize = 100 << 10;
/// A client's timeout may be this long, or as long as the server's own.
const MAX_CLIENT_TIMEOUT: Duration = Duration::from_secs(30);

const TRIGGERS: &str = "params.options.triggers";
const PROVIDER_SPECS: &str = "params.targetConfig.providerSpecs";

/// `memory` is what the parameters have been charged.
pub(in crate::server) fn read(
    params: StartRecording,
    access: Access,
    defaults: Options,
    memory: Permit,
) -> Result<RecordingRequest> {
    let query = params.target_query.unwrap_or_default();
    let options = params.options.unwrap_or_default();
    let config = params.target_config.unwrap_or_default();
    let mut session = session(&config, defaults)?;
    let mut timeout = |name: &str, milliseconds: Option<u64>, usual: Duration| {
        let asked = milliseconds.map_or(usual, Duration::from_millis);
        let max = usual.max(MAX_CLIENT_TIMEOUT);
        if asked <= max || access.is_owner() {
            return asked;
        }
        session.notices.push(format!("The {name} timeout was capped at {max:?}"));
        max
    };
    let start_timeout = timeout("start", config.start_timeout_milliseconds, defaults.start_timeout);
    session.flush_timeout =
        timeout("flush", config.flush_timeout_milliseconds, defaults.flush_timeout);
    session.command =
        Mask::new(session.keeps_secrets).command(options.command.as_deref().unwrap_or_default());
    Ok(RecordingRequest {
        target_query: query.string_matcher.unwrap_or_default(),
        waits_for_target: query.wait_for_target == Some(true),
        output_file: params.output_file,
        allowed_paths: access.allowed_paths(),
        may_hold_file: options.hold_file_if_no_folder == Some(true),
        keeps_previous_file: options.keep_previous_file == Some(true),
        start_timeout,
        plan: plan(&options)?,
        session,
        config,
        memory,
    })
}

fn session(config: &RecordingConfig, defaults: Options) -> Result<SessionConfig> {
    let policy = config.buffering_mode.unwrap_or_default();
    let usual_mb =
        if policy == FillPolicy::Stream { DEFAULT_STREAM_BUFFER_MB } else { DEFAULT_BUFFER_MB };
    let usual_hz = (config.enable_sampling == Some(true)).then_some(defaults.sample_hz);
    let sample_hz = config.sampling_frequency.map(|Hertz(hz)| hz).or(usual_hz);
    let system = SystemConfig::required(sample_hz, config.enable_systrace == Some(true));
    let filter = match &config.categories {
        Some(categories) => filter(categories, "params.targetConfig.categories")?,
        None => CategoryFilter::parse(""),
    };
    let specs = at_most(config.provider_specs.as_deref(), PROVIDER_SPECS)?;
    Ok(SessionConfig {
        system: system
            .or_sampling_for(&filter, defaults.sample_hz)
            .with_all_frames(config.all_frames.unwrap_or(defaults.all_frames)),
        filter,
        buffer_bytes: buffer_bytes(config.buffer_size_megabytes_hint.unwrap_or(usual_mb)),
        policy,
        overrides: specs.iter().map(producer_override).collect::<Result<_>>()?,
        lossless: config.lossless == Some(true) || defaults.lossless,
        checks_names: true,
        keeps_secrets: config.keep_secrets == Some(true) || defaults.keeps_secrets,
        ..SessionConfig::default()
    })
}

fn plan(options: &TraceOptions) -> Result<RecordingPlan> {
    let triggers = at_most(options.triggers.as_deref(), TRIGGERS)?;
    Ok(RecordingPlan {
        duration: duration(options.duration),
        triggers: triggers.to_vec(),
        snapshot_interval: duration(options.snapshot_interval)
            .unwrap_or(RecordingPlan::DEFAULT_SNAPSHOT_INTERVAL),
        max_snapshots: options.max_snapshots.unwrap_or(RecordingPlan::DEFAULT_MAX_SNAPSHOTS),
        flavor: options.flavor.unwrap_or(Flavor::Standard),
        holds_copy: options.hold_copy == Some(true),
        wants_summary: options.summary == Some(true),
        keeps_earlier_file_if_empty: options.keep_earlier_file_if_empty != Some(false),
    })
}

fn duration(seconds: Option<Seconds>) -> Option<Duration> {
    seconds.map(|Seconds(duration)| duration)
}

fn at_most<'a, T>(list: Option<&'a [T]>, path: &str) -> Result<&'a [T]> {
    let list = Some(list.unwrap_or_default()).filter(|list| list.len() <= MAX_ENTRIES);
    list.ok_or_else(|| params::unusable(path, &format!("there are more than {MAX_ENTRIES}")))
}

/// The size is a hint, so it is brought into range rather than refused.
fn buffer_bytes(megabytes: u64) -> usize {
    usize::try_from(megabytes.clamp(1, MAX_BUFFER_MB) << 20).unwrap_or(usize::MAX)
}

fn filter(entries: &[String], path: &str) -> Result<CategoryFilter> {
    if entries.iter().map(|entry| entry.len() + 1).sum::<usize>() > MAX_CATEGORY_BYTES {
        return Err(params::unusable(path, "they are over the limit of 100 KiB"));
    }
    // That is ffx's name for the categories that are on by default.
    let included = entries.iter().map(|entry| if entry == "#default" { "*" } else { entry });
    Ok(CategoryFilter::new(Lists {
        included: included.map(String::from).collect(),
        excluded: Vec::new(),
    }))
}

fn producer_override(spec: &ProviderSpec) -> Result<ProducerOverride> {
    let path = format!("{PROVIDER_SPECS}.categories");
    Ok(ProducerOverride {
        name: spec.name.clone(),
        filter: spec.categories.as_ref().map(|entries| filter(entries, &path)).transpose()?,
        buffer_bytes: spec.buffer_size_megabytes_hint.map(buffer_bytes),
    })
}
