//! The processes and threads that are being followed, kept up to date by the kernel's records.

use std::sync::Arc;

use foldhash::HashMap;

use super::{
    code::{AddressSpace, StackWalker},
    cpu_time::CpuTime,
    gauges::{self, Share},
    names::Work,
    proc,
    record::{PerfBody, PerfRecord},
    stack::{SampledStack, TimedStack},
    task::FollowedThread,
    timeline::ThreadTimeline,
};
use crate::{
    collector::SystemConfig,
    model::{Process, SampleState, Thread, ThreadId},
    sources::system::{SchedulingState, SystemReport},
};

/// Shorter waits are added up, so that a thread that switches often does not fill the trace.
const MIN_WAIT_SAMPLE_NS: u64 = 2_000_000;
/// Nor may a process with many threads.
const MIN_WAIT_SAMPLE_NS_PER_THREAD: u64 = 200_000;

struct FollowedProcess {
    process: Arc<Process>,
    space: AddressSpace,
    threads: HashMap<u32, FollowedThread>,
    cpu: Share,
    /// When one of its threads last ran.
    active_ns: u64,
    /// Its Python stacks have been read, or its parent's had when it was forked.
    is_python_read: bool,
}

/// A process that has CPython in it.
#[cfg(feature = "cli")]
pub(super) struct PythonProcess {
    pub pid: u32,
    pub active_ns: u64,
}

pub(super) struct Tasks {
    config: SystemConfig,
    /// Nothing is reported of this process, though it is of those that it starts.
    hidden_pid: Option<u32>,
    pub work: Vec<Work>,
    processes: HashMap<u32, FollowedProcess>,
    stacks: StackWalker,
    /// It is told of no process unless stacks are sampled.
    pub cpu_time: CpuTime,
}

impl Tasks {
    pub fn new(config: SystemConfig, hidden_pid: Option<u32>) -> Self {
        Self {
            config,
            hidden_pid,
            work: Vec::new(),
            processes: HashMap::default(),
            stacks: StackWalker::default(),
            cpu_time: CpuTime::new(config.sample_period_ns()),
        }
    }

    pub fn knows(&self, pid: u32, tid: u32) -> bool {
        self.processes.get(&pid).is_some_and(|followed| followed.threads.contains_key(&tid))
    }

    pub fn knows_process(&self, pid: u32) -> bool {
        self.processes.contains_key(&pid)
    }

    pub fn notice(&mut self, text: String) {
        self.work.push(Work::Pass(SystemReport::Notice(text)));
    }

    /// For a process that runs on, wholly or in part, without our seeing it.
    pub fn lose_process(&mut self, notice: String) {
        self.work.push(Work::Pass(SystemReport::NotFollowed));
        self.notice(notice);
    }

    fn is_sampling(&self) -> bool {
        self.config.sample_hz.is_some()
    }

    /// For a thread that was there before we were.
    pub fn adopt(&mut self, pid: u32, tid: u32, status: &proc::ThreadStatus, ns: u64) {
        self.adopt_process(pid);
        let state =
            if status.state == 'R' { SchedulingState::Running } else { SchedulingState::Asleep };
        self.begin(pid, tid, &status.name, state, ns);
        if state == SchedulingState::Running {
            self.cpu_time.switch(pid, tid, Some(status.cpu), ns);
        }
    }

    fn adopt_process(&mut self, pid: u32) {
        if self.knows_process(pid) {
            return;
        }
        let name = proc::status(pid, pid).map(|status| status.name).unwrap_or_default();
        self.processes.insert(pid, FollowedProcess::new(pid, &name, AddressSpace::default()));
        if self.is_sampling() {
            self.cpu_time.adopt_process(pid);
        }
    }

    /// To be called once all of its threads are followed, so that no mapping falls between.
    pub fn read_mappings(&mut self, pid: u32) {
        if let Some(followed) = self.processes.get_mut(&pid) {
            // A thread that has exited shows none, and that may be the main one.
            let mut lists =
                [pid].into_iter().chain(followed.threads.keys().copied()).map(proc::code_mappings);
            let mappings = lists.find(|mappings| !mappings.is_empty()).unwrap_or_default();
            for mapping in mappings {
                followed.space.add(mapping);
            }
        }
    }

