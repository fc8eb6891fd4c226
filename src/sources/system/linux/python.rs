//! Reads the stacks of CPython's threads through py-spy, without pausing them.

use std::{
    cell::RefCell,
    fs::File,
    mem::{self, Discriminant},
    os::unix::fs::FileExt,
    rc::Rc,
    sync::mpsc::{self, Receiver, TryRecvError},
    thread,
};

use foldhash::{HashMap, HashSet};
use py_spy::{
    Config, PythonSpy, StackTrace,
    config::{LineNo, LockingStrategy},
};

use super::{
    code::Binary,
    proc,
    record::{PerfBody, PerfRecord},
    stack::{PythonStack, SampledPythonFrame},
    tasks::{PythonProcess, Tasks},
};
use crate::{collector::catch_panic, event::clock};

/// An interpreter cannot be found until it has set itself up, so attaching is tried again and again.
const FIRST_RETRY_NS: u64 = 10_000_000;
const MAX_ATTACH_FAILURES: u32 = 8;
/// A read fails when a thread's stack changes under it.
const MAX_READ_FAILURES: u32 = 25;
/// After each read a process is left alone for this many times as long.
const REST_RATIO: u64 = 4;
/// The kernel's rings must not fill meanwhile.
const MAX_LOOK_NS: u64 = 5_000_000;
/// The C library keeps a thread's id within this many bytes of the start of its `pthread`.
const PTHREAD_BYTES: usize = 1024;

#[derive(Debug, thiserror::Error)]
enum AttachError {
    /// py-spy knows only the layout of the interpreter that has a GIL.
    #[error(
        "it is a free-threaded build, whose stacks cdp-trace cannot read. Run it as `python -X perf`, which names them in another way, or use a build with the GIL"
    )]
    FreeThreaded,
    #[error(
        "{0}. That needs the right to debug it, and a known version of CPython. From 3.12 on, `python -X perf` names them too"
    )]
    Unreadable(String),
}

#[derive(Default)]
pub(super) struct Pythons {
    by_pid: HashMap<u32, Python>,
    /// Attaching reads the interpreter's symbols, which takes too long for the watcher's thread.
    attaching: Option<(u32, Receiver<Result<PythonSpy, AttachError>>)>,
    /// Each kind has one notice, however many processes have it.
    noticed_errors: HashSet<Discriminant<AttachError>>,
}

#[derive(Default)]
struct Python {
    /// A process shares it with its forks, whose interpreters are at the same addresses.
    spy: Option<Rc<RefCell<PythonSpy>>>,
    /// In a row.
    failure_count: u32,
    read_ns: u64,
    due_ns: u64,
    /// Which word of a `pthread` is the thread's id.
    tid_offset: Option<usize>,
}

impl Pythons {
    pub fn fork(&mut self, pid: u32, parent_pid: u32) {
        if let Some(Python { spy: Some(spy), tid_offset, .. }) = self.by_pid.get(&parent_pid) {
            let child =
                Python { spy: Some(spy.clone()), tid_offset: *tid_offset, ..Python::default() };
            self.by_pid.insert(pid, child);
        }
    }

    pub fn forget(&mut self, pid: u32) {
        self.by_pid.remove(&pid);
        self.attaching.take_if(|(attaching_pid, _)| *attaching_pid == pid);
    }

    pub fn read_stacks(&mut self, tasks: &mut Tasks, records: &mut Vec<PerfRecord>) {
        let started_ns = clock::monotonic_ns();
        self.finish_attaching(tasks, started_ns);
        let mut processes = tasks.python_processes();
        processes.sort_by_key(|process| self.by_pid.get(&process.pid).map(|python| python.due_ns));
        for PythonProcess { pid, active_ns } in processes {
            let python = self.by_pid.entry(pid).or_default();
            if python.due_ns > started_ns || clock::monotonic_ns() > started_ns + MAX_LOOK_NS {
                break;
            }
            if python.spy.is_none() {
                self.attaching = self.attaching.take().or_else(|| attach(pid));
            } else if active_ns >= python.read_ns && !python.read_stacks(pid, tasks, records) {
                // Its last stacks would otherwise be shown for ever.
                tasks.forget_stacks(pid);
                *python = Python::default();
            }
        }
    }

    fn finish_attaching(&mut self, tasks: &mut Tasks, now_ns: u64) {
        let Some((pid, receiver)) = self.attaching.take() else { return };
        let python = self.by_pid.entry(pid).or_default();
        let error = match receiver.try_recv() {
            Ok(Ok(spy)) => {
                *python = Python { spy: Some(Rc::new(spy.into())), ..Python::default() };
                return;
            }
            Err(TryRecvError::Empty) => {
                self.attaching = Some((pid, receiver));
                return;
            }
            Ok(Err(error)) => error,
            Err(TryRecvError::Disconnected) => AttachError::Unreadable("its thread ended".into()),
        };
        python.due_ns = now_ns + (FIRST_RETRY_NS << python.failure_count);
        python.failure_count += 1;
        if python.failure_count == MAX_ATTACH_FAILURES || matches!(error, AttachError::FreeThreaded)
        {
            python.due_ns = u64::MAX;
            if self.noticed_errors.insert(mem::discriminant(&error)) {
                tasks.notice(format!(
                    "The Python functions of process {pid} are not shown: {error}"
                ));
            }
        }
    }
}

