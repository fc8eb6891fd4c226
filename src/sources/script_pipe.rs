//! Reads the named pipe to which our scripts in Node and Python write: Node's marks and measures, and
//! news of the spans that a process has not sent. Test runners write to it too.
//!
//! A pipe can be written at once and without an event loop, so it works even inside
//! `process.exit()`. Each write is of whole lines, and so short that the kernel does not mix it with
//! another process's. A line is a Trace Event, news of a test, the number of events that a process had to drop, or a
//! word with the pid that it is said of and perhaps a time.

use std::{
    fs::{self, File, Permissions},
    io::{self, Read},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use rustix::fs::{CWD, FileType, Mode, OFlags};
use tokio::{net::unix::pipe::Receiver, sync::watch};
use uuid::Uuid;

use super::{
    descendants::{Descendants, ScriptNews},
    script::{JsonFeed, Orders},
    suite,
};
use crate::{collector::Collector, import::Pids, probe::thread::mark_as_server_thread};

const TARGET_NAME: &str = "node";
/// This is the most that a user may ask for by default. It lets a burst in without any wait.
const PIPE_BYTES: usize = 1 << 20;
/// Each measure is a write of its own, and they cost much less to read in batches.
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
        let path = folder.join(Uuid::new_v4().to_string());
        rustix::fs::mknodat(CWD, &path, FileType::Fifo, Mode::RUSR | Mode::WUSR, 0)?;
        fs::set_permissions(&path, Permissions::from_mode(0o622))?;
        // With a writer of our own, the pipe does not end each time that a program closes it.
        let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let pipe = File::from(rustix::fs::open(&path, flags, Mode::empty())?);
        _ = rustix::pipe::fcntl_setpipe_size(&pipe, PIPE_BYTES);

        let watched_pipe = pipe.try_clone()?;
        let (orders, watched_orders) = watch::channel(Orders::default());
        let reader = PipeReader {
            pipe,
            buffer: vec![0; PIPE_BYTES],
            collector,
            pids,
            descendants,
            orders,
            feed: None,
        };
        let reader = Arc::new(Mutex::new(reader));
        let shared_reader = reader.clone();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        thread::Builder::new().name("cdp-trace-pipe".into()).spawn(move || {
            mark_as_server_thread();
            runtime.block_on(keep_reading(watched_pipe, watched_orders, &shared_reader))
        })?;
        Ok(Self { path, reader })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns once the sessions have all that has been written. A stop waits for that by itself,
    /// but only after the first line has been read.
    pub fn catch_up(&self) {
        self.reader.lock().read_available();
    }
}

async fn keep_reading(
    pipe: File,
    mut orders: watch::Receiver<Orders>,
    reader: &Mutex<PipeReader>,
) -> io::Result<()> {
    let pipe = Receiver::from_file(pipe)?;
    loop {
        tokio::select! {
            readable = pipe.readable() => readable?,
            _ = orders.changed() => {}
        }
        // Tokio must forget that the pipe was readable, since it is read through another handle.
        _ = pipe.try_io(|| Err::<(), _>(io::ErrorKind::WouldBlock.into()));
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
    pipe: File,
    buffer: Vec<u8>,
    collector: Collector,
    pids: Pids,
    descendants: Option<Arc<Descendants>>,
    orders: watch::Sender<Orders>,
    /// It joins with the first line, so that a command without Node has no such target.
    feed: Option<JsonFeed>,
}

impl PipeReader {
    /// One read takes all that the pipe holds, so it ends with a whole line.
    fn read_available(&mut self) {
        let Ok(len @ 1..) = self.pipe.read(&mut self.buffer) else { return };
        let text = String::from_utf8_lossy(&self.buffer[..len]);
        let mut events = Vec::new();
        let mut lost_count = 0_u64;
        for line in text.lines() {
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
        return Some((members.split_once(',')?.0.parse().ok()?, ScriptNews::Measured));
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
