//! The producers and their targets, as anyone may look them up.
//!
//! It has locks of its own, so looking neither waits for a drain nor causes one.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Instant,
};

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use tokio::sync::watch;

use super::{
    own_events,
    producer::Arrival,
    source::{Describe, Description, SourceInfo},
    target::{EndedTargets, Target},
};
use crate::{
    event::{catalog::Category, category_filter, site::Site},
    model::{EventOrder, ProducerId, ProducerKind},
};

/// One producer, at one moment.
#[derive(Clone, Debug)]
pub(crate) struct ProducerInfo {
    pub pid: u32,
    pub target: Target,
    pub fault: Option<String>,
}

/// A producer that writes events, with what takes longer to find out.
pub(crate) struct ProviderInfo {
    pub pid: u32,
    pub name: String,
    pub target: Target,
    pub is_recording: bool,
}

/// One producer's entry, which the collector keeps up to date.
pub(super) struct Listing {
    pid: u32,
    kind: ProducerKind,
    has_events: bool,
    fault: Option<String>,
    identity: Mutex<Identity>,
    is_recording: AtomicBool,
    has_describer: bool,
    description: Mutex<(Description, Option<Box<dyn Describe>>)>,
}

#[derive(Clone)]
struct Identity {
    name: String,
    /// Without one, the producer is listed under its name.
    target: Option<Target>,
}

impl Listing {
    pub fn new(pid: u32, name: &str, target: Option<Target>, info: SourceInfo) -> Self {
        let SourceInfo { arrival, kind, fault, describer } = info;
        Self {
            pid,
            kind,
            has_events: arrival != Arrival::Never,
            fault,
            identity: Mutex::new(Identity { name: name.into(), target }),
            is_recording: AtomicBool::new(false),
            has_describer: describer.is_some(),
            description: Mutex::new((Description::default(), describer)),
        }
    }

    pub fn set_recording(&self, is_recording: bool) {
        self.is_recording.store(is_recording, Relaxed);
    }

    /// A producer without a describer is known by the sites that its drains have brought.
    pub fn add_sites(&self, sites: &[Arc<Site>]) {
        if !self.has_describer && !sites.is_empty() {
            let categories = sites.iter().map(|site| site.category.clone());
            self.description().site_categories.extend(categories);
        }
    }

    fn description(&self) -> MappedMutexGuard<'_, Description> {
        MutexGuard::map(self.description.lock(), |(description, describer)| {
            if let Some(describer) = describer {
                describer.update(description);
            }
            description
        })
    }

    pub fn name(&self) -> String {
        let process_name = self.description().process_name.clone();
        process_name.unwrap_or_else(|| self.identity.lock().name.clone())
    }

    fn given_target(&self) -> Option<Target> {
        self.identity.lock().target.clone()
    }

    fn target(&self) -> Target {
        self.given_target().unwrap_or_else(|| Target::program(&self.name()))
    }
}

#[derive(Default)]
pub(crate) struct Directory {
    entries: Mutex<Entries>,
    changes: watch::Sender<()>,
}

#[derive(Default)]
struct Entries {
    listings: BTreeMap<ProducerId, Arc<Listing>>,
    ended: EndedTargets,
    last_failure: Option<(Instant, String)>,
}

