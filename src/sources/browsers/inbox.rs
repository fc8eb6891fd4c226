//! Receives the traces that browsers' keepers send. They hold every URL and header as it was, so their
//! files never have names.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    fs::File,
    io::{self, Write},
    mem,
    path::Path,
    sync::Arc,
    thread,
};

use parking_lot::Mutex;
use serde_json::json;
use tokio::{
    io::{AsyncRead, AsyncWriteExt},
    runtime::Handle,
    sync::oneshot,
    task::JoinHandle,
};

use super::reports::{self, KeeperReport};
use crate::{
    model::page,
    os::listener::{self, Connection, Listener},
    probe::{link::wire, thread::mark_as_server_thread},
    sources::wire_reader,
};

/// Each keeper that has connected has a task, which writes what it sends to files. A task ends with its
/// browser, or once it has been asked for the trace, so no trace is held in memory while the tests run.
pub(super) struct BrowserInbox {
    runtime: Handle,
    /// In the order in which they connected.
    keepers: Mutex<Vec<Keeper>>,
}

struct Keeper {
    /// Dropping it asks for the trace of a browser that still runs.
    patience: oneshot::Sender<()>,
    trace: JoinHandle<BrowserTrace>,
}

#[derive(Default)]
pub(super) struct BrowserTrace {
    pub group: u32,
    pub ancestors: Vec<u32>,
    pub files: BTreeMap<u32, File>,
    /// As Trace Events, one on each line.
    pub screenshots: Option<File>,
    pub has_playwright_trace: bool,
    /// Why it is not whole.
    pub loss: Option<String>,
}

impl BrowserInbox {
    /// It listens for as long as this process lives.
    pub fn listen(socket: &Path, categories: Vec<String>) -> io::Result<Arc<Self>> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let listener = runtime.block_on(async { Listener::bind(socket) })?;
        let inbox = Arc::new(Self { runtime: runtime.handle().clone(), keepers: Mutex::default() });
        let (shared, greeting) = (inbox.clone(), wire::frame(&categories)?);
        thread::Builder::new().name("cdp-trace-fetch".into()).spawn(move || {
            mark_as_server_thread();
            runtime.block_on(async {
                loop {
                    // A browser whose keeper is turned away is reported as having no trace.
                    if let Ok(connection) = listener.accept().await
                        && listener::caller(&connection)
                            .is_ok_and(|caller| caller.stranger.is_none())
                    {
                        let (patience, is_wanted) = oneshot::channel();
                        let trace = tokio::spawn(fetch(connection, greeting.clone(), is_wanted));
                        shared.keepers.lock().push(Keeper { patience, trace });
                    }
                }
            })
        })?;
        Ok(inbox)
    }

    /// The traces so far. Browsers that still run are asked for theirs.
    pub fn take(&self) -> Vec<BrowserTrace> {
        let mut traces = Vec::new();
        for Keeper { patience, trace } in mem::take(&mut *self.keepers.lock()) {
            drop(patience);
            traces.push(trace);
        }
        traces.into_iter().filter_map(|trace| self.runtime.block_on(trace).ok()).collect()
    }
}

async fn fetch(
    connection: Connection,
    greeting: Vec<u8>,
    is_wanted: oneshot::Receiver<()>,
) -> BrowserTrace {
    let (incoming, mut outgoing) = tokio::io::split(connection);
    let ask = async {
        _ = outgoing.write_all(&greeting).await;
        _ = is_wanted.await;
        _ = outgoing.write_all(&[reports::TRACE_IS_WANTED]).await;
        std::future::pending().await
    };
    let mut trace = BrowserTrace::default();
    let outcome = tokio::select! {
        outcome = trace.receive(incoming) => outcome,
        never = ask => never,
    };
    if let Err(error) = outcome {
        trace.loss.get_or_insert(format!("it could not be received ({error})"));
    }
    trace
}

impl BrowserTrace {
    async fn receive(&mut self, mut incoming: impl AsyncRead + Unpin) -> io::Result<()> {
        loop {
            match wire_reader::receive(&mut incoming).await? {
                KeeperReport::Started { group, ancestors } => {
                    (self.group, self.ancestors) = (group, ancestors)
                }
                KeeperReport::Bytes { file, bytes } => match self.files.entry(file) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(room) => room.insert(tempfile::tempfile()?),
                }
                .write_all(&bytes)?,
                KeeperReport::Screenshot { ns, picture } => self.add_screenshot(ns, &picture)?,
                KeeperReport::PlaywrightTraces => self.has_playwright_trace = true,
                KeeperReport::Lost(reason) => self.loss = Some(reason),
                KeeperReport::Finished => return Ok(()),
            }
        }
    }

    fn add_screenshot(&mut self, ns: u64, picture: &str) -> io::Result<()> {
        let file = match &mut self.screenshots {
            Some(file) => file,
            absent => absent.insert(tempfile::tempfile()?),
        };
        // The panel knows a screenshot by these two arguments.
        let arguments = json!({ "snapshot": picture, "source_id": 1 });
        let event = json!({
            "ph": "I", "cat": page::SCREENSHOTS, "name": "Screenshot",
            "pid": self.group, "tid": self.group, "ts": ns / 1000, "args": arguments,
        });
        file.write_all(format!("{event}\n").as_bytes())
    }
}
