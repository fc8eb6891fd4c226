//! Reads the named pipe to which our scripts in Node and Python write: Node's user timings, and
//! news of the spans that a process has not sent. Test runners write to it too.
//!
//! A pipe can be written at once and without an event loop, so it works even inside
//! `process.exit()`. Each write is of whole lines, and so short that the kernel does not mix it with
//! another process's. A line is a Trace Event, news of a test, the number of events that a process had to drop, or a
//! word with the pid that it is said of and perhaps a time. One that is too long for a write comes in
//! pieces: `+WRITER TEXT` for each, and then `=WRITER`.

use std::{
    env,
    io::{self, Write},
    path::{Path, PathBuf},
    process::{self, Command},
    sync::Arc,
    thread,
    time::Duration,
};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::watch;
use uuid::Uuid;

use super::{
    descendants::{Descendants, ScriptNews},
    json_feed::{JsonFeed, JsonOrders},
    suite,
};
use crate::{
    collector::Collector,
    import::Pids,
    os::{clock, pipe},
    probe::thread::mark_as_server_thread,
};

const TARGET_NAME: &str = "node";
const PATH_VARIABLE: &str = "CDP_TRACE_PIPE";
const WRITE_BYTES_VARIABLE: &str = "CDP_TRACE_PIPE_BYTES";
const NODE_LEAD_VARIABLE: &str = "CDP_TRACE_NODE_LEAD_NS";
/// So many characters fit in a piece of a line, on any system.
const PIECE_CHARS: usize = 110;
/// Each user timing is a write of its own, and they cost much less to read in batches.
const READ_INTERVAL: Duration = Duration::from_millis(5);

/// The pipe is read for as long as this process lives.
pub(crate) struct ScriptPipe {
    path: PathBuf,
    reader: Arc<Mutex<PipeReader>>,
}

impl ScriptPipe {
    /// Other users must not be able to list `folder`.
    pub fn listen(
        folder: &Path,
        collector: Collector,
        pids: Pids,
        descendants: Option<Arc<Descendants>>,
    ) -> io::Result<Self> {
        // A descendant may become another user. Nobody else can learn the name, which is random and
        // is only in the command's environment.
        let pipe = pipe::Reader::create(folder, &Uuid::new_v4().to_string())?;
        let path = pipe.path().into();
        let (orders, watched_orders) = watch::channel(JsonOrders::default());
        let reader = PipeReader {
            pipe,
            pieces: HashMap::default(),
            collector,
            pids,
            descendants,
            orders,
            feed: None,
        };
        let reader = Arc::new(Mutex::new(reader));
        let shared_reader = reader.clone();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        thread::Builder::new().name("cdp-trace-pipe".into()).spawn(move || {
            mark_as_server_thread();
            runtime.block_on(keep_reading(watched_orders, &shared_reader))
        })?;
        Ok(Self { path, reader })
    }

    /// Tells the command's scripts where to write, and how.
    pub fn apply_to(&self, command: &mut Command) {
        command
            .env(PATH_VARIABLE, &self.path)
            .env(WRITE_BYTES_VARIABLE, pipe::ATOMIC_BYTES.to_string());
        command.env(NODE_LEAD_VARIABLE, clock::node_lead_ns().to_string());
    }

    /// Returns once the sessions have all that has been written. A stop waits for that by itself,
    /// but only after the first line has been read.
    pub fn catch_up(&self) {
        self.reader.lock().read_available();
    }
}

/// Writes to the pipe of the recording that this process is under.
pub(crate) fn tell(lines: impl Iterator<Item = String>) -> io::Result<()> {
    let mut pipe = pipe::open_for_writing(env::var_os(PATH_VARIABLE).unwrap_or_default().as_ref())?;
    for line in lines {
        if line.len() < pipe::ATOMIC_BYTES {
            pipe.write_all(format!("{line}\n").as_bytes())?;
            continue;
        }
        let characters: Vec<_> = line.chars().collect();
        for piece in characters.chunks(PIECE_CHARS) {
            let piece: String = piece.iter().collect();
            pipe.write_all(format!("+{} {piece}\n", process::id()).as_bytes())?;
        }
        pipe.write_all(format!("={}\n", process::id()).as_bytes())?;
    }
    Ok(())
}

