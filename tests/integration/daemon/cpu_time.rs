//! The running samples add up to the CPU time that the kernel counts, with and without privilege.

use std::{fs, process::Command};

use procfs::{CurrentSI, KernelStats};
use serde_json::{Value, json};

use super::{
    languages::{Profile, run_shell, world_with_source},
    machine::{Need, lacks},
    processes::{CLI, PYTHON, Process, World, example, printed},
    sampling::HOT,
    waits::{recorder, sampling_users},
};
use crate::{
    files::cases::fixture,
    samples::{Sample, UNSAMPLED, samples},
    trace::Trace,
};

fn world_with_compiled(source: &str) -> World {
    let world = World::new();
    world.copy(fixture("cpu_time").join(source));
    run_shell(&world, &format!("cc -O2 -pthread {source}"));
    world
}

/// One run of a shell's command line.
struct Run {
    profile: Profile,
    /// What the command line wrote to its standard output.
    output: String,
    /// By `getrusage`, which the shell's `times` calls.
    counted_ns: u64,
}

impl Run {
    /// A hypervisor that stalls a CPU spoils the kernel's own counts, and can make its rings overflow.
    /// Such a run is made again, and the last attempt stands however it went.
    fn undisturbed(recorder: impl Fn() -> Command, world: &World, command_line: &str) -> Self {
        const ATTEMPTS: usize = 4;
        for _ in 1..ATTEMPTS {
            let stolen_before_ns = stolen_ns();
            let run = Self::by(recorder(), world, command_line);
            let was_stalled = stolen_ns() - stolen_before_ns > run.counted_ns / 25;
            if !was_stalled && run.profile.summary["complete"] == true {
                return run;
            }
        }
        Self::by(recorder(), world, command_line)
    }

    fn by(record: Command, world: &World, command_line: &str) -> Self {
        run_shell(world, "rm -f a.json output times");
        let script = format!("{{ {command_line}; }} >output && LC_ALL=C times >times");
        let profile = Profile::by(record, world, &["bash", "-c", &script]);
        let [output, times] =
            ["output", "times"].map(|name| fs::read_to_string(world.path(name)).unwrap());
        let seconds = times.split_whitespace().map(|time| {
            let (minutes, seconds) = time.trim_end_matches('s').split_once('m').unwrap();
            60.0 * minutes.parse::<f64>().unwrap() + seconds.parse::<f64>().unwrap()
        });
        Self { profile, output, counted_ns: (seconds.sum::<f64>() * 1e9) as u64 }
    }

    /// Each is checked against `getrusage`.
    #[track_caller]
    fn as_each_user(world: &World, flags: &[&str], command_line: &str) -> Vec<Self> {
        let mut runs = Vec::new();
        for user in sampling_users(world) {
            let recorder = || {
                let mut record = recorder(world, user);
                record.args(flags);
                record
            };
            let run = Self::undisturbed(recorder, world, command_line);
            let running = run.profile.samples.iter().filter(|sample| !sample.is_waiting);
            let total_ns = running.map(|sample| sample.weight_ns).sum();
            assert_near(total_ns, run.counted_ns, 5, command_line);
            assert_eq!(run.profile.summary["complete"], true, "{command_line}");
            runs.push(run);
        }
        runs
    }

    /// The unsampled time up to a function's last sample. A virtual machine may stall a thread for a
    /// tenth of a second, and charge it for that. Such time is put where the thread was last switched in.
    fn stalled_ns(&self, function: &str) -> u64 {
        let samples = &self.profile.samples;
        let last = samples.iter().rposition(|sample| sample.names().contains(&function)).unwrap();
        let unsampled = samples[..last].iter().filter(|sample| sample.names() == [UNSAMPLED]);
        unsampled.map(|sample| sample.weight_ns).sum()
    }

