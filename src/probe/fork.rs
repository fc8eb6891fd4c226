//! Keeps a forked child out of its parent's rings.
//!
//! The child records nothing until it calls `connect` or `serve` itself, or joins the daemon that
//! launched its parent. The probe's locks are held across the fork, so that it does not inherit one
//! from a thread that it lacks.

use std::{
    cell::Cell,
    mem::ManuallyDrop,
    sync::{
        MutexGuard,
        atomic::{
            AtomicBool,
            Ordering::{Acquire, Release},
        },
    },
};

use super::{
    delays::{self, ActiveDelay},
    link, memory,
    registry::{self, LinkState, Registry},
    thread,
};
use crate::os::host;

struct ForkLocks {
    registry: MutexGuard<'static, Registry>,
    delays: MutexGuard<'static, Vec<ActiveDelay>>,
    memory: memory::DumpLocks,
}

thread_local!(static HELD: Cell<Option<ManuallyDrop<ForkLocks>>> = const { Cell::new(None) });

/// Threads that race here may each install the handlers, which is harmless. With a `Once`, a child
/// that was forked meanwhile would wait for ever.
pub(super) fn watch() {
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHING.load(Acquire) {
        host::on_fork(before, in_parent, in_child);
        IS_WATCHING.store(true, Release);
    }
}

extern "C" fn before() {
    let locks = HELD.take().unwrap_or_else(|| {
        ManuallyDrop::new(ForkLocks {
            registry: registry::lock(),
            delays: delays::lock(),
            memory: memory::DumpLocks::take(),
        })
    });
    HELD.set(Some(locks));
}

extern "C" fn in_parent() {
    drop(HELD.take().map(ManuallyDrop::into_inner));
}

extern "C" fn in_child() {
    if let Some(mut locks) = HELD.take().map(ManuallyDrop::into_inner) {
        let has_daemon =
            matches!(locks.registry.link_state, LinkState::Launched | LinkState::Joined(_));
        locks.registry.detach();
        if has_daemon {
            link::check_again_after_fork();
        }
        delays::forget(&mut locks.delays);
        locks.memory.forget_worker();
        thread::forget_writer();
    }
}
