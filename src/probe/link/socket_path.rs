//! Where the daemon listens.

use std::{env, path::PathBuf};

use crate::os::socket;

pub(crate) const SOCKET_VARIABLE: &str = "CDP_TRACE_SOCKET";

pub(crate) fn from_environment() -> Option<PathBuf> {
    env::var_os(SOCKET_VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// The socket that a program joins.
pub(crate) fn chosen() -> PathBuf {
    from_environment().unwrap_or_else(socket::per_user_path)
}
