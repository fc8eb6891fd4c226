//! Charges each sample to the innermost function that the user can change.
//!
//! Time in a library or in the kernel is the time of the own function that called it. A sample without such
//! a function, as of an idle pool or a helper process, is charged to none. If no sample has one, the program
//! was itself installed, as a database is, and its functions take that place.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use crate::{
    model::{Frame, FrameId, FrameOrigin, Sample, SampleState},
    table::{Row, Table},
};

/// A function is a thread's main loop if it is on the stack for this share of the thread's time.
const MAIN_LOOP_PERCENT: u128 = 90;
/// The kernel has one kind of wait for locks, conditions and joins, so only the callers' names can tell.
const LOCK_WORDS: [&str; 5] = ["lock", "mutex", "rwlock", "monitor", "acquire"];
const NOT_LOCK_WORDS: [&str; 6] = ["cond", "condvar", "condition", "join", "malloc", "free"];
const READINESS_WORDS: [&str; 6] = ["epoll", "poll", "ppoll", "select", "pselect", "accept"];
const WAITING_WORDS: [&str; 3] = ["wait", "sleep", "lock"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum WaitKind {
    Sleep,
    Lock,
    /// Python's threads take turns at it, so this is in truth a wait for a CPU.
    Gil,
    /// A condition, a channel or a join.
    Thread,
    Io,
    Process,
}

pub(crate) struct ChargedFrame<'a> {
    pub frame: &'a Arc<Frame>,
    /// It is set if the thread was blocked.
    pub wait: Option<WaitKind>,
}

pub(crate) struct OwnCode<'t> {
    table: &'t Table,
    frames: HashMap<FrameId, FrameFacts>,
    /// Frames of this origin are the ones that are charged.
    own_origin: FrameOrigin,
    /// Each is a thread and the number of a function.
    main_loops: HashSet<(u32, u32)>,
    tracer_threads: HashSet<u32>,
    /// Those whose process has own code on another thread too.
    accompanied_threads: HashSet<u32>,
}

#[derive(Clone, Copy)]
struct FrameFacts {
    origin: FrameOrigin,
    /// The frames for the lines of one function have one number.
    function_number: u32,
    names_lock: bool,
    names_other_wait: bool,
    names_readiness: bool,
    names_waiting: bool,
}

