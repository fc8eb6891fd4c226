//! V8's CPU profiles: a tree of calls, the node that each sample was in, and the times between them.

mod timeline;

use std::io;

use foldhash::HashMap;
use serde::{Deserialize, Deserializer, Serialize, de};

pub(super) use self::timeline::ProfileTimeline;
use self::timeline::{ProfileSource, TimedSample};
use super::{
    Intake, Rejection,
    item::{RawSample, time_key},
    names::ThreadIndex,
    stacks::{CallTree, ImportedStacks, MAX_STACKS, RawFrame, StackIndex},
};
use crate::{
    bounded::Sorter,
    schema::{
        json::{self, WAIT_FOR_CPU, script_function, script_path},
        marks::Marks,
    },
};

/// V8's names for time that is not in a function, and our own.
const NOT_FUNCTIONS: [&str; 4] = ["(root)", "(idle)", "(program)", WAIT_FOR_CPU];
const MAX_PROFILES: usize = 1 << 16;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ProfileNode {
    id: JsNumber,
    parent: Option<JsNumber>,
    #[serde(default)]
    children: Vec<JsNumber>,
    #[serde(default)]
    call_frame: CallFrame,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CallFrame {
    function_name: String,
    url: Option<String>,
    /// These two count from zero.
    line_number: Option<JsNumber>,
    column_number: Option<JsNumber>,
    // Only our own files have the rest.
    binary: String,
    /// It counts from 1.
    current_line: u32,
}

impl CallFrame {
    fn function<'a>(&'a self, path: &'a str) -> Option<RawFrame<'a>> {
        let name = self.function_name.as_str();
        let from_one = |index: Option<JsNumber>| index.map_or(0, |index| (index.0 + 1.0) as u32);
        (!NOT_FUNCTIONS.contains(&name)).then(|| RawFrame {
            function: script_function(name),
            file: if path == self.binary { "" } else { path },
            line: from_one(self.line_number),
            column: from_one(self.column_number),
            binary: &self.binary,
            current_line: self.current_line,
            current_column: 0,
        })
    }
}

pub(super) struct ImportedProfile {
    thread: ThreadIndex,
    tree: CallTree,
    /// The time of the latest sample, or of the start.
    pub time_ns: i64,
    source: ProfileSource,
    /// Its place on the timeline, once it has one.
    series: Option<usize>,
}

impl ImportedProfile {
    pub fn new(thread: ThreadIndex, time_ns: i64) -> Self {
        Self {
            thread,
            tree: CallTree::default(),
            time_ns,
            source: ProfileSource::default(),
            series: None,
        }
    }

    /// `other_nodes` is how many the input's other profiles have.
    pub fn add_node(
        &mut self,
        node: &ProfileNode,
        other_nodes: usize,
        stacks: &mut ImportedStacks,
    ) -> Result<(), Rejection> {
        if other_nodes + self.tree.node_count() + node.children.len() >= MAX_STACKS {
            return Err(format!(
                "there are more than {MAX_STACKS} nodes of profiles, which is the limit"
            )
            .into());
        }
        self.tree.make_room(1 + node.children.len(), stacks)?;
        let path = script_path(node.call_frame.url.as_deref().unwrap_or_default());
        let frame = node.call_frame.function(&path).map(|frame| stacks.frame(frame));
        self.tree.define(node.id.as_id(), frame);
        if let Some(parent) = node.parent {
            self.tree.set_parent(node.id.as_id(), parent.as_id());
        }
        for &child in &node.children {
            self.tree.set_parent(child.as_id(), node.id.as_id());
        }
        Ok(())
    }

    /// `offset` is where the input has it. `place` is the line and the column that ran, or zeros.
    pub fn add_sample(
        &mut self,
        offset: u64,
        (node, place): (u64, [u32; 2]),
        delta_ns: i64,
        timeline: &mut ProfileTimeline,
        stacks: &mut ImportedStacks,
    ) -> Result<(), Rejection> {
        let series = *self.series.get_or_insert_with(|| timeline.add_series(self.thread));
        self.time_ns = self.time_ns.saturating_add(delta_ns);
        let found = self.tree.stack_at(node, place, stacks);
        // A sample whose stack is unknown still ends the one before it.
        let stack = *found.as_ref().unwrap_or(&StackIndex::EMPTY);
        timeline.add_sample(TimedSample { series, offset, ns: self.time_ns, stack }, delta_ns);
        found.map(drop)
    }

    /// Tells the timeline what is known of the samples so far as a whole.
    pub fn describe(&self, end_ns: Option<i64>, timeline: &mut ProfileTimeline) {
        if let Some(index) = self.series {
            let series = &mut timeline.series[index];
            series.source = self.source;
            series.end_ns = end_ns.or(series.end_ns);
        }
    }

    /// For our own chunks, whose marks have the exact time and weight of each sample.
    fn add_marked_samples(
        &mut self,
        nodes: &[JsNumber],
        marks: &Marks,
        intake: &mut Intake,
    ) -> Result<(), Rejection> {
        let mut times_ns = marks.times_ns.iter().enumerate();
        for &node in nodes {
            let stack = self.tree.stack(node.as_id(), &mut intake.stacks)?;
            if stack == StackIndex::EMPTY {
                continue;
            }
            let (index, &ns) = times_ns.next().ok_or("its marks have too few times")?;
            let weight = marks
                .weights
                .get(index)
                .or(marks.weights.last())
                .ok_or("its marks have no weight")?;
            let json_original = intake.keeps_originals.then_some("");
            intake.add_sample(
                self.thread,
                ns.cast_signed(),
                RawSample::marked(stack, Some(*weight)),
                json_original,
            )?;
        }
        Ok(())
    }
}

/// An event named `Profile`, `ProfileChunk` or `CpuProfile`.
#[derive(Serialize, Deserialize)]
pub(super) struct ProfileEvent<'a> {
    pub offset: u64,
    pub thread: ThreadIndex,
    pub ns: i64,
    /// It is shared by the events of one profile. A `CpuProfile` is whole, and has none.
    pub profile_id: Option<u64>,
    /// The JSON of its argument `data`.
    pub data: &'a str,
    /// The JSON of its marks.
    pub marks: Option<&'a str>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ProfileData {
    start_time: Option<JsNumber>,
    end_time: Option<JsNumber>,
    source: Option<ProfileSource>,
    nodes: Vec<ProfileNode>,
    samples: Vec<JsNumber>,
    time_deltas: Vec<JsNumber>,
    /// For each sample. They count from 1.
    lines: Vec<JsNumber>,
    columns: Vec<JsNumber>,
    cpu_profile: Option<Box<ProfileData>>,
}

