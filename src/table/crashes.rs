//! The panics in a trace, and the processes that died or exited with a failure. One that was asked
//! to stop did neither.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    event::{
        category_filter::METADATA,
        endings::{
            CRASHED, EXIT_STATUS, LOCATION, MESSAGE, PANIC, PANIC_STATUS, PROCESS_ENDED, SIGNAL,
            was_stopped,
        },
    },
    model::{Event, Value},
};

/// So many panics are listed, and so many deaths. The latest are kept.
const MAX_LISTED: usize = 1000;
const MAX_TEXT_BYTES: usize = 4096;
const SIGABRT: u8 = 6;
/// An abort or an exit is put down to a panic if it follows within this time, which allows for a
/// backtrace.
const DEATH_DELAY_NS: u64 = 2_000_000_000;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Crashes {
    /// Deaths come first, and then the panics that were survived. Each kind is in order of time.
    pub listed: Vec<Crash>,
    pub unlisted_count: u64,
    /// The exit status of the process that ended last, if it has one.
    pub last_exit_status: Option<u8>,
    /// How many processes a signal ended, those that were asked to stop included.
    pub killed_count: u64,
}

/// A process's death, a panic, or both.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Crash {
    pub pid: u32,
    pub process: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub died_at_ns: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_status: Option<u8>,
    #[serde(flatten)]
    pub panic: Option<RecordedPanic>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RecordedPanic {
    #[serde(rename = "panic")]
    pub message: String,
    /// The file, line and column.
    pub location: String,
    pub thread: String,
    #[serde(rename = "panickedAtNs")]
    pub at_ns: u64,
    #[serde(skip)]
    is_on_main_thread: bool,
}

/// The latest crashes of one kind, by their time and their process.
#[derive(Default)]
struct Latest {
    crashes: BTreeMap<(u64, u32), Crash>,
    total_count: u64,
}

impl Latest {
    fn add(&mut self, at_ns: u64, crash: Crash) {
        self.total_count += 1;
        self.crashes.insert((at_ns, crash.pid), crash);
        if self.crashes.len() > MAX_LISTED {
            self.crashes.pop_first();
        }
    }

    fn unlisted_count(&self) -> u64 {
        self.total_count - self.crashes.len() as u64
    }
}

#[derive(Default)]
pub(super) struct CrashFinder {
    panics: Latest,
    deaths: Latest,
    /// The time and the exit status.
    last_ending: (u64, Option<u8>),
    killed_count: u64,
}

pub(super) fn is_panic(instant: &Event) -> bool {
    instant.site.category == METADATA && instant.name == PANIC
}

impl CrashFinder {
    /// Instants may come in any order.
    pub fn add(&mut self, instant: &Event) {
        let at_ns = instant.start_ns;
        let field = |name| instant.field(name);
        let number = |name| u8::try_from(field(name)?.as_u64()?).ok();
        let text = |name| {
            let text = field(name).and_then(Value::as_str).unwrap_or_default();
            String::from(&text[..text.floor_char_boundary(MAX_TEXT_BYTES)])
        };
        let crash =
            || Crash { pid: instant.pid, process: instant.process_name(), ..Crash::default() };

        if is_panic(instant) {
            let panic = RecordedPanic {
                message: text(MESSAGE),
                location: text(LOCATION),
                thread: instant.thread.label.name(),
                at_ns,
                is_on_main_thread: instant.thread.id.number() == Some(instant.pid),
            };
            self.panics.add(at_ns, Crash { panic: Some(panic), ..crash() });
        } else if instant.site.category == METADATA && instant.name == PROCESS_ENDED {
            let exit_status = number(EXIT_STATUS);
            self.last_ending = self.last_ending.max((at_ns, exit_status));
            let has_failed = exit_status.is_some_and(|status| status != 0);
            let signal = number(SIGNAL);
            let was_killed = field(CRASHED) == Some(Value::Bool(true));
            let was_stopped = was_stopped(signal, exit_status);
            self.killed_count += u64::from(was_killed || was_stopped);
            if (has_failed || was_killed) && !was_stopped {
                self.deaths
                    .add(at_ns, Crash { died_at_ns: Some(at_ns), signal, exit_status, ..crash() });
            }
        }
    }

    pub fn finish(self) -> Crashes {
        let unlisted_count = self.panics.unlisted_count() + self.deaths.unlisted_count();
        let mut panics: Vec<_> = self.panics.crashes.into_values().collect();
        let mut listed: Vec<_> = self.deaths.crashes.into_values().collect();
        for death in &mut listed {
            death.panic = fatal_panic(death, &panics).and_then(|index| panics.remove(index).panic);
        }
        listed.append(&mut panics);
        Crashes {
            listed,
            unlisted_count,
            last_exit_status: self.last_ending.1,
            killed_count: self.killed_count,
        }
    }
}

/// The index of the panic that a process died of, if it did.
fn fatal_panic(death: &Crash, panics: &[Crash]) -> Option<usize> {
    let died_at_ns = death.died_at_ns?;
    let last_where = |is_wanted: &dyn Fn(&RecordedPanic) -> bool| {
        panics.iter().rposition(|crash| {
            let earlier = crash.panic.as_ref().filter(|panic| panic.at_ns <= died_at_ns);
            crash.pid == death.pid && earlier.is_some_and(is_wanted)
        })
    };
    match (death.exit_status, death.signal) {
        // A test harness exits with that status when a test has panicked on any thread.
        (Some(PANIC_STATUS), _) => {
            last_where(&|panic| panic.is_on_main_thread).or_else(|| last_where(&|_| true))
        }
        (_, Some(SIGABRT) | None) => last_where(&|panic| died_at_ns - panic.at_ns < DEATH_DELAY_NS),
        _ => None,
    }
}