    pub fn apply(&mut self, PerfRecord { pid, tid, ns, body }: PerfRecord) {
        match body {
            PerfBody::Lost(count) => self.work.push(Work::Pass(SystemReport::Lost(count))),
            PerfBody::Throttle => self.work.push(Work::Pass(SystemReport::Throttled)),
            PerfBody::Start { parent_pid, parent_tid } => {
                let parent = self.processes.get(&parent_pid);
                let parent_task = parent.and_then(|parent| parent.threads.get(&parent_tid));
                let name = parent_task.map(|task| task.thread.label.name()).unwrap_or_default();
                if pid != parent_pid {
                    let space = parent.map(|parent| parent.space.clone()).unwrap_or_default();
                    let is_python_read = parent.is_some_and(|parent| parent.is_python_read);
                    self.processes.insert(
                        pid,
                        FollowedProcess {
                            is_python_read,
                            ..FollowedProcess::new(pid, &name, space)
                        },
                    );
                    if self.is_sampling() {
                        self.cpu_time.begin_process(pid);
                    }
                }
                self.begin(pid, tid, &name, SchedulingState::Preempted, ns);
            }
            PerfBody::Exit { parent_pid } => self.see_exit(pid, tid, parent_pid, ns),
            PerfBody::Switch { state, cpu } => {
                self.switch(pid, tid, ns, Some(state));
                self.cpu_time.switch(
                    pid,
                    tid,
                    (state == SchedulingState::Running).then_some(cpu),
                    ns,
                );
            }
            PerfBody::Clocks(clocks) => self.cpu_time.see_clocks(pid, clocks, ns),
            PerfBody::Map(mapping) => {
                if let Some(followed) = self.processes.get_mut(&pid) {
                    followed.space.add(mapping);
                }
            }
            PerfBody::Rename { name, is_exec: true } => self.exec(pid, tid, &name, ns),
            PerfBody::Rename { name, .. } => {
                if let Some(task) =
                    self.processes.get(&pid).and_then(|followed| followed.threads.get(&tid))
                {
                    task.thread.label.set_name(&name);
                }
            }
            PerfBody::Sample(_) | PerfBody::Blocked { .. } | PerfBody::Python { .. } => {
                self.see_stack(pid, tid, ns, body)
            }
        }
    }

    fn begin(&mut self, pid: u32, tid: u32, name: &str, state: SchedulingState, ns: u64) {
        if let Some(followed) = self.processes.get_mut(&pid) {
            let thread = Thread::of(&followed.process, ThreadId::Number(tid), name);
            if Some(pid) != self.hidden_pid {
                self.cpu_time.begin_thread(pid, tid, &thread);
            }
            followed
                .threads
                .insert(tid, FollowedThread::new(thread, ThreadTimeline::new(state, ns)));
        }
        self.switch(pid, tid, ns, Some(state));
    }

    fn exec(&mut self, pid: u32, tid: u32, name: &str, ns: u64) {
        self.adopt_process(pid);
        let Some(followed) = self.processes.get_mut(&pid) else { return };
        followed.process.label.set_name(name);
        followed.space = AddressSpace::default();
        followed.is_python_read = false;
        match followed.threads.get_mut(&tid) {
            Some(task) => {
                task.thread.label.set_name(name);
                task.release(&mut self.work);
                task.timeline.forget_stacks();
            }
            // A thread that calls exec takes the place of the first, which has been seen to exit.
            None => {
                let former_tids = self.tids(pid);
                self.begin(pid, tid, name, SchedulingState::Running, ns);
                let cpu = proc::status(pid, tid).map_or(0, |status| status.cpu);
                self.cpu_time.switch(pid, tid, Some(cpu), ns);
                for former_tid in former_tids {
                    self.end(pid, former_tid, None, ns);
                }
            }
        }
        self.work.push(Work::Forget(pid));
    }

