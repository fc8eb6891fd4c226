//! A daemon for one recording, which lives as long as this process.

use std::{
    env, io,
    net::Ipv4Addr,
    path::{self, PathBuf},
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use tempfile::TempDir;
use tokio::runtime::Handle;

use crate::{
    cli::{Result, live::client::ServerClient, say},
    daemon::{self, CommandSetup, Daemon, Settings},
    os::{listener::Listener, socket},
    server::{self, Access, Context, Options},
    sources::descendants::Descendants,
    temporary,
};

/// Its command is told to export often, and has usually exited by then.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(500);
/// It leaves room for our folder and the socket in that.
const MAX_PARENT_BYTES: usize = socket::MAX_PATH_BYTES - "/cdp-trace-XXXXXX/socket".len();

pub(super) struct PrivateDaemon {
    pub context: Arc<Context>,
    runtime: Handle,
    pub socket: PathBuf,
    for_descendants: Option<Arc<Listener>>,
    _folder: TempDir,
}

impl PrivateDaemon {
    pub fn start() -> Result<(ServerClient, Self)> {
        let usual = path::absolute(env::temp_dir())?;
        let parent = if usual.as_os_str().len() > MAX_PARENT_BYTES { "/tmp".into() } else { usual };
        let folder = temporary::private_folder_in(&parent)?;
        let (runtime, socket) = (server::runtime()?, folder.path().join("socket"));
        let options =
            Options { has_command: true, flush_timeout: FLUSH_TIMEOUT, ..Options::default() };
        let settings = Settings {
            address: (Ipv4Addr::LOCALHOST, 0).into(),
            tcp_access: Access::Producer,
            token: None,
            socket: Some(socket.clone()),
            output_folder: ".".into(),
            options,
            // Its one recording's report tells the user.
            log_failure: None,
        };
        let handle = runtime.handle().clone();
        let (report, bound) = mpsc::channel();
        thread::Builder::new().name("cdp-trace".into()).spawn(move || {
            runtime.block_on(async {
                match Daemon::bind(settings) {
                    Ok(daemon) => {
                        _ = report.send(Ok(daemon.context.clone()));
                        daemon.run().await;
                    }
                    Err(error) => _ = report.send(Err(error)),
                }
            });
        })?;
        let context = bound.recv()??;
        Ok((
            ServerClient::local(&socket)?,
            Self { context, runtime: handle, socket, for_descendants: None, _folder: folder },
        ))
    }

    pub fn watch_descendants(&mut self) -> io::Result<Arc<Descendants>> {
        let _runtime = self.runtime.enter();
        let descendants = daemon::watch_descendants(&self.context)?;
        match daemon::listen_for_descendants(&self.context) {
            Ok(listener) => self.for_descendants = Some(listener),
            Err(error) => {
                tracing::warn!(%error, "a process that loses its environment will be unable to join")
            }
        }
        Ok(descendants)
    }

    pub fn command_setup(&self) -> CommandSetup {
        CommandSetup::new(&self.context, &self.socket, self.context.address())
    }
}

impl Drop for PrivateDaemon {
    fn drop(&mut self) {
        if let Some(listener) = &self.for_descendants {
            listener.remove_file();
        }
        if let Some(forwarder) = self.context.forwarder.get()
            && let Some(warning) = self.runtime.block_on(forwarder.finish())
        {
            say(format_args!("Warning: {warning}"));
        }
    }
}
