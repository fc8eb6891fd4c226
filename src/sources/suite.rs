//! Makes [the events of a test suite](crate::model::suite) from what its runners tell the scripts' pipe.

use std::{ffi::OsString, mem, sync::Arc};

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::process_family;
use crate::{
    collector::{Collector, Sink, Source},
    event::{
        args::encode_fields,
        category_filter::METADATA,
        clock,
        site::{Site, SiteId},
        value::RecordedValue,
    },
    model::{Body, Process, SpanBody, SpanId, StoredEvent, Thread, ThreadId, Track, page, suite},
    os::process,
};

/// A line of the pipe is this, and then the JSON of a [`SuiteNews`].
pub(crate) const LINE_PREFIX: &str = "suite ";
/// Our runner of Rust's tests sets this one.
pub(crate) const LOG_VARIABLE: &str = "CDP_TRACE_TEST_LOG";
/// A process that has one of these was started by a test.
const TEST_VARIABLES: [&str; 3] = ["PYTEST_CURRENT_TEST", "TEST_WORKER_INDEX", LOG_VARIABLE];
const PROCESS_NAME: &str = "Tests";
const MAX_SITES: usize = 1 << 14;

/// Its times are of the monotonic clock.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SuiteNews {
    pub pid: u32,
    /// It is empty unless the process runs several tests at once.
    #[serde(default)]
    pub threads: Vec<u32>,
    pub start_ns: u64,
    pub end_ns: u64,
    #[serde(flatten)]
    pub subject: SuiteSubject,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum SuiteSubject {
    Test { title: String, file: String, line: u32, status: String, retry: u32 },
    Request { method: String, url: String, port: u16 },
}

pub(crate) struct Suite {
    queue: Arc<Mutex<SuiteQueue>>,
    seen_pids: Mutex<HashSet<u32>>,
}

#[derive(Default)]
struct SuiteQueue {
    news: Vec<SuiteNews>,
    launches: Vec<Launch>,
}

struct Launch {
    pid: u32,
    ancestors: Vec<u32>,
    launching_tid: Option<u32>,
}

impl Suite {
    pub fn join(collector: &Collector) -> Self {
        let queue = Arc::<Mutex<SuiteQueue>>::default();
        let process = Process::new(suite::PID, PROCESS_NAME);
        let thread = Thread::of(&process, ThreadId::Number(suite::PID), PROCESS_NAME);
        collector.add_unlisted_source(Box::new(SuiteSource {
            queue: queue.clone(),
            thread,
            sites: HashMap::default(),
        }));
        Self { queue, seen_pids: Mutex::default() }
    }

    pub fn add(&self, news: SuiteNews) {
        self.queue.lock().news.push(news);
    }

    /// Call it while a process that has sent events still runs.
    pub fn note_producer(&self, pid: u32) {
        if !self.seen_pids.lock().insert(pid) {
            return;
        }
        let is_of_test = |entry: &OsString| {
            TEST_VARIABLES.iter().any(|name| entry.as_encoded_bytes().starts_with(name.as_bytes()))
        };
        if process::environment(pid).is_some_and(|entries| entries.iter().any(is_of_test)) {
            let ancestors = process_family::ancestors(pid).collect();
            let launch = Launch { pid, ancestors, launching_tid: process::launching_thread(pid) };
            self.queue.lock().launches.push(launch);
        }
    }

    /// The pids of one command may be given to the next one's processes.
    pub fn begin_run(&self) {
        self.seen_pids.lock().clear();
    }
}

struct SuiteSource {
    queue: Arc<Mutex<SuiteQueue>>,
    thread: Arc<Thread>,
    /// By name, file and line.
    sites: HashMap<(&'static str, String, u32), SiteId>,
}

impl Source for SuiteSource {
    fn has_news(&self) -> bool {
        let queue = self.queue.lock();
        !queue.news.is_empty() || !queue.launches.is_empty()
    }

    fn drain(&mut self, sink: &mut Sink) -> bool {
        let SuiteQueue { news, launches } = mem::take(&mut *self.queue.lock());
        for news in &news {
            self.push_span(news, sink);
        }
        for Launch { pid, ancestors, launching_tid } in launches {
            let ancestors = suite::join_ids(&ancestors);
            let mut fields = vec![
                (suite::LAUNCHED_KEY, RecordedValue::Unsigned(pid.into())),
                (suite::ANCESTORS_KEY, RecordedValue::Str(&ancestors)),
            ];
            fields.extend(
                launching_tid
                    .map(|tid| (suite::STARTER_THREAD_KEY, RecordedValue::Unsigned(tid.into()))),
            );
            let (site, args) =
                (self.site(METADATA, suite::LAUNCH, ("", 0), sink), encode_fields(fields));
            sink.push(
                &StoredEvent::recorded(
                    site,
                    &self.thread,
                    clock::monotonic_ns(),
                    Body::INSTANT,
                    &args,
                ),
                sink.epoch(),
            );
        }
        false
    }
}

impl SuiteSource {
    fn push_span(&mut self, news: &SuiteNews, sink: &mut Sink) {
        let (name, place, mut fields) = match &news.subject {
            SuiteSubject::Test { title, file, line, status, retry } => (
                suite::TEST,
                (file.as_str(), *line),
                vec![
                    (suite::TEST, RecordedValue::Str(title)),
                    ("file", RecordedValue::Str(file)),
                    (suite::STATUS_KEY, RecordedValue::Str(status)),
                    ("retry", RecordedValue::Unsigned((*retry).into())),
                ],
            ),
            SuiteSubject::Request { method, url, port } => (
                suite::REQUEST,
                ("", 0),
                vec![
                    ("method", RecordedValue::Str(method)),
                    ("url", RecordedValue::Str(url)),
                    (page::CLIENT_PORT_KEY, RecordedValue::Unsigned((*port).into())),
                ],
            ),
        };
        let threads = suite::join_ids(&news.threads);
        fields.push((suite::PID_KEY, RecordedValue::Unsigned(news.pid.into())));
        fields.extend(
            (!threads.is_empty()).then_some((suite::THREADS_KEY, RecordedValue::Str(&threads))),
        );
        let span = SpanBody {
            id: Some(SpanId::next()),
            ..SpanBody::lasting(news.end_ns.saturating_sub(news.start_ns))
        };
        let (site, args) = (self.site(suite::CATEGORY, name, place, sink), encode_fields(fields));
        let event =
            StoredEvent::recorded(site, &self.thread, news.start_ns, Body::Span(span), &args);
        sink.push(&StoredEvent { track: Track::Async(None), ..event }, sink.epoch());
    }

    fn site(
        &mut self,
        category: &str,
        name: &'static str,
        place: (&str, u32),
        sink: &mut Sink,
    ) -> SiteId {
        let (file, line) = if self.sites.len() < MAX_SITES { place } else { ("", 0) };
        *self.sites.entry((name, file.into(), line)).or_insert_with(|| {
            sink.add_site(Site { file: file.into(), line, ..Site::named(category, name) });
            SiteId::from_index(sink.sites().len() - 1)
        })
    }
}
