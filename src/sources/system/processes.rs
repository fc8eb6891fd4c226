//! Processes as spans. They are all in one made-up process, so that a whole build takes a few lanes.

use std::{process::ExitStatus, sync::Arc};

use foldhash::HashMap;

use crate::{
    collector::Sink,
    event::{
        args::encode_fields,
        site::{Site, SiteId},
        value::RecordedValue,
    },
    model::{
        Body, PROCESS_CPU_KEY, PROCESS_PREEMPTED_KEY, PROCESSES_PID, Process, SpanBody,
        StoredEvent, Thread, ThreadId, Track, frame_role::is_python,
    },
};

const CATEGORY: &str = "process";
const MADE_UP_NAME: &str = "Processes";
const INTERPRETERS: [&str; 6] = ["node", "nodejs", "bun", "ruby", "perl", "php"];
const MAX_NAMES: usize = 1 << 12;
const OTHER_NAMES: &str = "(other programs)";

pub(super) struct ProcessSpan {
    pub pid: u32,
    pub name: String,
    /// It is empty if the process ended before it could be read.
    pub command: Vec<String>,
    pub start_ns: u64,
    /// How long its threads ran, and how long they waited to run again after losing their CPU.
    pub cpu_ns: u64,
    pub preempted_ns: u64,
    pub span: SpanBody,
    pub status: Option<ExitStatus>,
}

impl ProcessSpan {
    /// An interpreter is named by its script, npm by its task, and Rust's compiler and build scripts by their crate.
    fn title(&self) -> String {
        let words: Vec<_> = match &self.command[..] {
            // A program that sets its title, as npm does, has it all in one word.
            [title] => title.split_whitespace().collect(),
            words => words.iter().map(String::as_str).collect(),
        };
        let mut words = words.into_iter().skip(1);
        let is_interpreter = INTERPRETERS.contains(&self.name.as_str()) || is_python(&self.name);
        if self.name == "rustc" && words.any(|word| word == "--crate-name") {
            return format!("rustc {}", words.next().unwrap_or_default());
        }
        if self.name.starts_with("build-script-")
            && let Some(folder) = self.command.first().and_then(|path| path.rsplit('/').nth(1))
        {
            return format!(
                "build.rs {}",
                folder.rsplit_once('-').map_or(folder, |(name, _)| name)
            );
        }
        while is_interpreter && let Some(word) = words.next() {
            match word {
                "-c" | "-e" | "-p" | "--eval" | "-" => break,
                "-r" | "--require" | "--import" | "-X" | "-W" => _ = words.next(),
                _ if word.starts_with('-') => {}
                path => {
                    let script = path.rsplit('/').next().unwrap_or_default();
                    let task = words.take_while(|word| !word.starts_with('-'));
                    let task = task.take(if script == "npm" { 2 } else { 0 });
                    return [script].into_iter().chain(task).collect::<Vec<_>>().join(" ");
                }
            }
        }
        self.name.clone()
    }
}

pub(super) struct ProcessReporter {
    thread: Arc<Thread>,
    sites_by_name: HashMap<String, SiteId>,
}

impl Default for ProcessReporter {
    fn default() -> Self {
        let process = Process::new(PROCESSES_PID, MADE_UP_NAME);
        let thread = Thread::of(&process, ThreadId::Number(PROCESSES_PID), MADE_UP_NAME);
        Self { thread, sites_by_name: HashMap::default() }
    }
}

impl ProcessReporter {
    pub fn report(&mut self, process: &ProcessSpan, sink: &mut Sink) {
        let command = process.command.join(" ");
        let command = (!command.is_empty()).then_some(RecordedValue::Str(&command));
        let code = process.status.and_then(|status| status.code());
        let fields = [
            ("exit_status", code.map(|code| RecordedValue::Signed(code.into()))),
            (
                "signal",
                process
                    .status
                    .and_then(crate::os::status::signal)
                    .map(|signal| RecordedValue::Signed(signal.into())),
            ),
            (PROCESS_CPU_KEY, Some(RecordedValue::Unsigned(process.cpu_ns / 1_000_000))),
            (
                PROCESS_PREEMPTED_KEY,
                Some(RecordedValue::Unsigned(process.preempted_ns / 1_000_000)),
            ),
            ("pid", Some(RecordedValue::Unsigned(process.pid.into()))),
            ("command", command),
        ];
        let args = encode_fields(fields.into_iter().filter_map(|(key, value)| Some((key, value?))));
        let site = self.site(&process.title(), sink);
        let event = StoredEvent::recorded(
            site,
            &self.thread,
            process.start_ns,
            Body::Span(process.span),
            &args,
        );
        sink.push(&StoredEvent { track: Track::Async(None), ..event }, sink.epoch());
    }

    fn site(&mut self, name: &str, sink: &mut Sink) -> SiteId {
        let has_room =
            self.sites_by_name.len() < MAX_NAMES || self.sites_by_name.contains_key(name);
        let name = if has_room && !name.is_empty() { name } else { OTHER_NAMES };
        *self.sites_by_name.entry(name.into()).or_insert_with(|| {
            sink.add_site(Site::named(CATEGORY, name));
            SiteId::from_index(sink.sites().len() - 1)
        })
    }
}

#[cfg(all(test, feature = "cli"))]
mod tests {
    use super::*;

    #[test]
    fn a_step_of_a_build_is_named_by_what_it_builds() {
        for (name, command, title) in [
            ("node", "node --require a.js /app/node_modules/.bin/tsc --noEmit", "tsc"),
            ("node", "node /usr/bin/npm run lint --silent", "npm run lint"),
            ("node", "node '/my app/build.js'", "build.js"),
            ("rustc", "rustc --crate-name serde_json src/lib.rs", "rustc serde_json"),
            ("build-script-bu", "/t/build/zstd-sys-029d/build-script-build", "build.rs zstd-sys"),
            ("cc", "cc -c a.c", "cc"),
        ] {
            let command = shlex::split(command).unwrap();
            let (name, span) = (name.into(), SpanBody::default());
            let process = ProcessSpan {
                pid: 1,
                name,
                command,
                start_ns: 0,
                cpu_ns: 0,
                preempted_ns: 0,
                span,
                status: None,
            };
            assert_eq!(process.title(), title);
        }
    }
}
