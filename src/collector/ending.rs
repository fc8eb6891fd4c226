//! How a process ended, and the instant that marks it in a trace.

use std::process::ExitStatus;

use super::{buffer::Epoch, sink::Sink};
use crate::{
    event::{
        args::{Arg, Encode, Key},
        category_filter::METADATA,
        clock,
        endings::{
            CRASHED, EXIT_STATUS, PANIC_STATUS, PROCESS_ENDED, SIGNAL, SIGNAL_STATUS_BASE,
            was_stopped,
        },
        site::{Site, SiteId},
        value::RecordedValue,
    },
    model::{Body, StoredEvent, Thread, ThreadId},
    os,
};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Ending {
    pub has_crashed: bool,
    pub exit_status: Option<u8>,
    pub signal: Option<u8>,
}

impl Ending {
    pub fn of_exit(status: u8) -> Self {
        Self { has_crashed: status == PANIC_STATUS, exit_status: Some(status), signal: None }
    }

    /// For a process whose exit handlers have not run, or that has none of ours.
    pub fn of_status(status: ExitStatus) -> Self {
        let (signal, exit_status) = (os::status::signal(status), os::status::code(status));
        Self {
            has_crashed: !status.success() && !was_stopped(signal, exit_status),
            exit_status,
            signal,
        }
    }

    /// As a shell would give it.
    pub fn shell_status(self) -> Option<u8> {
        self.signal.map(|signal| SIGNAL_STATUS_BASE.saturating_add(signal)).or(self.exit_status)
    }

    /// Adds an instant on the main thread, which even a full buffer takes.
    pub(super) fn mark(self, pid: u32, sink: &mut Sink) {
        let site = SiteId::from_index(sink.sites().len());
        sink.add_site(Site::named(METADATA, PROCESS_ENDED));
        let mut args = Vec::new();
        Arg::Field(Key::Inline(CRASHED), RecordedValue::Bool(self.has_crashed))
            .append_to(&mut args);
        for (key, number) in [(EXIT_STATUS, self.exit_status), (SIGNAL, self.signal)] {
            if let Some(number) = number {
                Arg::Field(Key::Inline(key), RecordedValue::Unsigned(number.into()))
                    .append_to(&mut args);
            }
        }
        let thread = Thread::new(ThreadId::Number(pid), "");
        let now_ns = clock::monotonic_ns();
        let event = StoredEvent::recorded(site, &thread, now_ns, Body::INSTANT, &args);
        sink.push(&event, Epoch::default());
    }
}
