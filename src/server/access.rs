//! Who is at the other end of a connection, and what they may do. Every route and every method states
//! the level that it needs.

use std::{net::SocketAddr, process};

use tokio::{sync::Semaphore, task::spawn_blocking};

use crate::{
    os::tcp::{self, Holder},
    recording::AllowedPaths,
    sources::process_family,
};

#[derive(Clone, Copy)]
pub(crate) struct Peer {
    pub access: Access,
    /// Only the local socket tells it.
    pub pid: Option<u32>,
    pub tcp: Option<TcpEnds>,
}

#[derive(Clone, Copy)]
pub(crate) struct TcpEnds {
    pub peer: SocketAddr,
    pub server: SocketAddr,
}

/// Each level may do all that those before it may.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) enum Access {
    /// It is another user, and is only told so.
    Stranger,
    /// It may only send events, as a command that we have started may.
    Producer,
    /// It may trace, and record into the output folder.
    Client,
    /// It came through the daemon's local socket, so it could do anything that the daemon can.
    Owner,
}

impl Peer {
    /// `offered` is what the port gives to the server's own user and to root.
    pub(super) async fn of_tcp(
        ends: TcpEnds,
        offered: Access,
        has_token: bool,
        has_command: bool,
    ) -> Self {
        // Each of its requests must then show the token, whoever it is.
        let needs_token = offered.needs_token() && has_token;
        let access = if needs_token { offered } else { by_user(ends, offered, has_command).await };
        Self { access, pid: None, tcp: Some(ends) }
    }
}

async fn by_user(ends: TcpEnds, offered: Access, has_command: bool) -> Access {
    /// Anyone can cause a search of all processes, and must not be able to fill the server with them.
    static SEARCHES: Semaphore = Semaphore::const_new(2);

    let holder = tcp::holder_if_quick(ends.peer, ends.server);
    if holder.as_ref().is_some_and(Holder::is_trusted) {
        return offered;
    }
    let is_of_command = move |holder: &Holder| {
        has_command
            && process_family::with_descendants([process::id()])
                .into_iter()
                .any(|pid| holder.may_be(pid))
    };
    let search = move || match holder.or_else(|| tcp::holder_by_listing(ends.peer, ends.server)) {
        Some(holder) if holder.is_trusted() => offered,
        Some(holder) if is_of_command(&holder) => Access::Producer,
        _ => Access::Stranger,
    };
    let _turn = SEARCHES.acquire().await;
    spawn_blocking(search).await.unwrap_or(Access::Stranger)
}

#[derive(Debug, thiserror::Error)]
pub(super) enum AccessDenied {
    #[error(
        "This server belongs to another user. Connect as that user, or have them start it \
         with a token: set CDP_TRACE_TOKEN for `cdp-trace serve`, or call serve_with_token()"
    )]
    OtherUser,
    #[error("Only a client of the daemon's Unix socket may do this")]
    NotOwner,
    #[error("This port has only /events and /v1/traces for a recorded command")]
    OnlyProducer,
}

impl Access {
    pub(super) fn check(self, needed: Self) -> Result<(), AccessDenied> {
        match (self, needed) {
            _ if self >= needed => Ok(()),
            (Self::Stranger, _) => Err(AccessDenied::OtherUser),
            (_, Self::Owner) => Err(AccessDenied::NotOwner),
            _ => Err(AccessDenied::OnlyProducer),
        }
    }

    /// Whether it must show the server's token, if there is one. The others are known by their user.
    pub(super) fn needs_token(self) -> bool {
        self == Self::Client
    }

    pub(super) fn allowed_paths(self) -> AllowedPaths {
        if self == Self::Owner { AllowedPaths::Anywhere } else { AllowedPaths::OutputFolder }
    }

    /// The owner's connections count against no shared limit, so that the command line works on a
    /// server that is full.
    pub(super) fn is_owner(self) -> bool {
        self == Self::Owner
    }
}
