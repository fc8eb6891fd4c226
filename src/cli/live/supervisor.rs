//! Waits for the command of `record`, `compare --run` or `serve`, and sees that it gets each signal once.

use std::{
    io,
    path::Path,
    process::{Child, Command, ExitStatus},
    sync::mpsc::{self, Receiver, Sender},
    thread,
    time::Duration,
};

use crate::os::{
    child,
    signals::{self, Signals},
    witness::Witness,
};

/// How often a recording is looked at, and a command where no signal tells of its end.
pub(super) const TICK: Duration = Duration::from_millis(100);

/// What to call a command's process, which the kernel may not have renamed yet.
pub(super) fn program_name(command: &Command) -> String {
    let name = Path::new(command.get_program()).file_name().unwrap_or_default().to_string_lossy();
    name.strip_suffix(std::env::consts::EXE_SUFFIX).unwrap_or(&name).into()
}

enum Interrupt {
    /// The command is to get it too.
    Signal(i32),
    /// The command is to end, unless this signal of ours has told it so already.
    Terminate(Option<i32>),
    ChildEnded,
}

/// All that concerns a command arrives in one queue, and the thread that reaps the command is the only
/// one that signals it. So no signal can go to a pid that has been used again.
pub(super) struct Supervisor {
    interrupts: Receiver<Interrupt>,
    witness: Witness,
}

/// Has a supervisor end its command, from another thread.
pub(super) struct Terminator(Sender<Interrupt>);

pub(super) struct CommandExit {
    pub status: ExitStatus,
    /// This process was sent a signal, which the command got too.
    pub was_interrupted: bool,
}

impl Supervisor {
    /// From now on the signals in `passed_on` are kept for the command.
    pub fn start(passed_on: &[i32]) -> io::Result<(Self, Terminator)> {
        let (sender, interrupts) = mpsc::channel();
        let terminator = Terminator(sender.clone());
        let signals = Signals::listen(&[passed_on, signals::CHILD_ENDED.as_slice()].concat())?;
        thread::Builder::new().spawn(move || {
            for signal in signals {
                let is_of_child = Some(signal) == signals::CHILD_ENDED;
                let interrupt =
                    if is_of_child { Interrupt::ChildEnded } else { Interrupt::Signal(signal) };
                if sender.send(interrupt).is_err() {
                    return;
                }
            }
        })?;
        Ok((Self { interrupts, witness: Witness::start() }, terminator))
    }

    /// `reap` gives the command's status if it has ended, without waiting. `tick` is called while nothing happens.
    pub fn wait(
        &mut self,
        command: &mut Child,
        mut reap: impl FnMut(&mut Child) -> io::Result<Option<ExitStatus>>,
        mut tick: impl FnMut(),
    ) -> io::Result<CommandExit> {
        let (pid, mut was_interrupted) = (command.id(), false);
        loop {
            if let Some(status) = reap(command)? {
                return Ok(CommandExit { status, was_interrupted });
            }
            match self.interrupts.recv_timeout(TICK) {
                Ok(Interrupt::Signal(signal)) => {
                    was_interrupted = true;
                    self.pass_on(signal, pid);
                }
                Ok(Interrupt::Terminate(ours)) => {
                    if !ours.is_some_and(|signal| self.witness.has_reached(pid, signal)) {
                        child::send(pid, signals::TERMINATE);
                    }
                }
                Ok(Interrupt::ChildEnded) => {}
                Err(_) => tick(),
            }
        }
    }

    fn pass_on(&mut self, signal: i32, pid: u32) {
        let has_reached_command = self.witness.has_reached(pid, signal);
        // If it came again meanwhile, it was sent both to us and to the group.
        let meanwhile = self.interrupts.try_iter().filter_map(|interrupt| match interrupt {
            Interrupt::Signal(other) if other != signal => Some(other),
            _ => None,
        });
        let others: Vec<_> = meanwhile.collect();
        if !has_reached_command {
            child::send(pid, signal);
        }
        for other in others {
            self.pass_on(other, pid);
        }
    }
}

impl Terminator {
    /// `our_signal` is the one that is stopping this process, if one is.
    pub fn terminate(self, our_signal: Option<i32>) {
        _ = self.0.send(Interrupt::Terminate(our_signal));
    }
}
