//! Whoever connects to the local socket: a producer, a client, or a descendant that reports its absence.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;

use super::holders::describe_process;
use crate::{
    os::listener::{self, Caller, Connection, Listener},
    probe::link::{launcher_socket::ABSENCE, wire},
    server::{self, Access, Context, Peer},
    sources::{probe::remote, process_family::is_descendant},
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Entrance {
    /// It is for our own user and for root.
    Usual,
    /// It takes no clients, and also lets in our descendants of any user.
    ForDescendants,
}

pub(super) async fn keep_accepting(
    listener: &Listener,
    entrance: Entrance,
    context: &Arc<Context>,
) {
    loop {
        match listener.accept().await {
            Ok(connection) => drop(tokio::spawn(greet(connection, entrance, context.clone()))),
            Err(error) => {
                tracing::warn!(%error, "cannot accept a producer");
                tokio::time::sleep(server::ACCEPT_RETRY).await;
            }
        }
    }
}

/// The first byte tells what the caller is.
async fn greet(mut connection: Connection, entrance: Entrance, context: Arc<Context>) {
    let Ok(Caller { pid, stranger }) = listener::caller(&connection) else { return };
    match (stranger, entrance) {
        (Some(user), Entrance::Usual) => {
            return warn_once(pid, format!("refused another user, {user}"));
        }
        (Some(_), Entrance::ForDescendants) if !is_descendant(pid) => return,
        _ => {}
    }
    let first_byte =
        tokio::time::timeout(server::HANDSHAKE_TIMEOUT, listener::peek(&mut connection));
    match (first_byte.await.ok().flatten(), context.descendants.get()) {
        (Some(ABSENCE), Some(descendants)) => descendants.note_not_joined(format!(
            "{} keeps spans from this recording. It runs a cdp-trace server of its own, or is of a \
             user whose spans we may not read",
            describe_process(pid)
        )),
        (Some(byte), _) if byte == wire::MAGIC[0] => {
            serve_producer(connection, pid, &context).await
        }
        (Some(_), _) if entrance == Entrance::Usual => {
            let peer = Peer { access: Access::Owner, pid: Some(pid), tcp: None };
            server::serve_client(connection, context, peer).await;
        }
        _ => {}
    }
}

async fn serve_producer(connection: Connection, pid: u32, context: &Context) {
    let traced_pid = if pid == 0 { made_up_pid() } else { pid };
    let descendants = context.descendants.get();
    if let Some(descendants) = descendants {
        descendants.note_probe_joined(traced_pid);
    }
    let outcome = remote::serve(connection, traced_pid, &context.collector).await;
    if let Err(error) = &outcome {
        warn_once(pid, format!("dropped a producer: {error}"));
    }
    if let Some(descendants) = descendants {
        let ending = outcome.inspect_err(|error| {
            descendants.note_not_joined(format!("Process {traced_pid} could not join: {error}"));
        });
        descendants.note_probe_left(traced_pid, ending.unwrap_or_default());
    }
}

/// Stands for a process that we cannot see, as when the daemon is in a container of its own.
fn made_up_pid() -> u32 {
    /// Linux's pids end at 2^22, which is below this.
    const FIRST: u32 = 4_200_000;
    const COUNT: u32 = 700_000;
    static GIVEN: AtomicU32 = AtomicU32::new(0);
    FIRST + GIVEN.fetch_add(1, Relaxed) % COUNT
}

/// A producer that is turned away comes back twice a second, and need not be logged each time.
fn warn_once(pid: u32, message: String) {
    static SAID: Mutex<BTreeSet<(u32, String)>> = Mutex::new(BTreeSet::new());
    let mut said = SAID.lock();
    if said.len() > 1000 {
        said.clear();
    }
    if said.insert((pid, message.clone())) {
        tracing::warn!(pid, "{message}");
    }
}
