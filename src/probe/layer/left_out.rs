//! Finds the `DEBUG` spans that [`layer`](super::layer) leaves out, so that a trace can name them.
//!
//! `tracing` tells us of a call site only if its level is within our hint. But the bridge from `log`
//! reads that hint as the subscriber is installed, and `log::debug!` would run its arguments ever
//! after. So the hint is raised only during a recording, and only once the subscriber is in use. No such
//! call site is ever switched on.

use std::{
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use tracing_core::{Level, Metadata};

use super::{filter, sites};
use crate::probe::{registry, thread::mark_as_server_thread};

/// A subscriber is taken to be installed this long after it was built, even if it has seen nothing.
const INSTALLING_TIME: Duration = Duration::from_millis(50);

static BUILT: OnceLock<Instant> = OnceLock::new();
static IS_IN_USE: AtomicBool = AtomicBool::new(false);

pub(super) fn is_looking() -> bool {
    let is_old = || BUILT.get().is_some_and(|built| built.elapsed() >= INSTALLING_TIME);
    registry::is_recording() && (IS_IN_USE.load(Relaxed) || is_old())
}

/// A program whose spans are all `DEBUG` never shows us that its subscriber is in use. A recording
/// that begins later has the hint read again by itself.
pub(super) fn note_subscriber_built() {
    if BUILT.set(Instant::now()).is_ok() && registry::is_recording() {
        _ = thread::Builder::new().name("cdp-trace-link".into()).spawn(|| {
            mark_as_server_thread();
            thread::sleep(INSTALLING_TIME);
            note_subscriber_in_use();
        });
    }
}

#[inline]
pub(super) fn note_subscriber_in_use() {
    if !IS_IN_USE.load(Relaxed) && !IS_IN_USE.swap(true, Relaxed) {
        filter::ask_again();
    }
}

pub(super) fn note_call_site(metadata: &'static Metadata<'static>) {
    if metadata.is_span() && *metadata.level() == Level::DEBUG {
        sites::describe_left_out(metadata);
    }
}
