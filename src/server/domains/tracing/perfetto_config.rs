//! Reads a `perfettoConfig` into the same terms as a `traceConfig`.

use std::time::Duration;

use prost::Message;

use super::{
    start_params::{Backend, RecordMode, StreamFormat},
    system_sources,
    trace_config::TraceConfig,
    unread_fields,
};
use crate::{
    event::category_filter::{CategoryFilter, Lists},
    schema::{
        perfetto::{
            self, ChromeConfig, DataSourceConfig, TrackEventConfig,
            trace_config::{BufferConfig, buffer_config::FillPolicy},
        },
        wire,
    },
    server::{
        error::{Error, Result},
        params::{self, FromParam},
    },
};

const PATH: &str = "params.perfettoConfig";
/// Decoded, a config can take a hundred times its size.
const MAX_BYTES: usize = 1 << 20;
const MAX_FIELDS: usize = 1024;
const TRACK_EVENT: &str = "track_event";
const CHROME_PREFIX: &str = "org.chromium.";
const TRACE_EVENT: &str = "org.chromium.trace_event";
/// These add nothing to what a trace has anyway, but they may carry a `chrome_config`.
const HELPERS: [&str; 3] = [
    "org.chromium.trace_metadata",
    "org.chromium.trace_metadata2",
    "org.chromium.memory_instrumentation",
];

pub(super) struct PerfettoConfig {
    message: perfetto::TraceConfig,
    unread_notice: Option<String>,
}

