//! A command gets each signal once, and we stop when we are told to.

use std::{fs, os::unix::process::CommandExt};

use rustix::process::{Pid, Signal, kill_process_group};

use super::{
    machine::{Need, lacks},
    processes::{PRODUCER, PYTHON, Process, World},
};
use crate::client::eventually;

/// Prints each SIGTERM and SIGUSR1 as it comes, and exits at a SIGUSR2.
const LISTENER: &str = r#"import signal
wanted = {signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", flush=True)
while (taken := signal.sigwait(wanted)) != signal.SIGUSR2:
    print(taken.name, flush=True)"#;

fn signal_group(process: &Process, signal: Signal) {
    kill_process_group(Pid::from_raw(process.pid().cast_signed()).unwrap(), signal).unwrap();
}

#[test]
fn a_signal_reaches_the_command_once_whether_it_was_sent_to_the_group_or_not() {
    if lacks(Need::Program(PYTHON)) {
        return;
    }
    let world = World::new();
    let mut record =
        Process::start(world.cli(&["record", "--", PYTHON, "-c", LISTENER]).process_group(0));
    assert_eq!(record.answer(), "ready");
    for is_for_group in [true, false, true] {
        if is_for_group {
            signal_group(&record, Signal::USR1);
        } else {
            record.signal(Signal::USR1);
        }
        assert_eq!(record.answer(), "SIGUSR1");
        // A second SIGUSR1 would come among these. The first of them can overtake it.
        for _ in 0..2 {
            record.signal(Signal::TERM);
            assert_eq!(record.answer(), "SIGTERM");
        }
    }
    record.signal(Signal::USR2);
    assert_eq!(record.answer(), "");
    assert!(record.wait().success());
}

#[test]
fn serve_does_not_repeat_a_signal_that_its_group_was_sent() {
    if lacks(Need::Program(PYTHON)) {
        return;
    }
    let world = World::new();
    let mut serve = world.cli(&["serve", "--port", "0", "--", PYTHON, "-c", LISTENER]);
    let mut serve = Process::start(serve.process_group(0));
    assert_eq!(serve.answer(), "ready");
    signal_group(&serve, Signal::TERM);
    assert_eq!(serve.answer(), "SIGTERM");
    serve.wait();
    signal_group(&serve, Signal::USR2);
    assert_eq!(serve.answer(), "");
}

#[test]
fn sigterm_ends_a_summary_and_a_conversion_with_143_and_leaves_no_partial_file() {
    let world = World::new();
    let mut record = world.cli(&["record", "--summary", "-o", "a.fxt", "--"]);
    let mut record = Process::start(record.arg(&*PRODUCER));
    record.tell("spans 1000000\nexit 0");
    eventually(|| world.path("a.fxt").exists());
    record.signal(Signal::TERM);
    assert_eq!(record.wait().code(), Some(143));

    let mut convert = Process::start(&mut world.cli(&["convert", "a.fxt", "-o", "b.json"]));
    eventually(|| fs::metadata(world.path("b.partial.json")).is_ok_and(|it| it.len() > 4096));
    convert.signal(Signal::TERM);
    assert_eq!(convert.wait().code(), Some(143));
    assert_eq!(world.files(""), ["a.fxt"]);
}
