//! What can make `record` look up from its recording: signals, and the Enter key.

use std::{
    io,
    sync::mpsc::{self, Receiver},
    thread,
};

use signal_hook::{
    consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2},
    iterator::{SignalsInfo, exfiltrator::WithRawSiginfo},
};

pub(super) enum Interrupt {
    /// One from the terminal has reached the command by itself.
    Signal {
        number: i32,
        is_from_terminal: bool,
    },
    Child,
    Enter,
}

/// With a command, the input is the command's and is left alone.
pub(super) fn listen(has_command: bool) -> io::Result<Receiver<Interrupt>> {
    let (sender, interrupts) = mpsc::channel();
    let for_command = [SIGCHLD, SIGQUIT, SIGUSR1, SIGUSR2].into_iter().filter(|_| has_command);
    let mut signals = SignalsInfo::<WithRawSiginfo>::new(
        [SIGINT, SIGTERM, SIGHUP].into_iter().chain(for_command),
    )?;
    if !has_command {
        let sender = sender.clone();
        // The end of the input is not Enter: a job often has none at all.
        thread::Builder::new().spawn(move || {
            io::stdin().lines().next().map(|line| line.map(|_| sender.send(Interrupt::Enter)))
        })?;
    }
    thread::Builder::new().spawn(move || {
        signals.forever().try_for_each(|info| {
            let is_from_terminal = info.si_code == libc::SI_KERNEL && info.si_signo != SIGHUP;
            let signal = Interrupt::Signal { number: info.si_signo, is_from_terminal };
            sender.send(if info.si_signo == SIGCHLD { Interrupt::Child } else { signal })
        })
    })?;
    Ok(interrupts)
}
