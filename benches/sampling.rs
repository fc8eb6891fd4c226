//! How much sampling slows a program in each language, beside that language's usual profiler,
//! and how the CPU time of the samples compares with what the kernel counted.
//!
//! It needs `perf`, `py-spy`, Python, Node, a JDK and Go on `PATH`.

mod slowdown;

use std::{fs, os::unix::process::CommandExt, path::Path, process::Command};

use serde_json::Value;

const OURS: &str = concat!(env!("CARGO_BIN_EXE_cdp-trace"), " record --sample --");
const NOBODY: u32 = 65534;
const PERF: &str = "perf record -q -N -B -o perf.data -e cpu-clock -F997";

const BUILD: &str = r#"
    cp "$0"/fixtures/hot.rs "$0"/fixtures/languages/* "$0"/fixtures/cpu_time/*.c "$1" .
    rustc --edition=2024 -O -g hot.rs
    go build -ldflags='-s -w' planted.go
    javac Planted.java
    cc -O2 -o system_calls system_calls.c
    cc -O2 -pthread -o short_threads short_threads.c
    chmod 777 .
"#;

/// The CPU time of all functions, unsampled time included, as a share of that by `getrusage`.
fn cpu_ratio(command_line: &str, uid: u32, folder: &Path) -> Option<f64> {
    let script = format!("{{ {command_line}; }} >/dev/null && LC_ALL=C times >times");
    let mut record = Command::new(folder.join("cdp-trace"));
    record.args(["record", "--sample", "-o", "a.json", "--", "bash", "-c", &script]);
    record.uid(uid).current_dir(folder).output().ok()?;
    let [times, trace] = ["times", "a.json"].map(|name| {
        let text = fs::read_to_string(folder.join(name));
        _ = fs::remove_file(folder.join(name));
        text.ok()
    });
    let mut counted_seconds = 0.0;
    for time in times?.split_whitespace() {
        let (minutes, seconds) = time.trim_end_matches('s').split_once('m')?;
        counted_seconds += 60.0 * minutes.parse::<f64>().ok()? + seconds.parse::<f64>().ok()?;
    }
    let trace: Value = serde_json::from_str(&trace?).ok()?;
    let mut sampled_ns = 0.0;
    for marks in trace["traceEvents"].as_array()?.iter().map(|event| &event["cdp-trace"]) {
        let Some(weights) = marks["weights"].as_array() else { continue };
        // The last weight holds for the samples that have none.
        let weights = weights.iter().chain(std::iter::repeat(weights.last()?));
        for weight in weights.take(marks["timesNs"].as_array()?.len()) {
            if weight["waiting"] != true {
                sampled_ns += weight["ns"].as_f64()?;
            }
        }
    }
    Some(sampled_ns / 1e9 / counted_seconds)
}

fn print_cpu_ratios(folder: &Path) {
    let own_uid = rustix::process::geteuid().as_raw();
    for (subject, command_line) in [
        ("Computing", "./hot split 200"),
        ("System calls", "./system_calls 400"),
        ("Short threads", "./short_threads 2000 600"),
        ("Short processes", "for round in {1..1000}; do /bin/true; done"),
        ("Switching", "./hot switch 200"),
        ("Python", "/usr/bin/python3 planted.py 8"),
        ("Node", "node planted.js 8"),
        ("Java", "java Planted 8"),
    ] {
        let [own, other] =
            [own_uid, NOBODY].map(|uid| match cpu_ratio(command_line, uid, folder) {
                Some(ratio) => format!("{ratio:.3}"),
                None => "cannot run here".into(),
            });
        println!("{subject:<16} CPU time over getrusage: {own}; as another user: {other}");
    }
}

fn main() {
    let folder = slowdown::build_programs(BUILD);
    let folder = folder.path();

    print_cpu_ratios(folder);

    let switching = "taskset -c 0 ./hot switch 60";
    for (subject, program, rival, profiled_by_rival) in [
        ("Rust", "./hot split 60", "perf", format!("{PERF} --call-graph dwarf ./hot split 60")),
        ("Go", "./planted 12", "perf", format!("{PERF} -g ./planted 12")),
        (
            "Java",
            "java Planted 8",
            "perf",
            format!("{PERF} -g java -XX:+PreserveFramePointer Planted 8"),
        ),
        ("Node", "node planted.js 6", "node --cpu-prof", "node --cpu-prof planted.js 6".into()),
        (
            "Python",
            "python3 planted.py 4",
            "py-spy",
            "py-spy record -o out.svg -- python3 planted.py 4".into(),
        ),
        (
            "Switching",
            switching,
            "perf",
            format!("{PERF} --call-graph dwarf --switch-events {switching}"),
        ),
    ] {
        let ours = format!("{OURS} {program}");
        let [ours, theirs] = slowdown::measure(program, [&ours, &profiled_by_rival], folder);
        println!("{subject:<10} cdp-trace {ours}; {rival} {theirs}");
    }
}
