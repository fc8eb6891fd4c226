//! A recording's configuration as its client gave it, which the status repeats. It is ffx's `TraceConfig`.

use serde::{Deserialize, Serialize};

use crate::collector::FillPolicy;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RecordingConfig {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub categories: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub buffer_size_megabytes_hint: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub buffering_mode: Option<FillPolicy>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_timeout_milliseconds: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flush_timeout_milliseconds: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider_specs: Option<Vec<ProviderSpec>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lossless: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enable_sampling: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sampling_frequency: Option<Hertz>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enable_systrace: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub all_frames: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep_secrets: Option<bool>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ProviderSpec {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub buffer_size_megabytes_hint: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub categories: Option<Vec<String>>,
}

/// A rate of stack sampling.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Hertz(pub u32);
