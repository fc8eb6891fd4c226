//! How often `compare --run` is wrong with its default settings, while every core is busy.
//!
//! The program that it compares is this one, run with the argument `subject`.

use std::{env, hint::black_box, process::Command, thread};

use serde_json::Value;

const COMPARISONS: usize = 20;
const STEPS: [&str; 12] = [
    "accept",
    "parse",
    "authorise",
    "route",
    "load",
    "validate",
    "price",
    "reserve",
    "charge",
    "render",
    "compress",
    "log",
];
const CULPRIT: &str = "price";
const REQUESTS: usize = 20;

/// Each step computes for a time of its own, from about 0.05 to 0.6 ms.
fn subject(culprit_percent: u64) {
    for _ in 0..REQUESTS {
        let _request = cdp_trace::span!("shop", "request");
        for (name, size) in STEPS.into_iter().zip(1..) {
            let _step = cdp_trace::span!("shop", name);
            let percent = if name == CULPRIT { culprit_percent } else { 100 };
            let mut state = 1u64;
            for _ in 0..size * 300 * percent {
                state = black_box(state.wrapping_mul(state | 3) ^ 5);
            }
        }
    }
}

/// The spans that were judged slower or faster, with their verdicts.
fn changes(head_percent: u64) -> Vec<String> {
    let program = env::current_exe().unwrap();
    let commands =
        [100, head_percent].map(|percent| format!("'{}' subject {percent}", program.display()));
    let mut compare = Command::new(env!("CARGO_BIN_EXE_cdp-trace"));
    let output = compare.args(["compare", "--json", "--run"]).args(commands).output().unwrap();
    let comparison: Value = serde_json::from_slice(&output.stdout).unwrap();
    let rows = comparison["rows"].as_array().unwrap().iter();
    let changed = rows.filter(|row| row["verdict"] != "same" && row["verdict"] != "unsure");
    changed.map(|row| format!("{} {}", row["name"], row["verdict"]).replace('"', "")).collect()
}

fn main() {
    if let [_, mode, percent] = &env::args().collect::<Vec<_>>()[..]
        && mode == "subject"
    {
        return subject(percent.parse().unwrap());
    }
    // These threads end with the process.
    let cores = thread::available_parallelism().unwrap().get();
    for _ in 0..cores {
        thread::spawn(|| {
            loop {
                black_box(());
            }
        });
    }

    let false_alarms = (0..COMPARISONS).filter(|_| !changes(100).is_empty()).count();
    println!("Identical commands: {false_alarms} of {COMPARISONS} comparisons found a change");
    let named_alone = (0..COMPARISONS).filter(|_| {
        let mut changes = changes(110);
        // The parent is slower too, though by less than the margin.
        changes.retain(|change| change != "request slower");
        changes == [format!("{CULPRIT} slower")]
    });
    println!(
        "One span 10% slower: {} of {COMPARISONS} named it, and no sibling",
        named_alone.count()
    );
}
