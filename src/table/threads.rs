//! The threads that rows are on, and the files that those came from.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::model::{self, PROCESSES_PID, ThreadId};

#[derive(Clone, Default)]
pub(crate) struct TableInput {
    pub name: String,
    pub started_ns: u64,
}

pub(crate) struct TableThread {
    pub pid: u32,
    /// The index of its file.
    pub input: usize,
    /// Some thread of its process has samples.
    pub is_sampled: bool,
    /// Its process is one of a browser's.
    pub is_in_browser: bool,
    source: Arc<model::Thread>,
    /// It names the process, unless the thread has one of its own.
    producer_name: Box<str>,
}

impl TableThread {
    /// It is empty if the process has none.
    pub fn process_name(&self) -> String {
        let own = self.source.process.as_ref().map(|process| process.label.name());
        own.unwrap_or_else(|| self.producer_name.to_string())
    }

    pub fn name_or_id(&self) -> String {
        match (self.source.label.name(), self.source.id.number()) {
            (name, Some(tid)) if name.is_empty() => tid.to_string(),
            (name, _) => name,
        }
    }

    pub(super) fn tid(&self) -> Option<u32> {
        self.source.id.number()
    }

    pub(super) fn is_main(&self) -> bool {
        self.source.id == ThreadId::Number(self.pid)
    }

    /// Whether it is one of those that cdp-trace runs inside a program.
    pub fn is_of_cdp_trace(&self) -> bool {
        self.source.label.name().starts_with("cdp-trace")
    }

    /// Whether it is the made-up thread that has a span for each process.
    pub(super) fn lists_processes(&self) -> bool {
        self.source.id == ThreadId::Number(PROCESSES_PID)
    }
}

#[derive(Default)]
pub(super) struct Threads {
    pub all: Vec<TableThread>,
    indexes: HashMap<(u32, ThreadId), u32>,
    pub sampled_pids: HashSet<u32>,
    pub browser_pids: HashSet<u32>,
}

impl Threads {
    /// Two producers, such as a program and the sampler, may both speak of one thread.
    #[inline]
    pub fn index_of(&mut self, pid: u32, source: &Arc<model::Thread>, producer_name: &str) -> u32 {
        *self.indexes.entry((pid, source.id)).or_insert_with(|| {
            let (source, producer_name) = (source.clone(), producer_name.into());
            let (is_sampled, is_in_browser) = (false, false);
            self.all.push(TableThread {
                pid,
                input: 0,
                is_sampled,
                is_in_browser,
                source,
                producer_name,
            });
            self.all.len() as u32 - 1
        })
    }

    pub fn finish(mut self) -> Vec<TableThread> {
        for thread in &mut self.all {
            thread.is_sampled = self.sampled_pids.contains(&thread.pid);
            thread.is_in_browser = self.browser_pids.contains(&thread.pid);
        }
        self.all
    }
}
