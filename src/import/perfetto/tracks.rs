//! What each track of the file is in the model.

use foldhash::HashMap;

use super::text;
use crate::{
    bounded::Recent,
    import::{Intake, Rejection, names::ThreadIndex},
    schema::{
        marks::ThreadRole,
        perfetto::{
            ProcessDescriptor, ThreadDescriptor, TrackDescriptor,
            counter_descriptor::BuiltinCounterType,
        },
    },
};

const MAX_LASTING_TRACKS: usize = 1 << 21;
/// Chromium makes a track for each async operation, so only the latest are remembered.
const KEPT_ASYNC_TRACKS: usize = 1 << 19;

pub(super) struct KnownTrack {
    /// Its own thread, or else the main one of its process.
    pub thread: ThreadIndex,
    pub kind: TrackKind,
}

pub(super) enum TrackKind {
    Thread,
    Process,
    Async,
    Counter(Box<Counter>),
}

pub(super) struct Counter {
    pub name: String,
    pub category: String,
    pub multiplier: i64,
    pub is_incremental: bool,
    pub is_thread_time: bool,
}

#[derive(Default)]
pub(super) struct Tracks {
    lasting: HashMap<u64, KnownTrack>,
    of_async: Recent<KnownTrack, KEPT_ASYNC_TRACKS>,
}

impl Tracks {
    #[inline]
    pub fn get(&self, uuid: u64) -> Option<&KnownTrack> {
        self.lasting.get(&uuid).or_else(|| self.of_async.get(uuid))
    }

    pub fn describe(
        &mut self,
        descriptor: &TrackDescriptor,
        role: Option<ThreadRole>,
        intake: &mut Intake,
    ) -> Result<(), Rejection> {
        let uuid = descriptor.uuid();
        let track = if let Some(thread) = &descriptor.thread {
            KnownTrack { thread: describe_thread(thread, role, intake)?, kind: TrackKind::Thread }
        } else if let Some(process) = &descriptor.process {
            KnownTrack { thread: describe_process(process, intake)?, kind: TrackKind::Process }
        } else {
            let parent = descriptor.parent_uuid.and_then(|uuid| self.get(uuid));
            let thread =
                parent.map_or_else(|| global_thread(intake), |parent| Ok(parent.thread))?;
            KnownTrack {
                thread,
                kind: counter(descriptor).map_or(TrackKind::Async, TrackKind::Counter),
            }
        };
        if let TrackKind::Async = track.kind {
            self.lasting.remove(&uuid);
            self.of_async.insert(uuid, track);
        } else if self.lasting.len() < MAX_LASTING_TRACKS {
            self.lasting.insert(uuid, track);
        } else {
            return Err(format!(
                "there are more than {MAX_LASTING_TRACKS} tracks, which is the limit"
            )
            .into());
        }
        Ok(())
    }
}

/// The thread of the tracks that belong to no process.
pub(super) fn global_thread(intake: &mut Intake) -> Result<ThreadIndex, Rejection> {
    intake.names.thread("", "", "")
}

fn counter(descriptor: &TrackDescriptor) -> Option<Box<Counter>> {
    let counter = descriptor.counter.as_ref()?;
    let name = descriptor.name.as_ref().or(descriptor.static_name.as_ref());
    Some(Box::new(Counter {
        name: name.map_or("counter".into(), |name| text(name).into()),
        category: counter
            .categories
            .iter()
            .map(|category| text(category))
            .collect::<Vec<_>>()
            .join(","),
        multiplier: counter.unit_multiplier.filter(|&multiplier| multiplier > 0).unwrap_or(1),
        is_incremental: counter.is_incremental(),
        is_thread_time: counter.r#type() == BuiltinCounterType::CounterThreadTimeNs,
    }))
}

/// Gives the process's main thread.
pub(super) fn describe_process(
    process: &ProcessDescriptor,
    intake: &mut Intake,
) -> Result<ThreadIndex, Rejection> {
    let main_thread = intake.names.numbered_thread(process.pid(), process.pid())?;
    let label = &intake.names.process_of(main_thread).label;
    if let Some(name) = process.process_name.as_ref().or(process.cmdline.first()) {
        label.set_name(&text(name));
    }
    if !process.process_labels.is_empty() {
        label.set_note(
            &process.process_labels.iter().map(|note| text(note)).collect::<Vec<_>>().join(","),
        );
    }
    if let Some(index) = process.legacy_sort_index {
        label.set_sort_index(index);
    }
    Ok(main_thread)
}

pub(super) fn describe_thread(
    descriptor: &ThreadDescriptor,
    role: Option<ThreadRole>,
    intake: &mut Intake,
) -> Result<ThreadIndex, Rejection> {
    let thread = intake.names.numbered_thread(descriptor.pid(), descriptor.tid())?;
    if let Some(name) = &descriptor.thread_name {
        intake.name_thread(thread, &text(name), role)?;
    }
    if let Some(index) = descriptor.legacy_sort_index {
        intake.names.thread_label(thread).set_sort_index(index);
    }
    Ok(thread)
}

impl Counter {
    /// Gives the value that `written` stands for. `latest` is the sequence's own sum of the deltas.
    pub fn value(&self, written: i64, latest: &mut i64) -> i64 {
        let base = if self.is_incremental { *latest } else { 0 };
        *latest = base.saturating_add(written.saturating_mul(self.multiplier));
        *latest
    }
}