    fn see_stack(&mut self, pid: u32, tid: u32, ns: u64, body: PerfBody) {
        if Some(pid) == self.hidden_pid {
            return;
        }
        let Some(followed) = self.processes.get_mut(&pid) else { return };
        let Some(task) = followed.threads.get_mut(&tid) else { return };
        let timeline = &mut task.timeline;
        let mut unwind = |sample, wait| {
            let native = self.stacks.unwind(sample, tid, &mut followed.space).into();
            SampledStack { wait, native, python: None }
        };
        match &body {
            PerfBody::Sample(sample) => {
                // This matters only if the record of its waking was lost.
                let missed_wait = timeline.switch(SchedulingState::Running, ns, MIN_WAIT_SAMPLE_NS);
                let stack = timeline.see_running(unwind(sample, None));
                let running = self.cpu_time.weigh_sample(pid, tid, ns).map(|duration_ns| {
                    TimedStack { start_ns: ns, duration_ns, state: SampleState::Running, stack }
                });
                for sample in missed_wait.into_iter().chain(running) {
                    task.emit(sample, followed.is_python_read, &mut self.work);
                }
                followed.active_ns = ns;
            }
            PerfBody::Blocked { since_ns, wait, sample }
                if timeline.has_been_blocked_since(*since_ns) =>
            {
                timeline.see_wait(unwind(sample, Some(*wait)));
            }
            PerfBody::Python { since_ns, stack } => {
                timeline.see_python(stack.clone(), *since_ns);
                followed.is_python_read = true;
            }
            _ => {}
        }
    }

    /// Without a state, the thread has ended.
    fn switch(&mut self, pid: u32, tid: u32, ns: u64, state: Option<SchedulingState>) {
        if Some(pid) == self.hidden_pid {
            return;
        }
        let Some(followed) = self.processes.get_mut(&pid) else { return };
        let thread_count = followed.threads.len() as u64;
        let Some(task) = followed.threads.get_mut(&tid) else { return };
        followed.active_ns = ns;
        if self.config.sample_hz.is_some() {
            let least_ns = MIN_WAIT_SAMPLE_NS.max(MIN_WAIT_SAMPLE_NS_PER_THREAD * thread_count);
            if let Some(wait) =
                task.timeline.switch(state.unwrap_or(SchedulingState::Running), ns, least_ns)
            {
                task.emit(wait, followed.is_python_read, &mut self.work);
            }
            if state.is_none() {
                task.release(&mut self.work);
            }
        }
        if self.config.scheduling {
            self.work.push(Work::Pass(SystemReport::Switch(task.thread.clone(), ns, state)));
        }
    }

    fn tids(&self, pid: u32) -> Vec<u32> {
        self.processes
            .get(&pid)
            .into_iter()
            .flat_map(|followed| followed.threads.keys())
            .copied()
            .collect()
    }

    fn see_exit(&mut self, pid: u32, tid: u32, parent_pid: u32, ns: u64) {
        // The kernel also reports an exit when a process gains privileges. By then it has one thread,
        // which has the first one's id whichever it was before.
        let is_last = |followed: &FollowedProcess| {
            followed.threads.len() == 1 || !followed.threads.contains_key(&tid)
        };
        if pid != tid
            || !self.processes.get(&pid).is_some_and(is_last)
            || !proc::is_main_thread_alive(pid)
        {
            return self.end(pid, tid, Some(parent_pid), ns);
        }
        self.lose_process(format!(
            "Process {pid} ran a setuid program, which the kernel does not let us follow. Start it as its own user"
        ));
        for tid in self.tids(pid) {
            self.end(pid, tid, Some(parent_pid), ns);
        }
    }

    fn end(&mut self, pid: u32, tid: u32, parent_pid: Option<u32>, ns: u64) {
        self.switch(pid, tid, ns, None);
        self.cpu_time.end_thread(pid, tid, ns);
        if let Some(followed) = self.processes.get_mut(&pid) {
            followed.threads.remove(&tid);
            if followed.threads.is_empty() {
                self.processes.remove(&pid);
                self.cpu_time.end_process(pid, parent_pid);
                self.work.push(Work::Forget(pid));
            }
        }
    }

