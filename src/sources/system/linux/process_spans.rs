//! Makes a span of each process that starts during the recording.

use std::process::ExitStatus;

use foldhash::HashMap;

use super::proc;
use crate::{
    model::{Lanes, SpanBody, SpanId},
    os::exit::ExitWatch,
    secrets::Mask,
    sources::system::{SchedulingState, processes::ProcessSpan},
};

/// Beyond this many at once, processes have no exit status, so that descriptors do not run out.
const MAX_WATCHED: usize = 256;
const MAX_COMMAND_BYTES: usize = 4096;
/// The kernel reports an exit before it frees the process's memory, and knows its status only after.
const STATUS_TIMEOUT_NS: u64 = 1_000_000_000;

pub(super) struct ProcessSpans {
    mask: Mask,
    /// By pid, which is also the key of its lane.
    running: HashMap<u32, WatchedProcess>,
    /// These wait for their status.
    ended: Vec<WatchedProcess>,
    lanes: Lanes,
    /// By tid, the state of each thread that runs or wants to, and when that began.
    busy_since_ns: HashMap<u32, (SchedulingState, u64)>,
}

struct WatchedProcess {
    process: ProcessSpan,
    exit: Option<ExitWatch>,
}

impl ProcessSpans {
    pub fn new(mask: Mask) -> Self {
        Self {
            mask,
            running: HashMap::default(),
            ended: Vec::new(),
            lanes: Lanes::default(),
            busy_since_ns: HashMap::default(),
        }
    }

    pub fn start(&mut self, pid: u32, parent_pid: u32, ns: u64) {
        self.end(pid, ns);
        let parent = self.running.get(&parent_pid).map(|parent| &parent.process);
        let span = SpanBody {
            id: Some(SpanId::next()),
            parent: parent.and_then(|parent| parent.span.id),
            ..SpanBody::default()
        };
        // It is a copy of its parent until it runs a program of its own.
        let (name, command) = match parent {
            Some(parent) => (parent.name.clone(), parent.command.clone()),
            None => (
                proc::status(pid, pid).map(|status| status.name).unwrap_or_default(),
                command_of(pid, &self.mask),
            ),
        };
        let process = ProcessSpan {
            pid,
            name,
            command,
            start_ns: ns,
            cpu_ns: 0,
            preempted_ns: 0,
            span,
            status: None,
        };
        let has_room = self.running.len() + self.ended.len() < MAX_WATCHED;
        let exit = has_room.then(|| ExitWatch::open(pid)).flatten();
        self.lanes.open(pid.into(), parent_pid.into(), ns);
        self.running.insert(pid, WatchedProcess { process, exit });
    }

    pub fn exec(&mut self, pid: u32, name: &str) {
        if let Some(WatchedProcess { process, .. }) = self.running.get_mut(&pid) {
            process.name = name.into();
            process.command = command_of(pid, &self.mask);
        }
    }

    /// A thread that has ended has no state.
    pub fn switch(&mut self, pid: u32, tid: u32, state: Option<SchedulingState>, ns: u64) {
        let Some(WatchedProcess { process, .. }) = self.running.get_mut(&pid) else { return };
        match self.busy_since_ns.remove(&tid) {
            Some((SchedulingState::Running, since_ns)) => {
                process.cpu_ns += ns.saturating_sub(since_ns)
            }
            Some((_, since_ns)) => process.preempted_ns += ns.saturating_sub(since_ns),
            None => {}
        }
        if let Some(busy @ (SchedulingState::Running | SchedulingState::Preempted)) = state {
            self.busy_since_ns.insert(tid, (busy, ns));
        }
    }

    pub fn end(&mut self, pid: u32, ns: u64) {
        let Some(mut watched) = self.running.remove(&pid) else { return };
        if let Some((lane, end_ns)) = self.lanes.close(pid.into(), ns) {
            watched.process.span.lane = Some(lane);
            watched.process.span.duration_ns = end_ns - watched.process.start_ns;
            self.ended.push(watched);
        }
    }

    pub fn running_pids(&self) -> Vec<u32> {
        self.running.keys().copied().collect()
    }

    /// Those that have ended, and whose status is known or will never be.
    pub fn take_finished(&mut self, now_ns: u64) -> Vec<ProcessSpan> {
        // A command line is not there until the kernel has finished the exec that it has reported.
        for (&pid, WatchedProcess { process, .. }) in &mut self.running {
            if process.command.is_empty() {
                process.command = command_of(pid, &self.mask);
            }
        }
        let finished = self.ended.extract_if(.., |watched| {
            watched.process.status = watched.status();
            let end_ns = watched.process.start_ns + watched.process.span.duration_ns;
            watched.process.status.is_some()
                || watched.exit.is_none()
                || now_ns > end_ns + STATUS_TIMEOUT_NS
        });
        finished.map(|watched| watched.process).collect()
    }

    /// All that are left, at the end of the recording.
    pub fn take_rest(&mut self, now_ns: u64) -> Vec<ProcessSpan> {
        let mut rest = self.take_finished(u64::MAX);
        for (pid, WatchedProcess { mut process, .. }) in self.running.drain() {
            let Some((lane, end_ns)) = self.lanes.peek(pid.into(), now_ns) else { continue };
            let duration_ns = end_ns - process.start_ns;
            process.span =
                SpanBody { duration_ns, lane: Some(lane), is_unfinished: true, ..process.span };
            rest.push(process);
        }
        rest
    }
}

impl WatchedProcess {
    fn status(&self) -> Option<ExitStatus> {
        self.exit.as_ref()?.status()
    }
}

/// A long one is cut short.
fn command_of(pid: u32, mask: &Mask) -> Vec<String> {
    let mut command = Vec::new();
    let mut room = MAX_COMMAND_BYTES;
    for mut word in proc::command_line(pid, mask) {
        let len = word.len();
        word.truncate(word.floor_char_boundary(room));
        command.push(word);
        let Some(rest) = room.checked_sub(len + " ".len()) else { break };
        room = rest;
    }
    command
}
