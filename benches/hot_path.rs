//! What a span costs the thread that records it, against the floor measured in the same run.
//!
//! Spans go through a real session, and the run fails unless every one of them reaches its buffer.

mod floor;

use std::{
    env,
    hint::black_box,
    io::{BufRead, BufReader},
    net::TcpStream,
    process::{Command, Stdio},
    time::Instant,
};

use serde_json::{Value, json};
use tracing_subscriber::prelude::*;
use tungstenite::{WebSocket, stream::MaybeTlsStream};

use self::floor::{SPANS, flag_check, floor, repeat};

const ROUNDS: usize = 101;

struct Case {
    name: &'static str,
    run: fn(),
    is_recorded: bool,
    /// The index of the case that it is compared with.
    baseline: usize,
}

const CASES: [Case; 6] = [
    Case { name: "floor", run: floor, is_recorded: false, baseline: 0 },
    Case { name: "span!", run: plain, is_recorded: true, baseline: 0 },
    Case { name: "span!, u64 and 10-byte string", run: with_args, is_recorded: true, baseline: 0 },
    Case { name: "tracing span, through layer()", run: layer, is_recorded: true, baseline: 0 },
    Case { name: "flag check", run: flag_check, is_recorded: false, baseline: 4 },
    Case { name: "span!, disabled", run: disabled, is_recorded: false, baseline: 4 },
];

/// A process feeds one collector, so the run through the daemon is a process of its own.
fn main() {
    const URL_VARIABLE: &str = "BENCH_DAEMON_URL";
    if let Ok(url) = env::var(URL_VARIABLE) {
        cdp_trace::connect("bench");
        return measure("through the daemon", &url);
    }
    let server = cdp_trace::serve("127.0.0.1:0").unwrap();
    measure("embedded", &server.websocket_url());
    drop(server);

    if cfg!(target_os = "linux") {
        let folder = tempfile::tempdir().unwrap();
        let socket = [("CDP_TRACE_SOCKET", folder.path().join("socket"))];
        let mut daemon = Command::new(env!("CARGO_BIN_EXE_cdp-trace"));
        daemon.args(["serve", "--port", "0"]).envs(socket.clone()).stderr(Stdio::piped());
        let mut daemon = daemon.spawn().unwrap();
        let line = BufReader::new(daemon.stderr.take().unwrap()).lines().next().unwrap().unwrap();
        let mut bench = Command::new(env::current_exe().unwrap());
        let status =
            bench.envs(socket).env(URL_VARIABLE, line.rsplit(' ').next().unwrap()).status();
        daemon.kill().unwrap();
        daemon.wait().unwrap();
        assert!(status.unwrap().success());
    }
}

fn measure(title: &str, url: &str) {
    tracing_subscriber::registry().with(cdp_trace::layer()).init();
    let mut session = Session::start(url);
    floor::init();

    // Rounds are interleaved, so that noise falls on every case alike.
    let mut samples = CASES.map(|_| Vec::new());
    for _ in 0..ROUNDS {
        for (case, samples) in CASES.iter().zip(&mut samples) {
            let start = Instant::now();
            (case.run)();
            samples.push(start.elapsed().as_nanos() as f64 / SPANS as f64);
            if case.is_recorded {
                session.wait_for(SPANS);
            }
        }
    }

    let medians = samples.map(|mut samples| {
        samples.sort_by(f64::total_cmp);
        samples[ROUNDS / 2]
    });
    println!("\n{title:<32}{:>8}", "ns");
    for (case, ns) in CASES.iter().zip(medians) {
        let (ratio, baseline) = (ns / medians[case.baseline], CASES[case.baseline].name);
        println!("{:<32}{ns:>8.2}{ratio:>8.2}x {baseline}", case.name);
    }
    println!("all {} recorded spans reached the buffer", session.expected);
}

fn plain() {
    repeat(|_| drop(cdp_trace::span!("on", "span")));
}

fn with_args() {
    let text = black_box("ten bytes!");
    repeat(|n| drop(cdp_trace::span!("on", "span", n = n, text = text)));
}

fn layer() {
    repeat(|_| drop(tracing::info_span!(target: "on", "span").entered()));
}

fn disabled() {
    repeat(|n| drop(cdp_trace::span!("off", "span", n = n)));
}

struct Session {
    socket: WebSocket<MaybeTlsStream<TcpStream>>,
    expected: u64,
}

impl Session {
    fn start(url: &str) -> Self {
        let (mut socket, _) = tungstenite::connect(url).unwrap();
        let params = json!({
            "categories": "on",
            "options": "record-as-much-as-possible",
            "bufferUsageReportingInterval": 10,
        });
        let start = json!({ "id": 1, "method": "Tracing.start", "params": params });
        socket.send(start.to_string().into()).unwrap();
        socket.read().unwrap();
        Self { socket, expected: 0 }
    }

    /// Waits until the buffer holds this many more events.
    fn wait_for(&mut self, events: u64) {
        self.expected += events;
        let reports = std::iter::repeat_with(|| self.socket.read().unwrap().into_text().unwrap());
        let mut reports =
            reports.take(500).map(|text| serde_json::from_str::<Value>(&text).unwrap());
        let arrived = reports.any(|report| report["params"]["eventCount"] == self.expected);
        assert!(arrived, "spans were lost, so this run does not count");
    }
}
