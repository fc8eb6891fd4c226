//! Gathers dumps of the memory of a session's processes, and stores them in its buffer.

use std::{
    sync::mpsc,
    time::{Duration, Instant},
};

use super::{
    handle::SessionHandle, input::Input, producer::Arrival, session::Session, state::State,
    target::Target,
};
use crate::event::memory_dump::{
    Allocator, DumpLevel, DumpReply, DumpRequest, MEMORY_INFRA, MemoryDump,
};

impl SessionHandle {
    /// Dumps the memory of the target's processes, and for the target `all` the server's too, unless a
    /// command is being recorded. Returns whether there are any, and all are stored.
    pub fn dump_memory(&self, request: DumpRequest, timeout: Duration) -> bool {
        let (sender, dumps) = mpsc::channel();
        let ask = |state: &mut State, index| self.ask_for_dumps(state, index, request, &sender);
        let Some(DumpedProcesses { asked, watched }) = self.with(ask) else { return false };
        let mut dump_count = asked.len();
        if let Some(dump_from_outside) = self.collector.0.host.dump_from_outside {
            for dump in dump_from_outside(&watched, &asked, request) {
                dump_count += 1;
                _ = sender.send(dump);
            }
        }
        drop(sender);
        let deadline = Instant::now() + timeout;
        let time_left = || deadline.saturating_duration_since(Instant::now());
        let mut stored = 0;
        while let Ok(mut dump) = dumps.recv_timeout(time_left()) {
            stored += usize::from(self.with(|state, index| {
                if dump.pid == std::process::id() && request.level >= DumpLevel::Light {
                    dump.allocators.push(buffers_as_allocator(&state.sessions));
                }
                let mut producers = state.inputs.iter().map(|input| &input.producer);
                let name = producers.find(|it| it.pid == dump.pid).map(|it| it.name.clone());
                let name = name.unwrap_or_else(|| kernel_name(dump.pid));
                state.own_events.memory_dump(
                    &dump,
                    &name,
                    &mut state.sessions[index],
                    &mut state.epoch,
                )
            }));
        }
        if time_left().is_zero() {
            let notice =
                "A memory dump took too long, and was left out. Is a process or a provider stuck?";
            self.notice(notice);
        }
        stored > 0 && stored == dump_count
    }

    /// Gives nothing if the session takes no dumps.
    fn ask_for_dumps(
        &self,
        state: &mut State,
        index: usize,
        request: DumpRequest,
        sender: &mpsc::Sender<MemoryDump>,
    ) -> Option<DumpedProcesses> {
        let session = &state.sessions[index];
        let catalog = &state.own_events.producer().catalog;
        if !session.is_running() || !session.config().filter.allows(MEMORY_INFRA, catalog) {
            return None;
        }
        let reply = |pid| -> DumpReply {
            let sender = sender.clone();
            Box::new(move |dump| _ = sender.send(MemoryDump { request, pid, ..dump }))
        };
        let mut processes = DumpedProcesses::default();
        for Input { producer, source, ending, .. } in &mut state.inputs {
            if !session.covers(producer) || ending.is_some() {
                continue;
            }
            match producer.arrival {
                Arrival::Prompt => {
                    source.dump_memory(request, reply(producer.pid));
                    processes.asked.push(producer.pid);
                }
                Arrival::Never => processes.watched.push(producer.pid),
                Arrival::Late | Arrival::PerSession => {}
            }
        }
        if session.config().target == Target::All
            && session.config().command.is_empty()
            && let Some(dump_own_memory) = self.collector.0.host.dump_own_memory
        {
            dump_own_memory(request, reply(std::process::id()));
            processes.asked.push(std::process::id());
        }
        Some(processes)
    }
}

/// The pids of a target's processes.
#[derive(Default)]
struct DumpedProcesses {
    /// These take their own dumps.
    asked: Vec<u32>,
    /// These have no probe.
    watched: Vec<u32>,
}

/// Only on Linux is a process dumped that is no producer.
fn kernel_name(pid: u32) -> String {
    crate::os::process::running(pid).map(|process| process.short_name).unwrap_or_default()
}

fn buffers_as_allocator(sessions: &[Session]) -> Allocator {
    let usages = sessions.iter().map(Session::usage);
    Allocator {
        name: "cdp_trace/buffers".into(),
        bytes: usages.clone().map(|usage| usage.bytes).sum(),
        objects: Some(usages.map(|usage| usage.events).sum()),
    }
}
