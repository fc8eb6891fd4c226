//! The tracers. A span with arguments has a u64 and a 10-byte string.

use std::{
    hint::black_box,
    io,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use fastrace::prelude::{LocalSpan, Span, SpanContext, SpanRecord};
use tracing_subscriber::{filter::LevelFilter, layer::Identity, prelude::*};

use crate::{
    Subject,
    floor::{SPANS, repeat},
};

static DELIVERED: AtomicU64 = AtomicU64::new(0);

pub fn text() -> &'static str {
    black_box("ten bytes!")
}

pub fn set_up(name: &str) -> Subject {
    let uncounted = |plain, args| Subject { plain, args, delivered: Box::new(|| None) };
    let through_tracing = || uncounted(tracing_plain, tracing_args);
    match name {
        "cdp-trace" | "disabled" => {
            cdp_trace::connect(name);
            uncounted(
                || repeat(|_| drop(cdp_trace::span!("bench", "span"))),
                || {
                    let text = text();
                    repeat(|n| drop(cdp_trace::span!("bench", "span", n = n, text = text)));
                },
            )
        }
        "layer" => {
            cdp_trace::connect(name);
            tracing_subscriber::registry().with(cdp_trace::layer()).init();
            through_tracing()
        }
        "layer-and-log" => {
            cdp_trace::connect(name);
            let log = tracing_subscriber::fmt::layer().with_filter(LevelFilter::WARN);
            tracing_subscriber::registry().with(log).with(cdp_trace::layer()).init();
            through_tracing()
        }
        "registry-and-log" => {
            let log = tracing_subscriber::fmt::layer().with_filter(LevelFilter::WARN);
            tracing_subscriber::registry().with(log).with(Identity::new()).init();
            through_tracing()
        }
        "registry" => {
            tracing_subscriber::registry().with(Identity::new()).init();
            through_tracing()
        }
        "tracing-chrome" => {
            let builder = tracing_chrome::ChromeLayerBuilder::new()
                .include_locations(false)
                .include_args(true);
            let (layer, guard) = builder.writer(EventCounter).build();
            tracing_subscriber::registry().with(layer).init();
            let mut guard = Some(guard);
            let delivered = move || {
                drop(guard.take());
                Some(DELIVERED.load(Relaxed) / 2)
            };
            Subject { delivered: Box::new(delivered), ..through_tracing() }
        }
        "opentelemetry" => {
            Subject { delivered: Box::new(crate::otel::set_up()), ..through_tracing() }
        }
        "fastrace" => {
            fastrace::set_reporter(
                SpanCounter,
                fastrace::collector::Config::default()
                    .report_interval(std::time::Duration::from_millis(10)),
            );
            let delivered = || {
                fastrace::flush();
                Some(DELIVERED.load(Relaxed))
            };
            Subject {
                plain: || fastrace_round(false),
                args: || fastrace_round(true),
                delivered: Box::new(delivered),
            }
        }
        "tracy" => crate::tracy::set_up(),
        "perfetto-sdk" => crate::perfetto::set_up(),
        _ => panic!("no such subject: {name}"),
    }
}

fn tracing_plain() {
    repeat(|_| drop(tracing::info_span!(target: "bench", "span").entered()));
}

fn tracing_args() {
    repeat(|n| drop(tracing::info_span!(target: "bench", "span", n, text = text()).entered()));
}

/// Counts the lines that tracing-chrome writes, two for each span and a few for threads.
struct EventCounter;

impl io::Write for EventCounter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        DELIVERED.fetch_add(bytes.iter().filter(|&&byte| byte == b'\n').count() as u64, Relaxed);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct SpanCounter;

impl fastrace::collector::Reporter for SpanCounter {
    fn report(&mut self, spans: Vec<SpanRecord>) {
        DELIVERED.fetch_add(spans.len() as u64, Relaxed);
    }
}

/// Its cheap spans need a root, so every hundredth is one.
fn fastrace_round(has_args: bool) {
    for _ in 0..SPANS / 100 {
        let root = Span::root("root", SpanContext::random());
        let _parent = root.set_local_parent();
        for n in 0..99 {
            let span = LocalSpan::enter_with_local_parent("span");
            if has_args {
                drop(
                    span.with_property(|| ("n", black_box(n).to_string()))
                        .with_property(|| ("text", text())),
                );
            }
        }
    }
}
