//! Names the frames of samples. It has a thread of its own, because reading a program's debug
//! information takes longer than the kernel's rings last.

mod call;
mod folding;
mod frames;
mod gaps;
mod jit_map;
mod jit_names;
mod jit_process;
mod jvm;
mod native;
mod rust;

use std::{
    sync::{
        Arc,
        mpsc::{Receiver, RecvTimeoutError, SyncSender},
    },
    time::Duration,
};

use foldhash::HashMap;

pub(super) use self::{frames::SourcePosition, jit_map::JitMap};
use self::{
    frames::{Named, NamedFrames},
    gaps::NamingGaps,
    jit_process::JitProcess,
    native::NativeNames,
};
use super::{
    code::CodeAddress,
    stack::{SampledPythonFrame, SampledStack, TimedStack},
};
use crate::{
    model::{Frame, SampleState, Thread, frame_role::is_python},
    sources::system::{NamedSample, SystemReport},
};

/// How often samples that wait for their names are looked at, when no others come.
const RETRY_INTERVAL: Duration = Duration::from_millis(100);
/// Among all processes. Beyond this, samples no longer wait for their names.
const MAX_HELD_SAMPLES: usize = 50_000;

pub(super) enum Work {
    Sample(Arc<Thread>, TimedStack),
    /// The process has ended, or runs another program.
    Forget(u32),
    Pass(SystemReport),
}

pub(super) struct Namer {
    shows_all_frames: bool,
    frames: NamedFrames,
    native: NativeNames,
    /// By pid, the processes that have been seen in code that is no file's.
    jit_processes: HashMap<u32, JitProcess>,
    gaps: NamingGaps,
    #[cfg(feature = "cli")]
    source_maps: crate::sources::source_maps::SourceMaps,
    reports: Vec<SystemReport>,
}

impl Namer {
    pub fn new(shows_all_frames: bool) -> Self {
        Self {
            shows_all_frames,
            frames: NamedFrames::default(),
            native: NativeNames::new(shows_all_frames),
            jit_processes: HashMap::default(),
            gaps: NamingGaps::default(),
            #[cfg(feature = "cli")]
            source_maps: Default::default(),
            reports: Vec::new(),
        }
    }

