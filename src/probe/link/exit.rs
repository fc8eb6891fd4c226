//! Leaves the exit status in the segment, so that the daemon can tell an exit from a crash.
#![allow(unsafe_code)]

use std::{
    ffi::c_int,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use crate::probe::registry;

pub(super) fn watch() {
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHING.swap(true, Relaxed) {
        install();
    }
}

fn note(status: c_int) {
    if let Some(pool) = registry::ring_pool() {
        pool.segment().set_exit_status(status as u8);
    }
}

#[cfg(target_env = "gnu")]
fn install() {
    use std::ffi::c_void;
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    extern "C" fn handler(status: c_int, _: *mut c_void) {
        note(status);
    }
    // SAFETY: that is glibc's signature, and the handler ignores its argument.
    unsafe { on_exit(handler, std::ptr::null_mut()) };
}

/// Other C libraries do not tell the status, so any `exit` counts as a clean one.
#[cfg(not(target_env = "gnu"))]
fn install() {
    extern "C" fn handler() {
        note(0);
    }
    // SAFETY: the handler lasts as long as the program.
    unsafe { libc::atexit(handler) };
}
