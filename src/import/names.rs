//! Numbers the sites, processes and threads that an input mentions.

use std::{
    hash::BuildHasher,
    ops::Range,
    sync::{Arc, Weak},
};

use foldhash::{HashMap, quality::RandomState};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Rejection, facts::InputTraits, stacks::StackTables};
use crate::{
    bounded::Permit,
    event::{
        category_filter::METADATA,
        site::{ALERT, Site},
    },
    model::{Process, SERVER_NAME, SharedLabel, Thread, ThreadId},
    secrets::Mask,
};

/// Beyond this a name travels with each of its events. As many categories again are told apart.
const MAX_SITES: usize = 1 << 14;
const MAX_SITE_BYTES: usize = 512;
const OTHER_CATEGORY: &str = "(other categories)";
/// About what each takes, beside its text, in these tables and in the model.
const SITE_BYTES: usize = 320;
const THREAD_BYTES: usize = 352;
const PROCESS_BYTES: usize = 416;
/// No system's own pids come near these.
const MADE_UP_PIDS: Range<u32> = 1 << 30..(1 << 30) + (1 << 24);

/// The pids that inputs are using. Scripts and files all like to be process 1, and must not mix.
#[derive(Clone, Default)]
pub(crate) struct Pids(Arc<Mutex<PidTable>>);

#[derive(Default)]
struct PidTable {
    taken: HashMap<u32, Weak<Process>>,
    made_up_count: u32,
    tidy_at: usize,
}

impl Pids {
    fn claim(&self, wanted: Option<u32>, memory: &Arc<Permit>) -> Arc<Process> {
        let table = &mut *self.0.lock();
        if table.taken.len() >= table.tidy_at {
            table.taken.retain(|_, process| process.strong_count() > 0);
            table.tidy_at = 2 * table.taken.len() + 64;
        }
        let made_up = std::iter::repeat_with(|| {
            table.made_up_count = (table.made_up_count + 1) % MADE_UP_PIDS.len() as u32;
            MADE_UP_PIDS.start + table.made_up_count
        });
        let is_free =
            |pid: &u32| table.taken.get(pid).is_none_or(|owner| owner.strong_count() == 0);
        let pid = wanted.into_iter().chain(made_up).find(is_free).unwrap_or_default();
        let process = Process::holding(pid, memory.clone());
        table.taken.insert(pid, Arc::downgrade(&process));
        process
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Hash, Serialize, Deserialize)]
pub(crate) struct ThreadIndex(pub(super) u32);

/// What has been numbered since the last batch, for a [`Resolver`](super::Resolver).
#[derive(Default)]
pub(crate) struct Definitions {
    pub sites: Vec<Site>,
    pub(super) threads: Vec<Arc<Thread>>,
    pub(super) stacks: StackTables,
    pub(super) inputs: Vec<InputTraits>,
}

impl Definitions {
    pub fn is_empty(&self) -> bool {
        self.sites.is_empty()
            && self.threads.is_empty()
            && self.stacks.is_empty()
            && self.inputs.is_empty()
    }
}

/// A process, with the ids that the input knows it by.
struct KnownProcess {
    process: Arc<Process>,
    namespace: String,
    pid: String,
}

pub(super) struct Names {
    pids: Pids,
    max_threads: usize,
    /// Its processes hold this too, since a buffer keeps them after their producer has gone.
    memory: Arc<Permit>,
    pub is_full: bool,
    /// What to call a process that does not say.
    origin: String,
    /// Sites, processes and threads are known by a hash of their text, which is much quicker than comparing that. Its seed is
    /// random, so no input can choose two that are alike.
    hasher: RandomState,
    sites: HashMap<u64, u32>,
    /// For events without a location of their own, the site that marks have given their name.
    located_sites: HashMap<u64, u32>,
    processes: HashMap<u64, Arc<KnownProcess>>,
    thread_indexes: HashMap<u64, ThreadIndex>,
    threads: Vec<(Arc<Thread>, Arc<KnownProcess>)>,
    pub added: Definitions,
}

impl Names {
    pub fn new(pids: Pids, max_threads: usize, memory: Arc<Permit>) -> Self {
        Self {
            pids,
            max_threads,
            memory,
            is_full: false,
            origin: String::new(),
            hasher: RandomState::default(),
            sites: HashMap::default(),
            located_sites: HashMap::default(),
            processes: HashMap::default(),
            thread_indexes: HashMap::default(),
            threads: Vec::new(),
            added: Definitions::default(),
        }
    }

