//! What some tests need of the machine.
//!
//! This is the only way to skip a test. It asks the machine, never the product, so that a broken
//! feature fails its tests and cannot pass for a missing one.

use std::{
    env,
    io::{self, Write},
    os::unix::process::CommandExt,
    path::Path,
    process::Command,
    thread,
};

use procfs::KernelVersion;

use super::processes::{NOBODY, PRODUCER, PYTHON, Process, World};

#[derive(Clone, Copy, Debug)]
pub enum Need<'a> {
    Root,
    /// The build uses `src/os/linux/`, which one with `CDP_TRACE_PORTABLE=1` does not.
    LinuxBackEnd,
    Sampling,
    SamplingWithoutPrivilege,
    PidNamespaces,
    /// A program in a temporary folder can be setuid.
    Setuid,
    /// The kernel tells how another process ended, even once that has been reaped.
    ExitStatuses,
    /// A program besides Rust's and the C compiler's. `tests/run` installs them all, and under it
    /// one that is missing fails the test.
    Program(&'a str),
    /// The kernel can run this program.
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    Running(&'a Path),
}

/// If it does, this says on stderr that the test was skipped.
pub fn lacks(need: Need) -> bool {
    let is_root = rustix::process::geteuid().is_root();
    let is_met = match need {
        Need::Root => is_root,
        Need::LinuxBackEnd => cfg!(linux_back_end),
        Need::Sampling => cfg!(sampler) && can_sample(None),
        Need::SamplingWithoutPrivilege => cfg!(sampler) && can_sample(is_root.then_some(NOBODY)),
        Need::ExitStatuses => KernelVersion::current().unwrap() >= KernelVersion::new(6, 15, 0),
        Need::Program(program) => {
            let is_installed = is_installed(program);
            let is_required = env::var_os("TEST_REQUIRE_PROGRAMS").is_some();
            assert!(is_installed || !is_required, "{program} is not installed");
            is_installed
        }
        Need::Running(program) => {
            Command::new(program).status().is_ok_and(|status| status.success())
        }
        Need::Setuid => {
            let mount = rustix::fs::statvfs(std::env::temp_dir()).unwrap();
            !mount.f_flag.contains(rustix::fs::StatVfsMountFlags::NOSUID)
                && !rustix::thread::no_new_privs().unwrap()
        }
        Need::PidNamespaces => {
            let tried = Command::new("unshare").args(["-pf", "--mount-proc", "true"]).output();
            cfg!(linux_back_end) && tried.is_ok_and(|output| output.status.success())
        }
    };
    if !is_met {
        let test = thread::current();
        // The harness would swallow `eprintln!`.
        _ = writeln!(io::stderr(), "SKIPPED {}: it needs {need:?}", test.name().unwrap());
    }
    !is_met
}

/// The versions of a runtime that are tested.
#[derive(Clone, Copy)]
pub enum Runtime {
    Go,
    Java,
    Node,
    /// The first is the system's, which any user can run.
    Python,
    FreeThreadedPython,
}

impl Runtime {
    /// Those that `tests/run` lists, or else the system's. A missing one is reported as by [`lacks`].
    pub fn programs(self) -> Vec<String> {
        let (variable, default) = match self {
            Self::Go => ("TEST_GOS", "go"),
            Self::Java => ("TEST_JAVAS", "java"),
            Self::Node => ("TEST_NODES", "node"),
            Self::Python => ("TEST_PYTHONS", PYTHON),
            Self::FreeThreadedPython => ("TEST_PYTHON_FREE_THREADED", "python3.14t"),
        };
        let list = env::var(variable).unwrap_or(default.into());
        let programs = list.split_terminator(':').filter(|program| !lacks(Need::Program(program)));
        programs.map(String::from).collect()
    }
}

fn is_installed(program: &str) -> bool {
    let search =
        Command::new("sh").args(["-c", r#"test -x "$(command -v "$0")""#, program]).status();
    search.unwrap().success()
}

fn can_sample(uid: Option<u32>) -> bool {
    let world = World::new();
    let mut command = world.command(&*PRODUCER, &[]);
    if let Some(uid) = uid {
        world.open_to_everyone();
        command = world.command(world.copy(&*PRODUCER), &[]);
        command.uid(uid);
    }
    let mut program = Process::start_producer(&mut command);
    program.ask("can-sample?").parse().unwrap()
}
