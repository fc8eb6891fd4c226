//! Stack samples and scheduling, of a program that is optimised and has no frame pointers.
#![allow(unsafe_code)]

use std::{
    ffi::OsStr,
    fs, io,
    os::unix::{ffi::OsStrExt, fs::PermissionsExt, process::CommandExt},
    path::PathBuf,
    process::{Command, Output},
    sync::LazyLock,
};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{
    machine::{Need, lacks},
    processes::{CLI, Daemon, NOBODY, Process, World},
    recordings::request,
};
use crate::{
    client::{eventually, record_with},
    samples::{Sample, UNSAMPLED, percent, samples},
    trace::{Trace, ns},
};

fn compile_hot(name: &str, flags: &str) -> PathBuf {
    let path =
        PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}-{}", std::process::id()));
    let mut rustc = Command::new("rustc");
    rustc.args([
        "--edition=2024",
        "-O",
        "-Cforce-frame-pointers=no",
        flags,
        "fixtures/hot.rs",
        "-o",
    ]);
    assert!(rustc.arg(&path).status().unwrap().success());
    let program = path.with_file_name(name);
    fs::rename(path, &program).unwrap();
    program
}

pub static HOT: LazyLock<PathBuf> = LazyLock::new(|| compile_hot("hot", "-g"));

fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into()
}

fn record(world: &World, flags: &str, arguments: [&str; 2]) -> Trace {
    let output = world
        .cli(&["record", "-o", "a.json", flags, "--"])
        .arg(&*HOT)
        .args(arguments)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    Trace::load(world.path("a.json"))
}

#[track_caller]
fn assert_heavy_is_sampled(trace: &Trace) {
    let share = percent(&samples(trace), &["hot::heavy"]);
    assert!(share > 30.0, "{share}%");
}

#[test]
fn three_quarters_are_measured_as_that_without_privilege() {
    if lacks(Need::SamplingWithoutPrivilege) {
        return;
    }
    let world = World::new();
    world.open_to_everyone();
    let (binary, _) = (world.copy(CLI), world.copy(&*HOT));
    let arguments = [
        "record",
        "-o",
        "a.json",
        "--sample",
        "--summary",
        "json",
        "--summary-file",
        "summary",
        "--",
    ];
    let mut command = world.command(binary, &arguments);
    if rustix::process::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    let output = command.args(["./hot", "timed-split", "400"]).output().unwrap();
    assert!(output.status.success(), "{}", stderr(&output));

    let samples = samples(&Trace::load(world.path("a.json")));
    let heavy = percent(&samples, &["hot::heavy", "hot::calls_heavy", "hot::timed_rounds"]);
    let light = percent(&samples, &["shop::Cart::total(int)", "hot::timed_rounds"]);
    // The two do three quarters and one quarter of the steps, but a step's time varies with the load.
    let printed = String::from_utf8(output.stdout).unwrap();
    let true_heavy: f64 = printed.lines().next().unwrap().trim_end_matches('%').parse().unwrap();
    assert!(heavy + light > 90.0, "{heavy} and {light}");
    let share = 100.0 * heavy / (heavy + light);
    assert!((share - true_heavy).abs() < 5.0, "{share}%, but truly {true_heavy}%");
    let sample = samples.iter().find(|sample| sample.names()[0] == "hot::heavy").unwrap();
    assert!(sample.names().ends_with(&["hot::main", "main", "(root)"]), "{:?}", sample.names());
    let line = include_str!("../../../fixtures/hot.rs")
        .lines()
        .position(|line| line.starts_with("fn heavy"))
        .unwrap();
    assert!(sample.frames[0]["url"].as_str().unwrap().ends_with("fixtures/hot.rs"));
    assert!(sample.frames[0]["lineNumber"].as_u64().unwrap().abs_diff(line as u64) <= 1);

    let of_file = world.run(&["summary", "a.json", "--json"]).stdout;
    let [live, of_file] = [fs::read(world.path("summary")).unwrap(), of_file]
        .map(|bytes| serde_json::from_slice::<Value>(&bytes).unwrap());
    assert_eq!(
        (&live["functions"][0]["name"], &live["functions"][0]),
        (&json!("hot::heavy"), &of_file["functions"][0])
    );
}

