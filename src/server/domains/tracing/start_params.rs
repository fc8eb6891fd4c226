//! The parameters of `Tracing.start`, checked one by one.

use serde_json::Value;

use crate::server::{
    error::Result,
    params::{Choice, FromParam, Params},
};

pub(super) struct StartParams {
    pub categories: Option<String>,
    pub options: Option<String>,
    pub usage_interval_ms: Option<f64>,
    pub transfer_mode: Option<TransferMode>,
    pub stream_format: Option<StreamFormat>,
    pub compression: Option<Compression>,
    pub trace_config: Option<TraceConfig>,
    pub perfetto_config: Option<String>,
    pub backend: Option<Backend>,
}

impl StartParams {
    pub fn read(params: &mut Params) -> Result<Self> {
        Ok(Self {
            categories: params.optional("categories")?,
            options: params.optional("options")?,
            usage_interval_ms: params.optional("bufferUsageReportingInterval")?,
            transfer_mode: params.optional("transferMode")?,
            stream_format: params.optional("streamFormat")?,
            compression: params.optional("streamCompression")?,
            trace_config: params.optional("traceConfig")?,
            perfetto_config: params.optional("perfettoConfig")?,
            backend: params.optional("tracingBackend")?,
        })
    }
}

#[derive(Default)]
pub(super) struct TraceConfig {
    pub record_mode: Option<RecordMode>,
    pub buffer_kb: Option<f64>,
    pub included: Vec<String>,
    pub excluded: Vec<String>,
    pub sampling: bool,
    pub systrace: bool,
    pub argument_filter: bool,
    pub synthetic_delays: Vec<String>,
    pub memory_dumps: Option<Params>,
}

impl FromParam for TraceConfig {
    fn from_param(value: Value, path: &str) -> Result<Self> {
        let mut params = Params::from_param(value, path)?;
        Ok(Self {
            record_mode: params.optional("recordMode")?,
            buffer_kb: params.optional("traceBufferSizeInKb")?,
            included: params.optional("includedCategories")?.unwrap_or_default(),
            excluded: params.optional("excludedCategories")?.unwrap_or_default(),
            sampling: params.flag("enableSampling")?,
            systrace: params.flag("enableSystrace")?,
            argument_filter: params.flag("enableArgumentFilter")?,
            synthetic_delays: params.optional("syntheticDelays")?.unwrap_or_default(),
            memory_dumps: params.optional("memoryDumpConfig")?,
        })
    }
}

macro_rules! choice {
    ($name:ident { $($variant:ident = $text:literal),* $(,)? }) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub(super) enum $name { $($variant),* }

        impl Choice for $name {
            const CHOICES: &[(&str, Self)] = &[$(($text, Self::$variant)),*];
        }
    };
}

choice!(TransferMode { Events = "ReportEvents", Stream = "ReturnAsStream" });
choice!(StreamFormat { Json = "json", Proto = "proto" });
choice!(Compression { None = "none", Gzip = "gzip" });
choice!(Backend { Auto = "auto", Chrome = "chrome", System = "system" });
choice!(RecordMode {
    UntilFull = "recordUntilFull",
    Continuously = "recordContinuously",
    AsMuchAsPossible = "recordAsMuchAsPossible",
    EchoToConsole = "echoToConsole",
});
