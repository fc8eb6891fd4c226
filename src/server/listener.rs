//! Accepts TCP connections.

use std::{io, net, sync::Arc, time::Duration};

use tokio::net::TcpListener;

use super::{
    access::{Access, Peer, TcpEnds},
    context::Context,
    transport,
};
#[cfg(ingest)]
use super::{ingest, task::ScopedTask};

/// Accepting fails when descriptors run out, and would fail again at once.
pub(crate) const ACCEPT_RETRY: Duration = Duration::from_millis(50);

/// The runtime with one thread that [`run`] expects.
#[cfg(feature = "cli")]
pub(crate) fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

/// Hands a bound socket to the current runtime.
pub(crate) fn listen(listener: net::TcpListener) -> io::Result<TcpListener> {
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

/// Serves until it is dropped. It expects a runtime with one thread. `offered` is what the server's
/// own user may do at this port.
pub(crate) async fn run(listener: TcpListener, context: Arc<Context>, offered: Access) {
    #[cfg(ingest)]
    let _tidying = ScopedTask::spawn(ingest::end_idle_targets(context.clone()));
    loop {
        let Ok((socket, peer)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY).await;
            continue;
        };
        let Ok(server) = socket.local_addr() else { continue };
        _ = socket.set_nodelay(true);
        // A client on another machine can vanish without a word.
        _ = socket2::SockRef::from(&socket).set_keepalive(true);
        let context = context.clone();
        tokio::spawn(async move {
            let (has_token, has_command) = (context.token.is_some(), context.options.has_command);
            let peer =
                Peer::of_tcp(TcpEnds { peer, server }, offered, has_token, has_command).await;
            transport::serve(socket, context, peer).await;
        });
    }
}
