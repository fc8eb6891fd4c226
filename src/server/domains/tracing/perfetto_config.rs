//! Reads a `perfettoConfig` into the same terms as a `traceConfig`.

use std::time::Duration;

use prost::Message;

use super::{
    start_params::{Backend, RecordMode, StreamFormat},
    system_sources::{FtraceConfig, PerfEventConfig, ProcessStatsConfig, SysStatsConfig},
    trace_config::TraceConfig,
};
use crate::{
    event::category_filter::{CategoryFilter, Lists},
    server::{
        error::{Error, Result},
        params::{self, FromParam},
    },
};

const PATH: &str = "params.perfettoConfig";
const TRACK_EVENT: &str = "track_event";
const CHROME_PREFIX: &str = "org.chromium.";
const TRACE_EVENT: &str = "org.chromium.trace_event";
/// These add nothing to what a trace has anyway, but they may carry a `chrome_config`.
const HELPERS: [&str; 3] = [
    "org.chromium.trace_metadata",
    "org.chromium.trace_metadata2",
    "org.chromium.memory_instrumentation",
];
const DISCARD: i32 = 2;

#[derive(Message)]
pub(super) struct PerfettoConfig {
    #[prost(message, repeated, tag = "1")]
    buffers: Vec<Buffer>,
    #[prost(message, repeated, tag = "2")]
    data_sources: Vec<DataSource>,
    #[prost(uint32, tag = "3")]
    duration_ms: u32,
    #[prost(bool, tag = "8")]
    write_into_file: bool,
    #[prost(bool, tag = "12")]
    deferred_start: bool,
    #[prost(bytes, optional, tag = "17")]
    trigger_config: Option<Vec<u8>>,
    #[prost(uint32, tag = "24")]
    compression_type: u32,
}

#[derive(Message)]
struct Buffer {
    #[prost(uint32, tag = "1")]
    size_kb: u32,
    #[prost(int32, tag = "4")]
    fill_policy: i32,
    #[prost(string, tag = "7")]
    name: String,
}

#[derive(Message)]
struct DataSource {
    #[prost(message, required, tag = "1")]
    config: Source,
}

#[derive(Message)]
struct Source {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(uint32, tag = "2")]
    target_buffer: u32,
    #[prost(string, tag = "11")]
    target_buffer_name: String,
    #[prost(message, required, tag = "100")]
    ftrace: FtraceConfig,
    #[prost(message, required, tag = "103")]
    process_stats: ProcessStatsConfig,
    #[prost(message, required, tag = "104")]
    sys_stats: SysStatsConfig,
    #[prost(message, required, tag = "111")]
    perf: PerfEventConfig,
    #[prost(message, required, tag = "101")]
    chrome: ChromeConfig,
    #[prost(message, optional, tag = "113")]
    track_event: Option<TrackEventConfig>,
}

#[derive(Message)]
struct ChromeConfig {
    #[prost(string, tag = "1")]
    trace_config: String,
    #[prost(bool, tag = "2")]
    privacy_filtering_enabled: bool,
    #[prost(bool, tag = "3")]
    convert_to_legacy_json: bool,
}

#[derive(Clone, Message)]
struct TrackEventConfig {
    #[prost(string, repeated, tag = "1")]
    disabled_categories: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    enabled_categories: Vec<String>,
    #[prost(string, repeated, tag = "3")]
    disabled_tags: Vec<String>,
    #[prost(string, repeated, tag = "4")]
    enabled_tags: Vec<String>,
    #[prost(bool, tag = "7")]
    filter_debug_annotations: bool,
    #[prost(bool, tag = "9")]
    filter_dynamic_event_names: bool,
}

