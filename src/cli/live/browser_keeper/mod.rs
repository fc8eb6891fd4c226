//! Stands between a test and the browser that it launches, in order to have the trace before the browser ends.
//!
//! A browser gives its trace only when it is asked, and only while it runs. So the test's launcher is made to
//! start a *stand-in*, which is there to be killed. That starts a *keeper* in another process group, which runs
//! the real browser and passes the test's messages on. The keeper starts the trace before the first message,
//! and takes it before `Browser.close`, a signal or the stand-in's death is let through.
//!
//! Tracing from flags alone makes each close take five seconds, and loses the trace to a kill. Perfetto's system
//! backend misses most page loads, since a renderer joins it some hundreds of milliseconds late.

mod keeper;
mod pipe;
mod port;
mod screenshots;
mod session;
mod tracer;

use std::{
    ffi::{OsStr, OsString},
    fs,
    io::{self, Write},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, ExitStatus, Stdio},
    thread,
};

use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    iterator::Signals,
};

use super::{preloading, runtime_setup::ScriptFolder};

/// The first two names are in `src/preload/divert_browsers.rs` too.
pub(super) const STAND_IN_NAME: &str = "cdp-trace-browser";
const SOCKET_NAME: &str = "socket";
pub(super) const KEEPER_NAME: &str = "cdp-trace-keeper";
const LIBRARY_NAME: &str = "divert_browsers.so";
const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/divert_browsers.so"));

/// The files that have a command's browsers kept.
pub(super) struct Diversion(ScriptFolder);

impl Diversion {
    pub fn create() -> io::Result<Self> {
        let folder = ScriptFolder::for_programs()?;
        folder.add_file(LIBRARY_NAME, LIBRARY)?;
        folder.add_link_to_us(STAND_IN_NAME)?;
        Ok(Self(folder))
    }

    /// Where the keepers look for the recorder.
    pub fn socket(&self) -> PathBuf {
        self.0.path().join(SOCKET_NAME)
    }

    pub fn apply_to(&self, command: &mut Command) {
        preloading::add(command, &self.0.path().join(LIBRARY_NAME));
    }
}

/// `words` are the browser's path and its arguments. Its signals go down the keeper's stdin, as bytes.
pub(super) fn run_stand_in(own_path: &Path, words: &[OsString]) -> io::Result<ExitStatus> {
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGTERM])?;
    let mut keeper = Command::new(fs::canonicalize(own_path)?);
    keeper.arg0(own_path.with_file_name(KEEPER_NAME)).args(words);
    preloading::remove(&mut keeper, OsStr::new(LIBRARY_NAME));
    let mut keeper = keeper.stdin(Stdio::piped()).process_group(0).spawn()?;
    let mut link = keeper.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
    thread::Builder::new().spawn(move || {
        for signal in &mut signals {
            _ = link.write_all(&[signal as u8]);
        }
    })?;
    keeper.wait()
}

pub(super) fn run_keeper(own_path: &Path, words: &[OsString]) -> io::Result<ExitStatus> {
    keeper::run(&own_path.with_file_name(SOCKET_NAME), words)
}
