//! Announces the names of processes and threads that are new, or have changed.

use std::{collections::BTreeMap, io};

use super::Visitor;
use crate::collector::{Arrival, ProducerTrace, Trace};

const SERVER_NAME: &str = "cdp-trace";
/// A stream may see any number of threads. Forgetting one only has it announced again.
const MAX_REMEMBERED: usize = 1 << 16;

/// By pid, and by tid unless it is the process's own.
type Names = BTreeMap<(u32, Option<u32>), (Authority, String)>;

/// A name gives way to a later one, unless that has less authority.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
enum Authority {
    #[default]
    Nameless,
    /// It knows only the first 15 bytes.
    Kernel,
    Program,
}

#[derive(Default)]
pub(super) struct Labels(Names);

impl Labels {
    pub fn announce(&mut self, part: &Trace, visitor: &mut impl Visitor) -> io::Result<()> {
        if self.0.len() > MAX_REMEMBERED {
            self.0.retain(|(_, tid), _| tid.is_none());
        }
        for ((pid, tid), (authority, name)) in names_in(part) {
            if self.0.get(&(pid, tid)).is_some_and(|known| known.0 > authority || known.1 == name) {
                continue;
            }
            match tid {
                None => visitor.process(pid, if name.is_empty() { SERVER_NAME } else { &name })?,
                Some(tid) => {
                    visitor.thread(pid, tid, if name.is_empty() { "thread" } else { &name })?
                }
            }
            self.0.insert((pid, tid), (authority, name));
        }
        Ok(())
    }
}

/// The server has no name, since it may share a program's process.
fn names_in(part: &Trace) -> Names {
    let mut names = Names::new();
    let mut note = |pid, tid, authority, name: String| {
        let known = names.entry((pid, tid)).or_default();
        if !name.is_empty() && authority >= known.0 {
            *known = (authority, name);
        }
    };
    if !part.is_converted {
        let (pid, tid) = super::server_thread(part);
        note(pid, None, Authority::Nameless, String::new());
        note(pid, Some(tid), Authority::Program, SERVER_NAME.into());
    }
    for ProducerTrace { producer, chunks } in &part.producers {
        let authority =
            if producer.session.is_some() { Authority::Kernel } else { Authority::Program };
        if producer.arrival == Arrival::Prompt && !producer.name.is_empty() {
            note(producer.pid, None, authority, producer.name.clone());
        }
        for thread in chunks.iter().flat_map(|chunk| chunk.threads()) {
            let process = thread.process.as_ref().map(|process| (process.pid, process.name.get()));
            let (pid, name) = process.unwrap_or((producer.pid, String::new()));
            note(pid, None, authority, name);
            note(pid, Some(thread.tid), authority, thread.name.get());
        }
    }
    names
}
