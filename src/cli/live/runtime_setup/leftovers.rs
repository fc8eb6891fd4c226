//! Removes the files that Node and the JVM write only because of our flags.
//!
//! Any descendant of the command may be one of them, and may be gone within moments. So `/tmp` is
//! watched, and a process is looked at as soon as it makes its first file there.

use std::{
    collections::BTreeMap,
    fs, io,
    mem::MaybeUninit,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    process,
    sync::{Arc, Weak},
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

use super::variables::{JAVA_MAP_FLAG, MARK_VARIABLE, NODE_MAP_FLAG};
use crate::os;

/// A recording may still need the map of a process that has ended.
const GRACE: Duration = Duration::from_secs(60);

/// By pid.
type Runtimes = Mutex<BTreeMap<u32, Runtime>>;

pub(super) struct Leftovers(Arc<Runtimes>);

struct Runtime {
    /// Node also begins a log in its working directory, for each of its threads.
    log_folder: Option<PathBuf>,
    last_seen: Instant,
}

impl Leftovers {
    pub fn watch() -> io::Result<Self> {
        let watcher = inotify::init(CreateFlags::CLOEXEC)?;
        inotify::add_watch(&watcher, "/tmp", WatchFlags::CREATE)?;
        let runtimes = Arc::default();
        let shared = Arc::downgrade(&runtimes);
        thread::Builder::new()
            .name("cdp-trace-tmp".into())
            .spawn(move || follow(&watcher, &shared))?;
        Ok(Self(runtimes))
    }
}

impl Drop for Leftovers {
    fn drop(&mut self) {
        for (&pid, runtime) in self.0.lock().iter() {
            runtime.remove_files(pid);
        }
    }
}

fn follow(watcher: &OwnedFd, runtimes: &Weak<Runtimes>) {
    let mut buffer = [MaybeUninit::uninit(); 4096];
    let mut events = inotify::Reader::new(watcher, &mut buffer);
    while let Ok(event) = events.next() {
        let Some(runtimes) = runtimes.upgrade() else { return };
        let mut runtimes = runtimes.lock();
        let name = event.file_name().map(|name| name.to_string_lossy()).unwrap_or_default();
        if let Some((pid, runtime)) = Runtime::that_made(&name) {
            runtime.remove_logs(pid);
            runtimes.insert(pid, runtime);
            runtimes.retain(|&pid, runtime| runtime.keep_or_remove(pid));
        }
    }
}

impl Runtime {
    /// Node makes its map when it starts, and the JVM its socket.
    fn that_made(file_name: &str) -> Option<(u32, Self)> {
        let pid_between =
            |prefix, suffix| file_name.strip_prefix(prefix)?.strip_suffix(suffix)?.parse().ok();
        let last_seen = Instant::now();
        if let Some(pid) = pid_between(".java_pid", ".tmp") {
            return has_flag_from_us(pid, JAVA_MAP_FLAG)
                .then_some((pid, Self { log_folder: None, last_seen }));
        }
        let pid = pid_between("perf-", ".map")?;
        let program = fs::read_link(format!("/proc/{pid}/exe")).ok()?;
        let is_node = program.file_name()?.as_encoded_bytes().starts_with(b"node");
        let log_folder = fs::read_link(format!("/proc/{pid}/cwd")).ok();
        (is_node && has_flag_from_us(pid, NODE_MAP_FLAG))
            .then_some((pid, Self { log_folder, last_seen }))
    }

    /// Returns whether its files are still there.
    fn keep_or_remove(&mut self, pid: u32) -> bool {
        if Path::new(&format!("/proc/{pid}")).exists() {
            self.last_seen = Instant::now();
        }
        let is_kept = self.last_seen.elapsed() < GRACE;
        if !is_kept {
            self.remove_files(pid);
        }
        is_kept
    }

    fn remove_files(&self, pid: u32) {
        _ = fs::remove_file(format!("/tmp/perf-{pid}.map"));
        self.remove_logs(pid);
    }

    fn remove_logs(&self, pid: u32) {
        let suffix = format!("-{pid}-v8.log");
        for entry in self.log_folder.iter().flat_map(fs::read_dir).flatten().flatten() {
            let name = entry.file_name();
            if name
                .to_str()
                .is_some_and(|name| name.starts_with("isolate-") && name.ends_with(&suffix))
            {
                _ = fs::remove_file(entry.path());
            }
        }
    }
}

/// Whether the process is one of the command's, and its user has asked for no map or log of their own.
fn has_flag_from_us(pid: u32, flag: &str) -> bool {
    let environment = os::process::environment(pid).unwrap_or_default();
    let mut settings = os::process::arguments(pid);
    settings.extend(environment.iter().map(|entry| entry.to_string_lossy().into_owned()));
    let is_marked = settings.contains(&format!("{MARK_VARIABLE}={}", process::id()));
    let wants_log = settings.iter().any(|word| word == "--prof");
    let flag_count: usize = settings.iter().map(|setting| setting.matches(flag).count()).sum();
    is_marked && flag_count == 1 && !wants_log
}
