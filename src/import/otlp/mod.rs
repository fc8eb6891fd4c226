//! OpenTelemetry's spans, in both encodings of OTLP.

#[cfg(feature = "cli")]
pub(super) mod json_file;
mod json_values;
mod messages;
#[cfg(feature = "cli")]
mod pending;
#[cfg(feature = "cli")]
pub(super) mod protobuf_file;
mod request;
mod spans;

pub(crate) use self::{
    messages::{ExportResponse, Failure, PartialSuccess, Resource, Span},
    request::Encoded,
    spans::DROPPED_NOTICE,
};
