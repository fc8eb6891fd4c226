//! The process's probe as a whole: its segment, its call sites, and which of them are on.
#![allow(unsafe_code)]

use std::{
    io,
    num::NonZeroU64,
    ptr,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{
            AtomicBool, AtomicPtr, AtomicU64,
            Ordering::{Acquire, Relaxed, Release},
        },
    },
};

use super::{
    call_site::{CDP_TRACE_CALL_SITES, Switch},
    delays,
    names::Entry,
    ring_pool::RingPool,
    segment::{DropCause, Segment},
};
use crate::event::{
    catalog::Catalog,
    demand::Demand,
    site::{Site, SiteId},
};

/// Null, or leaked. It is replaced only in a forked child.
static POOL: AtomicPtr<RingPool> = AtomicPtr::new(ptr::null_mut());
static RECORDING: AtomicBool = AtomicBool::new(false);
static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
    link_state: LinkState::Undecided,
    sites: Vec::new(),
    has_macro_sites: false,
    published: 0,
    is_full: false,
    catalog: Catalog::new(),
    process_name: None,
    demand: None,
    link: None,
    on_change: || {},
});

/// Whose collector the process feeds. A ring has one reader, so the first to ask wins.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum LinkState {
    Undecided,
    Embedded,
    /// A daemon's, under this name.
    Joined(String),
    /// A daemon's, which started the program. It may yet give a name.
    Launched,
}

pub(crate) struct Registry {
    pub link_state: LinkState,
    sites: Vec<(&'static Switch, Site)>,
    has_macro_sites: bool,
    /// How many of `sites` the segment describes. Only those may be switched on.
    published: usize,
    is_full: bool,
    pub(super) catalog: Catalog,
    pub(super) process_name: Option<String>,
    /// `None` until a collector has said.
    demand: Option<Demand>,
    pub(super) link: Option<Arc<super::link::Link>>,
    /// Called after call sites have been switched.
    pub(super) on_change: fn(),
}

pub(crate) fn lock() -> MutexGuard<'static, Registry> {
    super::fork::watch();
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Registry {
    /// The process's segment, which the first call creates and fills with all that is known.
    pub fn attach(
        &mut self,
        create: impl FnOnce() -> io::Result<Segment>,
    ) -> io::Result<Arc<Segment>> {
        if let Some(pool) = ring_pool() {
            return Ok(pool.segment().clone());
        }
        let segment = Arc::new(create()?);
        POOL.store(Box::leak(Box::new(RingPool::new(segment.clone()))), Release);
        if !std::mem::replace(&mut self.has_macro_sites, true) {
            self.sites
                .extend(CDP_TRACE_CALL_SITES.iter().map(|site| (&site.switch, site.describe())));
        }
        let Catalog { categories, allowed_keys } = self.catalog.clone();
        let declarations = (self.process_name.clone().into_iter().map(Entry::ProcessName))
            .chain(categories.into_iter().map(|(name, category)| Entry::Category(name, category)))
            .chain(allowed_keys.into_iter().map(Entry::AllowedKey));
        for entry in declarations {
            _ = self.publish(&entry);
        }
        self.publish_new_sites();
        Ok(segment)
    }

    /// Forgets the segment and the collector, as if the process had just begun.
    pub(super) fn detach(&mut self) {
        POOL.store(ptr::null_mut(), Release);
        RECORDING.store(false, Relaxed);
        for (switch, _) in &self.sites {
            switch.reset();
        }
        (self.link_state, self.published, self.is_full) = (LinkState::Undecided, 0, false);
        // Freeing memory is not among the few things that are safe just after a fork.
        std::mem::forget(self.demand.take());
    }

    /// Returns whether the segment has the entry now.
    pub(super) fn publish(&mut self, entry: &Entry) -> bool {
        let Some(pool) = ring_pool() else { return false };
        if self.is_full {
            return false;
        }
        self.is_full = self.published == SiteId::MAX || !entry.publish(pool.segment());
        if self.is_full {
            Entry::Full.publish(pool.segment());
        }
        !self.is_full
    }

    /// Adds a call site that the linker does not know of.
    pub(super) fn register(&mut self, switch: &'static Switch, site: Site) {
        self.sites.push((switch, site));
        self.publish_new_sites();
    }

    fn publish_new_sites(&mut self) {
        while let Some((_, site)) = self.sites.get(self.published)
            && self.publish(&Entry::Site(site.clone()))
        {
            self.update_switch(self.published);
            self.published += 1;
        }
    }

    fn update_switch(&self, index: usize) {
        if let Some(demand) = &self.demand {
            let (switch, site) = &self.sites[index];
            switch.set(SiteId::from_index(index), demand.wants(&site.category, &self.catalog));
        }
    }
}

pub(super) fn update_switches(registry: MutexGuard<Registry>) {
    for index in 0..registry.published {
        registry.update_switch(index);
    }
    let on_change = registry.on_change;
    // The hook may register call sites.
    drop(registry);
    on_change();
}

/// Switches on the call sites and the delays that are wanted, and the others off.
pub(crate) fn configure(demand: &Demand) {
    let mut registry = lock();
    registry.demand = Some(demand.clone());
    RECORDING.store(demand.is_recording(), Relaxed);
    if let Some(pool) = ring_pool() {
        pool.set_lossless(demand.lossless);
    }
    delays::configure(&demand.delays);
    update_switches(registry);
}

#[inline]
pub(crate) fn is_recording() -> bool {
    RECORDING.load(Relaxed)
}

pub(crate) fn ring_pool() -> Option<&'static RingPool> {
    // SAFETY: it is null or comes from `Box::leak`, and is only ever shared.
    unsafe { POOL.load(Acquire).as_ref() }
}

#[cold]
pub(crate) fn count_drop(site: SiteId, cause: DropCause) {
    if let Some(pool) = ring_pool() {
        pool.segment().count_drop(site, cause);
    }
}

/// A number for a flow or a keyed span that this process has not used before.
pub(crate) fn unique_id() -> NonZeroU64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NonZeroU64::MIN.saturating_add(NEXT.fetch_add(1, Relaxed))
}
