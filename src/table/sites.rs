//! What rows have in common: a category, a name, a place in the source code, and a role.

use std::hash::BuildHasher;

use foldhash::{HashMap, quality::RandomState};

use super::rows::{Row, Rows};
use crate::{
    event::site::Site as CallSite,
    model::{OTEL_CATEGORY, page, suite},
};

/// Names that are made up at run time may never recur.
pub(crate) const MAX_NAMES: usize = 1 << 16;
const MAX_SITES: usize = 2 * MAX_NAMES;
const MAX_TEXT_BYTES: usize = 32 << 20;
pub(crate) const OTHER_NAMES: &str = "(other names)";
pub(crate) const OTHER_CATEGORIES: &str = "(other categories)";
/// A future's time is its whole life. Its polls would drown that out, so they have their own name.
const POLLS_SUFFIX: &str = " (polls)";
const NODE_USER_TIMINGS: &str = "node.perf.usertiming";

/// What a row stands for, so that no analysis need know a name. Where the spans of one name have
/// several roles, the latest in this list counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Role {
    #[default]
    Poll,
    /// A browser's tasks, parsing and layout.
    BrowserWork,
    /// The life of a process.
    Process,
    Program,
    /// A page's own call of `performance.mark` or `performance.measure`.
    PageUserTiming,
    PageLongTask,
    PageRequest,
    PageInteraction,
    /// It lasts from the start of a navigation to a paint, or to the load event.
    PageMilestone,
    /// One that a test makes itself.
    TestRequest,
    Test,
    /// A process's resident memory. It is read only when it changes, so its readings are for drawing alone.
    Curve,
    Counter,
    Function,
    Allocation,
    Panic,
    Error,
}

impl Role {
    /// Whether its spans only hold the program's work, and are none of it.
    pub fn is_surrounding(self) -> bool {
        matches!(self, Self::Process | Self::BrowserWork | Self::Test)
    }

    pub(super) fn of_span(category: &str, name: &str) -> Self {
        match (category, name) {
            _ if page::is_milestone(category, name) => Self::PageMilestone,
            (page::CATEGORY, page::REQUEST) => Self::PageRequest,
            (page::CATEGORY, page::INP) => Self::PageInteraction,
            (page::CATEGORY, page::LONG_TASK) => Self::PageLongTask,
            (suite::CATEGORY, suite::REQUEST) => Self::TestRequest,
            _ if page::is_pages_own(category) => Self::PageUserTiming,
            _ if page::is_browser_work(category) => Self::BrowserWork,
            _ => Self::Program,
        }
    }

    /// Whether it is the client's side of a request that the program may have served.
    pub fn is_client_request(self) -> bool {
        matches!(self, Self::PageRequest | Self::TestRequest)
    }

    /// Whether it is one of the spans that stand for a page's load.
    pub fn is_of_page(self) -> bool {
        matches!(
            self,
            Self::PageLongTask | Self::PageRequest | Self::PageInteraction | Self::PageMilestone
        )
    }
}

pub(crate) struct TableSite {
    pub category: String,
    pub name: String,
    pub file: String,
    pub line: u32,
    pub role: Role,
    /// Sites with one name have one number. A counter's is never a span's.
    pub name_number: u32,
    /// Its spans say which process they ran in, but not on which thread or when.
    pub is_threadless: bool,
}

impl TableSite {
    pub(super) fn is_node_user_timing(&self) -> bool {
        is_of_node_user_timings(&self.category)
    }

    /// A suite's span is in a made-up process, and names the one that it ran in.
    pub(super) fn named_pid(&self, rows: &Rows, row: &Row) -> Option<u32> {
        if self.category != suite::CATEGORY {
            return None;
        }
        rows.argument(row, suite::PID_KEY)?.as_u64()?.try_into().ok()
    }

    /// Whether this row of the site is a span that has its samples by its process and its time alone.
    #[inline]
    pub(super) fn is_threadless_span(&self, row: &Row) -> bool {
        row.is_span() && row.is_async() && self.is_threadless
    }
}

fn is_of_node_user_timings(category: &str) -> bool {
    category.ends_with(NODE_USER_TIMINGS)
}

#[derive(Default)]
pub(super) struct Sites {
    pub all: Vec<TableSite>,
    /// By a hash of all that a site has.
    indexes: HashMap<u64, u32>,
    hasher: RandomState,
    name_numbers: HashMap<(bool, String), u32>,
    text_bytes: usize,
}

impl Sites {
    /// Past the limits, it gives a site that has [`OTHER_CATEGORIES`], and perhaps [`OTHER_NAMES`].
    pub fn index_of(&mut self, source: &CallSite, name: &str, role: Role) -> u32 {
        if let Some(&index) = self.indexes.get(&self.hash(source, name, role)) {
            return index;
        }
        let is_full = self.all.len() >= MAX_SITES || self.text_bytes >= MAX_TEXT_BYTES;
        let is_known = self.name_numbers.contains_key(&name_key(name, role));
        let has_no_room = !is_known && (is_full || self.name_numbers.len() >= MAX_NAMES);
        if !is_full && !has_no_room {
            return self.add(source, name, role);
        }
        let other = CallSite { category: OTHER_CATEGORIES.into(), ..CallSite::default() };
        let name = if has_no_room { OTHER_NAMES } else { name };
        let known = self.indexes.get(&self.hash(&other, name, role)).copied();
        known.unwrap_or_else(|| self.add(&other, name, role))
    }

    fn hash(&self, source: &CallSite, name: &str, role: Role) -> u64 {
        self.hasher.hash_one((&source.category, name, &source.file, source.line, role))
    }

    fn add(&mut self, source: &CallSite, name: &str, role: Role) -> u32 {
        let index = self.all.len() as u32;
        self.indexes.insert(self.hash(source, name, role), index);
        self.text_bytes += source.category.len() + 2 * name.len() + source.file.len();
        let key = name_key(name, role);
        let next_number = self.name_numbers.len() as u32;
        self.all.push(TableSite {
            category: source.category.clone(),
            name: key.1.clone(),
            file: source.file.clone(),
            line: source.line,
            role,
            name_number: *self.name_numbers.entry(key).or_insert(next_number),
            is_threadless: source.category == OTEL_CATEGORY
                || is_of_node_user_timings(&source.category),
        });
        index
    }
}

fn name_key(name: &str, role: Role) -> (bool, String) {
    let suffix = if role == Role::Poll && name != OTHER_NAMES { POLLS_SUFFIX } else { "" };
    (role == Role::Counter, [name, suffix].concat())
}