    fn self_ns(&self, function: &str) -> u64 {
        let rows = self.profile.summary["functions"].as_array().unwrap();
        let row = rows.iter().find(|row| row["name"] == function);
        row.map_or(0, |row| row["selfNs"].as_u64().unwrap())
    }
}

/// How long the hypervisor has kept this machine's CPUs from running.
fn stolen_ns() -> u64 {
    KernelStats::current().unwrap().total.steal_ms().unwrap_or(0) * 1_000_000
}

#[track_caller]
fn assert_near(found_ns: u64, true_ns: u64, percent: u64, what: &str) {
    assert!(
        found_ns.abs_diff(true_ns) <= true_ns * percent / 100,
        "{what}: {found_ns} ns, but truly {true_ns}"
    );
}

#[test]
fn time_in_system_calls_is_counted_and_is_given_to_no_function_of_the_program() {
    if lacks(Need::Sampling) {
        return;
    }
    let world = world_with_compiled("system_calls.c");
    for run in Run::as_each_user(&world, &[], "./a.out 600") {
        let computing_ns: u64 = run.output.trim().parse().unwrap();
        let least_ns = run.self_ns("compute");
        let greatest_ns = least_ns + run.stalled_ns("compute");
        assert_near(computing_ns.clamp(least_ns, greatest_ns), computing_ns, 20, "compute");
        let in_kernel_ns = run.self_ns("(kernel)") + run.self_ns(UNSAMPLED);
        assert_near(in_kernel_ns, run.counted_ns - least_ns, 10, "the kernel");
    }
}

#[test]
fn threads_that_live_for_about_a_period_are_counted() {
    if lacks(Need::Sampling) {
        return;
    }
    let world = world_with_compiled("short_threads.c");
    for microseconds in [600, 1500] {
        for run in Run::as_each_user(&world, &[], &format!("./a.out 400 {microseconds}")) {
            let greatest_ns = run.self_ns("job") + run.self_ns(UNSAMPLED);
            assert!(greatest_ns > 400 * microseconds * 900, "{greatest_ns}");
            // The jobs took at least 240 ms.
            world.fail(&["summary", "a.json", "--budget", "job:cpu<200ms"]);
        }
    }
}

#[test]
fn short_processes_are_counted_with_the_time_that_they_take_to_exit() {
    if lacks(Need::Sampling) || lacks(Need::Program(PYTHON)) {
        return;
    }
    let world = world_with_compiled("short_threads.c");
    for command_line in [
        "for round in {1..600}; do /bin/true; done",
        "for round in {1..8}; do cc -O2 -c short_threads.c -o /dev/null; done",
        &format!("{PYTHON} -c 'import os; kept = b\"x\" * (500 << 20); os._exit(0)'"),
    ] {
        Run::as_each_user(&world, &[], command_line);
    }
}

#[test]
fn threads_that_switch_often_are_counted() {
    if lacks(Need::Sampling) {
        return;
    }
    let world = World::new();
    world.copy(&*HOT);
    let on_one_cpu = format!("taskset -c {} ./hot switch 250", rustix::thread::sched_getcpu());
    for command_line in ["./hot switch 250", &on_one_cpu] {
        Run::as_each_user(&world, &[], command_line);
    }
}

#[test]
fn python_node_and_java_are_counted() {
    if lacks(Need::Sampling) || [PYTHON, "node", "javac"].map(Need::Program).into_iter().any(lacks)
    {
        return;
    }
    let python = format!("{PYTHON} planted.py 8");
    for (source, command_line) in [
        ("planted.py", &*python),
        ("planted.js", "node planted.js 8"),
        ("Planted.java", "java Planted.java 4"),
    ] {
        // At the usual rate, a JVM's start can keep a debug build from its ring for too long.
        Run::as_each_user(&world_with_source(source), &["--sample-rate=250"], command_line);
    }
}