#[test]
fn stacks_pass_through_libraries_and_jit_code() {
    if lacks(Need::Sampling) {
        return;
    }
    let world = World::new();
    let sorting = samples(&record(&world, "--sample", ["libc", "30"]));
    let compared: Vec<_> =
        sorting.iter().map(Sample::names).filter(|names| names[0] == "hot::heavy").collect();
    assert_ne!(compared.len(), 0);
    assert!(compared.iter().all(|names| names[3..].contains(&"hot::through_libc")), "{compared:?}");

    if cfg!(target_arch = "x86_64") {
        let handling = samples(&record(&world, "--sample", ["signal", "30"]));
        let handled: Vec<_> =
            handling.iter().map(Sample::names).filter(|names| names[0] == "hot::heavy").collect();
        assert_ne!(handled.len(), 0);
        assert!(handled.iter().all(|names| names.contains(&"hot::through_signal")), "{handled:?}");

        let trace = record(&world, "--sample", ["jit", "60"]);
        fs::remove_file(format!("/tmp/perf-{}.map", trace.all("P", "Profile")[0]["pid"])).unwrap();
        let mut jitted = samples(&trace)
            .into_iter()
            .filter(|sample| sample.names()[0] == "JS:countdown app.js:1");
        assert!(jitted.next().unwrap().names().contains(&"hot::main"));
    }
}

#[test]
fn later_threads_and_children_are_sampled_and_a_stripped_one_has_offsets() {
    if lacks(Need::Sampling) {
        return;
    }
    let world = World::new();
    let trace = record(&world, "--sample-rate=2000", ["family", "30"]);
    let mut busy: Vec<_> = samples(&trace)
        .into_iter()
        .filter(|sample| sample.names()[0] == "hot::heavy")
        .map(|sample| sample.thread)
        .collect();
    busy.sort();
    busy.dedup();
    assert!(
        matches!(&busy[..], [child, thread] if child.starts_with("hot ") && thread.starts_with("worker ")),
        "{busy:?}"
    );

    let stripped = compile_hot("stripped", "-Cstrip=symbols");
    let output = world
        .cli(&["record", "--sample", "--summary", "--"])
        .arg(stripped)
        .args(["split", "30"])
        .output()
        .unwrap();
    let table = String::from_utf8(output.stdout).unwrap();
    let hottest = table.lines().skip(2).find(|row| !row.starts_with(UNSAMPLED));
    assert!(hottest.unwrap().starts_with("stripped+0x"), "{table}");
}

#[test]
fn a_sleeping_thread_is_asleep() {
    if lacks(Need::Sampling) {
        return;
    }
    let world = World::new();
    let trace = record(&world, "--systrace", ["nap", "5"]);
    let naps = trace.all("X", "asleep").into_iter().filter(|span| ns(&span["dur"]) > 39_000_000);
    let (nap_count, run_count) = (naps.count(), trace.all("X", "running").len());
    assert!(nap_count >= 5, "{nap_count}");
    assert!(run_count > 5, "{run_count}");
    assert_eq!(samples(&trace).len(), 0);
    for counter in ["CPU %", "resident bytes", "I/O bytes read"] {
        assert!(!trace.all("C", counter).is_empty(), "{counter}");
    }
    let samples = samples(&record(&world, "--sample", ["nap", "5"]));
    assert!(samples.iter().filter(|sample| sample.names()[0].starts_with("(waiting")).count() >= 5);
}

#[test]
fn a_running_process_is_sampled_in_a_ring_though_its_file_has_gone() {
    if lacks(Need::Sampling) {
        return;
    }
    let world = World::new();
    let process = Process::start(&mut world.command(world.copy(&*HOT), &["split", "15000"]));
    fs::remove_file(world.path("hot")).unwrap();
    let daemon = world.daemon_with(&["--pid", &process.pid().to_string()]);
    let config = json!({ "enableSampling": true, "recordMode": "recordContinuously", "traceBufferSizeInKb": 4 });
    let mut client =
        daemon.record_with(json!({ "traceConfig": config, "bufferUsageReportingInterval": 10 }));
    while client.wait_for("Tracing.bufferUsage")["percentFull"].as_f64() < Some(0.9) {}
    // It is full, so any more will wrap.
    process.wait_for_cpu_ticks(5);
    drop(process);
    let trace = client.end();
    assert_ne!(trace.lost("disabled-by-default-v8.cpu_profiler"), 0);
    assert_heavy_is_sampled(&trace);
    assert!(stderr(&world.run(&["record", "--pid", "4194305"])).contains("there is no process"));
}

