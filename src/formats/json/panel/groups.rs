//! The panel's groups and their tracks.
//!
//! The only groups that the panel has are processes, so the others are made-up processes. It orders
//! tracks by their number of events and collapses them all, whatever a trace says. So the order that
//! we want goes in an event of our own, which the script of `cdp-trace open` acts on.

use std::{collections::BTreeSet, io};

use foldhash::{HashMap, HashSet};
use serde_json::{Value as Json, json};

use super::arrangement::{Arrangement, LaneIndex, ThreadRows};
use crate::{
    event::category_filter::METADATA,
    formats::{
        drawing::Place,
        json::event_writer::{EventWriter, Head, JsonPhase},
    },
    model::{Label, ThreadId, Value},
    schema::marks::{Marks, ThreadRole},
};

/// Linux's process ids end at 2^22.
const FIRST_MADE_UP_PID: u32 = 5_000_001;

pub(super) struct PanelGroups<'a> {
    arrangement: &'a Arrangement<'a>,
    /// In the order of the arrangement's.
    lane_group_pids: Vec<u32>,
    /// By the real process's pid, the group for the threads that it does not list.
    less_busy_pids: HashMap<u32, u32>,
    /// No group has this one.
    pub spare_pid: u32,
    less_busy_threads: HashSet<(u32, ThreadId)>,
    /// By the real pid and the tid.
    labels: HashMap<(u32, u32), (Label, Option<ThreadRole>)>,
    /// By pid and thread, the tracks that it has events on.
    tracks: HashMap<(u32, ThreadId), BTreeSet<(TrackRank, u32)>>,
}

/// The order of a thread's tracks. Its stacks come last, since they may fill the screen.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum TrackRank {
    Spans,
    Overlaps,
    States,
    Stacks,
}

impl<'a> PanelGroups<'a> {
    pub fn new(arrangement: &'a Arrangement) -> Self {
        let real_pids: HashSet<_> =
            arrangement.processes.iter().map(|process| process.pid).collect();
        let mut free_pids = (FIRST_MADE_UP_PID..).filter(|pid| !real_pids.contains(pid));
        let mut next_pid = || free_pids.next().unwrap_or_default();
        let lane_group_pids = arrangement.lane_groups.iter().map(|_| next_pid()).collect();
        let mut less_busy_pids = HashMap::default();
        let mut less_busy_threads = HashSet::default();
        for process in &arrangement.processes {
            for thread in &process.less_busy {
                less_busy_pids.entry(process.pid).or_insert_with(&mut next_pid);
                less_busy_threads.insert((process.pid, thread.id));
            }
        }
        Self {
            arrangement,
            lane_group_pids,
            less_busy_pids,
            spare_pid: next_pid(),
            less_busy_threads,
            labels: HashMap::default(),
            tracks: HashMap::default(),
        }
    }

    /// Names the made-up processes and their lanes.
    pub fn announce(&self, out: &mut EventWriter) -> io::Result<()> {
        for (group, &pid) in self.arrangement.lane_groups.iter().zip(&self.lane_group_pids) {
            out.process(pid, &Label::named(&group.name))?;
            for (title, lane) in group.lane_titles.iter().zip(0..) {
                out.thread(pid, lane_tid(lane), &Label::named(title), Some(ThreadRole::Lane))?;
            }
        }
        for process in &self.arrangement.processes {
            let Some(&pid) = self.less_busy_pids.get(&process.pid) else { continue };
            let marks = Marks { pid: Some(process.pid), ..Marks::default() };
            let head =
                Head { marks: Some(&marks), ..Head::new("process_name", METADATA, (pid, 0), 0) };
            let name = format!("Less busy threads of {}", process.name);
            out.event(head, JsonPhase::Metadata, [("name", Value::Str(&name))])?;
        }
        Ok(())
    }

    pub fn note_label(&mut self, pid: u32, tid: u32, label: Label, role: Option<ThreadRole>) {
        self.labels.insert((pid, tid), (label, role));
    }

