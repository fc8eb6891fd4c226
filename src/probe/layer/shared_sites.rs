//! Which call sites have had a span that more than one thread used.
//!
//! A close must be stamped later than all that other threads did with its span. That takes a fence, which costs as much
//! as the rest of the record, and the spans of most call sites never leave their thread. A thread notes the site before
//! it writes anything of such a span, and `tracing` closes a span only once every thread has let go of it. So the
//! thread that closes it has seen the note.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::event::{clock, site::SiteId};

/// Sites that have the same flag only cost each other the fence.
static IS_SHARED: [AtomicBool; 1024] = [const { AtomicBool::new(false) }; _];

#[inline]
fn flag(site: SiteId) -> &'static AtomicBool {
    &IS_SHARED[site.index() % IS_SHARED.len()]
}

#[inline]
pub(super) fn note(site: SiteId) {
    // Writing it every time would take the cache line from the other cores.
    if !flag(site).load(Relaxed) {
        flag(site).store(true, Relaxed);
    }
}

/// The stamp for the close of one of this site's spans, by a thread that has used that span before.
#[inline]
pub(super) fn closing_ticks(site: SiteId) -> u64 {
    if flag(site).load(Relaxed) { clock::ordered_ticks() } else { clock::ticks() }
}
