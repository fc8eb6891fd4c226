//! The process's probe as a whole: its segment, its call sites, and which of them are on.

use std::{
    io,
    num::NonZeroU64,
    sync::{
        Arc, Mutex, MutexGuard, OnceLock, PoisonError,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use super::{
    call_site::{CDP_TRACE_CALL_SITES, Switch},
    names::Entry,
    ring_pool::RingPool,
    segment::{DropCause, Layout, Segment},
};
use crate::event::{
    category_filter::CategoryFilter,
    clock,
    site::{Site, SiteId},
};

static POOL: OnceLock<RingPool> = OnceLock::new();
static RECORDING: AtomicBool = AtomicBool::new(false);
static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
    sites: Vec::new(),
    published: 0,
    is_full: false,
    filters: Vec::new(),
    process_name: None,
    on_change: || {},
});

struct Registry {
    sites: Vec<(&'static Switch, Site)>,
    /// How many of `sites` the segment describes. Only those may be switched on.
    published: usize,
    is_full: bool,
    filters: Vec<CategoryFilter>,
    process_name: Option<String>,
    on_change: fn(),
}

impl Registry {
    fn lock() -> MutexGuard<'static, Self> {
        REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn publish_new_sites(&mut self, segment: &Segment) {
        while !self.is_full
            && let Some((_, site)) = self.sites.get(self.published)
        {
            if self.published < SiteId::MAX && Entry::Site(site.clone()).publish(segment) {
                self.update_switch(self.published);
                self.published += 1;
            } else {
                self.is_full = true;
                Entry::SiteLeftOut.publish(segment);
            }
        }
    }

    fn update_switch(&self, index: usize) {
        let (switch, site) = &self.sites[index];
        let wanted = self.filters.iter().any(|filter| filter.allows(&site.category));
        switch.set(SiteId::from_index(index), wanted);
    }
}

/// Gives a collector the process's segment, which the first call creates.
pub(crate) fn attach() -> io::Result<Arc<Segment>> {
    let mut registry = Registry::lock();
    if let Some(pool) = POOL.get() {
        return Ok(pool.segment().clone());
    }
    clock::init();
    let segment = Arc::new(Segment::new(Layout::DEFAULT)?);
    let name = registry.process_name.get_or_insert_with(executable_name);
    Entry::ProcessName(name.clone()).publish(&segment);
    registry.sites.extend(CDP_TRACE_CALL_SITES.iter().map(|site| (&site.switch, site.describe())));
    registry.publish_new_sites(&segment);
    POOL.get_or_init(|| RingPool::new(segment.clone()));
    Ok(segment)
}

fn executable_name() -> String {
    let path = std::env::current_exe().unwrap_or_default();
    path.file_stem().map_or("program".into(), |stem| stem.to_string_lossy().into_owned())
}

/// Adds a call site that the linker does not know of.
pub(crate) fn register(switch: &'static Switch, site: Site) {
    let mut registry = Registry::lock();
    registry.sites.push((switch, site));
    if let Some(pool) = POOL.get() {
        registry.publish_new_sites(pool.segment());
    }
}

/// Switches on the call sites that any of `filters` allows, and the others off.
pub(crate) fn set_filters(filters: &[CategoryFilter]) {
    let mut registry = Registry::lock();
    registry.filters = filters.to_vec();
    RECORDING.store(!filters.is_empty(), Relaxed);
    (0..registry.published).for_each(|index| registry.update_switch(index));
    let on_change = registry.on_change;
    // The hook may register call sites.
    drop(registry);
    on_change();
}

/// Sets what to call after call sites have been switched.
pub(crate) fn on_change(hook: fn()) {
    Registry::lock().on_change = hook;
}

/// Names this process in traces and in lists of targets, in place of its executable's name.
///
/// ```
/// cdp_trace::set_process_name("checkout-service");
/// ```
pub fn set_process_name(name: &str) {
    let mut registry = Registry::lock();
    let changed = registry.process_name.replace(name.into()).as_deref() != Some(name);
    if changed && let Some(pool) = POOL.get() {
        Entry::ProcessName(name.into()).publish(pool.segment());
    }
}

pub(crate) fn is_recording() -> bool {
    RECORDING.load(Relaxed)
}

pub(crate) fn ring_pool() -> Option<&'static RingPool> {
    POOL.get()
}

#[cold]
pub(crate) fn count_drop(site: SiteId, cause: DropCause) {
    if let Some(pool) = POOL.get() {
        pool.segment().count_drop(site, cause);
    }
}

/// A number for a flow or a keyed span that this process has not used before.
pub(crate) fn unique_id() -> NonZeroU64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NonZeroU64::MIN.saturating_add(NEXT.fetch_add(1, Relaxed))
}
