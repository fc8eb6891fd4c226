//! Announces the labels of processes and threads that are new, or have changed.

use std::{collections::BTreeMap, io};

use super::{
    Canvas,
    thread_ids::{DrawnThread, ThreadIds},
};
use crate::{
    model::{Label, ProducerKind, SERVER_NAME, ThreadId, Trace},
    schema::marks::ThreadRole,
};

/// A stream may see any number of threads and processes. Forgetting one only has it announced again.
const MAX_REMEMBERED: usize = 1 << 16;

/// By pid, and by thread unless it is the process's own.
type LabelTable = BTreeMap<(u32, Option<ThreadId>), (Authority, Label)>;

/// A label gives way to a later one, unless that has less authority.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
enum Authority {
    #[default]
    Nameless,
    /// It knows only the first 15 bytes of a name.
    Kernel,
    Program,
}

#[derive(Default)]
pub(super) struct Labels {
    pub ids: ThreadIds,
    announced: LabelTable,
}

impl Labels {
    pub fn first_pid(&self) -> Option<u32> {
        self.announced.keys().next().map(|&(pid, _)| pid)
    }

    pub fn announce(&mut self, part: &Trace, canvas: &mut impl Canvas) -> io::Result<()> {
        if self.announced.len() > MAX_REMEMBERED {
            self.announced.retain(|(_, thread), _| thread.is_none());
            if self.announced.len() > MAX_REMEMBERED / 2 {
                self.announced.clear();
            }
        }
        for (key @ (pid, thread), (authority, label)) in labels_in(part) {
            let known = self.announced.get(&key);
            if known.is_some_and(|known| known.0 > authority || known.1 == label) {
                continue;
            }
            self.announced.insert(key, (authority, label.clone()));
            match thread {
                None => canvas.process(pid, &or_named(label, SERVER_NAME))?,
                Some(thread) => self.announce_thread(pid, thread, label, canvas)?,
            }
        }
        Ok(())
    }

    fn announce_thread(
        &mut self,
        pid: u32,
        thread: ThreadId,
        label: Label,
        canvas: &mut impl Canvas,
    ) -> io::Result<()> {
        let tid = self.ids.tid(pid, DrawnThread::Own(thread));
        let role = (thread == ThreadId::Server).then_some(ThreadRole::Server);
        canvas.thread(pid, tid, &or_named(label, "thread"), role)?;
        // These two are named after the thread.
        for beside in [DrawnThread::Stacks(thread), DrawnThread::States(thread)] {
            if let Some(tid) = self.ids.given(pid, beside) {
                self.announce_made_up(pid, tid, beside, canvas)?;
            }
        }
        Ok(())
    }

    /// The thread is announced the first time that it is asked for.
    pub fn made_up_tid(
        &mut self,
        pid: u32,
        drawn: DrawnThread,
        canvas: &mut impl Canvas,
    ) -> io::Result<u32> {
        if let Some(tid) = self.ids.given(pid, drawn) {
            return Ok(tid);
        }
        let tid = self.ids.tid(pid, drawn);
        self.announce_made_up(pid, tid, drawn, canvas)?;
        Ok(tid)
    }

    fn announce_made_up(
        &mut self,
        pid: u32,
        tid: u32,
        drawn: DrawnThread,
        canvas: &mut impl Canvas,
    ) -> io::Result<()> {
        let mut real = |thread| {
            let known = self.announced.get(&(pid, Some(thread)));
            let label = known.map(|(_, label)| label.clone()).unwrap_or_default();
            (label, self.ids.tid(pid, DrawnThread::Own(thread)))
        };
        let (label, role) = match drawn {
            DrawnThread::Overlaps(thread, row) => {
                let (label, own_tid) = real(thread);
                let label = or_named(label, &format!("thread {own_tid}"));
                let name = format!("{} ({})", label.name, row + 1);
                (Label { name, ..label }, ThreadRole::Overlaps(own_tid))
            }
            DrawnThread::Stacks(thread) => {
                let (label, own_tid) = real(thread);
                let name = format!("{} {own_tid}: stacks", or_named(label, "thread").name);
                (Label::named(name), ThreadRole::Stacks(own_tid))
            }
            DrawnThread::States(thread) => {
                let (label, own_tid) = real(thread);
                let name = format!("{} {own_tid}: state", or_named(label, "thread").name);
                (Label::named(name), ThreadRole::States(own_tid))
            }
            DrawnThread::Lane(lane) => {
                (Label::named(format!("async {}", lane.index)), ThreadRole::Lane)
            }
            DrawnThread::Own(_) | DrawnThread::Bars(_) => return Ok(()),
        };
        canvas.thread(pid, tid, &label, Some(role))
    }
}

fn or_named(label: Label, name: &str) -> Label {
    if label.name.is_empty() { Label { name: name.into(), ..label } } else { label }
}

/// The server's process is left nameless, since it may be a program's too.
fn labels_in(part: &Trace) -> LabelTable {
    let mut labels = LabelTable::new();
    let mut note = |pid, thread, authority, label: Label| {
        let known = labels.entry((pid, thread)).or_default();
        if label != Label::default() && authority >= known.0 {
            *known = (authority, label);
        }
    };
    if let Some(pid) = part.server_pid {
        note(pid, None, Authority::Nameless, Label::default());
        note(pid, Some(ThreadId::Server), Authority::Program, Label::named(SERVER_NAME));
    }
    for producer in &part.producers {
        let is_kernel = producer.kind == ProducerKind::Kernel;
        let authority = if is_kernel { Authority::Kernel } else { Authority::Program };
        if producer.kind == ProducerKind::Program && producer.pid != 0 && !producer.name.is_empty()
        {
            note(producer.pid, None, authority, Label::named(&producer.name));
        }
        for thread in producer.chunks.iter().flat_map(|chunk| chunk.threads()) {
            let process = thread.process.as_ref().map(|process| (process.pid, process.label.get()));
            let (pid, process_label) = process.unwrap_or((producer.pid, Label::default()));
            note(pid, None, authority, process_label);
            note(pid, Some(thread.id), authority, thread.label.get());
        }
    }
    labels
}
