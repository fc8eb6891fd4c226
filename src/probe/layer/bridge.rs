//! Puts the recording layer behind its own filter, wherever the subscriber allows one.
//!
//! Two common set-ups do not, and a filtered layer would panic there: `fmt().finish().with(..)`,
//! and being swapped in through `reload`. In those the layer runs bare. It then records the
//! same, but cannot switch call sites off, since that would silence the other layers too.
#![allow(unsafe_code)]

use std::{
    any::{TypeId, type_name},
    cell::Cell,
    ptr,
    sync::OnceLock,
};

use tracing_core::{
    Dispatch, Event, Interest, LevelFilter, Metadata, Subscriber, dispatcher::WeakDispatch, span,
};
use tracing_subscriber::{Layer, filter::Filtered, layer::Context, registry::LookupSpan};

use super::{RecordingLayer, filter::LayerFilter, left_out, local, shared_sites};
use crate::{event::clock, probe::registry};

thread_local! {
    /// The address of the metadata that the filters were last asked about, until its event comes.
    static LAST_ASKED: Cell<usize> = const { Cell::new(0) };
}

pub(super) struct Bridge<S> {
    subscriber: OnceLock<WeakDispatch>,
    filtered: Filtered<RecordingLayer, LayerFilter, S>,
    has_filter: bool,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Bridge<S> {
    pub fn new(layer: RecordingLayer) -> Self {
        let filter = layer.filter;
        Self { subscriber: OnceLock::new(), filtered: layer.with_filter(filter), has_filter: false }
    }

    /// Once it is inlined, neither call goes through a table.
    #[inline(always)]
    fn with_active<R>(&self, call: impl FnOnce(&dyn Layer<S>) -> R) -> R {
        if self.has_filter { call(&self.filtered) } else { call(self.filtered.inner()) }
    }
}

macro_rules! forward {
    ($($method:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        fn $method(&self, $($argument: $type),*) $(-> $result)? {
            self.with_active(|layer| layer.$method($($argument),*))
        }
    )*};
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Bridge<S> {
    fn on_layer(&mut self, subscriber: &mut S) {
        // There is no way to ask a subscriber but to try, and be panicked at.
        self.has_filter = !type_name::<S>().contains("tracing_subscriber::fmt::Subscriber");
        if self.has_filter {
            self.filtered.on_layer(subscriber);
        }
    }

    fn on_register_dispatch(&self, subscriber: &Dispatch) {
        _ = self.subscriber.set(subscriber.downgrade());
        if self.filtered.filter().is_default {
            left_out::note_subscriber_built();
        }
    }

    fn enabled(&self, metadata: &Metadata, context: Context<S>) -> bool {
        LAST_ASKED.set(ptr::from_ref(metadata).addr());
        self.with_active(|layer| layer.enabled(metadata, context))
    }

    /// The filters' answers wait in one place while an event's arguments are run. An argument that
    /// logs wipes them, and an event that only we wanted would then reach every other layer
    /// (tokio-rs/tracing#2448). So in that case the filters are asked again.
    fn event_enabled(&self, event: &Event, context: Context<S>) -> bool {
        let was_interrupted = LAST_ASKED.take() != ptr::from_ref(event.metadata()).addr();
        if was_interrupted
            && self.has_filter
            // The bridge from `log` asks about other metadata, once the arguments have been run.
            && event.metadata().target() != "log"
            && self.filtered.filter().site(event.metadata()).is_some()
            && let Some(subscriber) = self.subscriber.get().and_then(WeakDispatch::upgrade)
            && !subscriber.enabled(event.metadata())
        {
            return false;
        }
        LAST_ASKED.set(0);
        self.with_active(|layer| layer.event_enabled(event, context))
    }

    forward! {
        register_callsite(metadata: &'static Metadata<'static>) -> Interest;
        max_level_hint() -> Option<LevelFilter>;
        on_new_span(attributes: &span::Attributes, id: &span::Id, context: Context<S>);
        on_record(id: &span::Id, values: &span::Record, context: Context<S>);
        on_follows_from(id: &span::Id, cause: &span::Id, context: Context<S>);
        on_event(event: &Event, context: Context<S>);
    }

    // These three go past the filter where they can, since it would look the span up again.

    fn on_enter(&self, id: &span::Id, context: Context<S>) {
        match local::recall(self.filtered.inner().key(id)) {
            _ if !registry::is_recording() => {}
            // This thread has had to do with it before, so its stamp cannot precede the creation.
            Some(span) => local::enter(span, clock::ticks),
            None => self.with_active(|layer| layer.on_enter(id, context)),
        }
    }

    fn on_exit(&self, id: &span::Id, context: Context<S>) {
        self.filtered.inner().on_exit(id, context);
    }

    fn on_close(&self, id: span::Id, context: Context<S>) {
        match local::recall(self.filtered.inner().key(&id)) {
            _ if !registry::is_recording() => {}
            Some(span) => {
                span.close(std::thread::panicking(), || shared_sites::closing_ticks(span.site))
            }
            None => self.with_active(|layer| layer.on_close(id, context)),
        }
    }

    /// This is how a subscriber learns that a layer has a filter of its own.
    unsafe fn downcast_raw(&self, id: TypeId) -> Option<*const ()> {
        // SAFETY: the pointer is into `self`, and the caller's promise is passed on.
        self.with_active(|layer| unsafe { layer.downcast_raw(id) })
    }
}
