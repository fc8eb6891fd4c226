//! Sampled allocations: of a command's processes under `--memory`, or of the program that embeds the server.
//!
//! ```text
//! program ─ a ring ─► reader ─ addresses ─► tracker ─ frames ─► ledger ─► source ─► collector
//! Node ─ V8's samples ──────────────────────┘
//! ```
//!
//! A program waits for the reader, so that only unwinds. The tracker names the frames, which may take seconds. A
//! block becomes an event when it is freed, or when its program or the trace ends.

mod ledger;
#[cfg(feature = "cli")]
mod listeners;
mod own_process;
mod program;
mod reader;
mod ring;
mod source;
mod tracker;
#[cfg(feature = "cli")]
mod v8;
#[cfg(feature = "cli")]
mod v8_garbage;
mod visibility;

use std::{
    io,
    sync::{
        Arc,
        mpsc::{self, Receiver, Sender},
    },
    thread,
};

use parking_lot::Mutex;

use self::{
    ledger::HeapLedger, own_process::OwnProcess, reader::ReaderOrder, source::HeapSource,
    tracker::News,
};
use crate::{
    collector::Collector,
    probe::thread::mark_as_server_thread,
    sources::{process_family::SeenProcess, system::NAMING_TIMEOUT},
};

pub(crate) const HEAP_LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/sample_heap.so"));

/// Gives the pid and the name of each process whose heap should have been seen.
type ListProcesses = Box<dyn Fn() -> Vec<SeenProcess> + Send>;

#[derive(Clone)]
pub(crate) struct Heaps {
    ledger: Arc<Mutex<HeapLedger>>,
    /// It is set once the threads have been started.
    pipeline: Arc<Mutex<Option<Pipeline>>>,
    own_process: Option<Arc<Mutex<OwnProcess>>>,
}

#[derive(Clone)]
struct Pipeline {
    orders: Sender<ReaderOrder>,
    news: Sender<News>,
}

impl Heaps {
    /// It costs nothing until [`prepare`](Self::prepare) is called.
    pub fn of_own_process(collector: &Collector) -> Self {
        Self::join(collector, Some(Arc::default()), Box::new(Vec::new))
    }

    /// For the programs that find these two sockets in their environment.
    #[cfg(feature = "cli")]
    pub fn listen(
        collector: &Collector,
        ring_socket: &std::path::Path,
        v8_socket: &std::path::Path,
        list_processes: ListProcesses,
    ) -> io::Result<Self> {
        let heaps = Self::join(collector, None, list_processes);
        listeners::start(ring_socket, v8_socket, &heaps.pipeline()?)?;
        Ok(heaps)
    }

    fn join(
        collector: &Collector,
        own_process: Option<Arc<Mutex<OwnProcess>>>,
        list_processes: ListProcesses,
    ) -> Self {
        let heaps = Self { ledger: Arc::default(), pipeline: Arc::default(), own_process };
        collector.add_unlisted_source(Box::new(HeapSource::new(heaps.clone(), list_processes)));
        heaps
    }

    /// Call it before a session that wants allocations starts.
    pub fn prepare(&self) -> io::Result<()> {
        match &self.own_process {
            Some(own_process) => own_process.lock().load(|| self.pipeline()),
            None => Ok(()),
        }
    }

    /// Returns once all that has been allocated and freed so far is known.
    pub fn catch_up(&self) {
        _ = self.ask_when_caught_up().recv_timeout(NAMING_TIMEOUT);
    }

    /// The channel is closed then.
    fn ask_when_caught_up(&self) -> Receiver<()> {
        let (sender, receiver) = mpsc::channel();
        if let Some(pipeline) = &*self.pipeline.lock() {
            _ = pipeline.orders.send(ReaderOrder::CatchUp(sender));
        }
        receiver
    }

    fn pipeline(&self) -> io::Result<Pipeline> {
        let mut started = self.pipeline.lock();
        if let Some(pipeline) = &*started {
            return Ok(pipeline.clone());
        }
        let ((orders, taken_orders), (news, taken_news)) = (mpsc::channel(), mpsc::channel());
        let (ledger, readers_news) = (self.ledger.clone(), news.clone());
        spawn(move || tracker::run(&taken_news, &ledger))?;
        spawn(move || reader::run(&taken_orders, &readers_news))?;
        Ok(started.insert(Pipeline { orders, news }).clone())
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let thread = thread::Builder::new().name("cdp-trace-heap".into()).spawn(move || {
        mark_as_server_thread();
        work();
    });
    thread.map(drop)
}