impl PerfettoConfig {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let config = Self::decode(bytes).map_err(|error| {
            Error::invalid_params("Couldn't parse the supplied perfettoConfig.")
                .with_data(format!("{PATH}: {error}"))
        })?;
        if config.data_sources.is_empty() {
            let reason = "Supplied perfettoConfig doesn't have any data sources specified";
            return Err(Error::invalid_params(reason));
        }
        Ok(config)
    }

    fn sources(&self) -> impl Iterator<Item = &Source> {
        self.data_sources.iter().map(|source| &source.config)
    }

    /// The format to use unless `streamFormat` is given.
    pub fn format(&self) -> StreamFormat {
        let wants_json = self.sources().any(|source| source.chrome.convert_to_legacy_json);
        if wants_json { StreamFormat::Json } else { StreamFormat::Proto }
    }

    pub fn to_trace_config(
        &self,
        backend: Backend,
        notices: &mut Vec<String>,
    ) -> Result<TraceConfig> {
        let usable = self.usable_sources(backend, notices)?;
        let buffer = self.buffer(&usable, notices)?;
        let mut config = TraceConfig {
            buffer_kb: Some(buffer.size_kb.into()),
            record_mode: if buffer.fill_policy == DISCARD {
                RecordMode::UntilFull
            } else {
                RecordMode::Continuously
            },
            duration: Some(Duration::from_millis(self.duration_ms.into()))
                .filter(|it| !it.is_zero()),
            ..TraceConfig::default()
        };
        let has_modern_filter = self.sources().any(|source| source.track_event.is_some());
        let mut filters = Vec::new();
        for source in usable {
            let mut legacy = TraceConfig::default();
            if source.name != TRACK_EVENT {
                legacy = source.chrome.legacy_config()?;
            } else if !source.chrome.trace_config.is_empty() && !has_modern_filter {
                notices.push(format!("chrome_config.trace_config does not apply to {TRACK_EVENT}"));
            }
            match (source.name.as_str(), source.track_event.clone()) {
                (TRACK_EVENT | TRACE_EVENT, Some(modern)) => {
                    config.redaction.argument_values |= modern.filter_debug_annotations;
                    config.redaction.run_time_names |= modern.filter_dynamic_event_names;
                    filters.push(modern.into_filter());
                }
                (TRACK_EVENT, None) => filters.push(TrackEventConfig::default().into_filter()),
                (TRACE_EVENT, None) if !has_modern_filter => filters.push(legacy.filter.clone()),
                ("linux.perf", _) => source.perf.apply(&mut config, notices),
                ("linux.ftrace", _) => source.ftrace.apply(&mut config, notices),
                ("linux.process_stats", _) => source.process_stats.apply(&mut config),
                ("linux.sys_stats", _) => source.sys_stats.apply(&mut config),
                (name, _) if !source.is_chromes() => notices.push(lacking(name)),
                _ => {}
            }
            config.redaction.argument_values |= source.chrome.privacy_filtering_enabled;
            config.redaction.run_time_names |= source.chrome.privacy_filtering_enabled;
            config.adopt_options(legacy);
        }
        if filters.is_empty()
            && self.sources().all(|it| it.is_chromes() || backend == Backend::Chrome)
        {
            notices.push(format!(
                "perfettoConfig has no {TRACK_EVENT} source, so no program was recorded"
            ));
        }
        config.filter = CategoryFilter::union(filters);

        for (is_set, field) in [
            (self.write_into_file, "write_into_file"),
            (self.deferred_start, "deferred_start"),
            (self.trigger_config.is_some(), "trigger_config"),
            (self.compression_type != 0, "compression_type"),
        ] {
            notices.extend(is_set.then(|| format!("{field} in perfettoConfig has no effect here")));
        }
        Ok(config)
    }

    fn usable_sources(&self, backend: Backend, notices: &mut Vec<String>) -> Result<Vec<&Source>> {
        let mut usable = Vec::new();
        for source in self.sources() {
            match source.name.as_str() {
                "" => return Err(params::unusable(PATH, "a data source has no name")),
                TRACK_EVENT | TRACE_EVENT => usable.push(source),
                name if HELPERS.contains(&name) => usable.push(source),
                name if source.is_chromes() => notices.push(lacking(name)),
                name if backend == Backend::Chrome => {
                    notices.push(format!("With tracingBackend \"chrome\", {name:?} was left out"));
                }
                _ => usable.push(source),
            }
        }
        if usable.is_empty() {
            let problem = format!("none of its data sources exists here; use {TRACK_EVENT}");
            return Err(params::unusable(PATH, &problem));
        }
        // The source of the program's events decides the buffer.
        usable.sort_by_key(|source| ![TRACK_EVENT, TRACE_EVENT].contains(&source.name.as_str()));
        Ok(usable)
    }

    fn buffer(&self, sources: &[&Source], notices: &mut Vec<String>) -> Result<&Buffer> {
        let index_of = |source: &&Source| {
            let Source { name, target_buffer, target_buffer_name, .. } = source;
            let index = match target_buffer_name.as_str() {
                "" => Some(*target_buffer as usize).filter(|&index| index < self.buffers.len()),
                wanted => self.buffers.iter().position(|buffer| buffer.name == wanted),
            };
            index.ok_or_else(|| {
                let count = self.buffers.len();
                format!("the target_buffer of {name} is not one of its {count} buffers")
            })
        };
        let indices = match self.buffers.iter().position(|buffer| buffer.size_kb == 0) {
            _ if self.buffers.is_empty() => Err("it has no buffers".into()),
            Some(index) => Err(format!("the size_kb of buffer {index} is 0")),
            None => sources.iter().map(index_of).collect::<Result<Vec<_>, _>>(),
        };
        let indices = indices.map_err(|problem| params::unusable(PATH, &problem))?;
        if indices.iter().any(|&index| index != indices[0]) {
            notices.push(format!("A trace has one buffer here; buffer {} was used", indices[0]));
        }
        Ok(&self.buffers[indices[0]])
    }
}

fn lacking(name: &str) -> String {
    format!("There is no data source {name:?}, so it was left out")
}

impl Source {
    fn is_chromes(&self) -> bool {
        self.name == TRACK_EVENT || self.name.starts_with(CHROME_PREFIX)
    }
}

impl ChromeConfig {
    fn legacy_config(&self) -> Result<TraceConfig> {
        let path = format!("{PATH}.chrome_config.trace_config");
        let json = if self.trace_config.is_empty() { "{}" } else { &self.trace_config };
        let json = serde_json::from_str(json).map_err(|error| {
            params::unusable(PATH, &format!("its trace_config is not JSON: {error}"))
        })?;
        TraceConfig::from_param(params::with_camel_case_keys(json), &path)
    }
}

impl TrackEventConfig {
    fn into_filter(self) -> CategoryFilter {
        CategoryFilter::with_tags(
            Lists { included: self.enabled_categories, excluded: self.disabled_categories },
            Lists { included: self.enabled_tags, excluded: self.disabled_tags },
        )
    }
}
