//! Numbers the names, processes and threads that a feed mentions.

use std::{
    ops::Range,
    sync::{Arc, Weak},
};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::item::{Item, Kind};
use crate::{
    collector::{Process, Thread},
    event::{
        args::{Arg, Encode, Key},
        category_filter::METADATA,
        clock,
        site::Site,
        value::Value,
    },
};

/// Beyond this a name travels with each of its events. As many categories again are told apart.
const MAX_SITES: usize = 1 << 14;
const MAX_SITE_BYTES: usize = 512;
const OTHER_CATEGORY: &str = "(other categories)";
/// No system's own ids come near these.
pub(super) const MADE_UP_IDS: Range<u32> = 1 << 30..(1 << 30) + (1 << 24);

/// The pids that feeds are using. Scripts and files all like to be process 1, and must not mix.
#[derive(Clone, Default)]
pub(crate) struct Pids(Arc<Mutex<PidTable>>);

#[derive(Default)]
struct PidTable {
    taken: HashMap<u32, Weak<Process>>,
    made_up: u32,
    tidy_at: usize,
}

impl Pids {
    fn claim(&self, wanted: Option<u32>) -> Arc<Process> {
        let table = &mut *self.0.lock();
        if table.taken.len() >= table.tidy_at {
            table.taken.retain(|_, process| process.strong_count() > 0);
            table.tidy_at = 2 * table.taken.len() + 64;
        }
        let made_up = std::iter::repeat_with(|| {
            table.made_up = (table.made_up + 1) % MADE_UP_IDS.len() as u32;
            MADE_UP_IDS.start + table.made_up
        });
        let is_free = |pid: &u32| table.taken.get(pid).is_none_or(|it| it.strong_count() == 0);
        let pid = wanted.into_iter().chain(made_up).find(is_free).unwrap_or_default();
        let process = Arc::new(Process { pid, name: "".into() });
        table.taken.insert(pid, Arc::downgrade(&process));
        process
    }
}

/// What has been numbered since the last batch.
#[derive(Default)]
pub(crate) struct Definitions {
    pub(super) sites: Vec<Site>,
    pub(super) threads: Vec<Arc<Thread>>,
}

pub(crate) struct Names {
    pids: Pids,
    /// What to call a process that does not say.
    origin: String,
    /// Keys are strings with a byte between them that none can have.
    key: Vec<u8>,
    sites: HashMap<Vec<u8>, u32>,
    processes: HashMap<(String, String), Arc<Process>>,
    thread_indexes: HashMap<Vec<u8>, u32>,
    threads: Vec<Arc<Thread>>,
    new: Definitions,
}

impl Names {
    pub fn new(pids: Pids, origin: &str) -> Self {
        let (key, sites, processes, thread_indexes, threads, new) = Default::default();
        Self { pids, origin: origin.into(), key, sites, processes, thread_indexes, threads, new }
    }

    /// From now on ids mean other processes, whatever they meant before.
    pub fn change_origin(&mut self, origin: &str) {
        self.origin = origin.into();
        self.processes.clear();
        self.thread_indexes.clear();
    }

    pub fn take_new(&mut self) -> Definitions {
        std::mem::take(&mut self.new)
    }

    pub fn thread_count(&self) -> usize {
        self.threads.len()
    }

    fn set_key(&mut self, first: &str, second: &str) {
        self.key.clear();
        for part in [first.as_bytes(), &[0xff], second.as_bytes()] {
            self.key.extend_from_slice(part);
        }
    }

    /// It may add the name to `args`, which must be empty.
    pub fn site(&mut self, category: &str, name: &str, args: &mut Vec<u64>) -> u32 {
        self.set_key(category, name);
        if let Some(&site) = self.sites.get(&self.key) {
            return site;
        }
        let (count, is_long) = (self.sites.len(), self.key.len() > MAX_SITE_BYTES);
        let is_alert = (category, name) == (METADATA, "alert");
        if !name.is_empty() && !is_alert && (count >= MAX_SITES || is_long) {
            Arg::Name(name).append_to(args);
            return self.site(category, "", args);
        }
        if category != OTHER_CATEGORY && !is_alert && (count >= 2 * MAX_SITES || is_long) {
            return self.site(OTHER_CATEGORY, "", args);
        }
        self.new.sites.push(Site {
            category: category.into(),
            name: name.into(),
            ..Site::default()
        });
        self.sites.insert(self.key.clone(), count as u32);
        count as u32
    }

    /// Ids are kept where they can be. Otherwise they label a process or a thread that we number.
    pub fn thread(&mut self, pid: &str, tid: &str) -> u32 {
        self.thread_in("", pid, tid)
    }

    /// For a feed from several places, such as hosts, that each have their own ids.
    #[inline]
    pub fn thread_in(&mut self, place: &str, pid: &str, tid: &str) -> u32 {
        self.set_key(pid, tid);
        self.key.push(0xff);
        self.key.extend_from_slice(place.as_bytes());
        if let Some(&index) = self.thread_indexes.get(&self.key) {
            return index;
        }
        let process = self.processes.entry((place.into(), pid.into())).or_insert_with(|| {
            let process = self.pids.claim(number(pid));
            process.name.set(&match pid.parse::<i128>() {
                Ok(_) if number(pid) != Some(process.pid) => format!("{} (pid {pid})", self.origin),
                Err(_) if !pid.is_empty() => pid.into(),
                _ => self.origin.clone(),
            });
            process
        });
        let index = self.threads.len() as u32;
        let thread = match number(tid) {
            Some(tid) => Thread::of(process, tid, ""),
            None => Thread::of(process, MADE_UP_IDS.start + index, tid),
        };
        self.new.threads.push(thread.clone());
        self.threads.push(thread);
        self.thread_indexes.insert(self.key.clone(), index);
        index
    }

    pub fn label(&self, thread: u32) -> &Thread {
        &self.threads[thread as usize]
    }

    /// The event that fires triggers, as the probe writes it.
    pub fn alert(&mut self, name: &str, thread: u32, args: &mut Vec<u64>) -> Item {
        let site = self.site(METADATA, "alert", args);
        Arg::Field(Key::Inline("name"), Value::Str(name)).append_to(args);
        let start_ns = clock::monotonic_ns() as i64;
        Item { kind: Kind::Instant, thread, site, start_ns, ..Item::default() }
    }
}

/// Viewers keep ids in signed 32-bit numbers. Only the usual spelling counts, so that no two ids
/// become one.
fn number(id: &str) -> Option<u32> {
    let number = u32::try_from(id.parse::<i32>().ok()?).ok()?;
    (!MADE_UP_IDS.contains(&number) && number.to_string() == id).then_some(number)
}
