//! Keeps a forked child out of its parent's rings.
//!
//! The child records nothing until it calls `connect` or `serve` itself. The probe's locks are
//! held across the fork, so that it does not inherit one from a thread that it lacks.
#![allow(unsafe_code)]

use std::{
    cell::Cell,
    mem::ManuallyDrop,
    sync::{MutexGuard, Once},
};

use super::{
    delays::{self, ActiveDelay},
    memory,
    registry::{self, Registry},
    thread,
};

struct Locks {
    registry: MutexGuard<'static, Registry>,
    delays: MutexGuard<'static, Vec<ActiveDelay>>,
    memory: memory::Locks,
}

thread_local!(static HELD: Cell<Option<ManuallyDrop<Locks>>> = const { Cell::new(None) });

pub(super) fn watch() {
    static WATCHING: Once = Once::new();
    WATCHING.call_once(|| {
        // SAFETY: the handlers are functions that last as long as the program, and never unwind.
        unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
    });
}

extern "C" fn before() {
    let locks =
        Locks { registry: registry::lock(), delays: delays::lock(), memory: memory::Locks::take() };
    HELD.set(Some(ManuallyDrop::new(locks)));
}

extern "C" fn in_parent() {
    drop(HELD.take().map(ManuallyDrop::into_inner));
}

extern "C" fn in_child() {
    if let Some(mut locks) = HELD.take().map(ManuallyDrop::into_inner) {
        locks.registry.detach();
        delays::forget(&mut locks.delays);
        locks.memory.forget_worker();
        thread::forget_writer();
    }
}
