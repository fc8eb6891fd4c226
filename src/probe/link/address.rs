//! Which daemon a program joins.

use std::{
    env, fmt, io,
    path::{self, PathBuf},
};

use super::{
    launcher_socket::{self, LAUNCHER_VARIABLE},
    socket_path,
};
use crate::os::{
    ancestor_socket,
    socket::{self, Stream},
};

pub(super) enum Address {
    Path(PathBuf),
    /// An ancestor's pid.
    Launcher(u32),
}

impl Address {
    pub fn choose() -> Self {
        let has_lost_launcher = socket_path::from_environment().is_none_or(|path| {
            env::var_os(LAUNCHER_VARIABLE).is_some_and(|launchers| launchers == path)
                && socket::connect(&path).is_err()
        });
        if has_lost_launcher && let Some(pid) = ancestor_socket::find() {
            return Self::Launcher(pid);
        }
        let path = socket_path::chosen();
        // The program may change its folder before the daemon appears.
        Self::Path(path::absolute(&path).unwrap_or(path))
    }

    pub fn connect(&self) -> io::Result<Stream> {
        match self {
            Self::Path(path) => socket::connect(path),
            Self::Launcher(pid) => launcher_socket::connect(*pid),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Path(path) => write!(out, "at {}", path.display()),
            Self::Launcher(pid) => write!(out, "in process {pid}"),
        }
    }
}
