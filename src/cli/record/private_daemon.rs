//! A daemon for one recording, which lives as long as this process.

use std::{
    ffi::OsString,
    net::SocketAddr,
    path::{Path, PathBuf},
    process::Command,
    sync::mpsc,
    thread,
    time::Duration,
};

use tempfile::TempDir;

use crate::{
    cli::{Result, client::Client},
    daemon::{self, Daemon},
    server::Options,
};

/// Its command is told to export often, and has usually exited by then.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(500);

pub(super) struct PrivateDaemon {
    socket: PathBuf,
    address: SocketAddr,
    _folder: TempDir,
}

impl PrivateDaemon {
    pub fn start() -> Result<(Client, Self)> {
        let folder = tempfile::Builder::new().prefix("cdp-trace-").tempdir()?;
        let (runtime, socket) = (daemon::runtime()?, folder.path().join("socket"));
        let options =
            Options { is_private: true, flush_timeout: FLUSH_TIMEOUT, ..Options::default() };
        let (path, (report, bound)) = (socket.clone(), mpsc::channel());
        thread::Builder::new().name("cdp-trace".into()).spawn(move || {
            runtime.block_on(async {
                match Daemon::bind(0, Some(path), Path::new("."), options) {
                    Ok(daemon) => {
                        _ = report.send(Ok(daemon.context.address()));
                        daemon.run().await;
                    }
                    Err(error) => _ = report.send(Err(error)),
                }
            });
        })?;
        let address = bound.recv()??;
        Ok((Client::local(&socket)?, Self { socket, address, _folder: folder }))
    }

    pub fn command(&self, words: &[OsString]) -> Command {
        daemon::joined_command(words, &self.socket, self.address)
    }
}
