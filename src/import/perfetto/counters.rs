//! The readings of counters: in events of their own, or beside any other event.

use super::{PerfettoReader, SequenceState, text, tracks::TrackKind};
use crate::{
    import::{RawEvent, Rejection, raw_event::RawPhase},
    model::{Body, VALUE_KEY, Value},
    schema::perfetto::{
        TrackDescriptor, TrackEvent, TrackEventDefaults, counter_descriptor::BuiltinCounterType,
    },
};

pub(super) struct CounterTrack {
    name: String,
    category: String,
    multiplier: i64,
    is_incremental: bool,
    is_thread_time: bool,
}

#[derive(Clone, Copy)]
pub(super) enum CounterReading {
    Whole(i64),
    Float(f64),
}

impl CounterReading {
    fn as_float(self) -> f64 {
        match self {
            Self::Whole(value) => value as f64,
            Self::Float(value) => value,
        }
    }
}

impl CounterTrack {
    pub fn of(descriptor: &TrackDescriptor) -> Option<Box<Self>> {
        let counter = descriptor.counter.as_ref()?;
        let name = descriptor.name.as_ref().or(descriptor.static_name.as_ref());
        let categories: Vec<_> = counter.categories.iter().map(|category| text(category)).collect();
        Some(Box::new(Self {
            name: name.map_or("counter".into(), |name| text(name).into()),
            category: categories.join(","),
            multiplier: counter.unit_multiplier.filter(|&multiplier| multiplier > 0).unwrap_or(1),
            is_incremental: counter.is_incremental(),
            is_thread_time: counter.r#type() == BuiltinCounterType::CounterThreadTimeNs,
        }))
    }

    /// Gives the value that `written` stands for. `latest` is the sequence's own sum of the deltas.
    fn value(&self, written: CounterReading, latest: &mut CounterReading) -> CounterReading {
        let base = if self.is_incremental { *latest } else { CounterReading::Whole(0) };
        *latest = match (base, written) {
            (CounterReading::Whole(base), CounterReading::Whole(written)) => {
                CounterReading::Whole(base.saturating_add(written.saturating_mul(self.multiplier)))
            }
            _ => {
                CounterReading::Float(base.as_float() + written.as_float() * self.multiplier as f64)
            }
        };
        *latest
    }
}

/// The readings beside an event, each with the uuid of its track.
pub(super) fn extra_readings<'a>(
    event: &'a TrackEvent,
    defaults: Option<&'a TrackEventDefaults>,
) -> impl Iterator<Item = (u64, CounterReading)> {
    let or_default = |own: &'a Vec<u64>, default: Option<&'a Vec<u64>>| match default {
        Some(default) if own.is_empty() => default.iter().copied(),
        _ => own.iter().copied(),
    };
    let of_wholes = or_default(
        &event.extra_counter_track_uuids,
        defaults.map(|defaults| &defaults.extra_counter_track_uuids),
    );
    let of_floats = or_default(
        &event.extra_double_counter_track_uuids,
        defaults.map(|defaults| &defaults.extra_double_counter_track_uuids),
    );
    let wholes = event.extra_counter_values.iter().copied().map(CounterReading::Whole);
    let floats = event.extra_double_counter_values.iter().copied().map(CounterReading::Float);
    of_wholes.zip(wholes).chain(of_floats.zip(floats))
}

impl PerfettoReader<'_> {
    /// For an event that is a reading of the track `uuid`.
    pub(super) fn counter_event(
        &mut self,
        event: &TrackEvent,
        uuid: u64,
        ns: i64,
        sequence: &mut SequenceState,
    ) -> Result<(), Rejection> {
        let written = event
            .double_counter_value
            .map_or(CounterReading::Whole(event.counter_value()), CounterReading::Float);
        self.add_reading(
            uuid,
            written,
            ns,
            sequence.counters.entry(uuid).or_insert(CounterReading::Whole(0)),
        )
    }

    /// Adds the readings beside an event. The time on the thread's own clock is returned instead.
    pub(super) fn extra_counters(
        &mut self,
        event: &TrackEvent,
        ns: Option<i64>,
        sequence: &mut SequenceState,
    ) -> Option<i64> {
        let mut thread_ns = None;
        let defaults = sequence.defaults.track_event_defaults.as_ref();
        for (uuid, written) in extra_readings(event, defaults) {
            let latest = sequence.counters.entry(uuid).or_insert(CounterReading::Whole(0));
            if let Some(track) = self.tracks.get(self.machine, uuid)
                && let TrackKind::Counter(counter) = &track.kind
                && counter.is_thread_time
            {
                thread_ns = Some(match counter.value(written, latest) {
                    CounterReading::Whole(ns) => ns,
                    CounterReading::Float(ns) => ns as i64,
                });
            } else if let Some(ns) = ns
                && let Err(reason) = self.add_reading(uuid, written, ns, latest)
            {
                self.intake.tally.reject(self.offset, reason);
            }
        }
        thread_ns
    }

    fn add_reading(
        &mut self,
        uuid: u64,
        written: CounterReading,
        ns: i64,
        latest: &mut CounterReading,
    ) -> Result<(), Rejection> {
        let track = self.tracks.get(self.machine, uuid).ok_or("its counter has no track")?;
        let TrackKind::Counter(counter) = &track.kind else {
            return Err("its track is not a counter's".into());
        };
        let value = match counter.value(written, latest) {
            CounterReading::Whole(value) => Value::Signed(value),
            CounterReading::Float(value) => Value::Float(value),
        };
        self.fields.clear();
        self.fields.push(VALUE_KEY, value);
        let thread = self.tracks.thread(self.machine, track, self.intake)?;
        let pid = self.intake.names.process_of(thread).pid;
        let name = self.intake.facts.counter_name(pid, &counter.category, &counter.name, uuid);
        let event =
            RawEvent::new(thread, &counter.category, &name, ns, RawPhase::Whole(Body::Counter));
        self.intake.add(event.with_fields(self.fields.encoded()))?;
        self.intake.tally.accepted += 1;
        Ok(())
    }
}
