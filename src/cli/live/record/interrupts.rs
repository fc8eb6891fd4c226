//! What can make `record` look up from its recording: signals, and the Enter key.

use std::{
    io, process,
    sync::mpsc::{self, Receiver},
    thread,
};

use rustix::{process::getpgrp, termios::tcgetpgrp};
use signal_hook::{
    consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2},
    iterator::Signals,
};

use crate::cli::{ignored_signals::ignores_hangup, status_of_signal};

pub(super) enum Interrupt {
    Signal(i32),
    Child,
    Enter,
}

/// With a command, the input is the command's and is left alone.
pub(super) fn listen(has_command: bool) -> io::Result<Receiver<Interrupt>> {
    let (sender, interrupts) = mpsc::channel();
    let for_command = if has_command { vec![SIGCHLD, SIGQUIT, SIGUSR1, SIGUSR2] } else { vec![] };
    let hangup = (!ignores_hangup()).then_some(SIGHUP);
    let mut signals = Signals::new([SIGINT, SIGTERM].into_iter().chain(hangup).chain(for_command))?;
    // Reading a terminal from the background would suspend the job.
    let is_in_background = tcgetpgrp(io::stdin()).is_ok_and(|group| group != getpgrp());
    if !has_command && !is_in_background {
        let sender = sender.clone();
        // The end of the input is not Enter: a job often has none at all.
        thread::Builder::new().spawn(move || {
            io::stdin().lines().next().map(|line| line.map(|_| sender.send(Interrupt::Enter)))
        })?;
    }
    thread::Builder::new().spawn(move || {
        signals.forever().enumerate().try_for_each(|(earlier, signal)| {
            // Once the recording is over this fails, and the signal is left to whatever came next.
            let sent = sender.send(if signal == SIGCHLD {
                Interrupt::Child
            } else {
                Interrupt::Signal(signal)
            });
            // The first asked the daemon to finish, and it may not be answering.
            if sent.is_ok() && !has_command && earlier > 0 {
                process::exit(status_of_signal(signal).into());
            }
            sent
        })
    })?;
    Ok(interrupts)
}
