//! How often `compare --run` is wrong with its default settings, while every core is busy.
//!
//! The program that it compares is this one, run with the argument `subject` and a change's name.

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

/// Each change's name, and what it does to the culprit.
const CHANGES: [(&str, &str); 4] = [
    ("none", "Identical commands"),
    ("slower", "Every call is 10% slower"),
    ("tail", "Two calls of 20 take ten times as long"),
    ("call", "One more call than 20"),
];

/// Each step computes for a time of its own, from about 0.05 to 0.6 ms.
fn subject(change: &str) {
    for request in 0..REQUESTS {
        let _request = cdp_trace::span!("shop", "request");
        for (name, size) in STEPS.into_iter().zip(1..) {
            let (calls, percent) = match (name, change) {
                (CULPRIT, "slower") => (1, 110),
                (CULPRIT, "tail") if request % 10 == 0 => (1, 1000),
                (CULPRIT, "call") if request == 0 => (2, 100),
                _ => (1, 100),
            };
            for _ in 0..calls {
                let _step = cdp_trace::span!("shop", name);
                let mut state = 1u64;
                for _ in 0..size * 300 * percent {
                    state = black_box(state.wrapping_mul(state | 3) ^ 5);
                }
            }
        }
    }
}

struct Comparison {
    status: i32,
    rounds: u64,
    /// The culprit is slower, and no other step is.
    names_culprit_alone: bool,
}

fn compare(change: &str) -> Comparison {
    let program = env::current_exe().unwrap();
    let commands =
        ["none", change].map(|change| format!("'{}' subject {change}", program.display()));
    let mut compare = Command::new(env!("CARGO_BIN_EXE_cdp-trace"));
    let output = compare.args(["compare", "--json", "--run"]).args(commands).output().unwrap();
    let comparison: Value = serde_json::from_slice(&output.stdout).unwrap();
    let rows = comparison["rows"].as_array().unwrap().iter();
    let slower_steps = rows.filter(|row| row["verdict"] == "slower" && row["name"] != "request");
    let mut names: Vec<_> = slower_steps.map(|row| &row["name"]).collect();
    names.dedup();
    Comparison {
        status: output.status.code().unwrap(),
        rounds: comparison["runs"].as_u64().unwrap(),
        names_culprit_alone: names == [CULPRIT],
    }
}

fn main() {
    if let [_, mode, change] = &env::args().collect::<Vec<_>>()[..]
        && mode == "subject"
    {
        return subject(change);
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

    for (change, description) in CHANGES {
        let mut comparisons: Vec<_> = (0..COMPARISONS).map(|_| compare(change)).collect();
        comparisons.sort_by_key(|comparison| comparison.rounds);
        let [passed, slower, undecided] =
            [0, 3, 4].map(|status| comparisons.iter().filter(|one| one.status == status).count());
        let named = comparisons.iter().filter(|one| one.names_culprit_alone).count();
        println!(
            "{description}: of {COMPARISONS}, {passed} passed, {slower} were slower and {undecided} \
             were undecided; {named} named the culprit alone; {} rounds in the median, {} at most",
            comparisons[COMPARISONS / 2].rounds,
            comparisons[COMPARISONS - 1].rounds,
        );
    }
}
