//! How the user ends a recording that has no command.

use std::{
    io,
    ops::ControlFlow,
    process,
    sync::mpsc::{self, Receiver},
    thread,
};

use crate::{
    cli::{status_of_signal, stop_signals::StopSignals},
    os::signals,
};

/// Enter or a signal gives a message.
pub(super) fn listen() -> io::Result<Receiver<()>> {
    let (sender, stops) = mpsc::channel();
    let signals = StopSignals::hold()?;
    if signals::may_read_input() {
        let sender = sender.clone();
        // The end of the input is not Enter: a job often has none at all.
        thread::Builder::new()
            .spawn(move || io::stdin().lines().next().map(|line| line.map(|_| sender.send(()))))?;
    }
    let mut has_asked = false;
    signals.forward(move |signal| {
        // Once the recording is over, the signal is left to whatever came next.
        if sender.send(()).is_err() {
            return ControlFlow::Break(());
        }
        // The first asked the daemon to finish, and it may not be answering.
        if has_asked {
            process::exit(status_of_signal(signal).into());
        }
        has_asked = true;
        ControlFlow::Continue(())
    })?;
    Ok(stops)
}
