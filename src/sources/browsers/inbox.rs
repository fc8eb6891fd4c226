//! Receives the traces that browsers' keepers send. They hold every URL and header as it was, so their
//! files never have names.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    fs::File,
    io::{self, Write},
    mem,
    net::Shutdown,
    os::unix::net::{UnixListener, UnixStream},
    path::Path,
    sync::{Arc, Weak},
    thread::{self, JoinHandle},
};

use parking_lot::Mutex;
use serde_json::json;

use super::reports::{self, Report};
use crate::{model::page, probe::thread::mark_as_server_thread};

#[derive(Default)]
pub(super) struct Inbox {
    /// In the order in which they connected.
    keepers: Mutex<Vec<(Weak<UnixStream>, JoinHandle<BrowserTrace>)>>,
}

#[derive(Default)]
pub(super) struct BrowserTrace {
    pub group: u32,
    pub launchers: Vec<u32>,
    pub files: BTreeMap<u32, File>,
    /// As Trace Events, one on each line.
    pub screenshots: Option<File>,
    pub has_playwright_trace: bool,
    /// Why it is not whole.
    pub loss: Option<String>,
}

impl Inbox {
    /// It listens for as long as this process lives.
    pub fn listen(socket: &Path, categories: Vec<String>) -> io::Result<Arc<Self>> {
        let inbox = Arc::new(Self::default());
        let (listener, shared) = (UnixListener::bind(socket)?, inbox.clone());
        thread::Builder::new().name("cdp-trace-fetch".into()).spawn(move || {
            mark_as_server_thread();
            // A browser whose keeper is turned away is reported as having no trace.
            for socket in listener.incoming().flatten() {
                _ = shared.accept(socket, &categories);
            }
        })?;
        Ok(inbox)
    }

    fn accept(&self, socket: UnixStream, categories: &[String]) -> io::Result<()> {
        let user = rustix::net::sockopt::socket_peercred(&socket)?.uid;
        if user != rustix::process::geteuid() && !user.is_root() {
            return Ok(());
        }
        let mut keepers = self.keepers.lock();
        reports::send(&socket, &categories)?;
        let socket = Arc::new(socket);
        let weak_socket = Arc::downgrade(&socket);
        let receive = move || {
            mark_as_server_thread();
            let mut trace = BrowserTrace::default();
            if let Err(error) = trace.receive(&socket) {
                trace.loss.get_or_insert(format!("it could not be received ({error})"));
            }
            trace
        };
        keepers.push((
            weak_socket,
            thread::Builder::new().name("cdp-trace-fetch".into()).spawn(receive)?,
        ));
        Ok(())
    }

    /// The traces so far. Browsers that still run are asked for theirs.
    pub fn take(&self) -> Vec<BrowserTrace> {
        let keepers = mem::take(&mut *self.keepers.lock());
        for socket in keepers.iter().filter_map(|(socket, _)| socket.upgrade()) {
            _ = socket.shutdown(Shutdown::Write);
        }
        keepers.into_iter().filter_map(|(_, thread)| thread.join().ok()).collect()
    }
}

impl BrowserTrace {
    fn receive(&mut self, socket: &UnixStream) -> io::Result<()> {
        loop {
            match reports::receive(socket)? {
                Report::Started { group, launchers } => {
                    (self.group, self.launchers) = (group, launchers)
                }
                Report::Bytes { file, bytes } => match self.files.entry(file) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(room) => room.insert(tempfile::tempfile()?),
                }
                .write_all(&bytes)?,
                Report::Screenshot { ns, picture } => self.add_screenshot(ns, &picture)?,
                Report::PlaywrightTraces => self.has_playwright_trace = true,
                Report::Lost(reason) => self.loss = Some(reason),
                Report::Finished => return Ok(()),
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
