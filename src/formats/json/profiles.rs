//! Stack samples as V8 writes them: for each thread a `Profile`, and then `ProfileChunk`s.
//!
//! They go on a made-up thread beside the real one, where spans would cut the stacks in pieces.

use std::{collections::BTreeMap, io, sync::Arc};

use foldhash::HashMap;
use serde_json::{Value, json};

use super::event_writer::{EventWriter, Head, Phase};
use crate::{
    collector::Thread,
    event::{
        category_filter::METADATA,
        site::SiteId,
        stack::{self, CATEGORY},
    },
    schema::json as text,
    timeline::Event,
};

/// Added to a thread's id. Linux's own end at 2^22.
const TID_OFFSET: u32 = 20_000_000;
const SAMPLES_IN_CHUNK: usize = 500;
/// In a stream without end, profiles are finished and begun again so as to forget old threads.
const MAX_NODES: usize = 1 << 20;
const ROOT: u64 = 1;
const IDLE: u64 = 2;

#[derive(Default)]
pub(super) struct Profiles {
    /// By pid and tid.
    open: BTreeMap<(u32, u32), Profile>,
    count: u64,
    nodes: usize,
}

struct Profile {
    id: u64,
    place: (u32, u32),
    thread: Arc<Thread>,
    name: String,
    /// By parent and function.
    nodes: HashMap<(u64, SiteId), u64>,
    last_us: u64,
    period_us: u64,
    new_nodes: Vec<Value>,
    samples: Vec<u64>,
    deltas_us: Vec<u64>,
}

impl Profiles {
    pub fn add(&mut self, event: &Event, out: &mut EventWriter) -> io::Result<()> {
        let (Some(thread), us) = (event.thread, event.start_ns / 1000) else { return Ok(()) };
        if self.nodes > MAX_NODES {
            self.finish(out)?;
        }
        let place = (event.pid, TID_OFFSET + event.tid);
        let profile = match self.open.get_mut(&place) {
            Some(profile) => profile,
            None => {
                (self.count, self.nodes) = (self.count + 1, self.nodes + 16);
                self.open
                    .entry(place)
                    .or_insert(Profile::begin(self.count, place, thread, us, out)?)
            }
        };
        let (period_ns, frames) = event.stack();
        profile.period_us = u64::from(period_ns).div_ceil(1000);
        // A thread is sampled only while it runs.
        if us > profile.last_us + 2 * profile.period_us {
            profile.push(IDLE, profile.last_us + profile.period_us);
        }
        let leaf = frames.rev().fold(ROOT, |parent, (site_id, site)| {
            let id = IDLE + 1 + profile.nodes.len() as u64;
            *profile.nodes.entry((parent, site_id)).or_insert_with(|| {
                let path = stack::path(site);
                let url = if path.starts_with('/') { format!("file://{path}") } else { path.into() };
                let (script, line) = (site_id.get(), i64::from(site.line) - 1);
                let frame = json!({ "functionName": site.name, "scriptId": script, "url": url, "lineNumber": line });
                profile.new_nodes.push(json!({ "id": id, "parent": parent, "callFrame": frame }));
                self.nodes += 1;
                id
            })
        });
        profile.push(leaf, us);
        if profile.samples.len() >= SAMPLES_IN_CHUNK { profile.flush(out) } else { Ok(()) }
    }

    pub fn flush(&mut self, out: &mut EventWriter) -> io::Result<()> {
        self.open.values_mut().try_for_each(|profile| profile.flush(out))
    }

    pub fn finish(&mut self, out: &mut EventWriter) -> io::Result<()> {
        self.nodes = 0;
        std::mem::take(&mut self.open).into_values().try_for_each(|mut profile| {
            profile.push(IDLE, profile.last_us + profile.period_us);
            profile.flush(out)?;
            profile.mark("last_sample", out)
        })
    }
}

impl Profile {
    fn begin(
        id: u64,
        place: (u32, u32),
        thread: &Arc<Thread>,
        us: u64,
        out: &mut EventWriter,
    ) -> io::Result<Self> {
        let frame =
            |name| json!({ "functionName": name, "scriptId": 0, "url": "", "lineNumber": -1 });
        let new_nodes = vec![
            json!({ "id": ROOT, "callFrame": frame("(root)") }),
            json!({ "id": IDLE, "parent": ROOT, "callFrame": frame("(idle)") }),
        ];
        let (name, nodes, samples, deltas_us) = Default::default();
        let profile = Self {
            id,
            place,
            thread: thread.clone(),
            name,
            nodes,
            last_us: us,
            period_us: 0,
            new_nodes,
            samples,
            deltas_us,
        };
        profile.write("Profile", json!({ "startTime": us }), out)?;
        profile.mark("first_sample", out).map(|()| profile)
    }

    fn push(&mut self, node: u64, us: u64) {
        self.samples.push(node);
        self.deltas_us.push(us.saturating_sub(self.last_us));
        self.last_us = self.last_us.max(us);
    }

    fn flush(&mut self, out: &mut EventWriter) -> io::Result<()> {
        if self.samples.is_empty() {
            return Ok(());
        }
        let name = format!("{} {}: stacks", self.thread.name.get(), self.thread.tid);
        if name != self.name {
            out.thread_name(self.place.0, self.place.1, &name)?;
            self.name = name;
        }
        let data = json!({ "cpuProfile": { "nodes": self.new_nodes, "samples": self.samples }, "timeDeltas": self.deltas_us });
        (self.new_nodes, self.samples, self.deltas_us) = Default::default();
        self.write("ProfileChunk", data, out)
    }

    fn write(&self, name: &str, data: Value, out: &mut EventWriter) -> io::Result<()> {
        let head = Head::new(name, CATEGORY, self.place, self.last_us * 1000);
        // The id is apart from those of an attached browser, and of any other process.
        let id = u64::from(self.place.0) << 32 | self.id;
        out.event_with(head, Phase::Profile { id }, |out| text::tree(out, &json!({ "data": data })))
    }

    /// The panel's time range takes no account of samples.
    fn mark(&self, name: &str, out: &mut EventWriter) -> io::Result<()> {
        out.bare(Head::new(name, METADATA, self.place, self.last_us * 1000), Phase::Instant)
    }
}
