//! The parameters of `Recording.startRecording`.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{
    collector::{Condition, FillPolicy, ProducerOverride, SessionConfig, SystemConfig},
    event::category_filter::{CategoryFilter, Lists},
    formats::json::Flavor,
    recording::{Action, Plan, Request, Trigger},
    server::{
        Options,
        error::Result,
        params::{self, Choice, FromParam, Hertz, Params},
    },
};

const DEFAULT_BUFFER_MB: usize = 200;
const DEFAULT_STREAM_BUFFER_MB: usize = 16;
const MAX_BUFFER_MB: u64 = 4096;
const MAX_ENTRIES: usize = 100;
const MAX_CATEGORY_BYTES: usize = 100 << 10;

pub(in crate::server) fn read(params: &mut Params, defaults: Options) -> Result<Request> {
    let mut query: Params = params.optional("targetQuery")?.unwrap_or_default();
    let output_file = params.required("outputFile")?;
    let mut options: Params = params.optional("options")?.unwrap_or_default();
    let plan = read_plan(&mut options)?;
    let mut config: Params = params.optional("targetConfig")?.unwrap_or_default();
    let echo = json!({ "config": config.to_json(), "triggers": plan.triggers.iter().map(trigger_json).collect::<Value>() });

    let policy = config.optional("bufferingMode")?.unwrap_or_default();
    let default_mb =
        if policy == FillPolicy::Stream { DEFAULT_STREAM_BUFFER_MB } else { DEFAULT_BUFFER_MB };
    let sample_hz = config.optional("samplingFrequency")?.map(|Hertz(hz)| hz);
    let sample_hz = if config.flag("enableSampling")? {
        sample_hz.or(Some(defaults.sample_hz))
    } else {
        sample_hz
    };
    let system = SystemConfig::required(sample_hz, config.flag("enableSystrace")?);
    let filter = config.optional("categories")?.unwrap_or_else(|| CategoryFilter::parse(""));
    let session = SessionConfig {
        system: system.or_sampling_for(&filter, defaults.sample_hz),
        filter,
        buffer_bytes: buffer_bytes(&mut config)?.unwrap_or(default_mb << 20),
        policy,
        overrides: at_most(config.optional("providerSpecs")?, "params.targetConfig.providerSpecs")?,
        flush_timeout: (config.optional("flushTimeoutMilliseconds")?)
            .map_or(defaults.flush_timeout, Duration::from_millis),
        lossless: config.flag("lossless")? || defaults.lossless,
        command: options.optional("command")?.unwrap_or_default(),
        ..SessionConfig::default()
    };
    let start_timeout = config.optional("startTimeoutMilliseconds")?.map(Duration::from_millis);
    Ok(Request {
        target_query: query.optional("stringMatcher")?.unwrap_or_default(),
        output_file,
        session,
        start_timeout: start_timeout.unwrap_or(defaults.start_timeout),
        plan,
        echo,
    })
}

fn read_plan(options: &mut Params) -> Result<Plan> {
    Ok(Plan {
        duration: options.optional("duration")?,
        triggers: at_most(options.optional("triggers")?, "params.options.triggers")?,
        snapshot_interval: options
            .optional("snapshotInterval")?
            .unwrap_or(Plan::DEFAULT_SNAPSHOT_INTERVAL),
        max_snapshots: options.optional("maxSnapshots")?.unwrap_or(Plan::DEFAULT_MAX_SNAPSHOTS),
        flavor: options.optional("flavor")?.unwrap_or(Flavor::Standard),
        wants_summary: options.flag("summary")?,
    })
}

fn at_most<T>(list: Option<Vec<T>>, path: &str) -> Result<Vec<T>> {
    let list = Some(list.unwrap_or_default()).filter(|list| list.len() <= MAX_ENTRIES);
    list.ok_or_else(|| params::unusable(path, &format!("there are more than {MAX_ENTRIES}")))
}

/// It is a hint, so it is brought into range rather than refused.
fn buffer_bytes(config: &mut Params) -> Result<Option<usize>> {
    let megabytes = config.optional::<u64>("bufferSizeMegabytesHint")?;
    Ok(megabytes.map(|it| usize::try_from(it.clamp(1, MAX_BUFFER_MB) << 20).unwrap_or(usize::MAX)))
}

impl FromParam for CategoryFilter {
    fn from_param(value: Value, path: &str) -> Result<Self> {
        let entries = Vec::<String>::from_param(value, path)?;
        if entries.iter().map(|entry| entry.len() + 1).sum::<usize>() > MAX_CATEGORY_BYTES {
            return Err(params::unusable(path, "they are over the limit of 100 KiB"));
        }
        // That is ffx's name for the categories that are on by default.
        let included = entries.into_iter().map(|it| if it == "#default" { "*".into() } else { it });
        Ok(Self::new(Lists { included: included.collect(), excluded: Vec::new() }))
    }
}

impl FromParam for ProducerOverride {
    fn from_param(value: Value, path: &str) -> Result<Self> {
        let mut spec = Params::from_param(value, path)?;
        Ok(Self {
            name: spec.required("name")?,
            filter: spec.optional("categories")?,
            buffer_bytes: buffer_bytes(&mut spec)?,
        })
    }
}

impl FromParam for Trigger {
    fn from_param(value: Value, path: &str) -> Result<Self> {
        let mut trigger = Params::from_param(value, path)?;
        let condition =
            match (trigger.optional("alert")?, trigger.flag("crash")?, trigger.optional("span")?) {
                (Some(alert), false, None) => Condition::Alert(alert),
                (None, true, None) => Condition::Crash,
                (None, false, Some(name)) => {
                    Condition::SlowSpan { name, limit: trigger.required("exceeds")? }
                }
                _ => {
                    return Err(params::unusable(
                        path,
                        "each needs exactly one of alert, crash and span",
                    ));
                }
            };
        Ok(Self {
            condition,
            action: trigger.required("action")?,
            delay: trigger.optional("delay")?.unwrap_or_default(),
            lookback: trigger.optional("lookback")?,
        })
    }
}

pub(super) fn trigger_json(trigger: &Trigger) -> Value {
    let mut json = match &trigger.condition {
        Condition::Alert(alert) => json!({ "alert": alert }),
        Condition::Crash => json!({ "crash": true }),
        Condition::SlowSpan { name, limit } => {
            json!({ "span": name, "exceeds": limit.as_secs_f64() })
        }
    };
    json["action"] = trigger.action.name().into();
    for (key, time) in
        [("delay", Some(trigger.delay).filter(|it| !it.is_zero())), ("lookback", trigger.lookback)]
    {
        if let Some(time) = time {
            json[key] = time.as_secs_f64().into();
        }
    }
    json
}

impl Choice for Action {
    const CHOICES: &[(&str, Self)] =
        &[("terminate", Self::Terminate), ("snapshot", Self::Snapshot)];
}

impl Choice for FillPolicy {
    const CHOICES: &[(&str, Self)] = &[
        ("oneshot", Self::KeepOldest),
        ("circular", Self::KeepNewest),
        ("streaming", Self::Stream),
    ];
}

impl Choice for Flavor {
    const CHOICES: &[(&str, Self)] = &[("standard", Self::Standard), ("devtools", Self::DevTools)];
}
