//! What can make `record` look up from its recording: signals, and the Enter key.

use std::{
    io,
    ops::ControlFlow,
    process,
    sync::mpsc::{self, Receiver},
    thread,
};

use crate::{
    cli::{status_of_signal, stop_signals::StopSignals},
    os::signals::{self, Signals},
};

/// For a recording without a command. Enter or a signal gives a message.
pub(super) fn listen_for_stop() -> io::Result<Receiver<()>> {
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

pub(super) enum Interrupt {
    /// The command is to get it too.
    Signal(i32),
    ChildEnded,
}

/// The input is the command's, and is left alone.
pub(super) fn listen_for_command() -> io::Result<Receiver<Interrupt>> {
    let (sender, interrupts) = mpsc::channel();
    let signals = Signals::listen(
        &[&signals::stops(), signals::FOR_COMMAND, signals::CHILD_ENDED.as_slice()].concat(),
    )?;
    thread::Builder::new().spawn(move || {
        for signal in signals {
            let is_of_child = Some(signal) == signals::CHILD_ENDED;
            if sender
                .send(if is_of_child { Interrupt::ChildEnded } else { Interrupt::Signal(signal) })
                .is_err()
            {
                return;
            }
        }
    })?;
    Ok(interrupts)
}
