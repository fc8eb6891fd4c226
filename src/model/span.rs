//! A span, and whose child it is.

use std::{
    num::NonZeroU64,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use serde::{Deserialize, Serialize};

use super::track::Lane;

/// Some tracers round a span's start down to a whole millisecond, as OpenTelemetry's JavaScript SDK
/// does. Steps that followed one another then overlap by less than this.
pub(crate) const ROUNDING_NS: u64 = 1_000_000;

/// It has 53 bits, so that it survives a pass through JavaScript.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct SpanId(NonZeroU64);

impl SpanId {
    pub(super) const BITS: u32 = 53;
    const GLOBAL_BIT: u64 = 1 << (Self::BITS - 1);

    /// An id that this process has not given out before.
    pub fn next() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self::from_bits(NEXT.fetch_add(1, Relaxed))
    }

    /// Takes the low bits of a number, such as the hash of a source's own id.
    #[inline]
    pub fn from_bits(bits: u64) -> Self {
        Self(NonZeroU64::new(bits % (1 << Self::BITS)).unwrap_or(NonZeroU64::MIN))
    }

    /// For a span that has the same id in every trace that it is in, as OpenTelemetry's do.
    pub fn global(hash: u64) -> Self {
        Self::from_bits(hash | Self::GLOBAL_BIT)
    }

    /// It is not scoped to an input, so that spans find their parents in other services and files.
    pub fn of_otel(trace_id: &[u8], span_id: &[u8]) -> Self {
        Self::global(super::stable_hash(&[trace_id, span_id]))
    }

    /// An id for this span in a trace that is made of several, of which it came from `source`.
    pub fn within(self, source: u64) -> Self {
        let is_global = self.get() & Self::GLOBAL_BIT != 0;
        if is_global {
            self
        } else {
            Self::from_bits(super::hash((source, self)) & !Self::GLOBAL_BIT)
        }
    }

    #[inline]
    pub fn get(self) -> u64 {
        self.0.get()
    }
}

/// What an event has because it is a span. Its name, start and arguments are those of any event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct SpanBody {
    pub duration_ns: u64,
    /// A span needs an id only if something refers to it.
    pub id: Option<SpanId>,
    /// The parent that the source names, which may be in another process or not in the trace.
    ///
    /// Without one, nesting implies the parent: it is the span that began last among those on the
    /// same track that hold this one's start and nine tenths of its time.
    pub parent: Option<SpanId>,
    /// A poll is one stretch in which a future ran on a thread. Its `parent` is that future. It
    /// takes nothing from the future's self time, and the spans inside it are the future's children.
    pub is_poll: bool,
    /// It had not ended when the trace did, so its duration is a lower bound.
    pub is_unfinished: bool,
    /// Where to draw it, if the source has chosen already. That says nothing of its parent.
    pub lane: Option<Lane>,
}

impl SpanBody {
    /// A finished span whose parent is implied.
    #[inline(always)]
    pub fn lasting(duration_ns: u64) -> Self {
        Self { duration_ns, ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Files hold these ids, so another value would cut their links to newer files.
    #[test]
    fn the_id_of_an_opentelemetry_span_never_changes() {
        let trace_id = 0x0102_0304_0506_0708_090a_0b0c_0d0e_0f10_u128.to_be_bytes();
        let span_id = 0x1112_1314_1516_1718_u64.to_be_bytes();
        assert_eq!(SpanId::of_otel(&trace_id, &span_id).get(), 0x10c50dbdeea041);
    }
}
