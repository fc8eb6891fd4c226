//! How much sampling slows a program in each language, beside that language's usual profiler.
//!
//! It needs `perf`, `py-spy`, Python, Node, a JDK and Go on `PATH`.

use std::{path::Path, process::Command};

const RUNS: usize = 21;
const OURS: &str = concat!(env!("CARGO_BIN_EXE_cdp-trace"), " record --sample --");
const PERF: &str = "perf record -q -N -B -o perf.data -e cpu-clock -F997";

const BUILD: &str = r#"
    cp "$0"/fixtures/hot.rs "$0"/fixtures/languages/* .
    rustc --edition=2024 -O -g hot.rs
    go build -ldflags='-s -w' planted.go
    javac Planted.java
"#;

/// The program's own measure of its work, so that starting and finishing a profiler do not count.
fn microseconds(command_line: &str, folder: &Path) -> Option<f64> {
    let output = Command::new("sh").args(["-c", command_line]).current_dir(folder).output().ok()?;
    String::from_utf8(output.stdout).ok()?.lines().find_map(|line| line.parse().ok())
}

fn describe(mut ratios: Vec<f64>) -> String {
    ratios.sort_by(f64::total_cmp);
    let quartile = |n: usize| {
        ratios.get(ratios.len() * n / 4).map(|ratio| format!("{:+.1}%", (ratio - 1.0) * 100.0))
    };
    match [1, 2, 3].map(quartile) {
        [Some(low), Some(median), Some(high)] => format!("{median} (quartiles {low}, {high})"),
        _ => "cannot run here".into(),
    }
}

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let mut build = Command::new("sh");
    build.args(["-ec", BUILD, env!("CARGO_MANIFEST_DIR")]).current_dir(folder);
    assert!(build.status().unwrap().success());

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
        let command_lines = [format!("{OURS} {program}"), profiled_by_rival];
        let mut ratios = [Vec::new(), Vec::new()];
        for _ in 0..RUNS {
            let alone = microseconds(program, folder).unwrap();
            for (command_line, ratios) in command_lines.iter().zip(&mut ratios) {
                ratios.extend(microseconds(command_line, folder).map(|profiled| profiled / alone));
            }
        }
        let [ours, theirs] = ratios.map(describe);
        println!("{subject:<10} cdp-trace {ours}; {rival} {theirs}");
    }
}
