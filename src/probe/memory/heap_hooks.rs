//! The way from a [`CountingAllocator`](super::CountingAllocator) to the library that samples heaps. That is there if
//! the program runs under `--memory`, or if its own server has loaded it.
#![allow(unsafe_code)]

use std::{
    ptr,
    sync::atomic::{
        AtomicPtr,
        Ordering::{Acquire, Release},
    },
};

use crate::{
    event::heap_ring::{HEAP_SOCKET_VARIABLE, HOOKS_SYMBOL, Hooks},
    os::host,
};

/// The first allocation looks for the library.
const NOT_LOOKED_FOR: *mut Hooks = ptr::dangling_mut();

static HOOKS: AtomicPtr<Hooks> = AtomicPtr::new(NOT_LOOKED_FOR);

#[inline]
pub(crate) fn get() -> Option<&'static Hooks> {
    let hooks = HOOKS.load(Acquire);
    if hooks.is_null() {
        return None;
    }
    // SAFETY: otherwise it was made of a reference that lasts for ever.
    if hooks == NOT_LOOKED_FOR { look_for_preloaded() } else { Some(unsafe { &*hooks }) }
}

pub(crate) fn set(hooks: Option<&'static Hooks>) {
    if let Some(hooks) = hooks {
        (hooks.note_counting_allocator)();
    }
    HOOKS.store(hooks.map_or(ptr::null(), ptr::from_ref).cast_mut(), Release);
}

/// Whether the program allocates through a `CountingAllocator`.
#[cfg(sampler)]
pub(crate) fn are_called() -> bool {
    HOOKS.load(Acquire) != NOT_LOOKED_FOR
}

#[cold]
fn look_for_preloaded() -> Option<&'static Hooks> {
    let symbol = host::preloaded_symbol(HEAP_SOCKET_VARIABLE, HOOKS_SYMBOL);
    // SAFETY: the symbol's name fixes its type, and a preloaded library stays.
    let hooks = symbol.map(|symbol| unsafe { symbol.cast::<Hooks>().as_ref() });
    set(hooks);
    hooks
}
