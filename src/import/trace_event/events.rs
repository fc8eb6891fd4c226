//! Reads one event.

use super::{
    TraceEventReader,
    members::{Members, canonical_id, text},
};
use crate::{
    event::category_filter::METADATA,
    import::{
        Intake, RawEvent, Rejection, Tally,
        json::{Json, add_fields},
        marks,
        names::ThreadIndex,
        phases::{self, PhaseMembers},
        raw_event::RawPhase,
        v8::ProfileEvent,
    },
    model::{Body, Fields, ImportedAnnotations, ThreadTime, Track},
    schema::{
        json::ZERO_WIDTH_SPACE,
        marks::{JSON_KEY, Marks},
    },
};

/// The members that the model has a place for, beside those that [`Members`] names.
const MODELLED_MEMBERS: [&str; 11] =
    ["id", "id2", "scope", "s", "bp", "bind_id", "flow_in", "flow_out", "tts", "tdur", JSON_KEY];
/// Chromium writes this duration for a span that has not ended.
const UNKNOWN_DURATION_NS: i64 = -1000;

impl TraceEventReader {
    #[inline]
    pub(super) fn add_event(&mut self, offset: u64, members: &Members, intake: &mut Intake) {
        let mut outcome = self.read_event(offset, members, intake);
        if outcome.is_err() && self.keeps_unreadable {
            outcome = intake
                .names
                .thread("", "", "")
                .and_then(|thread| add_original(members, thread, intake));
        }
        intake.tally.count(offset, outcome);
    }

    #[inline]
    fn read_event(
        &mut self,
        offset: u64,
        members: &Members,
        intake: &mut Intake,
    ) -> Result<(), Rejection> {
        let marks =
            members.other(JSON_KEY).map(|json| marks::read(json.0.as_bytes())).transpose()?;
        if marks.as_ref().is_some_and(|marks| marks.decoration) {
            return Ok(());
        }
        let [pid, tid] = members.thread_ids()?;
        let letter = match (text(members.ph).as_bytes(), members.other("alert")) {
            (&[letter @ b'!'..=b'~'], _) => char::from(letter),
            ([], Some(alert)) if intake.live_clock.is_some() => {
                return intake.add_alert(&alert.text(), &pid, &tid);
            }
            ([], Some(_)) => return Err("it has no \"ph\"".into()),
            _ => return Err(format!("\"{:.20}\" is not a phase", text(members.ph)).into()),
        };
        let thread = intake.names.thread("", &pid, &tid)?;
        let full_name = text(members.name);
        let name = unescaped(&full_name);
        let ns = if letter == 'M' { None } else { members.time_ns()? };
        let is_taken = match letter {
            'M' => set_label(name, members, marks.as_deref(), thread, intake)?,
            _ => self.take_samples(offset, (letter, name), members, (thread, ns), intake)?,
        };
        if is_taken {
            return add_original(members, thread, intake);
        }

        let category = if letter == 'M' { METADATA.into() } else { text(members.cat) };
        let phase_members = PhaseMembers {
            name,
            id: scoped_id(members, &pid, intake),
            duration_ns: if letter == 'X' {
                duration_ns(offset, members, &mut intake.tally)?
            } else {
                None
            },
            instant_track: match members.other("s").map(Json::text).as_deref() {
                Some("g") => Track::Global,
                Some("p") => Track::Process,
                _ => Track::Thread,
            },
            binds_to_enclosing: members.other("bp").is_some_and(|point| point.text() == "e"),
        };
        let (phase, track) = phases::interpret(letter, &phase_members)?;
        let is_modelled = !matches!(phase, RawPhase::Whole(Body::Unmodelled { .. }));
        if is_modelled && ns.is_none() {
            return Err("it has no \"ts\"".into());
        }

        self.fields.clear();
        let counter_id = if letter == 'C' { counter_id(members) } else { None };
        // Where two categories have a counter of one name, our writer gives one its category as its id. Such an id
        // is no part of the name.
        let counter_id = counter_id.map(Json::text).filter(|id| *id != category);
        let counter_name = counter_id.map(|id| format!("{name}[{id}]"));
        match members.args {
            _ if letter == 'C' => add_series(offset, members, &mut self.fields, &mut intake.tally)?,
            Some(args) if is_modelled => add_fields(args, &mut self.fields),
            _ => {}
        }
        let added_args = marks.as_ref().map_or(0, |marks| marks.added_args);
        let json_members =
            if is_modelled { unmodelled_members(members) } else { all_but_head(members) };
        let bind_id = if is_modelled { members.other("bind_id") } else { None };
        let own_flow = bind_id.and_then(|id| {
            let is_set = |key| text(members.other(key)) == "true";
            phases::own_flow(intake.scoped(canonical_id(id)), is_set("flow_in"), is_set("flow_out"))
        });
        intake.add(RawEvent {
            thread,
            track,
            category: &category,
            name: counter_name.as_deref().unwrap_or(name),
            location: None,
            ns,
            phase,
            annotations: ImportedAnnotations {
                name: None,
                fields: Fields::skip(self.fields.encoded(), added_args),
                thread_time: if is_modelled { thread_time(members) } else { None },
                json_members: &json_members,
                json_original: intake.keeps_originals.then_some(members.json.0),
            },
            flows: own_flow.into_iter().collect(),
            marks,
        })
    }