impl PerfettoConfig {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        if bytes.len() > MAX_BYTES || wire::fields(bytes).count() > MAX_FIELDS {
            let problem = "it is over the limit of 1 MiB, or of 1,024 buffers and data sources";
            return Err(params::unusable(PATH, problem));
        }
        let mut message = perfetto::TraceConfig::decode(bytes).map_err(|error| {
            Error::invalid_params("Couldn't parse the supplied perfettoConfig.")
                .with_data(format!("{PATH}: {error}"))
        })?;
        if message.data_sources.is_empty() {
            let reason = "Supplied perfettoConfig doesn't have any data sources specified";
            return Err(Error::invalid_params(reason));
        }
        let unread_notice = unread_fields::notice(bytes, &message.encode_to_vec());
        // A source without a config is then refused for having no name.
        for source in &mut message.data_sources {
            source.config.get_or_insert_default();
        }
        Ok(Self { message, unread_notice })
    }

    fn sources(&self) -> impl Iterator<Item = &DataSourceConfig> {
        self.message.data_sources.iter().flat_map(|source| &source.config)
    }

    /// The format to use unless `streamFormat` is given.
    pub fn format(&self) -> StreamFormat {
        let mut chrome_configs = self.sources().flat_map(|source| &source.chrome_config);
        let wants_json = chrome_configs.any(ChromeConfig::convert_to_legacy_json);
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
            buffer_kb: Some(buffer.size_kb().into()),
            record_mode: if buffer.fill_policy() == FillPolicy::Discard {
                RecordMode::UntilFull
            } else {
                RecordMode::Continuously
            },
            duration: Some(Duration::from_millis(self.message.duration_ms().into()))
                .filter(|duration| !duration.is_zero()),
            ..TraceConfig::default()
        };
        let has_modern_filter = self.sources().any(|source| source.track_event_config.is_some());
        let mut filters = Vec::new();
        for source in usable {
            let chrome = source.chrome_config.clone().unwrap_or_default();
            let mut legacy = TraceConfig::default();
            if source.name() != TRACK_EVENT {
                legacy = legacy_config(&chrome)?;
            } else if !chrome.trace_config().is_empty() && !has_modern_filter {
                notices.push(format!("chrome_config.trace_config does not apply to {TRACK_EVENT}"));
            }
            match (source.name(), source.track_event_config.clone()) {
                (TRACK_EVENT | TRACE_EVENT, Some(modern)) => {
                    config.redaction.argument_values |= modern.filter_debug_annotations();
                    config.redaction.run_time_names |= modern.filter_dynamic_event_names();
                    filters.push(category_filter(modern));
                }
                (TRACK_EVENT, None) => filters.push(category_filter(TrackEventConfig::default())),
                (TRACE_EVENT, None) if !has_modern_filter => filters.push(legacy.filter.clone()),
                ("linux.perf", _) => system_sources::apply_perf(source, &mut config, notices),
                ("linux.ftrace", _) => system_sources::apply_ftrace(source, &mut config, notices),
                ("linux.process_stats", _) => {
                    system_sources::apply_process_stats(source, &mut config)
                }
                ("linux.sys_stats", _) => system_sources::apply_sys_stats(source, &mut config),
                (name, _) if !is_chromes(source) => notices.push(lacking(name)),
                _ => {}
            }
            config.redaction.argument_values |= chrome.privacy_filtering_enabled();
            config.redaction.run_time_names |= chrome.privacy_filtering_enabled();
            config.adopt_options(legacy);
        }
        if filters.is_empty()
            && self.sources().all(|source| is_chromes(source) || backend == Backend::Chrome)
        {
            notices.push(format!(
                "perfettoConfig has no {TRACK_EVENT} source, so no program was recorded"
            ));
        }
        config.filter = CategoryFilter::union(filters);

        for (is_set, field) in [
            (self.message.write_into_file(), "write_into_file"),
            (self.message.deferred_start(), "deferred_start"),
            (self.message.trigger_config.is_some(), "trigger_config"),
            (self.message.compression_type() != 0, "compression_type"),
        ] {
            notices.extend(is_set.then(|| format!("{field} in perfettoConfig has no effect here")));
        }
        notices.extend(self.unread_notice.clone());
        Ok(config)
    }

    fn usable_sources(
        &self,
        backend: Backend,
        notices: &mut Vec<String>,
    ) -> Result<Vec<&DataSourceConfig>> {
        let mut usable = Vec::new();
        for source in self.sources() {
            match source.name() {
                "" => return Err(params::unusable(PATH, "a data source has no name")),
                TRACK_EVENT | TRACE_EVENT => usable.push(source),
                name if HELPERS.contains(&name) => usable.push(source),
                name if is_chromes(source) => notices.push(lacking(name)),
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
        usable.sort_by_key(|source| ![TRACK_EVENT, TRACE_EVENT].contains(&source.name()));
        Ok(usable)
    }

    fn buffer(
        &self,
        sources: &[&DataSourceConfig],
        notices: &mut Vec<String>,
    ) -> Result<&BufferConfig> {
        let index_of = |source: &&DataSourceConfig| {
            let name = source.name();
            let index = match source.target_buffer_name() {
                "" => Some(source.target_buffer() as usize)
                    .filter(|&index| index < self.message.buffers.len()),
                wanted => self.message.buffers.iter().position(|buffer| buffer.name() == wanted),
            };
            index.ok_or_else(|| {
                let count = self.message.buffers.len();
                format!("the target_buffer of {name} is not one of its {count} buffers")
            })
        };
        let indices = match self.message.buffers.iter().position(|buffer| buffer.size_kb() == 0) {
            _ if self.message.buffers.is_empty() => Err("it has no buffers".into()),
            Some(index) => Err(format!("the size_kb of buffer {index} is 0")),
            None => sources.iter().map(index_of).collect::<Result<Vec<_>, _>>(),
        };
        let indices = indices.map_err(|problem| params::unusable(PATH, &problem))?;
        if indices.iter().any(|&index| index != indices[0]) {
            notices.push(format!("A trace has one buffer here; buffer {} was used", indices[0]));
        }
        Ok(&self.message.buffers[indices[0]])
    }
}

fn lacking(name: &str) -> String {
    format!("There is no data source {name:?}, so it was left out")
}

fn is_chromes(source: &DataSourceConfig) -> bool {
    source.name() == TRACK_EVENT || source.name().starts_with(CHROME_PREFIX)
}

fn legacy_config(chrome: &ChromeConfig) -> Result<TraceConfig> {
    let path = format!("{PATH}.chrome_config.trace_config");
    let json = if chrome.trace_config().is_empty() { "{}" } else { chrome.trace_config() };
    let json = serde_json::from_str(json).map_err(|error| {
        params::unusable(PATH, &format!("its trace_config is not JSON: {error}"))
    })?;
    TraceConfig::from_param(params::with_camel_case_keys(json), &path)
}

fn category_filter(config: TrackEventConfig) -> CategoryFilter {
    CategoryFilter::with_tags(
        Lists { included: config.enabled_categories, excluded: config.disabled_categories },
        Lists { included: config.enabled_tags, excluded: config.disabled_tags },
    )
}
