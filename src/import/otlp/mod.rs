//! OpenTelemetry's spans, in both encodings of OTLP.

#[cfg(feature = "cli")]
pub(super) mod compressed_file;
#[cfg(feature = "cli")]
pub(super) mod json_file;
mod json_values;
#[cfg(feature = "cli")]
pub(super) mod links;
mod lists;
mod messages;
#[cfg(feature = "cli")]
mod other_signals;
#[cfg(feature = "cli")]
mod pending;
#[cfg(feature = "cli")]
pub(super) mod protobuf_file;
mod request;
mod spans;

pub(crate) use self::{
    messages::{ExportResponse, OtlpSpan, PartialSuccess, Resource, RpcStatus},
    request::{DecodeError, Encoded},
    spans::DROPPED_NOTICE,
};
