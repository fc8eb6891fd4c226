//! The layer's own filter, which leaves other layers alone.

use tracing_core::{Dispatch, Interest, Level, LevelFilter, Metadata};
use tracing_subscriber::{
    Registry,
    layer::{Context, Filter, SubscriberExt},
};

use super::{left_out, sites};
use crate::{
    event::site::SiteId,
    probe::{link, registry, thread},
};

/// Makes `tracing` ask every subscriber about every call site again.
///
/// That happens whenever a subscriber is created, so this creates one that wants nothing.
/// `rebuild_interest_cache` will not do: where the only subscriber is another thread's scoped
/// one, it finds none and silences everything.
pub(super) fn ask_again() {
    Dispatch::new(Registry::default().with(LevelFilter::OFF));
}

/// Lets through what some session wants, from this level up.
#[derive(Clone, Copy)]
pub(super) struct LayerFilter {
    pub level: Level,
    /// The program did not choose the level, and so may not know what that leaves out.
    pub is_default: bool,
}

impl LayerFilter {
    /// The call site's id, if its events are wanted from this thread.
    #[inline]
    pub fn site(self, metadata: &'static Metadata<'static>) -> Option<SiteId> {
        self.is_open(metadata).then(|| sites::switch(metadata).get())?
    }

    #[inline]
    fn is_open(self, metadata: &Metadata) -> bool {
        *metadata.level() <= self.level && is_recording() && !thread::is_server_thread()
    }
}

/// A forked child joins its parent's launcher here.
#[inline]
fn is_recording() -> bool {
    if !registry::is_recording() && link::is_join_pending() {
        link::join_if_launched();
    }
    registry::is_recording()
}

impl<S> Filter<S> for LayerFilter {
    fn callsite_enabled(&self, metadata: &'static Metadata<'static>) -> Interest {
        if self.is_default {
            left_out::note_call_site(metadata);
        }
        // Never "always": the answer depends on the thread.
        let is_wanted = || sites::switch(metadata).get().is_some() || link::is_join_pending();
        if *metadata.level() <= self.level && is_wanted() {
            Interest::sometimes()
        } else {
            Interest::never()
        }
    }

    fn enabled(&self, metadata: &Metadata, _: &Context<S>) -> bool {
        // Records from the `log` crate come from call sites that were never announced.
        self.is_open(metadata) && sites::find(metadata).is_none_or(|switch| switch.get().is_some())
    }

    /// It is no lower while nothing is recording, so that call sites still announce their categories,
    /// and because the bridge from `log` reads it only once.
    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(
            if self.is_default && left_out::is_looking() { Level::DEBUG } else { self.level }
                .into(),
        )
    }
}