async fn keep_reading(
    mut orders: watch::Receiver<JsonOrders>,
    reader: &Mutex<PipeReader>,
) -> io::Result<()> {
    let pipe = reader.lock().pipe.watch()?;
    loop {
        tokio::select! {
            written = pipe.written() => written?,
            _ = orders.changed() => {}
        }
        let flush = orders.borrow_and_update().flush;
        let mut reader = reader.lock();
        reader.read_available();
        if let Some(feed) = &mut reader.feed {
            feed.note_flushed(flush);
        }
        drop(reader);
        thread::sleep(READ_INTERVAL);
    }
}

struct PipeReader {
    pipe: pipe::Reader,
    /// By their writers, the lines that have not ended.
    pieces: HashMap<String, String>,
    collector: Collector,
    pids: Pids,
    descendants: Option<Arc<Descendants>>,
    orders: watch::Sender<JsonOrders>,
    /// It joins with the first event or unreadable line, so that a command without Node has no such target.
    feed: Option<JsonFeed>,
}

impl PipeReader {
    fn read_lines(&mut self) -> Vec<String> {
        let mut lines = Vec::new();
        for line in String::from_utf8_lossy(&self.pipe.read_available()).lines() {
            if let Some((writer, piece)) =
                line.strip_prefix('+').and_then(|rest| rest.split_once(' '))
            {
                self.pieces.entry(writer.into()).or_default().push_str(piece);
            } else if let Some(writer) = line.strip_prefix('=') {
                lines.push(self.pieces.remove(writer).unwrap_or_default());
            } else {
                lines.push(line.into());
            }
        }
        lines
    }

    fn read_available(&mut self) {
        let lines = self.read_lines();
        let mut events = Vec::new();
        let mut lost_count = 0_u64;
        for line in lines.iter().map(String::as_str) {
            if let Some(json) = line.strip_prefix(suite::LINE_PREFIX) {
                match (serde_json::from_str(json), &self.descendants) {
                    (Ok(news), Some(descendants)) => descendants.suite.add(news),
                    (Ok(_), None) => {}
                    (Err(_), _) => lost_count += 1,
                }
                continue;
            }
            if line.starts_with('{') {
                events.push(line);
            }
            match (news_in(line), &self.descendants) {
                (Some((pid, news)), Some(descendants)) => descendants.note_news(pid, news),
                (None, _) if !line.starts_with('{') => {
                    lost_count = lost_count.saturating_add(line.parse().unwrap_or(1));
                }
                _ => {}
            }
        }
        if events.is_empty() && lost_count == 0 {
            return;
        }

        self.feed.take_if(|feed| feed.is_full());
        if self.feed.is_none() {
            let orders = Some(self.orders.clone());
            self.feed = JsonFeed::join(&self.collector, &self.pids, TARGET_NAME, orders).ok();
        }
        let array = format!("[{}]", events.join(",\n"));
        if self.feed.as_mut().is_none_or(|feed| feed.read(Box::new(array.as_bytes())).is_err()) {
            lost_count = lost_count.saturating_add(events.len() as u64);
        }
        if lost_count > 0 {
            self.collector.note_unreadable(Some(TARGET_NAME), lost_count);
        }
    }
}

/// What a line says of a process. The script begins each event with its pid.
fn news_in(line: &str) -> Option<(u32, ScriptNews)> {
    if let Some(members) = line.strip_prefix(r#"{"pid":"#) {
        return Some((members.split_once(',')?.0.parse().ok()?, ScriptNews::UserTiming));
    }
    let mut words = line.split(' ');
    let (word, pid) = (words.next()?, words.next()?);
    let news = match word {
        "request" => ScriptNews::BeganRequest(words.next()?.parse().ok()?),
        "answer" => ScriptNews::Answered(words.next()?.parse().ok()?),
        "working" => ScriptNews::Works,
        "resting" => ScriptNews::Rests(words.next()?.parse().ok()?),
        "sdk" => ScriptNews::HasSdk,
        "holding" => ScriptNews::HoldsSpans(true),
        "sent" => ScriptNews::HoldsSpans(false),
        "dropped" => ScriptNews::DroppedSpans,
        "exit" => ScriptNews::Exits,
        "unsent" => ScriptNews::ExitsWithUnsentSpans,
        _ => return None,
    };
    Some((pid.parse().ok()?, news))
}