    /// From now on ids mean other processes, whatever they meant before.
    pub fn change_origin(&mut self, origin: &str) {
        self.origin = origin.into();
        self.located_sites.clear();
        self.processes.clear();
        self.thread_indexes.clear();
    }

    pub fn thread_count(&self) -> usize {
        self.threads.len()
    }

    #[inline]
    fn site_key(&self, category: &str, name: &str, location: Option<(&str, u32)>) -> u64 {
        self.hasher.hash_one((category, name, location.filter(|&location| location != ("", 0))))
    }

    /// From now on, events of this category and name have this location unless they give their own.
    pub fn locate(&mut self, category: &str, name: &str, location: (&str, u32)) {
        let key = self.site_key(category, name, None);
        self.located_sites.remove(&key);
        if let (site, None) = self.site(category, name, Some(location)) {
            self.located_sites.insert(key, site);
        }
    }

    /// Gives the site's index, and the name again if the site has no room for it.
    #[inline]
    pub fn site<'a>(
        &mut self,
        category: &str,
        name: &'a str,
        location: Option<(&str, u32)>,
    ) -> (u32, Option<&'a str>) {
        let key = self.site_key(category, name, location);
        match self.located_sites.get(&key).or_else(|| self.sites.get(&key)) {
            Some(&site) => (site, None),
            None => self.add_site(category, name, location),
        }
    }

    fn add_site<'a>(
        &mut self,
        category: &str,
        name: &'a str,
        location: Option<(&str, u32)>,
    ) -> (u32, Option<&'a str>) {
        let (file, line) = location.unwrap_or_default();
        let count = self.sites.len();
        let text_bytes = category.len() + name.len() + file.len();
        // Triggers know an alert by its site.
        if (category, name, location) != (METADATA, ALERT, None) {
            let has_room = |max_count| {
                count < max_count
                    && text_bytes <= MAX_SITE_BYTES
                    && self.memory.grow(SITE_BYTES + 2 * text_bytes).is_ok()
            };
            if !name.is_empty() || location.is_some() {
                if !has_room(MAX_SITES) {
                    return (self.site(category, "", None).0, Some(name));
                }
            } else if category != OTHER_CATEGORY && !has_room(2 * MAX_SITES) {
                return self.site(OTHER_CATEGORY, "", None);
            }
        }
        let site = Site {
            category: category.into(),
            name: name.into(),
            file: file.into(),
            line,
            keys: Vec::new(),
        };
        self.added.sites.push(site);
        self.sites.insert(self.site_key(category, name, location), count as u32);
        (count as u32, None)
    }

    /// Ids are kept where they can be. Otherwise they label a process or a thread without a number.
    /// `namespace` keeps apart the ids of hosts, or of whatever else has its own.
    #[inline]
    pub fn thread(
        &mut self,
        namespace: &str,
        pid: &str,
        tid: &str,
    ) -> Result<ThreadIndex, Rejection> {
        let key = self.hasher.hash_one((namespace, pid, tid));
        if let Some(&index) = self.thread_indexes.get(&key) {
            return Ok(index);
        }
        self.make_room_for_thread(namespace.len() + pid.len() + 2 * tid.len())?;
        let known = self.process(namespace, pid)?;
        let index = match number(tid) {
            Some(tid) => self.add_thread(known, ThreadId::Number(tid), ""),
            None => self.add_thread(known, ThreadId::unnumbered(), tid),
        };
        self.thread_indexes.insert(key, index);
        Ok(index)
    }

    pub fn numbered_thread(
        &mut self,
        pid: impl itoa::Integer,
        tid: impl itoa::Integer,
    ) -> Result<ThreadIndex, Rejection> {
        self.thread("", itoa::Buffer::new().format(pid), itoa::Buffer::new().format(tid))
    }

    /// Another thread of the same process: the one with this id, or else the main thread.
    pub fn sibling(
        &mut self,
        thread: ThreadIndex,
        tid: Option<u32>,
    ) -> Result<ThreadIndex, Rejection> {
        let (own, known) = &self.threads[thread.0 as usize];
        if tid.is_some() && own.id.number() == tid {
            return Ok(thread);
        }
        let known = known.clone();
        let mut digits = itoa::Buffer::new();
        self.thread(&known.namespace, &known.pid, tid.map_or(&known.pid, |tid| digits.format(tid)))
    }

    /// From now on, threads that are said to be in this thread's process are in process `pid`.
    pub fn redirect_process(&mut self, thread: ThreadIndex, pid: u32) -> Result<(), Rejection> {
        let made_up = self.threads[thread.0 as usize].1.clone();
        let real = self.process(&made_up.namespace, itoa::Buffer::new().format(pid))?;
        self.processes.insert(self.hasher.hash_one((&made_up.namespace, &made_up.pid)), real);
        Ok(())
    }

    /// A thread that stands for the server, in the same process.
    pub fn add_server_beside(&mut self, thread: ThreadIndex) -> Result<ThreadIndex, Rejection> {
        self.make_room_for_thread(0)?;
        let known = self.threads[thread.0 as usize].1.clone();
        Ok(self.add_thread(known, ThreadId::Server, SERVER_NAME))
    }

    fn make_room_for_thread(&mut self, text_bytes: usize) -> Result<(), Rejection> {
        if self.threads.len() >= self.max_threads {
            self.is_full = true;
            let max = self.max_threads;
            return Err(format!("there are more than {max} threads, which is the limit").into());
        }
        self.charge(THREAD_BYTES + text_bytes)
    }

    fn charge(&mut self, bytes: usize) -> Result<(), Rejection> {
        let charged = self.memory.grow(bytes);
        self.is_full |= charged.is_err();
        charged.map_err(|exceeded| exceeded.to_string().into())
    }

    fn add_thread(&mut self, known: Arc<KnownProcess>, id: ThreadId, name: &str) -> ThreadIndex {
        let thread = Thread::of(&known.process, id, name);
        self.added.threads.push(thread.clone());
        self.threads.push((thread, known));
        ThreadIndex(self.threads.len() as u32 - 1)
    }

    fn process(&mut self, namespace: &str, pid: &str) -> Result<Arc<KnownProcess>, Rejection> {
        let key = self.hasher.hash_one((namespace, pid));
        if let Some(known) = self.processes.get(&key) {
            return Ok(known.clone());
        }
        self.charge(PROCESS_BYTES + 3 * (namespace.len() + pid.len()) + self.origin.len())?;
        let wanted = number(pid).filter(|pid| !MADE_UP_PIDS.contains(pid));
        let process = self.pids.claim(wanted, &self.memory);
        process.label.set_name(&match pid.parse::<i128>() {
            Ok(_) if wanted != Some(process.pid) => format!("{} (pid {pid})", self.origin),
            Err(_) if !pid.is_empty() => pid.into(),
            _ => self.origin.clone(),
        });
        let known =
            Arc::new(KnownProcess { process, namespace: namespace.into(), pid: pid.into() });
        self.processes.insert(key, known.clone());
        Ok(known)
    }

    pub fn name_thread(&mut self, thread: ThreadIndex, name: &str) -> Result<(), Rejection> {
        self.charge(growth(&self.thread_label(thread).name(), name))?;
        self.thread_label(thread).set_name(name);
        Ok(())
    }

    pub fn name_process(&mut self, thread: ThreadIndex, name: &str) -> Result<(), Rejection> {
        self.charge(growth(&self.process_of(thread).label.name(), name))?;
        self.process_of(thread).label.set_name(name);
        Ok(())
    }

    pub fn annotate_process(&mut self, thread: ThreadIndex, note: &str) -> Result<(), Rejection> {
        self.charge(growth(&self.process_of(thread).label.get().note, note))?;
        self.process_of(thread).label.set_note(note);
        Ok(())
    }

    /// A browser's process may be named by its command line, and a page's title may be its URL.
    pub fn mask_processes(&self, mask: &Mask) {
        for known in self.processes.values() {
            let label = &known.process.label;
            let note = label.get().note.clone();
            label.set_name(&mask.text(&label.name()));
            label.set_note(&mask.text(&note));
        }
    }

    pub fn thread_id(&self, thread: ThreadIndex) -> ThreadId {
        self.threads[thread.0 as usize].0.id
    }

    pub fn thread_label(&self, thread: ThreadIndex) -> &SharedLabel {
        &self.threads[thread.0 as usize].0.label
    }

    pub fn process_of(&self, thread: ThreadIndex) -> &Process {
        &self.threads[thread.0 as usize].1.process
    }
}

/// How many more bytes a label takes when its text is replaced.
fn growth(old: &str, new: &str) -> usize {
    new.len().min(SharedLabel::MAX_TEXT_BYTES).saturating_sub(old.len())
}

/// Viewers keep ids in signed 32-bit numbers. Only the usual spelling counts, so that no two ids
/// become one.
fn number(id: &str) -> Option<u32> {
    let number = u32::try_from(id.parse::<i32>().ok()?).ok()?;
    (number.to_string() == id).then_some(number)
}