#[test]
fn a_running_process_is_named_and_measured_whatever_bytes_its_name_holds() {
    if lacks(Need::Sampling) {
        return;
    }
    // The kernel cuts the last name inside a character.
    for name in [&b"a:b) R (c\n[d] "[..], b"caf\xe9", "éééééééééé".as_bytes()] {
        let world = World::new();
        let program = world.path("").join(OsStr::from_bytes(name));
        fs::rename(world.copy(&*HOT), &program).unwrap();
        let process = Process::start(world.command(program, &["split", "15000"]).arg0("hot"));
        let daemon = world.daemon_with(&["--pid", &process.pid().to_string()]);
        let targets = daemon.connect().call("Inventory.getTargets", json!({}));
        assert_eq!(targets["targets"][1]["name"], *String::from_utf8_lossy(name));

        let pid = process.pid().to_string();
        let output = world.run(&[
            "record",
            "--pid",
            &pid,
            "--systrace",
            "--duration",
            "0.5",
            "-o",
            "a.json",
        ]);
        assert!(output.status.success(), "{}", stderr(&output));
        let trace = Trace::load(world.path("a.json"));
        assert_heavy_is_sampled(&trace);
        assert!(!trace.all("C", "resident bytes").is_empty());
    }
}

#[test]
fn recording_a_pid_lasts_until_its_last_thread_exits() {
    if lacks(Need::Sampling) {
        return;
    }
    let world = World::new();
    let process = Process::start(&mut world.command(&*HOT, &["headless", "15000"]));
    eventually(|| process.threads("status").iter().any(|status| status.contains("zombie")));
    let pid = process.pid().to_string();
    let mut record = Process::start(&mut world.cli(&["record", "--pid", &pid, "-o", "a.json"]));
    record.logged("Recording");
    process.wait_for_cpu_ticks(40);
    assert!(!record.threads("status").concat().contains("zombie"), "{}", record.stderr());
    // It stays a zombie until the test ends.
    process.signal(Signal::KILL);
    assert!(record.wait().success());
}

#[test]
fn code_without_unwind_tables_keeps_its_callers() {
    if lacks(Need::Sampling) {
        return;
    }
    let world = World::new();
    let source = "__attribute__((noinline)) long inner(void) { volatile long n = 0; while (n < 100000000) n++; return n; }
        __attribute__((noinline)) long outer(void) { return inner() + 1; }
        int main(void) { return !outer(); }";
    fs::write(world.path("a.c"), source).unwrap();
    for flags in [["-O2", "-g"], ["-O0", "-fno-omit-frame-pointer"]] {
        let mut compiler =
            world.command("cc", &["-fno-asynchronous-unwind-tables", "-fno-unwind-tables", "a.c"]);
        assert!(compiler.args(flags).status().unwrap().success());
        assert!(
            world.run(&["record", "--sample", "-o", "a.json", "--", "./a.out"]).status.success()
        );
        assert!(
            percent(&samples(&Trace::load(world.path("a.json"))), &["inner", "outer", "main"])
                > 50.0,
            "{flags:?}"
        );
    }
}

#[test]
fn a_process_without_its_main_thread_is_named_and_its_last_losses_are_counted() {
    if lacks(Need::Sampling) {
        return;
    }
    let world = World::new();
    let process = Process::start(&mut world.command(&*HOT, &["headless", "15000"]));
    eventually(|| process.threads("status").iter().any(|status| status.contains("zombie")));
    let daemon = world.daemon_with(&["--pid", &process.pid().to_string()]);
    let mut client = daemon.record_with(json!({ "traceConfig": { "samplingFrequency": 4000 } }));
    daemon.process.freeze();
    process.wait_for_cpu_ticks(40);
    // No record follows, so no ring will say what it lost.
    process.signal(Signal::STOP);
    daemon.process.signal(Signal::CONT);
    let trace = client.end();
    assert_ne!(trace.lost(""), 0);
    assert_heavy_is_sampled(&trace);
}

