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
    delays,
    names::Entry,
    ring_pool::RingPool,
    segment::{DropCause, Layout, Segment},
};
use crate::event::{
    catalog::{Catalog, Category},
    clock,
    demand::Demand,
    site::{Site, SiteId},
};

static POOL: OnceLock<RingPool> = OnceLock::new();
static RECORDING: AtomicBool = AtomicBool::new(false);
static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
    backlog: Vec::new(),
    is_full: false,
    sites: Vec::new(),
    catalog: Catalog::new(),
    process_name: None,
    demand: Demand::NOTHING,
    on_change: || {},
});

struct Registry {
    /// What was said before there was a segment to say it in.
    backlog: Vec<(Entry, Option<&'static Switch>)>,
    is_full: bool,
    /// The switch and the category of each site that the segment describes.
    sites: Vec<(&'static Switch, String)>,
    catalog: Catalog,
    process_name: Option<String>,
    demand: Demand,
    on_change: fn(),
}

impl Registry {
    fn lock() -> MutexGuard<'static, Self> {
        REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A site comes with its switch, which stays off until the segment describes it.
    fn publish(&mut self, entry: Entry, switch: Option<&'static Switch>) {
        let Some(segment) = POOL.get().map(RingPool::segment) else {
            return self.backlog.push((entry, switch));
        };
        if self.is_full {
            return;
        }
        if self.sites.len() == SiteId::MAX || !entry.publish(segment) {
            self.is_full = true;
            Entry::Full.publish(segment);
        } else if let (Entry::Site(site), Some(switch)) = (entry, switch) {
            self.sites.push((switch, site.category));
            self.update_switch(self.sites.len() - 1);
        }
    }

    fn update_switch(&self, index: usize) {
        let (switch, category) = &self.sites[index];
        switch.set(SiteId::from_index(index), self.demand.wants(category, &self.catalog));
    }
}

fn update_switches(registry: MutexGuard<Registry>) {
    (0..registry.sites.len()).for_each(|index| registry.update_switch(index));
    let on_change = registry.on_change;
    // The hook may register call sites.
    drop(registry);
    on_change();
}

/// Gives a collector the process's segment, which the first call creates.
pub(crate) fn attach() -> io::Result<Arc<Segment>> {
    let mut registry = Registry::lock();
    if let Some(pool) = POOL.get() {
        return Ok(pool.segment().clone());
    }
    clock::init();
    let segment = Arc::new(Segment::new(Layout::DEFAULT)?);
    POOL.get_or_init(|| RingPool::new(segment.clone()));
    registry.publish(Entry::ProcessName(executable_name()), None);
    for site in CDP_TRACE_CALL_SITES {
        registry.publish(Entry::Site(site.describe()), Some(&site.switch));
    }
    for (entry, switch) in std::mem::take(&mut registry.backlog) {
        registry.publish(entry, switch);
    }
    Ok(segment)
}

fn executable_name() -> String {
    let path = std::env::current_exe().unwrap_or_default();
    path.file_stem().map_or("program".into(), |stem| stem.to_string_lossy().into_owned())
}

/// Adds a call site that the linker does not know of.
pub(crate) fn register(switch: &'static Switch, site: Site) {
    Registry::lock().publish(Entry::Site(site), Some(switch));
}

/// Switches on the call sites and the delays that are wanted, and the others off.
pub(crate) fn configure(demand: &Demand) {
    let mut registry = Registry::lock();
    registry.demand = demand.clone();
    RECORDING.store(demand.is_recording(), Relaxed);
    delays::configure(&demand.delays);
    update_switches(registry);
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
    if registry.process_name.replace(name.into()).as_deref() != Some(name) {
        registry.publish(Entry::ProcessName(name.into()), None);
    }
}

/// Describes a category to clients, whether or not any call site has it yet.
///
/// A `perfettoConfig` can choose categories by their tags. One tagged `slow` or `debug` is
/// recorded only when it is asked for by name or by tag.
///
/// ```
/// cdp_trace::declare_category("db.rows", "Every row that a query reads", &["db", "slow"]);
/// ```
pub fn declare_category(name: &str, description: &str, tags: &[&str]) {
    let tags = tags.iter().map(|&tag| tag.into()).collect();
    let category = Category { description: description.into(), tags };
    let mut registry = Registry::lock();
    if registry.catalog.categories.insert(name.into(), category.clone()).as_ref() != Some(&category)
    {
        registry.publish(Entry::Category(name.into(), category), None);
        if registry.demand.is_recording() {
            update_switches(registry);
        }
    }
}

/// Lets the values of arguments with these keys into traces that have `enableArgumentFilter`,
/// which hides all others.
///
/// ```
/// cdp_trace::allow_arguments(&["status", "rows"]);
/// ```
pub fn allow_arguments(keys: &[&str]) {
    let mut registry = Registry::lock();
    for &key in keys {
        if registry.catalog.allowed_keys.insert(key.into()) {
            registry.publish(Entry::AllowedKey(key.into()), None);
        }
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
