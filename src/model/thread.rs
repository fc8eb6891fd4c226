//! Threads and processes. The chunks that mention one keep it alive, so wrapping cannot lose its
//! name, and threads that are long gone take no memory.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use parking_lot::Mutex;

use crate::bounded::Permit;

pub(crate) const SERVER_NAME: &str = "cdp-trace";
/// The made-up process that has a span for each real one. Linux's process ids are all below this.
pub(crate) const PROCESSES_PID: u32 = 1 << 22;
/// Linux's thread ids end at 2^22, which is below this. Writers make up theirs from here on.
pub(crate) const TID_LIMIT: u32 = 5_000_000;
/// The argument in which the span of a process has the time that its threads ran.
pub(crate) const PROCESS_CPU_KEY: &str = "cpu_ms";
/// And the time for which others had taken their CPU.
pub(crate) const PROCESS_PREEMPTED_KEY: &str = "preempted_ms";

/// It is unique in a process. Writers make up numbers for the threads that have none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum ThreadId {
    /// The system's own id, or a file's.
    Number(u32),
    /// The source knows the thread by a name, by a number too wide for viewers, or not at all.
    Unnumbered(u64),
    /// Stands for the server, which adds events of its own.
    Server,
}

impl ThreadId {
    pub fn unnumbered() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self::Unnumbered(NEXT.fetch_add(1, Relaxed))
    }

    pub fn number(self) -> Option<u32> {
        if let Self::Number(tid) = self { Some(tid) } else { None }
    }
}

#[derive(Debug)]
pub(crate) struct Thread {
    pub id: ThreadId,
    pub label: SharedLabel,
    /// Set where its producer speaks for processes other than itself.
    pub process: Option<Arc<Process>>,
}

impl Thread {
    /// A thread of the producer's own process.
    pub fn new(id: ThreadId, name: &str) -> Arc<Self> {
        Arc::new(Self { id, label: SharedLabel::named(name), process: None })
    }

    /// The thread that the server's own events are shown on.
    pub fn server() -> Arc<Self> {
        Self::new(ThreadId::Server, SERVER_NAME)
    }

    pub fn of(process: &Arc<Process>, id: ThreadId, name: &str) -> Arc<Self> {
        Arc::new(Self { id, label: SharedLabel::named(name), process: Some(process.clone()) })
    }

    /// For an event of a process as a whole. A main thread has its process's number.
    pub fn main_of(process: &Arc<Process>) -> Arc<Self> {
        Self::of(process, ThreadId::Number(process.pid), "")
    }
}

#[derive(Debug)]
pub(crate) struct Process {
    pub pid: u32,
    pub label: SharedLabel,
    _table_memory: Option<Arc<Permit>>,
}

impl Process {
    pub fn new(pid: u32, name: &str) -> Arc<Self> {
        Arc::new(Self { pid, label: SharedLabel::named(name), _table_memory: None })
    }

    /// A nameless process that keeps its source's tables charged for as long as any event has it.
    pub fn holding(pid: u32, table_memory: Arc<Permit>) -> Arc<Self> {
        Arc::new(Self { pid, label: SharedLabel::named(""), _table_memory: Some(table_memory) })
    }
}

/// How a viewer presents a thread or a process.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Label {
    /// It is empty until there is one.
    pub name: String,
    /// Shown beside a process's name.
    pub note: String,
    /// Lower numbers are listed first.
    pub sort_index: Option<i32>,
}

impl Label {
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

/// A label that its source may change at any time.
#[derive(Debug)]
pub(crate) struct SharedLabel(Mutex<Label>);

impl SharedLabel {
    pub const MAX_TEXT_BYTES: usize = 1024;

    fn named(name: &str) -> Self {
        Self(Mutex::new(Label::named(limited(name))))
    }

    pub fn get(&self) -> Label {
        self.0.lock().clone()
    }

    pub fn name(&self) -> String {
        self.0.lock().name.clone()
    }

    pub fn set_name(&self, name: &str) {
        self.0.lock().name = limited(name).into();
    }

    pub fn set_note(&self, note: &str) {
        self.0.lock().note = limited(note).into();
    }

    pub fn set_sort_index(&self, sort_index: i32) {
        self.0.lock().sort_index = Some(sort_index);
    }
}

fn limited(text: &str) -> &str {
    &text[..text.floor_char_boundary(SharedLabel::MAX_TEXT_BYTES)]
}
