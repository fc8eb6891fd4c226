//! A program that `cdp-trace` has launched joins its daemon without being asked to.

use std::{
    cell::Cell,
    env, process,
    sync::atomic::{
        AtomicU32,
        Ordering::{Acquire, Release},
    },
    time::Duration,
};

use super::{launcher_socket, socket_path};
use crate::{
    os::{ancestor_socket, socket},
    probe::{
        call_site::CDP_TRACE_CALL_SITES,
        registry::{self, LinkState},
        thread,
    },
};

/// A daemon sets this for the command that it runs.
pub(crate) const JOIN_VARIABLE: &str = "CDP_TRACE_JOIN";

const UNCHECKED: u32 = 0;
const CHECKED: u32 = u32::MAX;
const CHECK_POLL_INTERVAL: Duration = Duration::from_micros(200);

/// While a thread is at work it holds that thread's pid. A child that is forked meanwhile lacks the
/// thread, and can tell by the pid that there is nothing to wait for.
static STATE: AtomicU32 = AtomicU32::new(UNCHECKED);
thread_local!(static HAS_BEEN_HERE: Cell<bool> = const { Cell::new(false) });

/// Joins the daemon that launched this program, if one did. Each call site calls it once.
///
/// The first thread does the work, and the others wait so that their spans are recorded too.
#[cold]
pub(in crate::probe) fn join_if_launched() {
    // An allocator that traces would come back here, on this thread or on the link's.
    if thread::is_server_thread() || HAS_BEEN_HERE.replace(true) {
        return;
    }
    let pid = process::id();
    if STATE.compare_exchange(UNCHECKED, pid, Acquire, Acquire).is_ok() {
        if is_launched() {
            join();
        }
        STATE.store(CHECKED, Release);
    }
    while STATE.load(Acquire) == pid {
        std::thread::sleep(CHECK_POLL_INTERVAL);
    }
}

#[inline]
pub(in crate::probe) fn is_join_pending() -> bool {
    STATE.load(Acquire) != CHECKED
}

/// Has a forked child join at its first event, as a new program would. Most children only call
/// `exec`, and those never start a thread.
pub(in crate::probe) fn check_again_after_fork() {
    STATE.store(UNCHECKED, Release);
    HAS_BEEN_HERE.set(false);
    for site in CDP_TRACE_CALL_SITES {
        site.switch.make_undecided();
    }
}

/// Returns whether the process feeds the daemon that launched it. One that has outlived that daemon
/// without writing an event is still free to feed a collector of its own.
pub(crate) fn join_launcher_if_listening() -> bool {
    // Its own server gets the events as a client of the launcher's, which takes the socket's path.
    if is_told_to_join() && socket::connect(&socket_path::chosen()).is_ok() {
        join();
    }
    let link_state = registry::lock().link_state.clone();
    if link_state == LinkState::Undecided && is_launched() {
        launcher_socket::report_absence();
    }
    link_state == LinkState::Launched
}

fn is_launched() -> bool {
    is_told_to_join() || has_lost_environment()
}

fn is_told_to_join() -> bool {
    env::var_os(JOIN_VARIABLE).is_some_and(|value| value == "1")
}

/// Whether it is a launcher's descendant that `env -i`, `sudo` or the like has started.
fn has_lost_environment() -> bool {
    env::var_os(JOIN_VARIABLE).is_none()
        && socket_path::from_environment().is_none()
        && ancestor_socket::find().is_some()
}

fn join() {
    let mut registry = registry::lock();
    if registry.link_state == LinkState::Undecided {
        registry.link_state = LinkState::Launched;
        drop(registry);
        super::start();
    }
}