fn attach(pid: u32) -> Option<(u32, Receiver<Result<PythonSpy, AttachError>>)> {
    let (sender, receiver) = mpsc::channel();
    let attach = move || _ = sender.send(new_spy(pid));
    thread::Builder::new().name("cdp-trace-py".into()).spawn(attach).ok()?;
    Some((pid, receiver))
}

fn new_spy(pid: u32) -> Result<PythonSpy, AttachError> {
    let mappings = proc::code_mappings(pid);
    if mappings.iter().any(|mapping| Binary::maps_free_threaded_python(pid, mapping)) {
        return Err(AttachError::FreeThreaded);
    }
    let config = Config {
        blocking: LockingStrategy::NonBlocking,
        collect_thread_names: false,
        ..Config::default()
    };
    catch_panic(|| PythonSpy::retry_new(pid.cast_signed(), &config, 1))
        .map_err(|panic| AttachError::Unreadable(panic.to_string()))?
        .map_err(|error| AttachError::Unreadable(error.root_cause().to_string()))
}

impl Python {
    /// Returns whether it is worth reading again.
    fn read_stacks(&mut self, pid: u32, tasks: &Tasks, records: &mut Vec<PerfRecord>) -> bool {
        let since_ns = clock::monotonic_ns();
        // py-spy gives one line for each frame, and both are wanted.
        let threads = self.read(pid, LineNo::First);
        let threads_now = self.read(pid, LineNo::LastInstruction).unwrap_or_default();
        let ns = clock::monotonic_ns();
        self.due_ns = ns + REST_RATIO * (ns - since_ns);
        let Some(threads) = threads else {
            self.failure_count += 1;
            return self.failure_count < MAX_READ_FAILURES;
        };
        self.failure_count = 0;
        self.read_ns = since_ns;
        for thread in threads {
            let Some(tid) = self.tid_of(&thread, pid, tasks) else { continue };
            let now = threads_now.iter().find(|now| now.thread_id == thread.thread_id);
            let body = PerfBody::Python { since_ns, stack: stack_of(thread, now) };
            records.push(PerfRecord { pid, tid, ns, body });
        }
        true
    }

    fn read(&self, pid: u32, line: LineNo) -> Option<Vec<StackTrace>> {
        let mut spy = self.spy.as_ref()?.borrow_mut();
        spy.pid = pid.cast_signed();
        spy.process.pid = pid.cast_signed();
        spy.config.lineno = line;
        catch_panic(|| spy.get_stack_traces()).ok()?.ok()
    }

    /// Before 3.11 Python knows a thread only by its `pthread`. After a fork its own id is stale, and
    /// in a container it is not ours.
    fn tid_of(&mut self, thread: &StackTrace, pid: u32, tasks: &Tasks) -> Option<u32> {
        let is_known = |tid: &u32| tasks.knows(pid, *tid);
        let own_id = thread.os_thread_id.map(|tid| tid as u32);
        if let Some(tid) = own_id.filter(is_known).or_else(|| proc::outer_tid(pid, own_id?)) {
            return Some(tid);
        }
        let mut bytes = [0; PTHREAD_BYTES];
        File::open(format!("/proc/{pid}/mem"))
            .ok()?
            .read_exact_at(&mut bytes, thread.thread_id)
            .ok()?;
        let (words, _) = bytes.as_chunks();
        let tid_at = |offset: usize| u32::from_ne_bytes(words[offset]);
        self.tid_offset =
            self.tid_offset.or_else(|| (0..words.len()).find(|&offset| is_known(&tid_at(offset))));
        self.tid_offset.map(tid_at)
    }
}

/// `thread` has the first line of each function. `now` was read just after, and has the current ones.
fn stack_of(thread: StackTrace, now: Option<&StackTrace>) -> PythonStack {
    let line = |frame: &py_spy::Frame| frame.line.try_into().unwrap_or(0);
    let frames = thread.frames.into_iter().map(|frame| SampledPythonFrame {
        line: line(&frame),
        current_line: 0,
        function: frame.name,
        file: frame.filename,
    });
    let mut frames: Vec<_> = frames.collect();
    let frames_now = now.iter().flat_map(|now| now.frames.iter().rev());
    for (frame, now) in frames.iter_mut().rev().zip(frames_now) {
        if frame.function != now.name || frame.file != now.filename {
            break;
        }
        frame.current_line = line(now);
    }
    frames.into()
}
