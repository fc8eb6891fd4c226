//! What the model keeps of a span that came from OpenTelemetry.

use super::{span::SpanId, value::Value};

/// The category of the spans that come from OpenTelemetry. It is one for all scopes, because Perfetto nests
/// JSON's async spans only within a category.
pub(crate) const OTEL_CATEGORY: &str = "otel";
/// Their argument that says whether one is a `client`'s, a `server`'s, and so on.
pub(crate) const OTEL_KIND_KEY: &str = "otel.kind";
pub(crate) const OTEL_STATUS_KEY: &str = "otel.status";
pub(crate) const OTEL_SCOPE_KEY: &str = "otel.scope";
/// These two are in hex.
pub(crate) const OTEL_TRACE_ID_KEY: &str = "otel.trace_id";
pub(crate) const OTEL_SPAN_ID_KEY: &str = "otel.span_id";

/// Whether this argument says that its span has failed.
pub(crate) fn is_failed_status((key, value): (&str, Value)) -> bool {
    key == OTEL_STATUS_KEY && value == Value::Str("error")
}

#[derive(Clone, Copy)]
pub(crate) struct OtelIds {
    pub trace: u128,
    pub span: u64,
}

impl OtelIds {
    pub fn from_hex(trace: &str, span: &str) -> Option<Self> {
        let trace = u128::from_str_radix(trace, 16).ok()?;
        Some(Self { trace, span: u64::from_str_radix(span, 16).ok()? })
    }

    /// A request names the parent of the span that serves it in this header, as `VERSION-TRACE-SPAN-FLAGS`.
    pub fn of_traceparent(header: &str) -> Option<Self> {
        let mut parts = header.trim().split('-').skip(1);
        Self::from_hex(parts.next()?, parts.next()?)
    }

    pub fn span_id(self) -> SpanId {
        SpanId::of_otel(&self.trace.to_be_bytes(), &self.span.to_be_bytes())
    }
}
