//! The link to a daemon: a thread that joins it whenever it is there, and does as it says.

#[cfg(target_os = "linux")]
mod address;
#[cfg(target_os = "linux")]
mod exit;
mod launcher;
#[cfg(target_os = "linux")]
pub(crate) mod launcher_socket;
#[cfg(target_os = "linux")]
mod session;
#[cfg(target_os = "linux")]
pub(crate) mod socket_path;
#[cfg(target_os = "linux")]
pub(crate) mod wire;

use std::io::{self, Write};

#[cfg(daemon)]
pub(crate) use self::launcher::JOIN_VARIABLE;
#[cfg(unix)]
pub(super) use self::launcher::check_again_after_fork;
#[cfg(all(feature = "embedded", target_os = "linux"))]
pub(crate) use self::launcher::join_launcher_if_listening;
pub(super) use self::launcher::{is_join_pending, join_if_launched};
use super::registry::{self, Role};
use crate::event::os;

/// Joins the daemon, `cdp-trace serve`, as the target `name`: now, or whenever it appears.
///
/// If a daemon is listening this waits up to a second to hear what is being recorded, so that the
/// very next span is in the trace. The program runs on unharmed if the daemon is absent, goes or
/// restarts. `CDP_TRACE_SOCKET` names the daemon's socket, if that is not the usual one.
///
/// It never fails. Where it cannot work, such as after `serve` or outside Linux, it says why on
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
    match registry.role.clone() {
        earlier @ (Role::Undecided | Role::Launched) => {
            registry.role = Role::Joined(name.into());
            drop(registry);
            if earlier == Role::Undecided { start() } else { rename() }
        }
        Role::Joined(earlier) if earlier == name => {}
        Role::Joined(earlier) => {
            complain(&format!(
                "connect({name:?}) is ignored: the process has joined as {earlier:?}"
            ));
        }
        Role::Embedded => complain(&format!(
            "connect({name:?}) is ignored: the process has called serve(), and feeds one collector"
        )),
    }
}

pub(crate) fn target_name() -> String {
    match &registry::lock().role {
        Role::Joined(name) if !name.is_empty() => name.clone(),
        _ => os::executable_name(),
    }
}

#[cfg(target_os = "linux")]
pub(super) use session::Link;
#[cfg(target_os = "linux")]
use session::{rename, start};

#[cfg(not(target_os = "linux"))]
fn start() {
    complain(&format!("{} is not traced: the daemon needs Linux; use serve()", target_name()));
}

#[cfg(not(target_os = "linux"))]
fn rename() {}

/// Unlike `eprintln!`, it cannot panic.
pub(crate) fn complain(message: &str) {
    _ = writeln!(io::stderr(), "cdp-trace: {message}");
}
