//! What it costs to record OTLP batches that come out of time order, against the same ones in order.
//!
//! Ten senders of one service each have a span in every tenth slot of the same minute. The command that
//! is recorded is this program, run with `post` and a file that has one request on each line.
//!
//! `BENCH_CDP_TRACE` may name another build of the command to measure.

use std::{
    env, fs,
    io::{Read, Write},
    net::TcpStream,
    path::Path,
    process::Command,
    time::{Instant, UNIX_EPOCH},
};

use serde_json::json;

const SENDERS: u64 = 10;
const SPANS: u64 = 130_000;
const SLOT_NS: u64 = 100_000;
const BATCH_SPANS: usize = 1000;
const ROUNDS: usize = 5;

fn requests(slots: &[u64]) -> String {
    let first_ns = UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64 - SPANS * SLOT_NS;
    let span = |&slot: &u64| {
        let start_ns = first_ns + slot * SLOT_NS;
        json!({
            "traceId": format!("{:032x}", slot + 1), "spanId": format!("{:016x}", slot + 1), "name": "work",
            "startTimeUnixNano": start_ns, "endTimeUnixNano": start_ns + SLOT_NS / 2,
        })
    };
    let request = |batch: &[u64]| {
        let spans: Vec<_> = batch.iter().map(span).collect();
        format!("{}\n", json!({ "resourceSpans": [{ "scopeSpans": [{ "spans": spans }] }] }))
    };
    slots.chunks(BATCH_SPANS).map(request).collect()
}

fn post(file: &str) {
    let url = env::var("CDP_TRACE_URL").unwrap();
    for body in fs::read_to_string(file).unwrap().lines() {
        let mut server = TcpStream::connect(url.trim_start_matches("http://")).unwrap();
        let head = "POST /v1/traces HTTP/1.0\r\nContent-Type: application/json";
        let request = format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        server.write_all(request.as_bytes()).unwrap();
        let mut reply = String::new();
        server.read_to_string(&mut reply).unwrap();
        assert!(reply.contains(" 200 "), "{reply}");
    }
}

fn seconds_to_record(folder: &Path, requests: &str) -> f64 {
    let binary = env::var("BENCH_CDP_TRACE").unwrap_or(env!("CARGO_BIN_EXE_cdp-trace").into());
    let mut record = Command::new(binary);
    record.current_dir(folder).args(["record", "-o", "a.fxt", "--"]);
    let started = Instant::now();
    let output = record.arg(env::current_exe().unwrap()).args(["post", requests]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    started.elapsed().as_secs_f64()
}

fn main() {
    if let [_, mode, file] = &env::args().collect::<Vec<_>>()[..]
        && mode == "post"
    {
        return post(file);
    }
    let folder = tempfile::tempdir().unwrap();
    let mut slots: Vec<u64> = (0..SPANS).collect();
    fs::write(folder.path().join("ordered"), requests(&slots)).unwrap();
    slots.sort_by_key(|slot| slot % SENDERS);
    fs::write(folder.path().join("interleaved"), requests(&slots)).unwrap();

    let ratio = || {
        seconds_to_record(folder.path(), "interleaved")
            / seconds_to_record(folder.path(), "ordered")
    };
    let mut ratios: Vec<_> = std::iter::repeat_with(ratio).take(ROUNDS).collect();
    ratios.sort_by(f64::total_cmp);
    println!("From {SENDERS} senders, it takes {:.2}x as long as from one", ratios[ROUNDS / 2]);
}
