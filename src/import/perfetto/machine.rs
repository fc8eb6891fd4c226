//! The machines of a trace. Each has its own clocks, tracks, processes and threads.

use super::text;
use crate::{
    import::{Intake, Rejection, names::ThreadIndex},
    model,
    schema::{
        marks::ThreadRole,
        perfetto::{ProcessDescriptor, ThreadDescriptor},
    },
};

/// The one that recorded the trace is 0.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct MachineId(pub u32);

impl MachineId {
    /// Makes a track's uuid unique in the trace.
    #[inline]
    pub fn track_key(self, uuid: u64) -> u64 {
        if self.0 == 0 { uuid } else { model::hash((self, uuid)) }
    }

    pub fn thread(self, pid: i64, tid: i64, intake: &mut Intake) -> Result<ThreadIndex, Rejection> {
        let [mut pid_digits, mut tid_digits] = [itoa::Buffer::new(); 2];
        intake.names.thread(&self.namespace(), pid_digits.format(pid), tid_digits.format(tid))
    }

    /// The thread of the tracks that belong to no process.
    pub fn global_thread(self, intake: &mut Intake) -> Result<ThreadIndex, Rejection> {
        intake.names.thread(&self.namespace(), "", "")
    }

    fn namespace(self) -> String {
        if self.0 == 0 { String::new() } else { self.0.to_string() }
    }

    /// Gives the process's main thread.
    pub fn describe_process(
        self,
        process: &ProcessDescriptor,
        intake: &mut Intake,
    ) -> Result<ThreadIndex, Rejection> {
        let main_thread = self.thread(process.pid().into(), process.pid().into(), intake)?;
        let label = &intake.names.process_of(main_thread).label;
        if let Some(name) = process.process_name.as_ref().or(process.cmdline.first()) {
            label.set_name(&text(name));
        }
        if !process.process_labels.is_empty() {
            let notes: Vec<_> = process.process_labels.iter().map(|note| text(note)).collect();
            label.set_note(&notes.join(","));
        }
        if let Some(index) = process.legacy_sort_index {
            label.set_sort_index(index);
        }
        Ok(main_thread)
    }

    pub fn describe_thread(
        self,
        descriptor: &ThreadDescriptor,
        role: Option<ThreadRole>,
        intake: &mut Intake,
    ) -> Result<ThreadIndex, Rejection> {
        let thread = self.thread(descriptor.pid().into(), descriptor.tid(), intake)?;
        if let Some(name) = &descriptor.thread_name {
            intake.name_thread(thread, &text(name), role)?;
        }
        if let Some(index) = descriptor.legacy_sort_index {
            intake.names.thread_label(thread).set_sort_index(index);
        }
        Ok(thread)
    }
}
