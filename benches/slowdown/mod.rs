//! Measures how much profilers slow a program.

use std::{path::Path, process::Command};

use tempfile::TempDir;

const RUNS: usize = 21;

/// Runs a shell script in a new folder. `$0` is the repository, and `$1` is `cdp-trace`.
pub fn build_programs(script: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-ec", script, env!("CARGO_MANIFEST_DIR"), env!("CARGO_BIN_EXE_cdp-trace")]);
    assert!(shell.current_dir(&folder).status().unwrap().success());
    folder
}

/// Runs the program alone and then each of the others, in turn, and describes how much slower each of those was.
pub fn measure<const N: usize>(program: &str, profiled: [&str; N], folder: &Path) -> [String; N] {
    let mut ratios = [const { Vec::new() }; N];
    for _ in 0..RUNS {
        let alone = microseconds(program, folder).unwrap();
        for (command_line, ratios) in profiled.iter().zip(&mut ratios) {
            ratios.extend(microseconds(command_line, folder).map(|profiled| profiled / alone));
        }
    }
    ratios.map(describe)
}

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