    /// Returns whether the event is a sample, or carries some.
    #[inline]
    fn take_samples(
        &mut self,
        offset: u64,
        kind: (char, &str),
        members: &Members,
        (thread, ns): (ThreadIndex, Option<i64>),
        intake: &Intake,
    ) -> Result<bool, Rejection> {
        let profile_id = match kind {
            ('P', "Profile" | "ProfileChunk") => {
                let id = members.other("id").map(canonical_id);
                Some(intake.scoped((intake.names.process_of(thread).pid, id)))
            }
            ('I' | 'i' | 'P', "CpuProfile") => None,
            ('P', _) if members.other("sf").is_some() => {
                self.samples.add(offset, members, thread)?;
                return Ok(true);
            }
            _ => return Ok(false),
        };
        let Some(data) = members.args.and_then(|args| args.member("data")) else {
            return Ok(false);
        };
        let ns = ns.ok_or("it has no \"ts\"")?;
        let marks = members.other(JSON_KEY).map(|marks| marks.0);
        self.profiles.add(&ProfileEvent { offset, thread, ns, profile_id, data: data.0, marks });
        Ok(true)
    }
}

/// Undoes what the DevTools flavour does to a name.
fn unescaped(name: &str) -> &str {
    name.strip_suffix(ZERO_WIDTH_SPACE).unwrap_or(name)
}

/// Keeps the text of an event whose content the model holds in another way.
fn add_original(
    members: &Members,
    thread: ThreadIndex,
    intake: &mut Intake,
) -> Result<(), Rejection> {
    if !intake.keeps_originals {
        return Ok(());
    }
    let mut event = RawEvent::new(thread, METADATA, "", 0, RawPhase::Whole(Body::OriginalOnly));
    event.ns = if text(members.ph) == "M" { None } else { members.time_ns().unwrap_or(None) };
    event.annotations.json_original = Some(members.json.0);
    intake.add(event)
}

/// Returns whether the metadata was part of a label.
fn set_label(
    kind: &str,
    members: &Members,
    marks: Option<&Marks>,
    thread: ThreadIndex,
    intake: &mut Intake,
) -> Result<bool, Rejection> {
    let argument = |key| members.args?.member(key);
    let sort_index = argument("sort_index").and_then(|index| index.text().parse().ok());
    let process_label = &intake.names.process_of(thread).label;
    match (kind, argument("name").or(argument("labels")), sort_index) {
        ("process_name", ..) if let Some(pid) = marks.and_then(|marks| marks.pid) => {
            intake.names.redirect_process(thread, pid)?
        }
        ("process_name", Some(name), _) => {
            intake.names.name_process(thread, unescaped(&name.text()))?
        }
        ("process_labels", Some(labels), _) => {
            intake.names.annotate_process(thread, &labels.text())?
        }
        ("process_sort_index", _, Some(index)) => process_label.set_sort_index(index),
        ("thread_sort_index", _, Some(index)) => {
            intake.names.thread_label(thread).set_sort_index(index)
        }
        ("thread_name", Some(name), _) => {
            let role = marks.and_then(|marks| marks.role);
            intake.name_thread(thread, unescaped(&name.text()), role)?;
        }
        _ => return Ok(false),
    }
    Ok(true)
}

