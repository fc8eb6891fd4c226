//! Leaves each panic's message in the trace, and then calls the hook that was there before.

use std::{
    panic::{self, PanicHookInfo},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread::panicking,
};

use super::thread;
use crate::event::category_filter::METADATA;

static IS_INSTALLED: AtomicBool = AtomicBool::new(false);

/// Installs the hook, unless it is there already.
pub(crate) fn watch() {
    // Changing the hook during a panic would itself panic.
    if panicking() || IS_INSTALLED.swap(true, Relaxed) {
        return;
    }
    let hook = PanicHook;
    let earlier_hook = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        hook.record(panic);
        earlier_hook(panic);
    }));
}

/// It lives inside the closure that `set_hook` is given, and so is dropped with that.
struct PanicHook;

impl PanicHook {
    #[allow(unsafe_code, reason = "the call site names a link section")]
    fn record(&self, panic: &PanicHookInfo) {
        if thread::is_server_thread() {
            return;
        }
        crate::__event!(
            urgent_instant(),
            (),
            METADATA,
            "panic",
            message = panic.payload_as_str().unwrap_or("(not text)"),
            location = panic.location().map(ToString::to_string).unwrap_or_default(),
        );
    }
}

/// A program that sets a hook of its own drops ours, which then goes in front of the new one.
/// `set_hook` has released its lock by the time that it drops the old hook.
impl Drop for PanicHook {
    fn drop(&mut self) {
        IS_INSTALLED.store(false, Relaxed);
        watch();
    }
}