#[test]
fn samples_of_an_interpreter_whose_stack_was_not_read_are_truncated() {
    if lacks(Need::Sampling) || lacks(Need::Program(PYTHON)) {
        return;
    }
    let profile = Profile::of(&World::new(), &[PYTHON, "-c", "pass"]);
    let is_interpreter =
        |frame: &Value| frame["binary"].as_str().is_some_and(|it| it.contains("python"));
    let unread: Vec<_> =
        profile.samples.iter().filter(|sample| sample.frames.iter().any(is_interpreter)).collect();
    assert!(!unread.is_empty(), "{:#}", profile.summary);
    for names in unread.into_iter().map(Sample::names) {
        assert!(names.ends_with(&["(truncated)", "(root)"]), "{names:?}");
    }
}

#[test]
fn a_thread_that_runs_another_program_is_not_counted_as_still_running() {
    if lacks(Need::Sampling) || lacks(Need::Program(PYTHON)) {
        return;
    }
    let script = "import os, threading
sum(range(30_000_000))
threading.Thread(target=os.execvp, args=[\"sleep\", [\"sleep\", \"0.3\"]]).start()";
    Run::as_each_user(&World::new(), &[], &format!("{PYTHON} -c '{script}'"));
}

#[test]
fn a_program_that_computes_has_little_unsampled_time_unless_the_rate_is_very_low() {
    if lacks(Need::Sampling) {
        return;
    }
    let world = World::new();
    world.copy(&*HOT);
    // On a busy machine even this program spends time in the kernel, where only root gets samples: 10
    // to 20 µs each time that it is preempted, which may be a thousand times a second.
    const PREEMPTION_NS: u64 = 20_000;
    let percent_unsampled = |run: Run| {
        let preempted_ns =
            PREEMPTION_NS * run.output.lines().next().unwrap().parse::<u64>().unwrap();
        100 * run.self_ns(UNSAMPLED).saturating_sub(preempted_ns) / run.counted_ns
    };
    // A virtual machine now and then stalls for a tenth of a second, and charges that to the thread.
    let [first, second] =
        [(); 2].map(|()| Run::as_each_user(&world, &[], "./hot preempted-split 100"));
    for runs in first.into_iter().zip(second).map(<[Run; 2]>::from) {
        let percents = runs.map(percent_unsampled);
        assert!(percents.iter().any(|&percent| percent < 5), "{percents:?}");
    }
    for run in Run::as_each_user(&world, &["--sample-rate", "1"], "./hot split 100") {
        assert_near(run.self_ns(UNSAMPLED), run.counted_ns, 15, UNSAMPLED);
    }
}

#[test]
fn spans_in_system_calls_and_on_short_threads_have_their_share() {
    if lacks(Need::Sampling) {
        return;
    }
    let world = World::new();
    world.copy(example("cpu_time"));
    for words in ["long-calls 20", "short-calls 2000", "short-threads 1500"] {
        for run in Run::as_each_user(&world, &[], &format!("./cpu_time {words}")) {
            let true_times: Value = serde_json::from_str(&run.output).unwrap();
            let rows = run.profile.summary["spans"].as_array().unwrap();
            assert_eq!(rows.len(), 2, "{rows:?}");
            for row in rows {
                let name = row["name"].as_str().unwrap();
                let [found_ns, true_ns] =
                    [&row["cpuNs"], &true_times[name]].map(|ns| ns.as_u64().unwrap());
                assert_near(found_ns, true_ns, 20, &format!("{words}, {name}"));
            }
        }
    }
}

#[test]
fn unsampled_time_is_the_same_live_and_in_every_format() {
    if lacks(Need::Sampling) {
        return;
    }
    let world = World::new();
    let program = example("cpu_time");
    for file in ["a.json", "a.pftrace", "a.fxt"] {
        let mut record = world.cli(&["record", "--sample", "-o", file]);
        record.args(["--summary", "json", "--summary-file", "live", "--"]);
        let output = record.arg(&program).args(["short-threads", "200"]).output().unwrap();
        assert!(output.status.success(), "{}", printed(&output));
        let live: Value = serde_json::from_slice(&fs::read(world.path("live")).unwrap()).unwrap();
        fs::remove_file(world.path("live")).unwrap();
        let read_back = world.json(&["summary", file, "--json"]);
        assert_eq!(live["functions"][0]["name"], UNSAMPLED);
        assert_eq!(read_back["functions"][0], live["functions"][0], "{file}");
        assert_eq!(read_back["spans"], live["spans"], "{file}");
    }
}

#[test]
fn a_running_process_has_only_the_time_since_the_recording_began() {
    if lacks(Need::Sampling) || lacks(Need::Program(PYTHON)) {
        return;
    }
    let world = World::new();
    // The first child has ended when the recording begins, but is reaped only during it.
    let script = "import os, time
def child(work):
    pid = os.fork()
    if pid == 0:
        sum(range(work))
        os._exit(0)
    return pid
early = child(20_000_000)
os.waitid(os.P_PID, early, os.WEXITED | os.WNOWAIT)
print('ready', flush=True)
input()
started = time.process_time()
os.waitpid(early, 0)
usages = [os.wait4(child(100_000), 0)[2] for _ in range(300)]
seconds = time.process_time() - started + sum(it.ru_utime + it.ru_stime for it in usages)
print(int(seconds * 1e9), flush=True)
input()";
    let mut python = Process::start(&mut world.command(PYTHON, &["-c", script]));
    assert_eq!(python.answer(), "ready");
    let daemon = world.daemon_with(&["--pid", &python.pid().to_string()]);
    let mut client = daemon.record_with(json!({ "traceConfig": { "enableSampling": true } }));
    let counted_ns = python.ask("").parse().unwrap();
    let running = samples(&client.end()).into_iter().filter(|sample| !sample.is_waiting);
    assert_near(running.map(|sample| sample.weight_ns).sum(), counted_ns, 10, "the forks");
}

#[test]
fn threads_that_get_no_descriptors_are_a_loss() {
    if lacks(Need::Sampling) || lacks(Need::Program(PYTHON)) {
        return;
    }
    let world = World::new();
    let script = "import os, threading
if os.fork(): os._exit(os.wait()[1])
for _ in range(400): threading.Thread(target=threading.Event().wait, daemon=True).start()
print('ready', flush=True)
input()";
    let mut python = Process::start(&mut world.command(PYTHON, &["-c", script]));
    assert_eq!(python.answer(), "ready");

    let record = format!("record --pid {} --duration 0.1 -o a.json", python.pid());
    run_shell(&world, &format!("ulimit -n 512; '{CLI}' {record}"));
    let trace = Trace::load(world.path("a.json"));
    assert_eq!(trace.one("I", "data_loss")["args"]["cause"], "process_not_followed");
    assert!(trace.notices().concat().contains("ulimit -n"), "{:?}", trace.notices());
}

#[test]
#[cfg(target_arch = "x86_64")]
fn samples_that_wait_for_their_names_are_a_loss_in_a_snapshot_but_not_at_the_end() {
    if lacks(Need::Sampling) {
        return;
    }
    let world = World::new();
    let process = Process::start(&mut world.command(&*HOT, &["jit", "15000"]));
    let map = format!("/tmp/perf-{}.map", process.pid());
    crate::client::eventually(|| fs::remove_file(&map).is_ok());
    let _daemon = world.daemon_with(&["--pid", &process.pid().to_string()]);
    world.succeed(&["start", "--sample", "--buffering-mode", "circular", "-o", "a.json"]);
    process.wait_for_cpu_ticks(30);
    world.succeed(&["snapshot", "-o", "b.json"]);
    world.succeed(&["stop"]);
    let [whole, snapshot] = ["a.json", "b.json"].map(|file| Trace::load(world.path(file)));
    assert_eq!(snapshot.one("I", "data_loss")["args"]["cause"], "samples_pending");
    assert_eq!(whole.all("I", "data_loss"), [] as [&Value; 0]);
}