#[inline]
fn scoped_id(members: &Members, pid: &str, intake: &Intake) -> Option<u64> {
    let id2 = members.other("id2");
    let local = id2.and_then(|id2| id2.member("local")).map(|id| (pid, id));
    let global = || Some(("", members.other("id").or_else(|| id2?.member("global"))?));
    let (pid, id) = local.or_else(global)?;
    // The first release gave a span its parent's id, whatever their categories were.
    let category = if intake.facts.is_format_v1 { None } else { members.cat };
    Some(intake.scoped((pid, text(category), text(members.other("scope")), canonical_id(id))))
}

#[inline]
fn duration_ns(
    offset: u64,
    members: &Members,
    tally: &mut Tally,
) -> Result<Option<u64>, Rejection> {
    match members.dur.map(|dur| (dur, dur.nanoseconds())) {
        Some((_, Some(ns @ 0..))) => Ok(Some(ns.cast_unsigned())),
        None | Some((_, Some(UNKNOWN_DURATION_NS))) => {
            tally
                .warn(offset, "a span's \"dur\" is missing or -1, so it is taken to be unfinished");
            Ok(None)
        }
        Some((dur, _)) => Err(format!("its \"dur\", {:.30}, is not a duration", dur.0).into()),
    }
}

#[inline]
fn thread_time(members: &Members) -> Option<ThreadTime> {
    let time_ns = |key| u64::try_from(members.other(key)?.nanoseconds()?).ok();
    Some(ThreadTime { start_ns: time_ns("tts")?, duration_ns: time_ns("tdur") })
}

/// Counters of one name are told apart by this.
fn counter_id<'a>(members: &Members<'a>) -> Option<Json<'a>> {
    let id2 = |scope| members.other("id2")?.member(scope);
    members.other("id").or_else(|| id2("local")).or_else(|| id2("global"))
}

fn add_series(
    offset: u64,
    members: &Members,
    fields: &mut Fields,
    tally: &mut Tally,
) -> Result<(), Rejection> {
    const LISTED: usize = 4;
    let mut dropped = Vec::new();
    members.args.unwrap_or_default().each_member(|key, value| match value.number() {
        Some(number) => fields.push(&key.text(), number),
        None if dropped.len() < LISTED => dropped.push(format!("{:.40} is {:.40}", key.0, value.0)),
        None => {}
    });
    if !dropped.is_empty() {
        tally.warn(offset, format_args!("dropped a counter's value, since {}", dropped.join(", ")));
    }
    if fields.encoded().is_empty() { Err("it is a counter with no number".into()) } else { Ok(()) }
}

#[inline]
fn unmodelled_members(members: &Members) -> String {
    // A duration on the thread's clock has no place in the model without a start.
    let is_modelled = |key: &str| {
        MODELLED_MEMBERS.contains(&key) && (key != "tdur" || members.other("tts").is_some())
    };
    let mut unmodelled =
        members.others.iter().copied().filter(|(key, _)| !is_modelled(&key.text())).peekable();
    if unmodelled.peek().is_some() { join(unmodelled) } else { String::new() }
}

/// Every member but the phase, the name, the category, the thread and the time.
fn all_but_head(members: &Members) -> String {
    let duration = members.dur.map(|dur| (Json(r#""dur""#), dur));
    let arguments = (Json(r#""args""#), members.args.unwrap_or(Json("{}")));
    join(members.others.iter().copied().chain(duration).chain([arguments]))
}

#[inline]
fn join<'a>(members: impl Iterator<Item = (Json<'a>, Json<'a>)>) -> String {
    members
        .map(|(key, value)| format!("{}:{}", key.tidy(), value.tidy()))
        .collect::<Vec<_>>()
        .join(",")
}
