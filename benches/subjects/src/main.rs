//! One tracer, set up for `benches/compare/` to measure: `subjects NAME`.
//!
//! It answers each line of its input with one of JSON:
//!
//! - `measure plain|args THREADS ROUNDS`: CPU nanoseconds for each span, and for the floor's;
//! - `emit ROUNDS [SPANS_A_SECOND]`: writes plain spans;
//! - `requests bare|shop ROUNDS`: loads one of two axum services, and gives the CPU of all but the client;
//! - `delivered`: how many spans reached the tracer's output, where it can tell.

#[path = "../../floor/mod.rs"]
#[expect(dead_code, reason = "only `cargo bench` compares with a flag check")]
mod floor;
mod otel;
mod perfetto;
mod service;
mod shop;
mod subjects;
mod tracy;

use std::{
    io, thread,
    time::{Duration, Instant},
};

use rustix::time::{ClockId, clock_gettime};

use self::{floor::SPANS, service::Client, shop::Shop};

/// Each function writes one round of spans.
struct Subject {
    plain: fn(),
    args: fn(),
    delivered: Box<dyn FnMut() -> Option<u64>>,
}

fn main() {
    let mut subject = subjects::set_up(&std::env::args().nth(1).expect("a subject's name"));
    floor::init();
    let (mut client, mut shop) = (None, None);
    println!("{{}}");
    for line in io::stdin().lines().map_while(Result::ok) {
        let number = |word: &str| word.parse::<u64>().expect("a number");
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["measure", kind, threads, rounds] => {
                measure(
                    if kind == "args" { subject.args } else { subject.plain },
                    number(threads),
                    number(rounds),
                );
            }
            ["emit", rounds] => emit(subject.plain, number(rounds), u64::MAX),
            ["emit", rounds, rate] => emit(subject.plain, number(rounds), number(rate)),
            ["requests", "bare", rounds] => {
                let client = client.get_or_insert_with(Client::of_new_service);
                load(|| client.send_rounds(number(rounds)), service::SPANS_PER_REQUEST);
            }
            ["requests", "shop", rounds] => {
                let shop = shop.get_or_insert_with(Shop::start);
                load(|| shop.send_rounds(number(rounds)), shop::SPANS_PER_REQUEST);
            }
            ["delivered"] => {
                println!(
                    "{}",
                    (subject.delivered)().map_or("null".into(), |count| count.to_string())
                )
            }
            _ => panic!("no such command: {line}"),
        }
    }
    // Some tracers would wait for their viewer.
    std::process::exit(0);
}

fn cpu_ns(clock: ClockId) -> f64 {
    let now = clock_gettime(clock);
    now.tv_sec as f64 * 1e9 + now.tv_nsec as f64
}

fn thread_ns(round: fn()) -> f64 {
    let start = cpu_ns(ClockId::ThreadCPUTime);
    round();
    (cpu_ns(ClockId::ThreadCPUTime) - start) / SPANS as f64
}

/// The subject's rounds alternate with the floor's, so that noise falls on both alike.
fn measure(round: fn(), threads: u64, rounds: u64) {
    let start = cpu_ns(ClockId::ProcessCPUTime);
    let work = || {
        let samples: Vec<_> =
            (0..rounds).map(|_| [thread_ns(floor::floor), thread_ns(round)]).collect();
        // Before the thread exits, since fastrace would lose what it has not yet collected.
        wait_until_idle();
        samples
    };
    let samples: Vec<_> = thread::scope(|scope| {
        let threads: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    let floors: f64 = samples.iter().map(|sample| sample[0]).sum();
    let process =
        ((cpu_ns(ClockId::ProcessCPUTime) - start) / SPANS as f64 - floors) / samples.len() as f64;
    let [floor, thread] = [0, 1].map(|column| {
        let mut times: Vec<_> = samples.iter().map(|sample| sample[column]).collect();
        times.sort_by(f64::total_cmp);
        times[times.len() / 2]
    });
    let spans = threads * rounds * SPANS;
    println!(r#"{{"floor":{floor},"thread":{thread},"process":{process},"spans":{spans}}}"#);
}

fn load(send_requests: impl FnOnce() -> u64, spans_per_request: u64) {
    let other_threads_ns = || cpu_ns(ClockId::ProcessCPUTime) - cpu_ns(ClockId::ThreadCPUTime);
    let start_ns = other_threads_ns();
    let requests = send_requests();
    wait_until_idle();
    let used_ns = other_threads_ns() - start_ns;
    let spans = requests * spans_per_request;
    println!(r#"{{"cpuNs":{used_ns},"requests":{requests},"spans":{spans}}}"#);
}

/// A tracer's background thread may still be working through its queue.
fn wait_until_idle() {
    const PAUSE: Duration = Duration::from_millis(20);
    loop {
        let before = cpu_ns(ClockId::ProcessCPUTime);
        thread::sleep(PAUSE);
        if cpu_ns(ClockId::ProcessCPUTime) - before < PAUSE.as_nanos() as f64 / 10.0 {
            return;
        }
    }
}

fn emit(round: fn(), rounds: u64, spans_a_second: u64) {
    let start = Instant::now();
    for done in 1..=rounds {
        round();
        let due = Duration::from_secs_f64((done * SPANS) as f64 / spans_a_second as f64);
        thread::sleep(due.saturating_sub(start.elapsed()));
    }
    println!(r#"{{"spans":{},"seconds":{}}}"#, rounds * SPANS, start.elapsed().as_secs_f64());
}
