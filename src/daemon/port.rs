//! Finds out who has a port, from `/proc`.

use procfs::{
    net::{self, TcpState},
    process::{self, FDTarget, Process},
};

/// Words to follow "the port is in use".
pub(super) fn holder(port: u16) -> String {
    let holder = listening_inode(port).and_then(process_with_socket);
    holder.map_or("(Chrome's debugging port?)".into(), |pid| {
        format!("by {}", super::describe_process(pid))
    })
}

pub(super) fn is_listened_on(port: u16) -> bool {
    listening_inode(port).is_some()
}

fn listening_inode(port: u16) -> Option<u64> {
    let mut sockets = [net::tcp(), net::tcp6()].into_iter().flatten().flatten();
    let listener = sockets
        .find(|socket| socket.state == TcpState::Listen && socket.local_address.port() == port)?;
    Some(listener.inode)
}

/// Only the user's own processes can be searched.
fn process_with_socket(inode: u64) -> Option<u32> {
    let has_socket = |process: &Process| {
        let mut descriptors = process.fd().into_iter().flatten().flatten();
        descriptors.any(|descriptor| descriptor.target == FDTarget::Socket(inode))
    };
    let holder = process::all_processes().ok()?.flatten().find(has_socket)?;
    Some(holder.pid.cast_unsigned())
}
