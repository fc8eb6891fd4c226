//! The processes and threads that are being followed, kept up to date by the kernel's records.

use std::sync::Arc;

use foldhash::HashMap;

use super::{
    gauges::{self, Share},
    namer::Work,
    proc,
    record::{Body, Record},
    unwind::{AddressSpace, Stacks},
};
use crate::{
    model::{Process, Thread, ThreadId},
    sources::system::{Report, State},
};

struct Program {
    process: Arc<Process>,
    space: AddressSpace,
    threads: HashMap<u32, Arc<Thread>>,
    cpu: Share,
}

#[derive(Default)]
pub(super) struct Tasks {
    /// Nothing is reported of this process, though it is of those that it starts.
    pub hidden_pid: Option<u32>,
    pub reports_states: bool,
    pub work: Vec<Work>,
    programs: HashMap<u32, Program>,
    stacks: Stacks,
}

impl Tasks {
    pub fn knows(&self, pid: u32, tid: u32) -> bool {
        self.programs.get(&pid).is_some_and(|program| program.threads.contains_key(&tid))
    }

    /// For a thread that was there before we were.
    pub fn adopt(&mut self, pid: u32, tid: u32, status: &proc::Status, ns: u64) {
        let program = self.programs.entry(pid).or_insert_with(|| {
            let name = proc::status(pid, pid).map(|it| it.name).unwrap_or_default();
            Program::new(pid, &name, AddressSpace::default())
        });
        program
            .threads
            .insert(tid, Thread::of(&program.process, ThreadId::Number(tid), &status.name));
        self.switch(
            pid,
            tid,
            ns,
            Some(if status.state == 'R' { State::Running } else { State::Asleep }),
        );
    }

    /// To be called once all of its threads are followed, so that no mapping falls between.
    pub fn read_mappings(&mut self, pid: u32) {
        if let Some(program) = self.programs.get_mut(&pid) {
            // A thread that has exited shows none, and that may be the main one.
            let mut lists =
                [pid].into_iter().chain(program.threads.keys().copied()).map(proc::code_mappings);
            let mappings = lists.find(|mappings| !mappings.is_empty()).unwrap_or_default();
            mappings.into_iter().for_each(|mapping| program.space.add(mapping));
        }
    }

    pub fn apply(&mut self, Record { pid, tid, ns, body }: Record) {
        match (body, self.programs.get_mut(&pid)) {
            (Body::Lost(count), _) => self.work.push(Work::Pass(Report::Lost(count))),
            (Body::Start { parent_pid, parent_tid }, _) => {
                let parent = self.programs.get(&parent_pid);
                let name = parent
                    .and_then(|it| it.threads.get(&parent_tid))
                    .map(|it| it.label.name())
                    .unwrap_or_default();
                if pid != parent_pid {
                    let space = parent.map(|it| it.space.clone()).unwrap_or_default();
                    self.programs.insert(pid, Program::new(pid, &name, space));
                }
                if let Some(program) = self.programs.get_mut(&pid) {
                    program
                        .threads
                        .insert(tid, Thread::of(&program.process, ThreadId::Number(tid), &name));
                }
                self.switch(pid, tid, ns, Some(State::Preempted));
            }
            (Body::Exit, _) => {
                if pid == tid && proc::is_privileged(pid) {
                    let notice = format!(
                        "Process {pid} ran a setuid program, which the kernel does not let us follow. Start it as its own user"
                    );
                    self.work.push(Work::Pass(Report::Notice(notice)));
                }
                self.end(pid, tid, ns);
            }
            (Body::Switch(state), _) => self.switch(pid, tid, ns, Some(state)),
            (Body::Map(mapping), Some(program)) => program.space.add(mapping),
            (Body::Rename { name, is_exec: true }, _) => {
                // A thread that calls exec takes the place of the first, which has been seen to exit.
                let program = self
                    .programs
                    .entry(pid)
                    .or_insert_with(|| Program::new(pid, "", AddressSpace::default()));
                program.process.label.set_name(&name);
                program.space = AddressSpace::default();
                program
                    .threads
                    .entry(tid)
                    .or_insert_with(|| Thread::of(&program.process, ThreadId::Number(tid), ""))
                    .label
                    .set_name(&name);
                self.work.push(Work::Forget(pid));
            }
            (Body::Rename { name, .. }, Some(program)) => {
                program.threads.get(&tid).into_iter().for_each(|it| it.label.set_name(&name))
            }
            (Body::Sample(sample), Some(program)) if Some(pid) != self.hidden_pid => {
                if let Some(thread) = program.threads.get(&tid) {
                    self.work.push(Work::Sample(
                        thread.clone(),
                        ns,
                        self.stacks.unwind(&sample, tid, &mut program.space),
                    ));
                }
            }
            _ => {}
        }
    }

    fn switch(&mut self, pid: u32, tid: u32, ns: u64, state: Option<State>) {
        let thread = self.programs.get(&pid).and_then(|program| program.threads.get(&tid));
        if let Some(thread) = thread.filter(|_| self.reports_states && Some(pid) != self.hidden_pid)
        {
            self.work.push(Work::Pass(Report::Switch(thread.clone(), ns, state)));
        }
    }

    fn end(&mut self, pid: u32, tid: u32, ns: u64) {
        self.switch(pid, tid, ns, None);
        if let Some(program) = self.programs.get_mut(&pid) {
            program.threads.remove(&tid);
            if program.threads.is_empty() {
                self.programs.remove(&pid);
                self.work.push(Work::Forget(pid));
            }
        }
    }

    /// After records were lost: forgets the threads that have gone, and returns the processes left.
    pub fn reconcile(&mut self, ns: u64) -> Vec<u32> {
        let known = self
            .programs
            .iter()
            .flat_map(|(&pid, it)| it.threads.keys().map(move |&tid| (pid, tid)));
        let gone = Vec::from_iter(known.filter(|&(pid, tid)| proc::status(pid, tid).is_none()));
        gone.into_iter().for_each(|(pid, tid)| self.end(pid, tid, ns));
        self.programs.keys().copied().collect()
    }

    pub fn read_gauges(&mut self, ns: u64) {
        for (&pid, program) in self.programs.iter_mut().filter(|it| Some(*it.0) != self.hidden_pid)
        {
            let Some((&tid, thread)) =
                program.threads.get_key_value(&pid).or_else(|| program.threads.iter().next())
            else {
                continue;
            };
            let readings = gauges::of_process(pid, tid, &mut program.cpu, ns);
            self.work.extend(readings.map(|(gauge, value)| {
                Work::Pass(Report::Reading(thread.clone(), ns, gauge, value))
            }));
        }
    }
}

impl Program {
    fn new(pid: u32, name: &str, space: AddressSpace) -> Self {
        let process = Process::new(pid, name);
        Self { process, space, threads: HashMap::default(), cpu: Share::default() }
    }
}
