//! How much sampling at 1 kHz slows a program that does nothing but compute.

use std::{path::Path, process::Command};

const RUNS: usize = 101;

/// The program's own measure of its work, so that starting and finishing a profiler do not count.
fn microseconds(prefix: &[&str], folder: &Path) -> Option<f64> {
    let mut command = Command::new("env");
    let output =
        command.args(prefix).args(["./hot", "split", "80"]).current_dir(folder).output().ok()?;
    String::from_utf8(output.stdout).ok()?.trim().parse().ok().filter(|_| output.status.success())
}

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let mut rustc = Command::new("rustc");
    rustc
        .args(["--edition=2024", "-O", "-g", "fixtures/hot.rs", "-o"])
        .arg(folder.path().join("hot"));
    assert!(rustc.status().unwrap().success());

    let perf = ["perf", "record", "-q", "-N", "-B", "-o", "perf.data", "-e", "cpu-clock", "-F997"];
    let profilers: [(&str, &[&str]); 3] = [
        (
            "cdp-trace record --sample",
            &[env!("CARGO_BIN_EXE_cdp-trace"), "record", "--sample", "--"],
        ),
        ("perf record --call-graph dwarf", &[&perf[..], &["--call-graph", "dwarf"]].concat()),
        ("perf record, with no stacks", &perf),
    ];
    let mut ratios = [const { Vec::new() }; 3];
    for _ in 0..RUNS {
        let alone = microseconds(&[], folder.path()).unwrap();
        for ((_, prefix), ratios) in profilers.iter().zip(&mut ratios) {
            ratios.extend(microseconds(prefix, folder.path()).map(|profiled| profiled / alone));
        }
    }
    for ((name, _), mut ratios) in profilers.into_iter().zip(ratios) {
        ratios.sort_by(f64::total_cmp);
        let quartile = |n: usize| {
            ratios.get(ratios.len() * n / 4).map(|ratio| format!("{:+.1}%", (ratio - 1.0) * 100.0))
        };
        match [1, 2, 3].map(quartile) {
            [Some(low), Some(median), Some(high)] => {
                println!("{name:<32} {median} (quartiles {low}, {high})")
            }
            _ => println!("{name:<32} cannot run here"),
        }
    }
}
