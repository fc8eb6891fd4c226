//! Ends the process at a signal, as if it had no handler, but without leaving a partial file.

use std::{io, path::PathBuf};

#[cfg(unix)]
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    iterator::{Handle, Signals},
};

#[cfg(unix)]
use super::ignored_signals::ignores_hangup;

/// The signals that come from now on wait in this.
pub(super) struct StopSignals(#[cfg(unix)] Signals);

/// Once it is dropped, the signals are left to whoever listens next.
pub(super) struct ExitAtOnce(#[cfg(unix)] Handle);

#[cfg(unix)]
impl StopSignals {
    pub fn hold() -> io::Result<Self> {
        let hangup = (!ignores_hangup()).then_some(SIGHUP);
        Signals::new([SIGINT, SIGTERM].into_iter().chain(hangup)).map(Self)
    }

    pub fn exit_at_once(mut self, file_to_remove: Option<PathBuf>) -> io::Result<ExitAtOnce> {
        let guard = ExitAtOnce(self.0.handle());
        std::thread::Builder::new().spawn(move || {
            if let Some(signal) = self.0.forever().next() {
                _ = file_to_remove.map(std::fs::remove_file);
                std::process::exit(super::status_of_signal(signal).into());
            }
        })?;
        Ok(guard)
    }
}

#[cfg(unix)]
impl Drop for ExitAtOnce {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// Elsewhere the system ends the process, and a partial file stays.
#[cfg(not(unix))]
impl StopSignals {
    pub fn hold() -> io::Result<Self> {
        Ok(Self())
    }

    pub fn exit_at_once(self, _: Option<PathBuf>) -> io::Result<ExitAtOnce> {
        Ok(ExitAtOnce())
    }
}
