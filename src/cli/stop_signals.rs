//! The signals that ask this process to stop.

use std::{
    fs, io,
    ops::ControlFlow,
    path::PathBuf,
    process, thread,
    time::{Duration, Instant},
};

use crate::os::signals::{self, Handle, Signals};

/// A signal that comes again so soon is the same one: npm, `timeout` and the like pass on what our group was sent too.
const ECHO_TIME: Duration = Duration::from_millis(200);

/// The signals that come from now on wait in this.
pub(super) struct StopSignals(Signals);

/// Once it is dropped, the signals are left to whoever listens next.
pub(super) struct ExitAtOnce(Handle);

impl StopSignals {
    pub fn hold() -> io::Result<Self> {
        Signals::listen(&signals::stops()).map(Self)
    }

    /// A thread gives each signal to `take`, until that breaks off.
    pub fn forward(
        self,
        mut take: impl FnMut(i32) -> ControlFlow<()> + Send + 'static,
    ) -> io::Result<()> {
        let forward = move || {
            let mut latest: Option<(i32, Instant)> = None;
            for signal in self.0 {
                if latest
                    .is_some_and(|(earlier, time)| earlier == signal && time.elapsed() < ECHO_TIME)
                {
                    continue;
                }
                latest = Some((signal, Instant::now()));
                if take(signal).is_break() {
                    return;
                }
            }
        };
        thread::Builder::new().spawn(forward).map(drop)
    }

    /// A signal then ends the process as if it had no handler, but without leaving a partial file.
    pub fn exit_at_once(self, file_to_remove: Option<PathBuf>) -> io::Result<ExitAtOnce> {
        let guard = ExitAtOnce(self.0.handle());
        self.forward(move |signal| {
            _ = file_to_remove.as_ref().map(fs::remove_file);
            process::exit(super::status_of_signal(signal).into())
        })?;
        Ok(guard)
    }
}

impl Drop for ExitAtOnce {
    fn drop(&mut self) {
        self.0.close();
    }
}
