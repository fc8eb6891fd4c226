//! How fast each format is read, and in how much memory. The argument is the size in MB.
//!
//! With the argument `explain`, it times that command against `summary` instead.

mod explain;
mod inputs;
mod short_events;

use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

/// Returns the peak of its anonymous memory, in MB. The pages of a temporary file can be given back.
fn run(arguments: &[&str], folder: &Path) -> u64 {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cdp-trace"));
    command.args(arguments).current_dir(folder).stdout(Stdio::null()).stderr(Stdio::null());
    let (mut child, mut peak_kb) = (command.spawn().unwrap(), 0_u64);
    while child.try_wait().unwrap().is_none() {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let peak = status.lines().find_map(|line| {
            line.strip_prefix("RssAnon:")?.split_whitespace().next()?.parse().ok()
        });
        peak_kb = peak.unwrap_or(0).max(peak_kb);
        std::thread::sleep(Duration::from_millis(5));
    }
    assert!(child.wait().unwrap().success());
    peak_kb * 1024 / 1_000_000
}

fn rate(file: &Path, since: Instant) -> f64 {
    fs::metadata(file).unwrap().len() as f64 / 1e6 / since.elapsed().as_secs_f64()
}

/// The command's second word is its input.
fn measure(command: &str, folder: &Path, baseline: f64) {
    let arguments: Vec<_> = command.split(' ').collect();
    let input = folder.join(arguments[1]);
    let started = Instant::now();
    let peak = run(&arguments, folder);
    let rate = rate(&input, started);
    let megabytes = fs::metadata(input).unwrap().len() / 1_000_000;
    println!(
        "{command:<36} {megabytes:5} MB {rate:4.0} MB/s  {:.2}x  {peak} MB at most",
        rate / baseline
    );
}

fn main() {
    if std::env::args().any(|word| word == "explain") {
        return explain::main();
    }
    let megabytes = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(1000);
    let bytes = megabytes * 1_000_000;
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let json = folder.join("in.json");
    inputs::trace_event(&json, bytes);

    let started = Instant::now();
    for line in BufReader::new(File::open(&json).unwrap()).lines() {
        std::hint::black_box(serde_json::from_str::<serde_json::Value>(&line.unwrap()).unwrap());
    }
    let baseline = rate(&json, started);
    println!("{:<45} {baseline:4.0} MB/s", "serde_json, each line to a Value");
    for command in
        ["summary in.json", "convert in.json -o out.json", "convert in.json -o out.pftrace"]
    {
        measure(command, folder, baseline);
    }

    // The binary formats are smaller, so it takes several copies of the trace to fill one.
    for name in ["in.pftrace", "in.fxt"] {
        run(&["convert", "in.json", "-o", name], folder);
        let copies = (bytes as u64).div_ceil(fs::metadata(folder.join(name)).unwrap().len());
        run(
            &[vec!["convert"], vec!["in.json"; copies as usize], vec!["-o", name]].concat(),
            folder,
        );
        measure(&format!("summary {name}"), folder, baseline);
    }
    let writers = [
        ("otlp.jsonl", inputs::otlp_json as fn(&Path, usize)),
        ("otlp.pb", inputs::otlp_protobuf),
        ("in.cpuprofile", inputs::cpuprofile),
    ];
    for (name, write) in writers {
        write(&folder.join(name), bytes);
        measure(&format!("summary {name}"), folder, baseline);
    }
}
