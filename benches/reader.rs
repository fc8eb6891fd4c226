//! How fast Trace Event JSON is read, and in how much memory. The argument is the size in MB.

use std::{
    fs::File,
    io::{BufRead, BufReader, BufWriter, Write},
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

/// Unsorted, with children before their parents, and a third of the spans as `B` and `E`.
fn generate(path: &Path, bytes: usize) {
    let (mut out, mut written) = (BufWriter::new(File::create(path).unwrap()), 0);
    for n in 0u64.. {
        let ts = 1_790_000_000_000_000 + n.wrapping_mul(2_654_435_761) % (1 << 32) * 100;
        let place = format!(r#""cat":"app","pid":4242,"tid":{}"#, n % 16);
        let lines = format!(
            "{{\"ph\":\"B\",\"name\":\"request\",{place},\"ts\":{ts},\"args\":{{\"path\":\"/items/{n}\"}}}}\n\
             {{\"ph\":\"X\",\"name\":\"parse\",{place},\"ts\":{}.125,\"dur\":10.5,\"args\":{{}}}}\n\
             {{\"ph\":\"X\",\"name\":\"query {}\",{place},\"ts\":{},\"dur\":50,\"args\":{{\"rows\":{n},\"table\":\"users\"}}}}\n\
             {{\"ph\":\"E\",{place},\"ts\":{}}}\n",
            ts + 20,
            n % 64,
            ts + 10,
            ts + 90,
        );
        out.write_all(lines.as_bytes()).unwrap();
        written += lines.len();
        if written >= bytes {
            break;
        }
    }
}

/// Returns the peak of its resident memory, in MB.
fn run(arguments: &[&str], folder: &Path) -> u64 {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cdp-trace"));
    command.args(arguments).current_dir(folder).stdout(Stdio::null()).stderr(Stdio::null());
    let (mut child, mut peak_kb) = (command.spawn().unwrap(), 0);
    while child.try_wait().unwrap().is_none() {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let peak = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok());
        peak_kb = peak.unwrap_or(peak_kb);
        std::thread::sleep(Duration::from_millis(5));
    }
    assert!(child.wait().unwrap().success());
    peak_kb * 1024 / 1_000_000
}

fn main() {
    let megabytes = std::env::args().find_map(|it| it.parse().ok()).unwrap_or(1000);
    let folder = tempfile::tempdir().unwrap();
    let input = folder.path().join("in.json");
    generate(&input, megabytes * 1_000_000);
    let rate = |since: Instant| megabytes as f64 / since.elapsed().as_secs_f64();

    let started = Instant::now();
    for line in BufReader::new(File::open(&input).unwrap()).lines() {
        std::hint::black_box(serde_json::from_str::<serde_json::Value>(&line.unwrap()).unwrap());
    }
    let baseline = rate(started);
    println!("{:<32} {baseline:4.0} MB/s", "serde_json, each line to a Value");
    for command in
        ["summary in.json", "convert in.json -o out.json", "convert in.json -o out.pftrace"]
    {
        let started = Instant::now();
        let peak = run(&Vec::from_iter(command.split(' ')), folder.path());
        let rate = rate(started);
        println!("{command:<32} {rate:4.0} MB/s  {:.2}x  {peak} MB at most", rate / baseline);
    }
}
