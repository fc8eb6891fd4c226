//! Holds a process's samples until its JIT has named their code, since a map may be written late.

use std::{
    collections::VecDeque,
    fs,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{jit_map::JitMap, jvm};
use crate::{
    model::Thread,
    sources::system::linux::{proc, stack::TimedStack},
};

/// How long a sample waits for a map that has not been begun, and then for one that is buffered.
const MISSING_MAP_TIMEOUT: Duration = Duration::from_secs(30);
const BUFFERED_MAP_TIMEOUT: Duration = Duration::from_secs(5);
const MIN_JVM_INTERVAL: Duration = Duration::from_secs(2);
/// After writing its map, a JVM is left alone for this many times as long.
const JVM_REST_RATIO: u32 = 50;

pub(super) struct JitProcess {
    pub map: JitMap,
    /// Each with the time when it came.
    held: VecDeque<(Instant, Arc<Thread>, TimedStack)>,
    jvm_socket: PathBuf,
    is_jvm: bool,
    jvm_due: Instant,
}

impl JitProcess {
    pub fn new(pid: u32) -> Self {
        Self {
            map: JitMap::new(pid),
            held: VecDeque::new(),
            jvm_socket: proc::temporary_file(pid, jvm::socket_name),
            is_jvm: false,
            jvm_due: Instant::now() + MIN_JVM_INTERVAL,
        }
    }

    pub fn hold(&mut self, thread: Arc<Thread>, sample: TimedStack) {
        self.held.push_back((Instant::now(), thread, sample));
    }

    pub fn held_count(&self) -> usize {
        self.held.len()
    }

    /// The earliest samples, for as long as they have their names or have waited long enough.
    pub fn take_ready(&mut self) -> Vec<(Arc<Thread>, TimedStack)> {
        if self.held.is_empty() {
            return Vec::new();
        }
        if Instant::now() >= self.jvm_due && self.ask_jvm() {
            return self.take(self.held.len());
        }
        // A JVM's last map may be stale for these samples.
        if self.is_jvm {
            return Vec::new();
        }
        self.map.refresh();
        let timeout = if self.map.is_empty() { MISSING_MAP_TIMEOUT } else { BUFFERED_MAP_TIMEOUT };
        let is_ready = |(arrival, _, sample): &&(Instant, _, TimedStack)| {
            let is_named =
                sample.stack.jit_addresses().all(|address| self.map.name(address).is_some());
            is_named || sample.stack.python.is_some() || arrival.elapsed() > timeout
        };
        self.take(self.held.iter().take_while(is_ready).count())
    }

    pub fn take_all(&mut self) -> Vec<(Arc<Thread>, TimedStack)> {
        if !self.held.is_empty() && !self.ask_jvm() {
            self.map.refresh();
        }
        self.take(self.held.len())
    }

    fn take(&mut self, count: usize) -> Vec<(Arc<Thread>, TimedStack)> {
        self.held.drain(..count).map(|(_, thread, sample)| (thread, sample)).collect()
    }

    /// Returns whether the process is a JVM, and has written a map that has now been read.
    fn ask_jvm(&mut self) -> bool {
        let started = Instant::now();
        let had_file = self.map.paths[0].exists();
        self.is_jvm = jvm::write_map(&self.jvm_socket).is_ok();
        self.jvm_due = Instant::now() + MIN_JVM_INTERVAL.max(started.elapsed() * JVM_REST_RATIO);
        if self.is_jvm {
            self.map.rewind();
            self.map.refresh();
            if !had_file {
                _ = fs::remove_file(&self.map.paths[0]);
            }
        }
        self.is_jvm
    }
}
