//! The parameters of `Tracing.start`, checked one by one.

use super::{perfetto_config::PerfettoConfig, trace_config::TraceConfig};
use crate::server::{
    error::{Error, Result},
    params::{Base64Bytes, Choice, Params},
};

pub(super) struct StartParams {
    pub categories: Option<String>,
    pub options: Option<String>,
    pub usage_interval_ms: Option<f64>,
    pub transfer_mode: TransferMode,
    pub stream_format: Option<StreamFormat>,
    pub compression: Compression,
    pub trace_config: Option<TraceConfig>,
    pub perfetto_config: Option<PerfettoConfig>,
    /// `perfettoConfig` came with parameters that it replaces.
    pub has_overridden: bool,
    pub backend: Backend,
    pub limits_screenshots: bool,
}

impl StartParams {
    pub fn read(params: &mut Params) -> Result<Self> {
        let perfetto_config = params.optional("perfettoConfig")?;
        let perfetto_config =
            perfetto_config.map(|Base64Bytes(bytes)| PerfettoConfig::parse(&bytes)).transpose()?;
        let mut has_overridden = false;
        if perfetto_config.is_some() {
            // The specification says that these are ignored, so a mistake in one is no error.
            for name in ["categories", "options", "traceConfig"] {
                has_overridden |= params.ignore(name);
            }
        }
        let mut read = Self {
            categories: params.optional("categories")?,
            options: params.optional("options")?,
            usage_interval_ms: params.optional("bufferUsageReportingInterval")?,
            transfer_mode: params.optional("transferMode")?.unwrap_or_default(),
            stream_format: params.optional("streamFormat")?,
            compression: params.optional("streamCompression")?.unwrap_or_default(),
            trace_config: params.optional("traceConfig")?,
            perfetto_config,
            has_overridden,
            backend: params.optional("tracingBackend")?.unwrap_or_default(),
            limits_screenshots: false,
        };
        // They only limit screenshots, of which there are none, but a client's mistake is one.
        for (name, max) in [("screenshotMaxSize", 4096), ("screenshotMaxCount", 100_000)] {
            let Some(value) = params.optional::<i64>(name)? else { continue };
            if !(1..=max).contains(&value) {
                return Err(Error::invalid_params(format!("{name} must be in [1, {max}].")));
            }
            read.limits_screenshots = true;
        }
        Ok(read)
    }
}

/// The first variant is the default.
macro_rules! choice {
    ($name:ident { $first:ident = $first_text:literal, $($variant:ident = $text:literal),* $(,)? } $($rest:item)?) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        pub(super) enum $name { #[default] $first, $($variant),* }

        impl Choice for $name {
            const CHOICES: &[(&str, Self)] = &[($first_text, Self::$first), $(($text, Self::$variant)),*];
            $($rest)?
        }
    };
}

choice!(TransferMode { Events = "ReportEvents", Stream = "ReturnAsStream" });
choice!(StreamFormat { Json = "json", Proto = "proto" });
choice!(Compression { None = "none", Gzip = "gzip" });
choice!(RecordMode {
    UntilFull = "recordUntilFull",
    Continuously = "recordContinuously",
    AsMuchAsPossible = "recordAsMuchAsPossible",
    EchoToConsole = "echoToConsole",
});
choice!(
    Backend { Auto = "auto", Chrome = "chrome", System = "system" }
    const CHROMIUM_MESSAGE: Option<&str> = Some("Unsupported value for tracing_backend parameter.");
);