    pub fn run(mut self, work: Receiver<Vec<Work>>, reports: SyncSender<Vec<SystemReport>>) {
        loop {
            match work.recv_timeout(RETRY_INTERVAL) {
                Ok(batch) => {
                    for work in batch {
                        self.take(work);
                    }
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
            self.release_ready_samples();
            if !self.reports.is_empty() && reports.send(std::mem::take(&mut self.reports)).is_err()
            {
                return;
            }
        }
        for (_, process) in std::mem::take(&mut self.jit_processes) {
            self.release_all_samples(process);
        }
        self.reports.extend(self.gaps.notices().map(SystemReport::Notice));
        _ = reports.send(self.reports);
    }

    fn take(&mut self, work: Work) {
        match work {
            Work::Sample(thread, sample) => {
                let pid = thread.process.as_ref().map_or(0, |process| process.pid);
                // All of a process's samples take one way, so that they stay in order.
                if self.jit_processes.contains_key(&pid)
                    || sample.stack.jit_addresses().next().is_some()
                {
                    self.jit_processes
                        .entry(pid)
                        .or_insert_with(|| JitProcess::new(pid))
                        .hold(thread, sample);
                } else {
                    self.report(thread, &sample, None);
                }
            }
            Work::Forget(pid) => {
                if let Some(process) = self.jit_processes.remove(&pid) {
                    self.release_all_samples(process);
                }
            }
            Work::Pass(report) => self.reports.push(report),
        }
    }

    fn release_ready_samples(&mut self) {
        let mut processes = std::mem::take(&mut self.jit_processes);
        let is_full =
            processes.values().map(JitProcess::held_count).sum::<usize>() > MAX_HELD_SAMPLES;
        for process in processes.values_mut() {
            let samples = if is_full { process.take_all() } else { process.take_ready() };
            for (thread, sample) in samples {
                self.report(thread, &sample, Some(&process.map));
            }
        }
        self.jit_processes = processes;
    }

    fn release_all_samples(&mut self, mut process: JitProcess) {
        for (thread, sample) in process.take_all() {
            self.report(thread, &sample, Some(&process.map));
        }
    }

    fn report(&mut self, thread: Arc<Thread>, sample: &TimedStack, jit_map: Option<&JitMap>) {
        let TimedStack { start_ns, duration_ns, state, .. } = *sample;
        let frames = self.name(&sample.stack, jit_map);
        if state == SampleState::Running && !has_own_notice(&sample.stack) {
            self.gaps.count(&frames, &thread);
        }
        let frames = self.tidy(frames);
        self.reports.push(SystemReport::Sample(NamedSample {
            thread,
            start_ns,
            duration_ns,
            state,
            frames,
        }));
    }

    /// Names a stack at once. It gives nothing if any frame is unwanted, even one that would be folded away.
    pub fn frames_unless(
        &mut self,
        stack: &SampledStack,
        jit_map: Option<&JitMap>,
        is_unwanted: impl Fn(&Frame) -> bool,
    ) -> Option<Vec<Arc<Frame>>> {
        let frames = self.name(stack, jit_map);
        (!frames.iter().any(|named| is_unwanted(&named.frame))).then(|| self.tidy(frames))
    }

    /// For a stack that its runtime has named. The innermost function comes first.
    #[cfg(feature = "cli")]
    pub fn frames_of_script<'a>(
        &mut self,
        calls: impl Iterator<Item = (&'a str, SourcePosition)>,
    ) -> Vec<Arc<Frame>> {
        let frames = calls.map(|(function, place)| self.frames.get(function, "", place)).collect();
        self.tidy(frames)
    }

    fn tidy(&mut self, mut frames: Vec<Named>) -> Vec<Arc<Frame>> {
        if !self.shows_all_frames {
            folding::fold(&mut frames);
        }
        // An embedded server samples only its own program, which is no script.
        #[cfg(feature = "cli")]
        for named in &mut frames {
            named.frame = self.source_maps.original(&named.frame);
        }
        frames.into_iter().map(|named| named.frame).collect()
    }

    /// The innermost comes first.
    fn name(&mut self, stack: &SampledStack, jit_map: Option<&JitMap>) -> Vec<Named> {
        let mut frames = Vec::new();
        if let Some(wait) = stack.wait {
            let name = if self.waits_for_gil(stack) { Frame::GIL_WAIT } else { wait.frame_name() };
            frames.push(self.frames.made_up(name));
        }
        let is_trampoline = |address| {
            jit_map.and_then(|map| map.name(address)).is_some_and(jit_names::is_python_entry)
        };
        let python = match &stack.python {
            Some(python) if !stack.jit_addresses().any(is_trampoline) => &python[..],
            _ => &[],
        };
        // Python's stack was read at another moment, so the native frames may not lie inside it.
        if python.is_empty() || self.shows_all_frames {
            for address in stack.native.iter() {
                self.name_address(address, jit_map, &mut frames);
            }
        }
        // An interpreter whose stack was not read may have been running any function.
        if python.is_empty()
            && frames.iter().any(|named| is_python(named.frame.binary_name()))
            && !stack.jit_addresses().any(is_trampoline)
            && !matches!(stack.native.last(), Some(CodeAddress::Truncated))
        {
            frames.push(self.frames.made_up(Frame::TRUNCATED));
        }
        frames.extend(python.iter().map(
            |SampledPythonFrame { function, file, line, current_line }| {
                let place = SourcePosition {
                    file: file.clone(),
                    line: *line,
                    column: 0,
                    current_line: *current_line,
                };
                self.frames.get(function, "", place)
            },
        ));
        frames
    }

    /// The GIL is the only condition variable of CPython's. A program's locks are semaphores.
    fn waits_for_gil(&mut self, stack: &SampledStack) -> bool {
        let mut native = Vec::new();
        for address in stack.native.iter().take(if stack.python.is_some() { 8 } else { 0 }) {
            self.name_address(address, None, &mut native);
        }
        native.windows(2).any(|pair| {
            pair[0].frame.function.contains("pthread_cond_")
                && is_python(pair[1].frame.binary_name())
        })
    }

    fn name_address(
        &mut self,
        address: &CodeAddress,
        jit_map: Option<&JitMap>,
        named: &mut Vec<Named>,
    ) {
        match address {
            CodeAddress::Code(binary, address) => {
                named.extend_from_slice(self.native.frames_at(binary, *address, &mut self.frames));
            }
            CodeAddress::Anonymous(address) => {
                named.push(match jit_map.and_then(|map| map.name(*address)) {
                    Some(entry) => {
                        let (function, place) = jit_names::parse(entry);
                        self.frames.get(function, "", place)
                    }
                    None => self.frames.unknown(),
                })
            }
            CodeAddress::Kernel => named.push(self.frames.made_up("(kernel)")),
            CodeAddress::Truncated => named.push(self.frames.made_up(Frame::TRUNCATED)),
        }
    }
}

/// The reader of Python's stacks says why those of a free-threaded build are missing.
fn has_own_notice(stack: &SampledStack) -> bool {
    let is_free_threaded = |address: &CodeAddress| matches!(address, CodeAddress::Code(binary, _) if binary.is_free_threaded_python());
    stack.native.iter().any(is_free_threaded)
}