impl Directory {
    /// Signals whenever a producer has come, gone or moved to another target.
    pub fn watch(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    pub fn producers(&self) -> Vec<ProducerInfo> {
        let describe = |listing: Arc<Listing>| ProducerInfo {
            pid: listing.pid,
            target: listing.target(),
            fault: listing.fault.clone(),
        };
        self.listings().into_iter().map(describe).collect()
    }

    /// The programs whose producers all have a ring or a connection of their own, unlike senders of JSON and OTLP.
    pub(super) fn targets_that_post_nothing(&self) -> BTreeSet<Target> {
        let (posting, others): (Vec<_>, Vec<_>) = (self.listings().into_iter())
            .partition(|listing| listing.kind == ProducerKind::Imported(EventOrder::Any));
        let posting: BTreeSet<_> = posting.iter().map(|listing| listing.target()).collect();
        let others = others.iter().map(|listing| listing.target());
        others.filter(|target| *target != Target::All && !posting.contains(target)).collect()
    }

    /// The targets that have a producer, after `all`.
    pub fn targets(&self) -> BTreeSet<Target> {
        self.listings().iter().map(|listing| listing.target()).chain([Target::All]).collect()
    }

    /// The targets that had a producer not long ago.
    pub fn ended_targets(&self) -> Vec<Target> {
        self.entries.lock().ended.recent(Instant::now()).cloned().collect()
    }

    /// It reads all that producers have declared since the last call, which may be megabytes.
    pub fn providers(&self) -> Vec<ProviderInfo> {
        let describe = |listing: Arc<Listing>| ProviderInfo {
            pid: listing.pid,
            name: listing.name(),
            target: listing.target(),
            is_recording: listing.is_recording.load(Relaxed),
        };
        self.listings().into_iter().filter(|listing| listing.has_events).map(describe).collect()
    }

    /// The categories that `target` has declared, or that its known call sites have. It may take as
    /// long as [`providers`](Self::providers).
    pub fn categories(&self, target: &Target) -> BTreeMap<String, Category> {
        let mut categories = BTreeMap::new();
        for listing in self.listings() {
            if listing.given_target().is_none_or(|own| target.includes(&own)) {
                add_categories(&listing.description(), &mut categories);
            }
        }
        let own = Description { catalog: own_events::catalog(), ..Description::default() };
        add_categories(&own, &mut categories);
        categories
    }

    /// When the collector last failed, and why.
    pub fn last_failure(&self) -> Option<(Instant, String)> {
        self.entries.lock().last_failure.clone()
    }

    /// A producer that only stands for a process is left out while another speaks for that process.
    fn listings(&self) -> Vec<Arc<Listing>> {
        let mut listings: Vec<_> = self.entries.lock().listings.values().cloned().collect();
        let speaking = listings.iter().filter(|listing| listing.has_events);
        let speaking_pids: BTreeSet<_> = speaking.map(|listing| listing.pid).collect();
        listings.retain(|listing| listing.has_events || !speaking_pids.contains(&listing.pid));
        listings
    }

    pub(super) fn add(&self, id: ProducerId, listing: Arc<Listing>) {
        let mut entries = self.entries.lock();
        if let Some(target) = listing.given_target() {
            entries.ended.forget(&target);
        }
        entries.listings.insert(id, listing);
        self.changes.send_replace(());
    }

    pub(super) fn retarget(&self, id: ProducerId, target: &Target) {
        let mut entries = self.entries.lock();
        entries.ended.forget(target);
        if let Some(listing) = entries.listings.get(&id) {
            let name = target.name().into();
            *listing.identity.lock() = Identity { name, target: Some(target.clone()) };
        }
        self.changes.send_replace(());
    }

    pub(super) fn remove(&self, id: ProducerId) {
        let mut entries = self.entries.lock();
        let gone = entries.listings.remove(&id).filter(|listing| listing.has_events);
        if let Some(target) = gone.and_then(|listing| listing.given_target()) {
            let is_of_target =
                |listing: &Arc<Listing>| listing.identity.lock().target.as_ref() == Some(&target);
            if !entries.listings.values().any(is_of_target) {
                entries.ended.remember(target, Instant::now());
            }
        }
        self.changes.send_replace(());
    }

    pub(super) fn note_failure(&self, reason: &str) {
        self.entries.lock().last_failure = Some((Instant::now(), reason.into()));
    }
}

/// Where producers disagree, the first to describe or tag a category has its way.
fn add_categories(description: &Description, categories: &mut BTreeMap<String, Category>) {
    let Description { site_categories, catalog, .. } = description;
    let groups = site_categories.iter().chain(catalog.categories.keys());
    let names = groups.flat_map(|group| category_filter::members(group));
    for name in names.filter(|name| !name.is_empty()) {
        let listed = categories.entry(name.to_owned()).or_default();
        let declared = catalog.categories.get(name);
        if *listed == Category::default() || listed.description.is_empty() && declared.is_some() {
            *listed = Category {
                description: declared.map(|known| known.description.clone()).unwrap_or_default(),
                tags: category_filter::tags(name, catalog).map(String::from).collect(),
            };
        }
    }
}