    /// After records were lost: forgets the threads that have gone, and returns the processes left.
    pub fn reconcile(&mut self, ns: u64) -> Vec<u32> {
        let known = self
            .processes
            .iter()
            .flat_map(|(&pid, followed)| followed.threads.keys().map(move |&tid| (pid, tid)));
        let gone: Vec<_> = known.filter(|&(pid, tid)| proc::status(pid, tid).is_none()).collect();
        for (pid, tid) in gone {
            self.end(pid, tid, None, ns);
        }
        self.processes.keys().copied().collect()
    }

    fn shown_programs(&self) -> impl Iterator<Item = (u32, &FollowedProcess)> {
        let all = self.processes.iter().map(|(&pid, followed)| (pid, followed));
        all.filter(|&(pid, _)| Some(pid) != self.hidden_pid)
    }

    /// The start, pid and tid of each wait whose stack has not been read. The earliest comes first.
    pub fn unseen_waits(&self) -> Vec<(u64, u32, u32)> {
        let mut waits = Vec::new();
        for (pid, followed) in self.shown_programs() {
            for (&tid, task) in &followed.threads {
                waits.extend(
                    task.timeline.unseen_wait_start_ns().map(|start_ns| (start_ns, pid, tid)),
                );
            }
        }
        waits.sort_unstable();
        waits
    }

    #[cfg(feature = "cli")]
    pub fn python_processes(&self) -> Vec<PythonProcess> {
        let processes = self.shown_programs().filter(|(_, followed)| followed.space.has_python);
        processes
            .map(|(pid, followed)| PythonProcess { pid, active_ns: followed.active_ns })
            .collect()
    }

    #[cfg(feature = "cli")]
    pub fn forget_stacks(&mut self, pid: u32) {
        let tasks = self
            .processes
            .get_mut(&pid)
            .into_iter()
            .flat_map(|followed| followed.threads.values_mut());
        for task in tasks {
            task.timeline.forget_stacks();
        }
    }

    /// Adds the samples that each thread holds, and the one that `report` gives for it.
    pub fn report_waits(
        &mut self,
        mut report: impl FnMut(&mut ThreadTimeline) -> Option<TimedStack>,
    ) {
        for (_, followed) in
            self.processes.iter_mut().filter(|(pid, _)| Some(**pid) != self.hidden_pid)
        {
            for task in followed.threads.values_mut() {
                if let Some(wait) = report(&mut task.timeline) {
                    task.emit(wait, false, &mut self.work);
                }
                task.release(&mut self.work);
            }
        }
    }

    /// How many running samples have been made, but are not yet among the work.
    pub fn held_count(&self) -> usize {
        let tasks = self.processes.values().flat_map(|followed| followed.threads.values());
        tasks.map(FollowedThread::held_count).sum::<usize>() + self.cpu_time.held_count()
    }

    pub fn read_gauges(&mut self, ns: u64) {
        for (&pid, followed) in
            self.processes.iter_mut().filter(|(pid, _)| Some(**pid) != self.hidden_pid)
        {
            let Some((&tid, task)) =
                followed.threads.get_key_value(&pid).or_else(|| followed.threads.iter().next())
            else {
                continue;
            };
            let readings = gauges::of_process(pid, tid, &mut followed.cpu, ns);
            self.work.extend(readings.map(|(gauge, value)| {
                Work::Pass(SystemReport::Reading(task.thread.clone(), ns, gauge, value))
            }));
        }
    }
}

impl FollowedProcess {
    fn new(pid: u32, name: &str, space: AddressSpace) -> Self {
        let process = Process::new(pid, name);
        Self {
            process,
            space,
            threads: HashMap::default(),
            cpu: Share::default(),
            active_ns: 0,
            is_python_read: false,
        }
    }
}
