//! The parts of a program that report their own size.

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use crate::{event::memory_dump::Allocator, probe::registry};

/// Something whose size belongs in memory dumps, such as a cache.
///
/// A closure that returns a number of bytes is one. The methods are called on the probe's own
/// thread, only for a dump; if one panics, the dump goes on without it.
pub trait MemoryProvider: Send + Sync + 'static {
    /// How much memory it holds.
    fn bytes(&self) -> u64;

    /// How many things it holds, if that makes sense.
    fn objects(&self) -> Option<u64> {
        None
    }

    /// Frees whatever it can do without. A `deterministic` dump calls this first.
    fn release(&self) {}
}

impl<F: Fn() -> u64 + Send + Sync + 'static> MemoryProvider for F {
    fn bytes(&self) -> u64 {
        self()
    }
}

impl<T: MemoryProvider> MemoryProvider for Arc<T> {
    fn bytes(&self) -> u64 {
        T::bytes(self)
    }

    fn objects(&self) -> Option<u64> {
        T::objects(self)
    }

    fn release(&self) {
        T::release(self);
    }
}

/// With their names, by registration.
pub(super) type Providers = BTreeMap<u64, (String, Arc<dyn MemoryProvider>)>;

pub(super) fn providers() -> MutexGuard<'static, Providers> {
    static PROVIDERS: Mutex<Providers> = Mutex::new(BTreeMap::new());
    PROVIDERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps a provider in memory dumps until it is dropped.
#[derive(Debug)]
#[must_use = "the provider is removed when this is dropped; keep it with `let _provider = ...`"]
pub struct MemoryRegistration(u64);

/// Lists `provider` among the allocators of `light` and `detailed` memory dumps.
///
/// Slashes in the name make a hierarchy. Providers that share a name are added up.
///
/// ```
/// use std::sync::{Arc, Mutex};
///
/// let cache = Arc::new(Mutex::new(Vec::<u8>::new()));
/// let size = move || cache.lock().unwrap().capacity() as u64;
/// let _provider = cdp_trace::register_memory_provider("app/cache", size);
/// ```
pub fn register_memory_provider(name: &str, provider: impl MemoryProvider) -> MemoryRegistration {
    let id = registry::unique_id().get();
    providers().insert(id, (name.into(), Arc::new(provider)));
    MemoryRegistration(id)
}

impl Drop for MemoryRegistration {
    fn drop(&mut self) {
        // It is dropped after the lock is, since it may own other registrations.
        let _provider = providers().remove(&self.0);
    }
}

/// No lock is held meanwhile, so providers may come and go from within one another.
fn for_each(problems: &mut Vec<String>, mut action: impl FnMut(&str, &dyn MemoryProvider)) {
    let providers: Vec<_> = providers().values().cloned().collect();
    for (name, provider) in providers {
        // This may be the provider's last reference, so its destructor is covered too.
        if catch_unwind(AssertUnwindSafe(|| action(&name, &*{ provider }))).is_err() {
            problems.push(format!("The memory provider {name:?} panicked"));
        }
    }
}

pub(super) fn release_all(problems: &mut Vec<String>) {
    for_each(problems, |_, provider| provider.release());
}

pub(super) fn measure_all(allocators: &mut Vec<Allocator>, problems: &mut Vec<String>) {
    for_each(problems, |name, provider| {
        let (bytes, objects) = (provider.bytes(), provider.objects());
        match allocators.iter_mut().find(|allocator| allocator.name == name) {
            Some(sum) => {
                sum.bytes = sum.bytes.saturating_add(bytes);
                sum.objects = sum.objects.into_iter().chain(objects).reduce(u64::saturating_add);
            }
            None => allocators.push(Allocator { name: name.into(), bytes, objects }),
        }
    });
}
