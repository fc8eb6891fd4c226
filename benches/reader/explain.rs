//! The time of `explain` as a multiple of that of `summary`, and its memory, on 10 million spans.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::Path,
    time::Instant,
};

use super::run;

const REQUESTS: u64 = 1_000_000;
const QUERIES: u64 = 8;
const THREADS: u64 = 4;
const ROUNDS: usize = 3;

/// Each request has ten spans. With `has_main`, they are all in one tree.
fn write_requests(path: &Path, has_main: bool) {
    let mut out = BufWriter::new(File::create(path).unwrap());
    let mut span = |name: &str, tid: u64, ts: u64, dur: u64, args: &str| {
        writeln!(out, r#"{{"ph":"X","name":"{name}","pid":1,"tid":{tid},"ts":{ts},"dur":{dur},"args":{{{args}}}}}"#).unwrap();
    };
    if has_main {
        span("main", 1, 0, (REQUESTS + 1) * 1000, "");
    }
    for request in 0..REQUESTS {
        let tid = if has_main { 1 } else { 1 + request % THREADS };
        let start = 1 + request * 1000;
        span(
            "request",
            tid,
            start,
            500 + request * 7919 % 499,
            &format!(r#""path":"/orders/{request}""#),
        );
        span("load", tid, start + 5, 450, "");
        for query in 0..QUERIES {
            span(
                "query",
                tid,
                start + 10 + query * 50,
                30 + request % 17,
                &format!(r#""rows":{query}"#),
            );
        }
    }
}

pub fn main() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let timed = |command, file| {
        let started = Instant::now();
        let megabytes = run(&[command, file], folder);
        (started.elapsed().as_secs_f64(), megabytes)
    };
    for (shape, has_main) in [("a million trees", false), ("one tree", true)] {
        write_requests(&folder.join("in.json"), has_main);
        run(&["convert", "in.json", "-o", "in.fxt"], folder);
        for file in ["in.json", "in.fxt"] {
            let mut ratios = Vec::new();
            let mut peak_megabytes = 0;
            for _ in 0..ROUNDS {
                let (summary_seconds, _) = timed("summary", file);
                let (explain_seconds, megabytes) = timed("explain", file);
                ratios.push(explain_seconds / summary_seconds);
                peak_megabytes = peak_megabytes.max(megabytes);
            }
            ratios.sort_by(f64::total_cmp);
            println!("{shape:<16} {file:<8} {ratios:.2?}  {peak_megabytes} MB at most");
        }
    }
}