#[test]
fn a_setuid_command_is_a_loss_and_leaves_a_notice() {
    if lacks(Need::Sampling) || lacks(Need::Root) || lacks(Need::Setuid) {
        return;
    }
    let world = World::new();
    std::os::unix::fs::chown(world.copy(&*HOT), Some(NOBODY), None).unwrap();
    fs::set_permissions(world.path("hot"), fs::Permissions::from_mode(0o4755)).unwrap();
    let said =
        stderr(&world.run(&["record", "--sample", "-o", "a.json", "--", "./hot", "split", "100"]));
    assert!(said.contains("ran a setuid program"), "{said}");
    let trace = Trace::load(world.path("a.json"));
    assert_eq!(trace.one("I", "data_loss")["args"]["cause"], "process_not_followed");
}

#[test]
fn the_embedded_program_is_sampled_when_devtools_asks() {
    #[inline(never)]
    fn embedded_work() {
        let cpu_time = || rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
        let until = cpu_time() + rustix::time::Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
        while cpu_time() < until {}
    }
    if !lacks(Need::Sampling) {
        // Threads that end while the sampler is looking must not cost it the program's mappings.
        let (_stop, stopped) = std::sync::mpsc::channel::<()>();
        std::thread::spawn(move || {
            while stopped.try_recv() == Err(std::sync::mpsc::TryRecvError::Empty) {
                let nap = || std::thread::sleep(std::time::Duration::from_micros(500));
                for thread in [(); 20].map(|()| std::thread::spawn(nap)) {
                    thread.join().unwrap();
                }
            }
        });
        let trace = record_with(
            json!({ "categories": "devtools.timeline,disabled-by-default-v8.cpu_profiler" }),
            embedded_work,
        );
        assert!(
            samples(&trace)
                .iter()
                .any(|sample| sample.names().iter().any(|name| name.ends_with("::embedded_work")))
        );
    }
}

/// As a container's seccomp profile does.
fn forbid_perf_events(command: &mut Command) -> &mut Command {
    let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ, 1, libc::SYS_perf_event_open as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    // SAFETY: the closure makes two system calls, with a program that outlives them.
    unsafe {
        command.pre_exec(move || {
            let program = libc::sock_fprog { len: 4, filter: filter.as_mut_ptr() };
            rustix::thread::set_no_new_privs(true)?;
            match libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const program) {
                0 => Ok(()),
                _ => Err(io::Error::last_os_error()),
            }
        })
    }
}

#[test]
fn where_it_is_forbidden_only_an_explicit_request_fails() {
    if lacks(Need::LinuxBackEnd) {
        return;
    }
    let world = World::new();
    let daemon = Daemon::start(forbid_perf_events(&mut world.cli(&["serve", "--port", "0"])));
    let (mut producer, mut client) = (world.producer("app"), daemon.connect());
    for params in [
        json!({ "traceConfig": { "enableSampling": true } }),
        json!({ "tracingBackend": "system" }),
    ] {
        assert!(
            client.error("Tracing.start", params)["message"]
                .as_str()
                .unwrap()
                .contains("--cap-add PERFMON")
        );
    }
    let error = client.error(
        "Recording.startRecording",
        request("", "a.json", json!({}), json!({ "enableSystrace": true })),
    );
    assert_eq!((&error["data"], world.files("traces").len()), (&json!("RECORDING_START"), 0));

    client.call(
        "Tracing.start",
        json!({ "categories": "devtools.timeline,disabled-by-default-v8.cpu_profiler" }),
    );
    producer.run("span work");
    let trace = client.end();
    assert_eq!(trace.names(), ["work"]);
    assert!(trace.notices()[0].contains("Stack sampling is not possible"), "{:?}", trace.notices());

    let output = forbid_perf_events(&mut world.cli(&["record", "--sample", "--", "touch", "ran"]))
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(!world.path("ran").exists());
}