    /// The pid and the tid of a lane.
    pub fn lane_ids(&self, index: LaneIndex) -> (u32, u32) {
        (self.lane_group_pids[index.group as usize], lane_tid(index.lane))
    }

    /// The pid and the tid of some track that is shown. An event on any other would add an empty one.
    pub fn any_track(&self) -> (u32, u32) {
        let listed =
            self.tracks.iter().filter(|(thread, _)| !self.less_busy_threads.contains(thread));
        let of_threads =
            listed.flat_map(|(&(pid, _), tracks)| tracks.iter().map(move |&(_, tid)| (pid, tid)));
        let first_lane = self.lane_group_pids.first().map(|&pid| (pid, lane_tid(0)));
        first_lane.or(of_threads.min()).unwrap_or((self.spare_pid, 0))
    }

    /// Gives the pid of the group that has this thread. A track that moves is named there too.
    pub fn pid_for(
        &mut self,
        thread: ThreadId,
        place: &Place,
        out: &mut EventWriter,
    ) -> io::Result<u32> {
        let label = self.labels.get(&(place.pid, place.tid));
        let rank = match label.and_then(|&(_, role)| role) {
            Some(ThreadRole::Overlaps(_)) => TrackRank::Overlaps,
            Some(ThreadRole::States(_)) => TrackRank::States,
            Some(ThreadRole::Stacks(_)) => TrackRank::Stacks,
            _ => TrackRank::Spans,
        };
        let is_new = self.tracks.entry((place.pid, thread)).or_default().insert((rank, place.tid));
        if !self.less_busy_threads.contains(&(place.pid, thread)) {
            return Ok(place.pid);
        }
        let pid = self.less_busy_pids[&place.pid];
        if is_new && let Some((label, role)) = label {
            out.thread(pid, place.tid, label, *role)?;
        }
        Ok(pid)
    }

    /// Writes the order of the groups and of their tracks, and which of them are expanded.
    pub fn write_order(&self, out: &mut EventWriter) -> io::Result<()> {
        let mut groups = Vec::new();
        for (group, &pid) in self.arrangement.lane_groups.iter().zip(&self.lane_group_pids) {
            let tids = (0..group.lane_titles.len() as u32).map(lane_tid);
            let tracks: Vec<_> = tids.map(|tid| json!({ "tid": tid, "expanded": true })).collect();
            groups.push(json!({ "pid": pid, "expanded": group.is_expanded, "tracks": tracks }));
        }
        for process in &self.arrangement.processes {
            let is_expanded = process.listed.iter().any(|thread| thread.is_expanded);
            let tracks = self.tracks_of(process.pid, &process.listed);
            groups.push(json!({ "pid": process.pid, "expanded": is_expanded, "tracks": tracks }));
            if let Some(pid) = self.less_busy_pids.get(&process.pid) {
                let tracks = self.tracks_of(process.pid, &process.less_busy);
                groups.push(json!({ "pid": pid, "expanded": false, "tracks": tracks }));
            }
        }
        let Arrangement { window_ns, active_ns, overview, .. } = self.arrangement;
        let microseconds = |ns: u64| ns.saturating_sub(out.origin_ns()) as f64 / 1000.0;
        let order = json!({
            "groups": groups,
            "window": [microseconds(window_ns.start), microseconds(window_ns.end)],
            "overview": {
                "start": microseconds(active_ns.start),
                "step": overview.step_ns as f64 / 1000.0,
                "busyThreads": overview.busy_threads,
            },
        });
        out.arrangement(self.spare_pid, &order)
    }

    fn tracks_of(&self, pid: u32, threads: &[ThreadRows]) -> Vec<Json> {
        let mut tracks = Vec::new();
        for thread in threads {
            for &(rank, tid) in self.tracks.get(&(pid, thread.id)).into_iter().flatten() {
                let is_expanded = if rank == TrackRank::Stacks {
                    thread.are_stacks_expanded
                } else {
                    thread.is_expanded
                };
                tracks.push(json!({ "tid": tid, "expanded": is_expanded }));
            }
        }
        tracks
    }
}

fn lane_tid(lane: u32) -> u32 {
    lane + 1
}
