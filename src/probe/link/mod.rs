//! The link to a daemon: a thread that joins it whenever it is there, and does as it says.

mod address;
mod connection;
mod launcher;
pub(crate) mod launcher_socket;
pub(crate) mod socket_path;
pub(crate) mod wire;

use std::{
    env,
    io::{self, Write},
};

use self::connection::{rename, start};
pub(crate) use self::launcher::{JOIN_VARIABLE, join_launcher_if_listening};
pub(super) use self::{
    connection::Link,
    launcher::{check_again_after_fork, is_join_pending, join_if_launched},
};
use super::registry::{self, LinkState};

/// Joins the daemon, `cdp-trace serve`, as the target `name`: now, or whenever it appears.
///
/// If a daemon is listening this waits up to a second to hear what is being recorded, so that the
/// very next span is in the trace. The program runs on unharmed if the daemon is absent, goes or
/// restarts. `CDP_TRACE_SOCKET` names the daemon's socket, if that is not the usual one.
///
/// It never fails. Where it cannot work, such as after `serve`, it says why on
/// stderr. A forked child is not traced until it calls this itself, unless `cdp-trace` launched the
/// program.
///
/// ```
/// # // SAFETY: there is one thread.
/// # unsafe { std::env::set_var("CDP_TRACE_SOCKET", "/nonexistent/socket") };
/// cdp_trace::connect("my-app");
/// ```
pub fn connect(name: &str) {
    let mut registry = registry::lock();
    match registry.link_state.clone() {
        earlier @ (LinkState::Undecided | LinkState::Launched) => {
            registry.link_state = LinkState::Joined(name.into());
            drop(registry);
            if earlier == LinkState::Undecided { start() } else { rename() }
        }
        LinkState::Joined(earlier) if earlier == name => {}
        LinkState::Joined(earlier) => {
            complain(&format!(
                "connect({name:?}) is ignored: the process has joined as {earlier:?}"
            ));
        }
        LinkState::Embedded => complain(&format!(
            "connect({name:?}) is ignored: the process has called serve(), and feeds one collector"
        )),
    }
}

pub(crate) fn target_name() -> String {
    match &registry::lock().link_state {
        LinkState::Joined(name) if !name.is_empty() => name.clone(),
        _ => executable_name(),
    }
}

pub(crate) fn executable_name() -> String {
    let path = env::current_exe().unwrap_or_default();
    path.file_stem().map_or("program".into(), |stem| stem.to_string_lossy().into_owned())
}

/// Unlike `eprintln!`, it cannot panic.
pub(crate) fn complain(message: &str) {
    _ = writeln!(io::stderr(), "cdp-trace: {message}");
}
