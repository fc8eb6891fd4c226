//! Finds out who has a port.

use crate::os::{process, tcp};

/// Words to follow "the port is in use". Only the user's own processes can be searched.
pub(super) fn holder(port: u16) -> String {
    let holds =
        |key| process::pids().into_iter().find(|&pid| tcp::keys_of(pid).any(|own| own == key));
    let holder = tcp::listener_key(port).and_then(holds);
    holder.map_or("(Chrome's debugging port?)".into(), |pid| {
        format!("by {}", super::describe_process(pid))
    })
}

pub(super) fn is_listened_on(port: u16) -> bool {
    tcp::listener_key(port).is_some()
}
