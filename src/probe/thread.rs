//! The calling thread's writer: leased at its first event, and given back when it exits.
#![allow(unsafe_code)]

use std::{
    cell::{Cell, RefCell},
    sync::atomic::{AtomicU16, Ordering::Relaxed},
};

use super::{
    memory::span_counts, registry, segment::DropCause, thread_label::ThreadName,
    thread_writer::ThreadWriter,
};
use crate::{event::site::SiteId, os::host};

thread_local! {
    // It has no destructor, so it costs no check and outlasts every value that has one.
    static STATE: RefCell<ThreadState> = const { RefCell::new(ThreadState::NEW) };
    static EXIT_HOOK: ExitHook = const { ExitHook };
    static BELONGS_TO_SERVER: Cell<bool> = const { Cell::new(false) };
}

/// It is not counted by thread, because some targets, such as MinGW's, renew `STATE` while a thread's other values are
/// destroyed. One of those may be a span, which must not take a new lease for its own.
static LEASES: AtomicU16 = AtomicU16::new(1);

struct ThreadState {
    writer: Option<ThreadWriter<'static>>,
    /// Set once the exit hook has run. Other destructors may still trace, but nothing would
    /// return their ring later, so from then on it goes back whenever no span is open.
    exiting: bool,
    name: Option<ThreadName>,
}

impl ThreadState {
    const NEW: Self = Self { writer: None, exiting: false, name: None };

    #[cold]
    fn lease(&mut self) {
        let Some(pool) = registry::ring_pool() else { return };
        self.exiting |= EXIT_HOOK.try_with(|_| ()).is_err();
        let name = self.name.get_or_insert_with(|| {
            ThreadName::new(std::thread::current().name().unwrap_or_default())
        });
        self.writer =
            ThreadWriter::lease(pool, LEASES.fetch_add(1, Relaxed), host::thread_id(), name);
    }

    #[cold]
    fn release_if_idle(&mut self) {
        if let Some(writer) = self.writer.take_if(|writer| !writer.has_open_spans()) {
            writer.release();
        }
    }
}

struct ExitHook;

impl Drop for ExitHook {
    fn drop(&mut self) {
        with_state(|state| {
            state.exiting = true;
            state.writer.take().map(ThreadWriter::release)
        });
    }
}

/// Gives `None` if the probe has interrupted itself, say through an allocator that traces.
#[inline(always)]
fn with_state<R>(action: impl FnOnce(&mut ThreadState) -> Option<R>) -> Option<R> {
    // With `action` inside `with`, the compiler would not inline it, nor fold its arguments.
    // SAFETY: the value has no destructor, so it lasts as long as this thread.
    let state = unsafe { &*STATE.with(std::ptr::from_ref) };
    action(&mut *state.try_borrow_mut().ok()?)
}

/// Runs `write` on this thread's writer. If none can be had, counts a drop for `site`.
#[inline(always)]
pub(crate) fn with_writer<R>(
    site: SiteId,
    otherwise: DropCause,
    write: impl FnOnce(&mut ThreadWriter<'static>) -> R,
) -> Option<R> {
    let result = try_with_writer(write);
    if result.is_none() {
        registry::count_drop(site, otherwise);
    }
    result
}

#[inline(always)]
pub(crate) fn try_with_writer<R>(write: impl FnOnce(&mut ThreadWriter<'static>) -> R) -> Option<R> {
    with_state(
        #[inline(always)]
        |state| {
            if state.writer.is_none() {
                state.lease();
            }
            let writer = state.writer.as_mut()?;
            span_counts::write(writer);
            let result = write(writer);
            if state.exiting {
                state.release_if_idle();
            }
            Some(result)
        },
    )
}

/// Names the calling thread in traces, in place of the name it was spawned with.
///
/// It may be called at any time. Only the first 128 bytes are kept.
///
/// ```
/// cdp_trace::set_thread_name("indexer");
/// ```
pub fn set_thread_name(name: &str) {
    with_state(|state| {
        let name = state.name.insert(ThreadName::new(name));
        Some(state.writer.as_mut()?.announce(host::thread_id(), name))
    });
}

/// For a forked child: the ring is its parent's.
pub(super) fn forget_writer() {
    with_state(|state| state.writer.take());
}

/// Hides the calling thread from the `tracing` layer, so that the server does not trace itself.
pub(crate) fn mark_as_server_thread() {
    BELONGS_TO_SERVER.set(true);
}

#[inline]
pub(crate) fn is_server_thread() -> bool {
    BELONGS_TO_SERVER.get()
}
