//! The descendants that may end with spans inside them, and the looks that keep track of them.

use std::{
    collections::{BTreeSet, hash_map::Entry},
    time::Instant,
};

use foldhash::HashMap;

use super::{
    family::ProcessFamily,
    sdk_signs,
    sender::{MissingSpans, SendingProcess},
};
use crate::os::{
    process,
    tcp::{self, ListeningPort},
};

#[derive(Default)]
pub(super) struct Senders {
    pub family: ProcessFamily,
    /// Where an SDK must export to, for its spans to be in the trace.
    otlp_url: String,
    /// One that has ended stays if it may have lost spans, which a late export can still disprove.
    by_pid: HashMap<u32, SendingProcess>,
    /// The process behind each connection that has brought an export, by its port.
    exporters: HashMap<u16, Exporter>,
    /// The listening sockets, as they were when the senders' ports were looked up.
    listeners: Option<BTreeSet<ListeningPort>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Exporter {
    Descendant(u32),
    /// It is no descendant, or one that we may not inspect.
    Unknown,
    /// It went before its export was answered.
    Gone,
}

impl Senders {
    pub fn new(otlp_url: String) -> Self {
        Self { otlp_url, ..Self::default() }
    }

    pub fn note_sdk(&mut self, pid: u32) {
        let lacks_endpoint = sdk_signs::lacks_endpoint(pid, &self.otlp_url);
        let sender = self.get_or_add(pid);
        sender.has_sdk = true;
        sender.lacks_endpoint = lacks_endpoint;
    }

    pub fn get(&mut self, pid: u32) -> Option<&mut SendingProcess> {
        self.by_pid.get_mut(&pid)
    }

    pub fn get_or_add(&mut self, pid: u32) -> &mut SendingProcess {
        if let Entry::Vacant(room) = self.by_pid.entry(pid) {
            room.insert(SendingProcess::new(pid));
            // It may not live until the next look.
            self.listeners = None;
            self.update_ports();
        }
        self.by_pid.get_mut(&pid).expect("it is there or has been added")
    }

    pub fn running(&self) -> impl Iterator<Item = &SendingProcess> {
        self.by_pid.values().filter(|sender| !sender.has_ended)
    }

    pub fn forget_ended(&mut self) {
        self.by_pid.retain(|_, sender| !sender.has_ended);
        self.exporters.clear();
    }

    pub fn forget(&mut self, pid: u32) {
        self.by_pid.remove(&pid);
        self.exporters.retain(|_, exporter| *exporter != Exporter::Descendant(pid));
    }

    /// Finds the process that has connected from `port` to `own_port`.
    pub fn exporter(&mut self, port: u16, own_port: u16) -> Exporter {
        if let Some(&known) = self.exporters.get(&port) {
            return known;
        }
        let Ok(key) = tcp::client_key(port, own_port) else { return Exporter::Unknown };
        let Some(key) = key else { return Exporter::Gone };
        self.family.update(Instant::now());
        let holds_socket = |&pid: &u32| tcp::keys_of(pid).any(|own| own == key);
        let holder =
            self.running().map(|sender| sender.pid).chain(self.family.pids()).find(holds_socket);
        let exporter = holder.map_or(Exporter::Unknown, Exporter::Descendant);
        self.exporters.insert(port, exporter);
        exporter
    }

    pub fn look(&mut self) {
        let now = Instant::now();
        self.family.update(now);
        for pid in self.family.find_sdks(now) {
            self.note_sdk(pid);
        }
        // A process is looked at before its sockets, so that the last list of them follows its end.
        let mut last_looks = Vec::new();
        for sender in self.by_pid.values_mut().filter(|sender| !sender.has_ended) {
            last_looks.push((sender.pid, sender.last_seen));
            sender.look(now);
            sender.has_children |= self.family.has_children(sender.pid);
        }
        if last_looks.is_empty() {
            return;
        }
        let has_server = last_looks.iter().any(|(pid, _)| self.by_pid[pid].is_server());
        let connections = if has_server { tcp::connections().ok() } else { None };
        // This comes second, so that it finds no listener if its end has closed a connection.
        self.update_ports();
        for (pid, last_look) in last_looks {
            let Some(sender) = self.by_pid.get_mut(&pid) else { continue };
            // A dying process gives up its memory first, and then closes its sockets one by one.
            if sender.is_listening && process::running(pid).is_some_and(|it| !it.is_dying) {
                sender.last_listening = Some(now);
            }
            if let Some(connections) = &connections {
                sender.requests.update(connections, last_look, now);
            }
            if sender.has_ended
                && !sender.is_server()
                && sender.gap(sender.covered_until, now).is_none()
            {
                self.forget(pid);
            }
        }
    }

    fn update_ports(&mut self) {
        let listeners: BTreeSet<_> = tcp::listeners().into_iter().collect();
        if self.listeners.as_ref() == Some(&listeners) {
            return;
        }
        let listeners = self.listeners.insert(listeners);
        for sender in self.by_pid.values_mut().filter(|sender| !sender.has_ended) {
            let own: BTreeSet<u64> = tcp::keys_of(sender.pid).collect();
            let mut held = listeners.iter().filter(|socket| own.contains(&socket.key)).peekable();
            sender.is_listening = held.peek().is_some();
            sender.requests.ports.extend(held.map(|socket| socket.port));
        }
    }

    /// What a recording that was stopped at that time lacks.
    pub fn gaps(&self, stopped: Instant) -> Vec<MissingSpans> {
        self.by_pid.values().filter_map(|it| it.gap(self.covered_until(it), stopped)).collect()
    }

    /// Any of the workers that share a port may have served a request, and exported its span.
    fn covered_until(&self, sender: &SendingProcess) -> Option<Instant> {
        let shares_port =
            |other: &&SendingProcess| !other.requests.ports.is_disjoint(&sender.requests.ports);
        let workers = self.by_pid.values().filter(shares_port);
        workers.map(|worker| worker.covered_until).fold(sender.covered_until, Option::max)
    }
}