impl<'t> OwnCode<'t> {
    /// `samples` has the indexes of those that will be charged.
    pub fn of(table: &'t Table, samples: impl Iterator<Item = usize>) -> Self {
        let mut numbers = HashMap::default();
        let facts_of = |frame: &'t Arc<Frame>| {
            let next_number = numbers.len() as u32;
            let number = *numbers.entry((&frame.function, frame.path())).or_insert(next_number);
            (frame.id, FrameFacts::of(frame, number))
        };
        let tracer_threads = (0..).zip(&table.threads).filter(|(_, it)| it.is_of_cdp_trace());
        let mut this = Self {
            table,
            frames: table.frames().iter().chain(table.allocation_frames()).map(facts_of).collect(),
            own_origin: FrameOrigin::Installed,
            main_loops: HashSet::default(),
            tracer_threads: tracer_threads.map(|(index, _)| index).collect(),
            accompanied_threads: HashSet::default(),
        };
        if table.allocation_frames().any(|frame| this.frames[&frame.id].origin == FrameOrigin::Own)
        {
            this.own_origin = FrameOrigin::Own;
        }
        this.study(samples);
        this
    }

    fn study(&mut self, samples: impl Iterator<Item = usize>) {
        let mut thread_ns = HashMap::<u32, u128>::default();
        // With the last sample that counted it, since recursion would count it again.
        let mut on_stack_ns = HashMap::<(u32, u32), (u128, usize)>::default();
        let mut own_threads = HashMap::<u32, HashSet<u32>>::default();
        let mut frames = Vec::new();
        for index in samples {
            let row = &self.table.rows()[index];
            if self.tracer_threads.contains(&row.thread) {
                continue;
            }
            let sample = self.table.sample(row, &mut frames);
            *thread_ns.entry(row.thread).or_default() += u128::from(sample.weight.ns);
            for facts in sample.frames.iter().map(|frame| self.frames[&frame.id]) {
                if facts.origin == FrameOrigin::Own {
                    self.own_origin = FrameOrigin::Own;
                    own_threads.entry(self.table.thread(row).pid).or_default().insert(row.thread);
                }
                if facts.origin >= self.own_origin {
                    let key = (row.thread, facts.function_number);
                    let (ns, last) = on_stack_ns.entry(key).or_insert((0, usize::MAX));
                    if std::mem::replace(last, index) != index {
                        *ns += u128::from(sample.weight.ns);
                    }
                }
            }
        }
        on_stack_ns
            .retain(|(thread, _), (ns, _)| *ns * 100 >= thread_ns[thread] * MAIN_LOOP_PERCENT);
        self.main_loops = on_stack_ns.into_keys().collect();
        self.accompanied_threads =
            own_threads.into_values().filter(|threads| threads.len() > 1).flatten().collect();
    }

    pub fn function_number(&self, frame: &Frame) -> u32 {
        self.frames[&frame.id].function_number
    }

    pub fn is_own(&self, frame: &Frame) -> bool {
        self.frames[&frame.id].origin >= self.own_origin
    }

    pub fn is_of_installed_program(&self) -> bool {
        self.own_origin == FrameOrigin::Installed
    }

    /// The place in an allocation's stack of the function that it counts for. Without an own function, that is
    /// the innermost one that is no part of a runtime.
    pub fn depth_of_allocator(&self, frames: &[Arc<Frame>]) -> usize {
        let is_installed =
            |frame: &Arc<Frame>| self.frames[&frame.id].origin == FrameOrigin::Installed;
        let own = frames.iter().position(|frame| self.is_own(frame));
        own.or_else(|| frames.iter().position(is_installed))
            .unwrap_or(frames.len().saturating_sub(1))
    }

    /// Gives nothing if the sample has no own function, or its thread only had nothing to do.
    pub fn charge<'a>(&self, row: &Row, sample: &Sample<'a>) -> Option<ChargedFrame<'a>> {
        if self.tracer_threads.contains(&row.thread) {
            return None;
        }
        let mut depth = sample.frames.iter().position(|frame| self.is_own(frame))?;
        if sample.state != SampleState::Waiting {
            return Some(ChargedFrame { frame: &sample.frames[depth], wait: None });
        }
        // The function that started an event loop is not to blame when that has nothing to do.
        if sample.frames[..depth].iter().any(|frame| frame.is_of_asyncio_loop()) {
            return None;
        }
        if self.own_origin == FrameOrigin::Installed {
            depth = self.outermost_waiting_helper(sample, depth);
        }
        let wait = self.wait_kind(sample, depth);
        let is_for_work = self.table.parent_in_program(row).is_some() || row.is_amid_spans();
        (is_for_work || !self.is_idle(row, sample, depth, wait))
            .then(|| ChargedFrame { frame: &sample.frames[depth], wait: Some(wait) })
    }

    /// A large program has its own layers for waiting, and the outermost of them says what it waits for.
    fn outermost_waiting_helper(&self, sample: &Sample, innermost: usize) -> usize {
        let mut outermost = innermost;
        for (depth, frame) in sample.frames.iter().enumerate().skip(innermost) {
            let has_no_name = frame.function.contains("+0x");
            match self.frames[&frame.id].names_waiting {
                true => outermost = depth,
                false if has_no_name => {}
                false => break,
            }
        }
        outermost
    }

    fn wait_kind(&self, sample: &Sample, depth: usize) -> WaitKind {
        let is_installed = self.own_origin == FrameOrigin::Installed;
        let callees = sample.frames.get(1..depth + usize::from(is_installed)).unwrap_or_default();
        let any =
            |test: fn(&FrameFacts) -> bool| callees.iter().any(|it| test(&self.frames[&it.id]));
        let is_for_lock = any(|facts| facts.names_lock) && !any(|facts| facts.names_other_wait);
        match sample.frames[0].function.as_str() {
            Frame::SLEEP => WaitKind::Sleep,
            Frame::CHILD_WAIT => WaitKind::Process,
            Frame::GIL_WAIT => WaitKind::Gil,
            _ if is_for_lock => WaitKind::Lock,
            // Python's locks have no frames of their own, but its conditions and queues have.
            Frame::LOCK_WAIT if callees.is_empty() => WaitKind::Lock,
            Frame::LOCK_WAIT => WaitKind::Thread,
            _ => WaitKind::Io,
        }
    }

    /// Whether a wait outside any span was one for something to do.
    fn is_idle(&self, row: &Row, sample: &Sample, depth: usize, wait: WaitKind) -> bool {
        let facts = |frame: &Arc<Frame>| self.frames[&frame.id];
        let (callees, callers) = sample.frames.split_at(depth);
        // A handler that a framework calls may be running all the time, and is still no loop.
        let is_handler = self.own_origin == FrameOrigin::Own
            && callers.iter().any(|frame| facts(frame).origin == FrameOrigin::Installed);
        let is_in_main_loop = !is_handler
            && self.main_loops.contains(&(row.thread, facts(&callers[0]).function_number));
        match wait {
            WaitKind::Lock | WaitKind::Gil => false,
            WaitKind::Thread => !is_handler,
            WaitKind::Process => is_in_main_loop,
            WaitKind::Sleep => is_in_main_loop && self.accompanied_threads.contains(&row.thread),
            WaitKind::Io => is_in_main_loop && callees.iter().any(|it| facts(it).names_readiness),
        }
    }
}

impl FrameFacts {
    fn of(frame: &Frame, function_number: u32) -> Self {
        // A made-up frame such as `(waiting: lock)` has no say.
        let name = if frame.function.starts_with('(') { "" } else { frame.function.as_str() };
        let words = words(name);
        let has_any = |wanted: &[&str]| words.iter().any(|word| wanted.contains(&word.as_str()));
        Self {
            origin: frame.origin(),
            function_number,
            names_lock: has_any(&LOCK_WORDS),
            names_other_wait: has_any(&NOT_LOCK_WORDS),
            names_readiness: has_any(&READINESS_WORDS),
            names_waiting: has_any(&WAITING_WORDS),
        }
    }
}

/// Both `XactLockWait` and `__lll_lock_wait` have the word `lock`, but `block_on` has not.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for letter in name.chars() {
        if !letter.is_ascii_lowercase() {
            spaced.push(' ');
        }
        if letter.is_ascii_alphabetic() {
            spaced.push(letter.to_ascii_lowercase());
        }
    }
    spaced.split_whitespace().map(String::from).collect()
}
