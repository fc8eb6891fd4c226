//! What each track of the file is in the model.

use foldhash::HashMap;

use super::{counters::CounterTrack, machine::MachineId};
use crate::{
    bounded::Recent,
    import::{Intake, Rejection, names::ThreadIndex},
    model::{Track, WorkId},
    schema::{marks::ThreadRole, perfetto::TrackDescriptor},
};

const MAX_LASTING_TRACKS: usize = 1 << 21;
/// Chromium makes a track for each async operation, so only the latest are remembered.
const KEPT_ASYNC_TRACKS: usize = 1 << 19;
/// How many of a track's ancestors may be described after it. It also ends a loop of parents.
const MAX_LATE_ANCESTORS: usize = 64;

pub(super) struct KnownTrack {
    owner: Owner,
    pub kind: TrackKind,
}

#[derive(Clone, Copy)]
enum Owner {
    /// The track's own thread, or else the main one of its process.
    Thread(ThreadIndex),
    /// The uuid of a parent whose own thread was not known when the track was described.
    Parent(u64),
}

pub(super) enum TrackKind {
    Thread,
    Process,
    Async,
    Counter(Box<CounterTrack>),
}

/// By their [keys](MachineId::track_key).
#[derive(Default)]
pub(super) struct KnownTracks {
    lasting: HashMap<u64, KnownTrack>,
    of_async: Recent<KnownTrack, KEPT_ASYNC_TRACKS>,
}

impl KnownTracks {
    #[inline]
    pub fn get(&self, machine: MachineId, uuid: u64) -> Option<&KnownTrack> {
        let key = machine.track_key(uuid);
        self.lasting.get(&key).or_else(|| self.of_async.get(key))
    }

    /// Gives nothing while the track, or an ancestor of it, has not been described.
    #[inline]
    pub fn known_thread(&self, machine: MachineId, mut uuid: u64) -> Option<ThreadIndex> {
        for _ in 0..MAX_LATE_ANCESTORS {
            match self.get(machine, uuid)?.owner {
                Owner::Thread(thread) => return Some(thread),
                Owner::Parent(parent) => uuid = parent,
            }
        }
        None
    }

    /// The thread and the track of a slice that is on this one, if that is fully described.
    #[inline(always)]
    pub fn place_of_slices(
        &self,
        machine: MachineId,
        uuid: u64,
        intake: &Intake,
    ) -> Option<(ThreadIndex, Track)> {
        match self.get(machine, uuid)? {
            _ if uuid == 0 => None,
            KnownTrack { owner: Owner::Thread(thread), kind: TrackKind::Thread } => {
                Some((*thread, Track::Thread))
            }
            KnownTrack { owner: Owner::Thread(thread), .. } => {
                Some((*thread, async_track(machine, uuid, intake)))
            }
            _ => None,
        }
    }

    /// A track whose parent is never described belongs to no process.
    #[inline]
    pub fn thread(
        &self,
        machine: MachineId,
        track: &KnownTrack,
        intake: &mut Intake,
    ) -> Result<ThreadIndex, Rejection> {
        match track.owner {
            Owner::Thread(thread) => Ok(thread),
            Owner::Parent(parent) => {
                self.known_thread(machine, parent).map_or_else(|| machine.global_thread(intake), Ok)
            }
        }
    }

    pub fn describe(
        &mut self,
        machine: MachineId,
        descriptor: &TrackDescriptor,
        role: Option<ThreadRole>,
        intake: &mut Intake,
    ) -> Result<(), Rejection> {
        let track = if let Some(thread) = &descriptor.thread {
            let owner = Owner::Thread(machine.describe_thread(thread, role, intake)?);
            KnownTrack { owner, kind: TrackKind::Thread }
        } else if let Some(process) = &descriptor.process {
            let owner = Owner::Thread(machine.describe_process(process, intake)?);
            KnownTrack { owner, kind: TrackKind::Process }
        } else {
            let owner = match descriptor.parent_uuid {
                Some(parent) if let Some(thread) = self.known_thread(machine, parent) => {
                    Owner::Thread(thread)
                }
                Some(parent @ 1..) => Owner::Parent(parent),
                _ => Owner::Thread(machine.global_thread(intake)?),
            };
            let kind = CounterTrack::of(descriptor).map_or(TrackKind::Async, TrackKind::Counter);
            KnownTrack { owner, kind }
        };
        let key = machine.track_key(descriptor.uuid());
        if let TrackKind::Async = track.kind {
            self.lasting.remove(&key);
            self.of_async.insert(key, track);
        } else if self.lasting.len() < MAX_LASTING_TRACKS {
            self.lasting.insert(key, track);
        } else {
            return Err(format!(
                "there are more than {MAX_LASTING_TRACKS} tracks, which is the limit"
            )
            .into());
        }
        Ok(())
    }
}

/// What a track that is no thread's becomes.
#[inline]
pub(super) fn async_track(machine: MachineId, uuid: u64, intake: &Intake) -> Track {
    Track::Async(Some(WorkId::from_bits(intake.scoped(machine.track_key(uuid)))))
}
