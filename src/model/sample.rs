//! A stack sample and its frames.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Sample<'a> {
    pub weight: Weight,
    pub state: SampleState,
    /// The innermost comes first. There is at least one.
    pub frames: &'a [Arc<Frame>],
}

impl Sample<'_> {
    /// DevTools and Puppeteer ask for samples by this name.
    pub const CATEGORY: &'static str = "disabled-by-default-v8.cpu_profiler";
}

/// How much a sample stands for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Weight {
    pub ns: u64,
    /// How many samples it counts as. It is 1 unless a file says otherwise.
    pub count: u32,
}

impl Weight {
    pub fn of_one(ns: u64) -> Self {
        Self { ns, count: 1 }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum SampleState {
    #[default]
    Running,
    /// The thread was blocked: asleep, or waiting for a lock or for I/O.
    Waiting,
    /// The thread could have run, but had no CPU.
    Preempted,
}

/// Writers and analyses look a frame up by this, which is quicker than by its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FrameId(u64);

impl FrameId {
    fn next() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Frame {
    pub id: FrameId,
    pub function: String,
    /// The source file, or nothing if it is unknown.
    pub file: String,
    /// Where the function begins. Lines count from 1, and 0 is unknown.
    pub line: u32,
    /// Where on that line it begins, counted in the same way. Minified code has one line for all.
    pub column: u32,
    /// The line of `file` that was running, or that made the call.
    pub current_line: u32,
    /// Only V8 gives it. It serves to look the line up in a source map, and is not written to files.
    pub current_column: u32,
    /// The executable or library, or nothing if there is none.
    pub binary: String,
}

impl Frame {
    /// The name of every function beyond a source's limit.
    pub const OTHER_FUNCTIONS: &str = "(other functions)";
    /// Stands for the callers that could not be found.
    pub const TRUNCATED: &str = "(truncated)";
    /// The only frame of CPU time that no stack sample covers. It may belong to any function.
    pub const UNSAMPLED: &str = "(not sampled)";
    /// The only frame of a wait whose stack was not read.
    pub const UNREAD_WAIT: &str = "(waiting)";
    /// These five are the innermost frames of waits.
    pub const SLEEP: &str = "(waiting: sleep)";
    pub const LOCK_WAIT: &str = "(waiting: lock)";
    pub const GIL_WAIT: &str = "(waiting: GIL)";
    #[cfg(any(sampler, test))]
    pub const IO_WAIT: &str = "(waiting: I/O)";
    pub const CHILD_WAIT: &str = "(waiting: child process)";
    /// Code that a runtime generated, and did not name.
    pub const UNKNOWN: &str = "(unknown)";
    pub const INTERPRETED_JAVA: &str = "(interpreted Java)";

    pub fn new(function: String, file: String, line: u32, binary: String) -> Arc<Self> {
        let id = FrameId::next();
        Arc::new(Self {
            id,
            function,
            file,
            line,
            column: 0,
            current_line: 0,
            current_column: 0,
            binary,
        })
    }

    /// The function that begins at this column of the line.
    pub fn at_column(&self, column: u32) -> Arc<Self> {
        Arc::new(Self { id: FrameId::next(), column, ..self.clone() })
    }

    /// Another frame of the same function.
    pub fn at_line(&self, current_line: u32) -> Arc<Self> {
        self.at_position(current_line, 0)
    }

    pub fn at_position(&self, current_line: u32, current_column: u32) -> Arc<Self> {
        Arc::new(Self { id: FrameId::next(), current_line, current_column, ..self.clone() })
    }

    /// Its path, and as much as is known of where the function begins. The first column goes
    /// without saying, since that is also what a writer gives when it must give one.
    pub fn location(&self) -> String {
        match (self.line, self.column) {
            (0, _) => self.path().into(),
            (line, 0 | 1) => format!("{}:{line}", self.path()),
            (line, column) => format!("{}:{line}:{column}", self.path()),
        }
    }

    /// The name of the function that it is, or that it is a closure or an async body of.
    pub fn named_function(&self) -> &str {
        let mut name = self.function.as_str();
        while let Some((outer, last)) = name.rsplit_once("::")
            && last.starts_with('{')
        {
            name = outer;
        }
        name
    }

    /// The line that was running, or else the one where the function begins.
    pub fn nearest_line(&self) -> u32 {
        if self.current_line > 0 { self.current_line } else { self.line }
    }

    /// Whether it stands for functions whose names are not known.
    pub fn hides_functions(&self) -> bool {
        const STAND_INS: [&str; 6] = [
            Frame::OTHER_FUNCTIONS,
            Frame::TRUNCATED,
            Frame::UNSAMPLED,
            Frame::UNREAD_WAIT,
            Frame::UNKNOWN,
            Frame::INTERPRETED_JAVA,
        ];
        self.function.starts_with('(') && STAND_INS.contains(&self.function.as_str())
    }

    /// The last part of its binary's path.
    pub fn binary_name(&self) -> &str {
        self.binary.rsplit('/').next().unwrap_or_default()
    }

    /// Its source file, or else its binary.
    pub fn path(&self) -> &str {
        if self.file.is_empty() { &self.binary } else { &self.file }
    }
}
