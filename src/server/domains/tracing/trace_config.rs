//! What to record, from a `traceConfig` or from the older `categories` and `options`.

use std::time::Duration;

use serde_json::Value;

use super::{memory::DumpConfig, start_params::RecordMode};
use crate::{
    collector::SystemConfig,
    event::{
        category_filter::{CategoryFilter, Lists},
        demand::{Delay, DelayMode},
    },
    model::Redaction,
    recording::Hertz,
    server::{
        error::Result,
        params::{self, FromParam, Params},
    },
};

const OPTION_MODES: [(&str, RecordMode); 4] = [
    ("record-until-full", RecordMode::UntilFull),
    ("record-continuously", RecordMode::Continuously),
    ("record-as-much-as-possible", RecordMode::AsMuchAsPossible),
    ("trace-to-console", RecordMode::EchoToConsole),
];

/// How Chromium spells a mode in `options` and in a `chrome_config`.
fn option_mode(option: &str) -> Option<RecordMode> {
    OPTION_MODES.iter().find(|mode| mode.0 == option).map(|mode| mode.1)
}

#[derive(Default)]
pub(super) struct TraceConfig {
    pub filter: CategoryFilter,
    pub record_mode: RecordMode,
    pub buffer_kb: Option<f64>,
    pub duration: Option<Duration>,
    pub sampling: bool,
    pub sample_hz: Option<u32>,
    pub systrace: bool,
    /// What a `perfettoConfig` names, apart from sampling.
    pub system: SystemConfig,
    pub redaction: Redaction,
    pub delays: Vec<Delay>,
    pub dumps: Option<DumpConfig>,
}

impl TraceConfig {
    /// Of several modes in `options` the last wins.
    pub fn from_strings(categories: &str, options: &str, notices: &mut Vec<String>) -> Self {
        let mut config = Self { filter: CategoryFilter::parse(categories), ..Self::default() };
        for option in options.split(',').map(str::trim).filter(|option| !option.is_empty()) {
            match option.split('=').next().unwrap_or(option) {
                word if let Some(mode) = option_mode(word) => config.record_mode = mode,
                "enable-sampling" => config.sampling = true,
                "enable-systrace" => config.systrace = true,
                "enable-argument-filter" => config.redaction.argument_values = true,
                _ => notices.push(format!("{option:?} in options is unknown, and was ignored")),
            }
        }
        config
    }

    /// Takes from `other` what a `perfettoConfig` has no field of its own for.
    pub fn adopt_options(&mut self, other: Self) {
        self.sampling |= other.sampling;
        self.sample_hz = self.sample_hz.or(other.sample_hz);
        self.systrace |= other.systrace;
        self.redaction.argument_values |= other.redaction.argument_values;
        self.dumps = self.dumps.take().or(other.dumps);
        if self.delays.is_empty() {
            self.delays = other.delays;
        }
    }
}

impl FromParam for TraceConfig {
    fn from_param(mut value: Value, path: &str) -> Result<Self> {
        let mode = value.get("recordMode").and_then(Value::as_str).and_then(option_mode);
        if mode.is_some() {
            value["recordMode"].take();
        }
        let mut params = Params::from_param(value, path)?;
        Ok(Self {
            filter: CategoryFilter::new(Lists {
                included: params.optional("includedCategories")?.unwrap_or_default(),
                excluded: params.optional("excludedCategories")?.unwrap_or_default(),
            }),
            record_mode: params.optional("recordMode")?.or(mode).unwrap_or_default(),
            buffer_kb: params.optional("traceBufferSizeInKb")?,
            duration: None,
            sampling: params.flag("enableSampling")?,
            sample_hz: params.optional("samplingFrequency")?.map(|Hertz(hz)| hz),
            system: SystemConfig::default(),
            systrace: params.flag("enableSystrace")?,
            redaction: Redaction {
                argument_values: params.flag("enableArgumentFilter")?,
                run_time_names: false,
            },
            delays: params.optional("syntheticDelays")?.unwrap_or_default(),
            dumps: params.optional("memoryDumpConfig")?,
        })
    }
}

impl FromParam for Delay {
    fn from_param(value: Value, path: &str) -> Result<Self> {
        let text = String::from_param(value, path)?;
        parse_delay(&text).ok_or_else(|| {
            params::unusable(
                path,
                &format!("{text:?} is not name;seconds[;static|oneshot|alternating]"),
            )
        })
    }
}

fn parse_delay(text: &str) -> Option<Delay> {
    let parts: Vec<_> = text.split(';').map(str::trim).collect();
    let (name, seconds, mode) = match parts[..] {
        [name, seconds] | [name, seconds, "static"] => (name, seconds, DelayMode::Static),
        [name, seconds, "oneshot"] => (name, seconds, DelayMode::OneShot),
        [name, seconds, "alternating"] => (name, seconds, DelayMode::Alternating),
        _ => return None,
    };
    let seconds = seconds.parse().ok().filter(|seconds| (0.0..f64::INFINITY).contains(seconds))?;
    let duration = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
    (!name.is_empty()).then(|| Delay { name: name.into(), duration, mode })
}