/// The profiles that a trace's events carry. A chunk may come before the event that begins its
/// profile, so they are all read at the end, in order of time.
#[derive(Default)]
pub(super) struct ProfileEvents {
    events: Sorter<2>,
    profiles: HashMap<u64, ImportedProfile>,
    node_count: usize,
    timeline: ProfileTimeline,
}

impl ProfileEvents {
    pub fn add(&mut self, event: &ProfileEvent) {
        self.events.push([time_key(event.ns), self.events.count()], event);
    }

    /// Gives the intake the samples so far.
    pub fn flush(&mut self, intake: &mut Intake) -> io::Result<()> {
        let mut events = std::mem::take(&mut self.events).finish()?;
        while let Some((_, event)) = events.next::<ProfileEvent>()? {
            if let Err(reason) = self.read(&event, intake) {
                intake.tally.reject(event.offset, reason);
            }
        }
        for profile in self.profiles.values_mut() {
            profile.series = None;
        }
        self.timeline.flush(intake)
    }

    fn read(&mut self, event: &ProfileEvent, intake: &mut Intake) -> Result<(), Rejection> {
        let mut data: ProfileData =
            json::parse(event.data).map_err(|error| format!("its profile is damaged: {error}"))?;
        let mut body = data.cpu_profile.take().unwrap_or_default();
        let deltas = if data.time_deltas.is_empty() {
            std::mem::take(&mut body.time_deltas)
        } else {
            data.time_deltas
        };
        let start_ns = data.start_time.or(body.start_time).map(JsNumber::nanoseconds);
        let profile_count = self.profiles.len().max(self.timeline.series.len());
        if profile_count >= MAX_PROFILES && start_ns.is_some() {
            return Err(
                format!("there are more than {MAX_PROFILES} profiles, which is the limit").into()
            );
        }
        let mut whole = ImportedProfile::new(event.thread, start_ns.unwrap_or(event.ns));
        let profile = match (event.profile_id, start_ns) {
            (None, _) => &mut whole,
            (Some(id), Some(_)) => {
                if let Some(earlier) = self.profiles.remove(&id) {
                    self.node_count -= earlier.tree.node_count();
                }
                self.profiles.entry(id).or_insert(whole)
            }
            (Some(id), None) if self.profiles.len() < MAX_PROFILES => {
                // Without its start, a profile is placed so that this chunk ends at the event.
                whole.time_ns = event.ns.saturating_sub(
                    JsNumber(deltas.iter().map(|delta| delta.0).sum()).nanoseconds(),
                );
                self.profiles.entry(id).or_insert(whole)
            }
            (Some(id), None) => self.profiles.get_mut(&id).ok_or("its profile never began")?,
        };

        profile.source = data.source.unwrap_or(profile.source);
        profile.tree.make_room(0, &mut intake.stacks)?;
        let other_nodes = self.node_count - profile.tree.node_count();
        let added = body
            .nodes
            .iter()
            .try_for_each(|node| profile.add_node(node, other_nodes, &mut intake.stacks));
        if event.profile_id.is_some() {
            self.node_count = other_nodes + profile.tree.node_count();
        }
        added?;
        if let Some(marks) = event.marks {
            let marks =
                json::parse(marks).map_err(|error| format!("its marks are damaged: {error}"))?;
            return profile.add_marked_samples(&body.samples, &marks, intake);
        }
        if deltas.len() != body.samples.len() {
            return Err("its \"samples\" and its \"timeDeltas\" differ in number".into());
        }
        let mut outcome = Ok(());
        for (index, (&node, &delta)) in body.samples.iter().zip(&deltas).enumerate() {
            let place =
                [&data.lines, &data.columns].map(|all| all.get(index).map_or(0, |it| it.0 as u32));
            outcome = outcome.and(profile.add_sample(
                event.offset,
                (node.as_id(), place),
                delta.nanoseconds(),
                &mut self.timeline,
                &mut intake.stacks,
            ));
        }
        let end_ns = data.end_time.or(body.end_time).map(JsNumber::nanoseconds);
        profile.describe(end_ns, &mut self.timeline);
        outcome
    }
}

/// JavaScript has only floats, and some writers put them in quotes.
#[derive(Clone, Copy)]
struct JsNumber(f64);

impl JsNumber {
    fn as_id(self) -> u64 {
        self.0 as u64
    }

    /// For microseconds. The whole and the fraction are converted apart, since a float cannot hold
    /// nanoseconds since 1970.
    fn nanoseconds(self) -> i64 {
        let fraction_ns = (self.0.fract() * 1000.0).round() as i64;
        (self.0.trunc() as i64).saturating_mul(1000).saturating_add(fraction_ns)
    }
}

impl<'de> Deserialize<'de> for JsNumber {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let value = serde_json::Value::deserialize(input)?;
        let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
        let number = number.filter(|number| number.is_finite()).map(Self);
        number
            .ok_or_else(|| de::Error::custom(format!("{:.40} is not a number", value.to_string())))
    }
}
