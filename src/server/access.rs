//! What a connection may do. Every route and every method states the level that it needs.

use crate::recording::AllowedPaths;

/// Who is at the other end of a connection.
#[derive(Clone, Copy)]
pub(crate) struct Peer {
    pub access: Access,
    /// Only a Unix socket tells it.
    pub pid: Option<u32>,
    /// The TCP port at its end.
    #[cfg_attr(not(daemon), expect(dead_code))]
    pub port: Option<u16>,
}

/// Each level may do all that those before it may.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) enum Access {
    /// It may only send events. `record` gives this to the port that it opens for its command.
    #[cfg_attr(not(daemon), expect(dead_code))]
    Producer,
    /// It may trace, and record into the output folder. Any local user can connect over TCP.
    Client,
    /// It came through the daemon's Unix socket, so it could do anything that the daemon can.
    Owner,
}

impl Access {
    /// The error is for the client to read.
    pub(super) fn check(self, needed: Self) -> Result<(), &'static str> {
        match needed {
            _ if self >= needed => Ok(()),
            Self::Owner => Err("Only a client of the daemon's Unix socket may do this"),
            Self::Client | Self::Producer => Err("This port has only /events and /v1/traces"),
        }
    }

    pub(super) fn allowed_paths(self) -> AllowedPaths {
        if self == Self::Owner { AllowedPaths::Anywhere } else { AllowedPaths::OutputFolder }
    }

    /// The owner needs no token, and its connections count against no shared limit, so that the
    /// command line works on a server that is full.
    pub(super) fn is_trusted(self) -> bool {
        self == Self::Owner
    }
}
