//! OpenTelemetry's SDK behind `tracing`, with an exporter that only counts.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::{
    error::OTelSdkResult,
    trace::{BatchConfigBuilder, BatchSpanProcessor, SdkTracerProvider, SpanData, SpanExporter},
};
use tracing_subscriber::prelude::*;

/// Large enough to lose nothing.
const QUEUED_SPANS: usize = 1 << 16;

static EXPORTED: AtomicU64 = AtomicU64::new(0);

/// Gives a function that counts the spans that have been exported.
pub fn set_up() -> impl FnMut() -> Option<u64> {
    let config = BatchConfigBuilder::default().with_max_queue_size(QUEUED_SPANS).build();
    let processor = BatchSpanProcessor::builder(SpanCounter).with_batch_config(config).build();
    let provider = SdkTracerProvider::builder().with_span_processor(processor).build();
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("bench"));
    tracing_subscriber::registry().with(layer).init();
    move || {
        provider.force_flush().expect("a flush");
        Some(EXPORTED.load(Relaxed))
    }
}

#[derive(Debug)]
struct SpanCounter;

impl SpanExporter for SpanCounter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        EXPORTED.fetch_add(batch.len() as u64, Relaxed);
        Ok(())
    }
}
