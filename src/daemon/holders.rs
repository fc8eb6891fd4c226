//! Finds out who has a port or a socket, and names them for the user.

use crate::os::{process, tcp};

/// Words to follow "the port is in use". Only the user's own processes can be searched.
pub(super) fn of_port(port: u16) -> String {
    let holds =
        |key| process::pids().into_iter().find(|&pid| tcp::keys_of(pid).any(|own| own == key));
    let holder = tcp::listener_key(port).and_then(holds);
    holder
        .map_or("(Chrome's debugging port?)".into(), |pid| format!("by {}", describe_process(pid)))
}

pub(super) fn is_listened_on(port: u16) -> bool {
    tcp::listener_key(port).is_some()
}

/// `name (pid N)`
pub(super) fn describe_process(pid: u32) -> String {
    if pid == 0 {
        return "a process in another PID namespace".into();
    }
    let name = process::running(pid).map_or("a process".into(), |running| running.short_name);
    format!("{} (pid {pid})", name.escape_debug())
}
