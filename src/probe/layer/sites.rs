//! Finds our call site for one of `tracing`'s, without a lock.

use std::{
    hash::BuildHasher,
    sync::{Mutex, OnceLock, PoisonError},
};

use foldhash::fast::FixedState;
use tracing_core::{Metadata, callsite::Identifier};

use crate::{
    event::site::Site,
    probe::{call_site::Switch, memory::span_counts::Uncounted, registry},
};

/// A hash table that only grows. Call sites are statics, so nothing ever needs removing.
static BUCKETS: [ListLink; 4096] = [const { OnceLock::new() }; 4096];

/// Each is a notice.
const MAX_LEFT_OUT: usize = 5;

type ListLink = OnceLock<&'static ListedSite>;

struct ListedSite {
    callsite: Identifier,
    switch: Switch,
    next: ListLink,
}

/// The call site's switch, or else the empty link where it would be.
#[inline]
fn search(metadata: &Metadata) -> Result<&'static Switch, &'static ListLink> {
    let callsite = metadata.callsite();
    let mut link = &BUCKETS[FixedState::default().hash_one(&callsite) as usize % BUCKETS.len()];
    while let Some(node) = link.get() {
        if node.callsite == callsite {
            return Ok(&node.switch);
        }
        link = &node.next;
    }
    Err(link)
}

#[inline]
pub(super) fn find(metadata: &Metadata) -> Option<&'static Switch> {
    search(metadata).ok()
}

/// Like [`find`], but registers a call site that is new.
#[inline]
pub(super) fn switch(metadata: &'static Metadata<'static>) -> &'static Switch {
    search(metadata).unwrap_or_else(|_| register(metadata))
}

/// Tells the collector of a span that is below the layer's level, once.
pub(super) fn describe_left_out(metadata: &Metadata) {
    static DESCRIBED: Mutex<Vec<Identifier>> = Mutex::new(Vec::new());
    // A fork waits for this lock, and so no child inherits the other one locked.
    let mut registry = registry::lock();
    let mut described = DESCRIBED.lock().unwrap_or_else(PoisonError::into_inner);
    if described.len() < MAX_LEFT_OUT && !described.contains(&metadata.callsite()) {
        described.push(metadata.callsite());
        registry.register(
            Box::leak(Box::default()),
            Site::of_left_out_span(metadata.target(), metadata.name()),
        );
    }
}

#[cold]
fn register(metadata: &Metadata) -> &'static Switch {
    let _uncounted = Uncounted::begin();
    let keys = metadata.fields().iter().map(|field| field.name());
    let site = Site {
        category: metadata.target().into(),
        name: metadata.name().into(),
        file: metadata.file().unwrap_or_default().into(),
        line: metadata.line().unwrap_or_default(),
        keys: keys.map(String::from).collect(),
    };
    // Links are filled under this lock, which a fork waits for. So no child inherits a half-filled one.
    let mut registry = registry::lock();
    search(metadata).unwrap_or_else(|link| {
        let callsite = metadata.callsite();
        let node = Box::leak(Box::new(ListedSite {
            callsite,
            switch: Switch::default(),
            next: ListLink::new(),
        }));
        registry.register(&node.switch, site);
        _ = link.set(node);
        &node.switch
    })
}
