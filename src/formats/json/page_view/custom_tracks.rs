//! Writes spans as a page would if it called `performance.measure` to fill a track of its own.

use std::io;

use foldhash::HashMap;
use serde_json::json;

use crate::{
    event::category_filter::METADATA,
    formats::{
        drawing::Place,
        json::{
            event_writer::{EventWriter, Head, JsonPhase},
            reserved_names::escape,
        },
    },
    model::{self, Body, Event, Track, Value, page::USER_TIMING},
    schema::{json::plain_text, marks::Marks},
};

const PAGE_LOADS_TRACK: &str = "Page loads";
/// Some of the panel's palette. Spans of one name have one colour.
const COLOURS: [&str; 4] = ["primary", "secondary", "tertiary", "tertiary-dark"];

#[derive(Default)]
pub(super) struct CustomTracks {
    process_names: HashMap<u32, String>,
    thread_names: HashMap<(u32, u32), String>,
    entry_count: u64,
}

impl CustomTracks {
    pub fn name_process(&mut self, pid: u32, name: &str) {
        self.process_names.insert(pid, format!("{name} ({pid})"));
    }

    pub fn name_thread(&mut self, pid: u32, tid: u32, name: &str) {
        self.thread_names.insert((pid, tid), name.into());
    }

    /// Each process is a group, and each of its threads and lanes is a track.
    pub fn add(&mut self, event: &Event, place: &Place, out: &mut EventWriter) -> io::Result<()> {
        let is_drawn = matches!(event.body, Body::Span(_) | Body::Instant { .. })
            && event.track != Track::ThreadState
            && event.site.category != METADATA;
        if !is_drawn {
            return Ok(());
        }
        let thread_name = self.thread_names.get(&(place.pid, place.tid)).map_or("", |name| name);
        let track = match place.lane {
            Some(_) => thread_name.into(),
            None => format!("{thread_name} ({})", place.tid),
        };
        let group = self.process_names.get(&place.pid).cloned();
        self.write(event, place, (group, track), out)
    }

    /// The panel marks the paints of one tab alone. This track has those of all.
    pub fn add_page_load(
        &mut self,
        event: &Event,
        place: &Place,
        out: &mut EventWriter,
    ) -> io::Result<()> {
        self.write(event, place, (None, PAGE_LOADS_TRACK.into()), out)
    }

    fn write(
        &mut self,
        event: &Event,
        place: &Place,
        (group, track): (Option<String>, String),
        out: &mut EventWriter,
    ) -> io::Result<()> {
        let properties: Vec<_> =
            event.fields().map(|(key, value)| [key.into(), plain_text(value)]).collect();
        let colour = COLOURS[model::hash(event.name) as usize % COLOURS.len()];
        let mut entry = json!({ "track": track, "color": colour, "properties": properties });
        if let Some(group) = group {
            entry["trackGroup"] = group.into();
        }
        let detail = json!({ "devtools": entry }).to_string();

        self.entry_count += 1;
        let id = self.entry_count;
        let name = escape(event.name);
        let marks = Marks::of_decoration();
        let at = |ns| {
            let head = Head::new(&name, USER_TIMING, (place.own_pid, place.own_tid), ns);
            Head { marks: Some(&marks), ..head }
        };
        out.event(
            at(event.start_ns),
            JsonPhase::AsyncBegin { id },
            [("detail", Value::Str(&detail))],
        )?;
        out.bare(at(event.end_ns()), JsonPhase::AsyncEnd { id })
    }
}
