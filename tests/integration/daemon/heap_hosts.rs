//! A program does under `--memory` what it does without.

use std::{fs, process::Output};

use rustix::process::Signal;

use super::{
    machine::{Need, Runtime, lacks},
    processes::{Process, World, printed},
};

const LAST_STEP: &str = "descriptors";

#[track_caller]
fn assert_unchanged(world: &World, command: &[&str]) {
    let plain = world.command(command[0], &command[1..]).output().unwrap();
    let sampled = world.run(&[&["record", "--memory", "-o", "t.fxt", "--"], command].concat());
    let outcome = |output: &Output| {
        let status =
            std::os::unix::process::ExitStatusExt::signal(&output.status).map(|it| 128 + it);
        (status.or(output.status.code()), String::from_utf8_lossy(&output.stdout).into_owned())
    };
    assert_eq!(outcome(&sampled), outcome(&plain), "{command:?}: {}", printed(&sampled));
    assert!(!plain.stdout.is_empty(), "{command:?}: {}", printed(&plain));
    // Our own lines come after the command's.
    let rest = sampled.stderr.strip_prefix(&plain.stderr[..]).map(String::from_utf8_lossy);
    assert!(
        rest.is_some_and(|rest| !rest.contains("Waiting for the debugger")),
        "{}",
        printed(&sampled)
    );
}

#[test]
fn forks_threads_libraries_handlers_and_coroutines_are_unharmed() {
    let world = World::new();
    assert_unchanged(&world, &[&world.compile("memory/awkward.c", &[])]);
    let summary = world.json(&["summary", "t.fxt", "--json"]);
    assert_eq!(summary["complete"], true);
    let functions = summary["functions"].as_array().unwrap();
    assert!(
        functions
            .iter()
            .any(|row| row["name"] == "allocate" && row["allocatedBytes"].as_u64() > Some(0))
    );
}

#[test]
fn a_program_goes_on_when_the_recorder_is_killed_or_frozen() {
    for signal in [Signal::KILL, Signal::STOP] {
        let world = World::new();
        // A shell in between takes whatever signal the command gets when its parent dies.
        let script =
            format!("exec 3<&0; {} wait <&3 & wait", world.compile("memory/awkward.c", &[]));
        let mut recorder =
            Process::start(&mut world.cli(&["record", "--memory", "--", "sh", "-c", &script]));
        assert_eq!(recorder.answer(), "ready");
        recorder.signal(signal);
        recorder.tell("go");
        let mut steps =
            std::iter::repeat_with(|| recorder.answer()).take_while(|step| !step.is_empty());
        assert!(steps.any(|step| step == LAST_STEP), "{signal:?}");
    }
}

#[test]
fn a_program_with_a_sanitizer_is_unharmed() {
    let world = World::new();
    assert_unchanged(
        &world,
        &[&world.compile("memory/requests.c", &["-fsanitize=address"]), "100"],
    );
}

#[test]
fn git_is_unharmed() {
    if lacks(Need::Program("git")) {
        return;
    }
    let world = World::new();
    let script = "rm -rf repo; git init -q repo && cd repo && seq 50000 >numbers && git add . && git write-tree \
                  && git -c user.name=a -c user.email=a@example.com commit -qm a && git gc -q && git grep -c 7";
    assert_unchanged(&world, &["sh", "-c", script]);
}

#[test]
fn python_is_unharmed_by_threads_forks_and_tracemalloc() {
    let world = World::new();
    let script = "
import concurrent.futures as futures, os, sys, tracemalloc, zlib
def work(n):
    return len(zlib.compress(repr([str(i) for i in range(n)]).encode()))
def deep(n):
    return deep(n - 1) if n else work(5000)
if os.fork() == 0:
    os._exit(work(10000) % 2)
print(os.wait()[1], deep(900))
with futures.ThreadPoolExecutor(4) as pool:
    print(sum(pool.map(work, range(0, 20000, 500))))
tracemalloc.start()
print(work(10000))
tracemalloc.stop()
print(work(10000))
sys.exit(5)
";
    fs::write(world.path("a.py"), script).unwrap();
    for python in [Runtime::Python.programs(), Runtime::FreeThreadedPython.programs()].concat() {
        assert_unchanged(&world, &[&python, "a.py"]);
    }
}

#[test]
fn node_is_unharmed_however_it_ends() {
    let world = World::new();
    for node in Runtime::Node.programs() {
        for ending in [
            "",
            "process.exit(3)",
            "process.kill(process.pid, 'SIGTERM'); setTimeout(() => {}, 60000)",
            "process.on('exit', () => { console.log(typeof gc); process.exitCode = 4; })",
            "new (require('worker_threads').Worker)('console.log(2)', {eval: true})",
            "console.log(require('child_process').execFileSync(process.execPath, ['-p', '2']) + '')",
        ] {
            let script =
                format!("console.log(Array.from({{length: 3e5}}, String).length); {ending}");
            assert_unchanged(&world, &[&node, "-e", &script]);
        }
    }
}
