//! What some tests need of the machine.
//!
//! This is the only way to skip a test. It asks the machine, never the product, so that a broken
//! feature fails its tests and cannot pass for a missing one.

use std::{
    io::{self, Write},
    os::unix::process::CommandExt,
    path::Path,
    process::Command,
    thread,
};

use procfs::KernelVersion;

use super::processes::{NOBODY, PRODUCER, Process, World};

#[derive(Clone, Copy, Debug)]
pub enum Need<'a> {
    Root,
    Sampling,
    SamplingWithoutPrivilege,
    PidNamespaces,
    /// The kernel tells how another process ended, even once that has been reaped.
    ExitStatuses,
    /// The kernel can run this program.
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    Running(&'a Path),
}

/// If it does, this says on stderr that the test was skipped.
pub fn lacks(need: Need) -> bool {
    let is_root = rustix::process::geteuid().is_root();
    let is_met = match need {
        Need::Root => is_root,
        Need::Sampling => can_sample(None),
        Need::SamplingWithoutPrivilege => can_sample(is_root.then_some(NOBODY)),
        Need::ExitStatuses => KernelVersion::current().unwrap() >= KernelVersion::new(6, 15, 0),
        Need::Running(program) => {
            Command::new(program).status().is_ok_and(|status| status.success())
        }
        Need::PidNamespaces => {
            let tried = Command::new("unshare").args(["-pf", "--mount-proc", "true"]).output();
            tried.is_ok_and(|output| output.status.success())
        }
    };
    if !is_met {
        let test = thread::current();
        // The harness would swallow `eprintln!`.
        _ = writeln!(io::stderr(), "SKIPPED {}: it needs {need:?}", test.name().unwrap());
    }
    !is_met
}

fn can_sample(uid: Option<u32>) -> bool {
    let world = World::new();
    let mut command = world.command(&*PRODUCER, &[]);
    if let Some(uid) = uid {
        world.open_to_everyone();
        command = world.command(world.copy(&*PRODUCER), &[]);
        command.uid(uid);
    }
    let mut program = Process::start(&mut command);
    assert_eq!(program.answer(), "done");
    program.ask("can-sample?").parse().unwrap()
}
