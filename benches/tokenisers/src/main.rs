//! Compares the reader's JSON tokeniser with the libraries that could replace it.
//!
//! Run it with `cargo run --release --example tokenisers` in `benches/tokenisers/`. Compare figures
//! only within one run.

mod events;
#[path = "../../reader/short_events.rs"]
mod short_events;
#[path = "../../../src/import/json/strict.rs"]
mod strict;
mod tokenisers;

use std::{hint::black_box, time::Duration};

use rustix::time::{ClockId, clock_gettime};
use tokenisers::Members;

type Tokeniser = fn(&str, &mut Members) -> Option<usize>;

/// The first is the one that the others are compared with.
const TOKENISERS: [(&str, Tokeniser); 5] = [
    ("strict.rs", tokenisers::strict),
    ("jiter", tokenisers::jiter),
    ("sonic-rs, object iterator", tokenisers::sonic_iterator),
    ("sonic-rs, LazyValue visitor", tokenisers::sonic_visitor),
    ("serde_json, RawValue visitor", tokenisers::serde_json),
];
/// Rounds are short and many, so that some of them run undisturbed on a busy machine.
const INPUT_BYTES: usize = 256_000;
const ROUNDS: usize = 1_500;

fn generate(lines: fn(u64) -> String) -> String {
    let mut input = String::new();
    let mut index = 0;
    while input.len() < INPUT_BYTES {
        input += &lines(index);
        index += 1;
    }
    input
}

/// Calls `visit` with the members and the length of each event.
fn read(mut input: &str, tokeniser: Tokeniser, mut visit: impl FnMut(&Members, usize)) {
    let mut members = Members::new();
    while !input.is_empty() {
        members.clear();
        let len = tokeniser(input, &mut members).expect("a generated event is valid");
        visit(&members, len);
        input = &input[len + "\n".len()..];
    }
}

/// A comparison is fair only if all find the same members and all refuse bad JSON.
fn check_agreement(input: &str) {
    let results = |tokeniser| {
        let mut events = Vec::new();
        read(input, tokeniser, |members, len| events.push((members.clone(), len)));
        events
    };
    let expected = results(tokenisers::strict);
    let invalid =
        [r#"{"a":[1,]}"#, r#"{"a":{"b":tru}}"#, r#"{"a":"\q"}"#, r#"{"a":1.}"#, r#"{"a":1"#];
    for (name, tokeniser) in TOKENISERS {
        for (found, expected) in results(tokeniser).iter().zip(&expected) {
            assert_eq!(found, expected, "{name} finds other members");
        }
        for json in invalid {
            assert_eq!(tokeniser(json, &mut Members::new()), None, "{name} accepts {json}");
        }
    }
}

/// Unlike the wall clock, this leaves out the time that other processes take.
fn thread_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().expect("CPU time is not negative")
}

/// The tokenisers take turns, so that a noisy spell slows all of them.
fn best_times(input: &str) -> [Duration; TOKENISERS.len()] {
    let mut best_times = [Duration::MAX; TOKENISERS.len()];
    for _ in 0..ROUNDS {
        for (best, (_, tokeniser)) in best_times.iter_mut().zip(TOKENISERS) {
            let started = thread_cpu_time();
            read(input, black_box(tokeniser), |members, _| _ = black_box(members));
            *best = (thread_cpu_time() - started).min(*best);
        }
    }
    best_times
}

fn compare(shape: &str, input: &str) {
    check_agreement(input);
    println!("{shape} events, {} bytes on average", input.len() / input.lines().count());
    let times = best_times(input);
    for ((name, _), time) in TOKENISERS.iter().zip(times) {
        let rate = input.len() as f64 / 1e6 / time.as_secs_f64();
        let ratio = time.div_duration_f64(times[0]);
        println!("  {name:<30} {rate:5.0} MB/s  {ratio:.2}x the time");
    }
}

fn main() {
    compare("Short", &generate(short_events::request));
    compare("Chromium-like", &generate(events::chromium));
}
