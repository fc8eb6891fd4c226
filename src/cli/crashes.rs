//! Crashes, in words.

use super::shortening::shortened;
use crate::table::crashes::{Crash, Crashes};

const MENTIONED_CRASHES: usize = 3;
const MAX_MESSAGE_WIDTH: usize = 200;

/// Says which process it was and what became of it. It leaves out the panic's message.
pub(super) fn headline(crash: &Crash) -> String {
    let process = match crash.process.as_str() {
        "" => format!("Process {}", crash.pid),
        name => format!("{name} (pid {})", crash.pid),
    };
    let death = crash.died_at_ns.map(|_| match (crash.signal, crash.exit_status) {
        (Some(signal), _) => format!("was killed by {}", describe_signal(signal.into())),
        (_, Some(status)) => format!("exited with status {status}"),
        _ => "died without exiting".into(),
    });
    let panic = crash.panic.as_ref().map(|panic| match panic.thread.as_str() {
        "" => format!("panicked at {}", panic.location),
        thread => format!("panicked at {} on the thread {thread:?}", panic.location),
    });
    format!("{process} {}", panic.into_iter().chain(death).collect::<Vec<_>>().join(", and "))
}

/// From 1 up. A trace has Linux's numbers, whichever system reads it.
const SIGNAL_NAMES: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM \
                            STKFLT CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH \
                            IO PWR SYS";

pub(super) fn describe_signal(signal: i32) -> String {
    match (1..).zip(SIGNAL_NAMES.split(' ')).find(|&(number, _)| number == signal) {
        Some((_, name)) => format!("signal {signal} (SIG{name})"),
        None => format!("signal {signal}"),
    }
}

/// The headline, and the first line of the panic's message.
pub(super) fn sentence(crash: &Crash) -> String {
    match crash.panic.as_ref().and_then(|panic| panic.message.lines().next()) {
        Some(message) => format!("{}: {}", headline(crash), shortened(message, MAX_MESSAGE_WIDTH)),
        None => headline(crash),
    }
}

/// A few sentences for a summary.
pub(super) fn mention(crashes: &Crashes) -> Vec<String> {
    let mentioned = crashes.listed.iter().take(MENTIONED_CRASHES);
    let mut sentences: Vec<_> =
        mentioned.map(|crash| format!("Crash: {}", sentence(crash))).collect();
    let more = (crashes.listed.len() - sentences.len()) as u64 + crashes.unlisted_count;
    if more > 0 {
        sentences.push(format!("Further crashes and panics: {more}"));
    }
    if !sentences.is_empty() {
        sentences.push("`cdp-trace explain` shows which spans were open".into());
    }
    sentences
}
