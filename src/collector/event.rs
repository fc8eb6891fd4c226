//! An event as sources deliver it and buffers give it back: whole, and on the common clock.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::event::site::SiteId;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Event<'a> {
    pub site: SiteId,
    /// For an async span, the thread that it began on.
    pub thread: &'a Arc<Thread>,
    pub start_ns: u64,
    pub shape: Shape,
    /// Encoded as in [`crate::event::args`], and not checked until they are decoded.
    pub args: &'a [u64],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Shape {
    /// It lies in its lane if it has one, and otherwise on its thread. In either place spans
    /// nest, and where one begins as another begins or ends, the outer or earlier comes first.
    Span {
        duration_ns: u64,
        /// How much of it the spans directly inside it took.
        children_ns: u64,
        lane: Option<Lane>,
        /// It is one entry of a span that also has its whole life in a lane.
        is_poll: bool,
        unfinished: bool,
    },
    Instant,
    /// An instant in an async span.
    LaneInstant(Lane),
    /// Each field is a series.
    Counter,
    ClockSync,
    /// In place of arguments it has a [packed](crate::event::packed) dump.
    MemoryDump,
    /// In place of arguments it has a [stack](crate::event::stack). Its site is the innermost frame's.
    Sample,
    /// Stands for the span that began here at this time, as an end of a flow that was found later.
    /// The flow's id is unique in the process.
    FlowEnd(Option<Lane>),
    /// An event that only JSON can hold. Its site's name says what kind it is.
    Opaque,
}

impl Shape {
    /// A finished span on its thread, with nothing inside it.
    #[inline(always)]
    pub fn leaf(duration_ns: u64) -> Self {
        Self::Span { duration_ns, children_ns: 0, lane: None, is_poll: false, unfinished: false }
    }
}

/// A row for spans that belong to no thread. See [`Lanes`](super::Lanes).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Lane {
    pub index: u32,
    /// Shared by the spans that nest in one another there, and by no others nearby in time.
    pub family: u32,
}

impl Event<'_> {
    pub fn end_ns(&self) -> u64 {
        match self.shape {
            Shape::Span { duration_ns, .. } => self.start_ns.saturating_add(duration_ns),
            _ => self.start_ns,
        }
    }
}

/// A thread's label. The chunks that mention it keep it alive, so wrapping cannot lose it and
/// threads long gone take no memory.
#[derive(Debug)]
pub(crate) struct Thread {
    pub tid: u32,
    pub name: Name,
    /// Where its producer speaks for processes other than itself.
    pub process: Option<Arc<Process>>,
}

impl Thread {
    pub fn new(tid: u32, name: &str) -> Arc<Self> {
        Arc::new(Self { tid, name: name.into(), process: None })
    }

    pub fn of(process: &Arc<Process>, tid: u32, name: &str) -> Arc<Self> {
        Arc::new(Self { tid, name: name.into(), process: Some(process.clone()) })
    }
}

#[derive(Debug)]
pub(crate) struct Process {
    pub pid: u32,
    pub name: Name,
}

/// It may change at any time, and is empty until there is one.
#[derive(Debug)]
pub(crate) struct Name(Mutex<String>);

impl Name {
    const MAX_BYTES: usize = 1024;

    pub fn get(&self) -> String {
        self.0.lock().clone()
    }

    pub fn set(&self, name: &str) {
        let name = &name[..name.floor_char_boundary(Self::MAX_BYTES)];
        *self.0.lock() = name.into();
    }
}

impl From<&str> for Name {
    fn from(text: &str) -> Self {
        let name = Self(Mutex::default());
        name.set(text);
        name
    }
}
