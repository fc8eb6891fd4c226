//! The bridge from the `tracing` crate.
//!
//! It keeps nothing in the subscriber. It writes down what happens to a span as it happens, and
//! the collector works out whether that makes a slice, an async span or both.

mod bridge;
mod fields;
mod filter;
mod left_out;
mod local;
mod shared_sites;
mod sites;

use tracing_core::{Event, Level, Subscriber, span};
use tracing_subscriber::{
    Layer,
    layer::Context,
    registry::{LookupSpan, SpanRef},
};

use self::{bridge::Bridge, filter::LayerFilter};
use super::{async_span::KeyedSpan, link, registry, segment::DropCause, thread};
use crate::event::{
    args::{Arg, NO_ARGS},
    clock,
    record::Kind,
};

const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

/// A layer that records the spans and events of the `tracing` crate, from `INFO` up.
///
/// A span's category is its target. One that is entered once is a slice on its thread. One that
/// is entered again, as an instrumented future is, also shows its whole life as an async span.
/// An event is an instant named after its message, and `follows_from` is an arrow.
///
/// The layer has its own filter: while nothing is recording its call sites are off, and it never
/// silences another layer. A span created before a recording starts is not in that recording.
///
/// ```
/// use tracing_subscriber::prelude::*;
///
/// tracing_subscriber::registry().with(cdp_trace::layer()).init();
/// ```
pub fn layer<S>() -> impl Layer<S> + Send + Sync
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    new_layer(LayerFilter { level: Level::INFO, is_default: true })
}

/// Like [`layer`], but records from `level` up.
///
/// A level below that of the program's log has effects on the program. Such spans exist during a
/// recording, so `Span::current()` may be one of them, and such events run their arguments.
///
/// ```
/// use tracing_subscriber::prelude::*;
///
/// tracing_subscriber::registry().with(cdp_trace::layer_with_level(tracing::Level::TRACE)).init();
/// ```
pub fn layer_with_level<S>(level: Level) -> impl Layer<S> + Send + Sync
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    new_layer(LayerFilter { level, is_default: false })
}

fn new_layer<S: Subscriber + for<'a> LookupSpan<'a>>(filter: LayerFilter) -> Bridge<S> {
    registry::lock().on_change = filter::ask_again;
    link::join_if_launched();
    let salt = registry::unique_id().get().wrapping_mul(GOLDEN_RATIO);
    Bridge::new(RecordingLayer { salt, filter })
}

struct RecordingLayer {
    /// Scatters this subscriber's span ids, away from those of others and from async spans' keys.
    salt: u64,
    /// Asked again here, for when it is not in front.
    filter: LayerFilter,
}

impl RecordingLayer {
    #[inline]
    fn key(&self, id: &span::Id) -> u64 {
        id.into_u64() ^ self.salt
    }

    /// The span's site and key, if it is wanted. If this thread does not remember the span, another
    /// thread may have created it, so its site is noted as shared.
    fn keyed<'a>(&self, span: Option<&SpanRef<'a, impl LookupSpan<'a>>>) -> Option<KeyedSpan> {
        let span = span?;
        let (site, key) = (self.filter.site(span.metadata())?, self.key(&span.id()));
        if local::recall(key).is_none() {
            shared_sites::note(site);
        }
        Some(KeyedSpan { site, key })
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for RecordingLayer {
    fn on_new_span(&self, attributes: &span::Attributes, id: &span::Id, context: Context<S>) {
        let Some(site) = self.filter.site(attributes.metadata()) else { return };
        left_out::note_subscriber_in_use();
        let span = KeyedSpan { site, key: self.key(id) };
        local::remember(span);
        // Asking the subscriber is slow, and the answer is nearly always the span just entered.
        let parent = match attributes.parent() {
            None if attributes.is_contextual() => local::innermost(),
            None => None,
            Some(_) => {
                let parent = context.span(id).and_then(|span| span.parent());
                self.keyed(parent.as_ref()).map(|parent| parent.key)
            }
        };
        if attributes.is_empty() {
            span.open(Kind::Create, parent, NO_ARGS);
        } else {
            fields::of_span(
                |visitor| attributes.record(visitor),
                |args| _ = span.open(Kind::Create, parent, args),
            );
        }
    }

    fn on_record(&self, id: &span::Id, values: &span::Record, context: Context<S>) {
        if let Some(span) = self.keyed(context.span(id).as_ref()) {
            fields::of_span(|visitor| values.record(visitor), |args| span.amend(args));
        }
    }

    fn on_follows_from(&self, id: &span::Id, cause: &span::Id, context: Context<S>) {
        let [effect, cause] = [id, cause].map(|id| self.keyed(context.span(id).as_ref()));
        if let (Some(effect), Some(cause)) = (effect, cause) {
            let flow = registry::unique_id().get();
            cause.amend(&Arg::Flow(flow));
            effect.amend(&Arg::Flow(flow));
        }
    }

    fn on_event(&self, event: &Event, _: Context<S>) {
        let Some(site) = self.filter.site(event.metadata()) else { return };
        left_out::note_subscriber_in_use();
        fields::of_event(event, |args| {
            thread::with_writer(site, DropCause::NoRing, |writer| {
                writer.event(Kind::Instant, site, [], args)
            });
        });
    }

    fn on_enter(&self, id: &span::Id, context: Context<S>) {
        if let Some(span) = self.keyed(context.span(id).as_ref()) {
            local::remember(span);
            local::enter(span, clock::ordered_ticks);
        }
    }

    fn on_exit(&self, id: &span::Id, _: Context<S>) {
        local::exit(self.key(id));
    }

    fn on_close(&self, id: span::Id, context: Context<S>) {
        // Its call site may be off by now, while other sessions keep the collector's table alive.
        let site = context.span(&id).and_then(|span| sites::find(span.metadata())?.id());
        if let Some(site) = site {
            KeyedSpan { site, key: self.key(&id) }
                .close(std::thread::panicking(), clock::ordered_ticks);
        }
    }
}
