//! Stands between a test and the browser that it launches, in order to have the trace before the browser ends.
//!
//! A browser gives its trace only when it is asked, and only while it runs. So the test's driver is made to
//! start a *stand-in*, which is there to be killed. That starts a *keeper* in another process group, which runs
//! the real browser and passes the test's messages on. The keeper starts the trace before the first message,
//! and takes it before `Browser.close`, a signal or the stand-in's death is let through. On Windows a
//! driver kills a whole tree of processes, so there the stand-in is the keeper.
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
    io::{self, Write},
    path::{Path, PathBuf},
    process::{Command, ExitStatus, Stdio},
    thread,
};

use self::keeper::StandIn;
use super::{
    preloading,
    runtime_setup::{ScriptFolder, require_in_node},
};
use crate::os::{
    browser, libraries,
    signals::{self, Signals},
};

/// The first name is also in the library and the script that divert browsers, and the second in the library.
pub(super) const STAND_IN_NAME: &str = "cdp-trace-browser";
const SOCKET_NAME: &str = "socket";
pub(super) const KEEPER_NAME: &str = "cdp-trace-keeper";
const LIBRARY_NAME: &str = "divert_browsers.so";
const SCRIPT_NAME: &str = "divert_browsers.cjs";

/// The files that have a command's browsers kept.
pub(super) struct Diversion(ScriptFolder);

impl Diversion {
    pub fn create() -> io::Result<Self> {
        let folder = ScriptFolder::for_programs()?;
        match libraries::DIVERT_BROWSERS {
            Some(library) => folder.add_file(LIBRARY_NAME, library)?,
            None => folder.add_file(SCRIPT_NAME, include_str!("divert_browsers.cjs"))?,
        };
        folder.add_link_to_us(STAND_IN_NAME)?;
        Ok(Self(folder))
    }

    /// Where the keepers look for the recorder.
    pub fn socket(&self) -> PathBuf {
        self.0.path().join(SOCKET_NAME)
    }

    pub fn apply_to(&self, command: &mut Command) {
        match libraries::DIVERT_BROWSERS {
            Some(_) => preloading::add(command, &self.0.path().join(LIBRARY_NAME)),
            None => require_in_node(command, &self.0.path().join(SCRIPT_NAME)),
        }
    }
}

/// `words` are the browser's path and its arguments. Its signals go down the keeper's stdin, as bytes.
pub(super) fn run_stand_in(own_path: &Path, words: &[OsString]) -> io::Result<ExitStatus> {
    let Some(mut keeper) = browser::keeper(own_path, KEEPER_NAME)? else {
        return keeper::run(&own_path.with_file_name(SOCKET_NAME), words, StandIn::ThisProcess);
    };
    let signals = Signals::listen(&signals::stops())?;
    preloading::remove(&mut keeper, OsStr::new(LIBRARY_NAME));
    let mut keeper = keeper.args(words).stdin(Stdio::piped()).spawn()?;
    let mut link = keeper.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
    thread::Builder::new().spawn(move || {
        for signal in signals {
            _ = link.write_all(&[signal as u8]);
        }
    })?;
    keeper.wait()
}

pub(super) fn run_keeper(own_path: &Path, words: &[OsString]) -> io::Result<ExitStatus> {
    keeper::run(&own_path.with_file_name(SOCKET_NAME), words, StandIn::Parent)
}
