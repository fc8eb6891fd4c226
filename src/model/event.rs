//! An event as writers and analyses see it: with its names looked up, and its arguments filtered.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    annotations::{Annotations, ImportedAnnotations, ThreadTime},
    span::SpanBody,
    stored_event::{Body, StoredEvent},
    thread::Thread,
    trace::{ProducerEvents, Redaction},
    track::Track,
    value::Value,
};
use crate::event::site::{Site, SiteId};

/// The key of a counter's series, if it has only one.
pub(crate) const VALUE_KEY: &str = "value";

/// The argument that ends the list of a span that never ended.
pub(super) const UNFINISHED: (&str, Value) = ("unfinished", Value::Bool(true));
/// What Chromium and Perfetto put in the place of a filtered value and a filtered name.
const STRIPPED: Value = Value::Str("__stripped__");
const FILTERED: &str = "FILTERED";

#[derive(Clone, Copy, Debug)]
pub(crate) struct Event<'a> {
    pub producer: &'a ProducerEvents,
    pub pid: u32,
    pub thread: &'a Arc<Thread>,
    pub track: Track,
    pub site: &'a Arc<Site>,
    /// It is unique only among the producer's own.
    pub site_id: SiteId,
    pub name: &'a str,
    pub start_ns: u64,
    pub body: Body<'a>,
    annotations: Annotations<'a>,
    /// If there is a list, only the values of these keys may be shown.
    allowed_keys: Option<&'a BTreeSet<String>>,
}

/// Whether this argument makes an instant an error, as `tracing::error!` does.
pub(crate) fn is_error_level((key, value): (&str, Value)) -> bool {
    key == "level" && value.as_str().is_some_and(|level| level.eq_ignore_ascii_case("ERROR"))
}

/// Whether what a user typed is this span's name, either alone or as `CATEGORY::NAME`.
pub(crate) fn is_name_of(typed: &str, category: &str, name: &str) -> bool {
    let unqualified = typed.strip_prefix(category).and_then(|rest| rest.strip_prefix("::"));
    typed == name || unqualified == Some(name)
}

impl<'a> Event<'a> {
    #[inline(always)]
    pub(super) fn new(
        producer: &'a ProducerEvents,
        stored: StoredEvent<'a>,
        redaction: Redaction,
    ) -> Self {
        let site = &producer.sites[stored.site.index()];
        let allowed_keys = redaction.argument_values.then_some(&producer.catalog.allowed_keys);
        let name = match (stored.annotations.name(), stored.body) {
            (_, Body::Sample(sample)) => sample.frames.first().map_or("", |leaf| &leaf.function),
            (None, _) => &site.name,
            // A site with a name of its own is a `tracing` event, named after its message.
            (Some(message), _) if !site.name.is_empty() => {
                let is_filtered = allowed_keys.is_some_and(|keys| !keys.contains("message"));
                if redaction.run_time_names || is_filtered { &site.name } else { message }
            }
            (Some(_), _) if redaction.run_time_names => FILTERED,
            (Some(name), _) => name,
        };
        Self {
            producer,
            pid: stored.thread.process.as_ref().map_or(producer.pid, |process| process.pid),
            thread: stored.thread,
            track: stored.track,
            site,
            site_id: stored.site,
            name,
            start_ns: stored.start_ns,
            body: stored.body,
            annotations: stored.annotations,
            allowed_keys,
        }
    }

    #[inline]
    pub fn span(&self) -> Option<&SpanBody> {
        if let Body::Span(span) = &self.body { Some(span) } else { None }
    }

    #[inline]
    pub fn end_ns(&self) -> u64 {
        self.start_ns.saturating_add(self.body.duration_ns())
    }

    /// If this is false, [`fields`](Self::fields) is empty. Asking is much the quicker.
    #[inline(always)]
    pub fn may_have_fields(&self) -> bool {
        self.annotations.may_have_fields() || self.span().is_some_and(|span| span.is_unfinished)
    }

    /// The value of the first of its [arguments](Self::fields) that has this key.
    pub fn field(&self, wanted: &str) -> Option<Value<'a>> {
        self.fields().find_map(|(key, value)| (key == wanted).then_some(value))
    }

    /// Its arguments, and for a span that never ended a last one that says so.
    #[inline]
    pub fn fields(&self) -> impl Iterator<Item = (&'a str, Value<'a>)> + use<'a> {
        let is_unfinished = self.span().is_some_and(|span| span.is_unfinished);
        self.own_fields().chain(is_unfinished.then_some(UNFINISHED))
    }

    /// The arguments that its producer gave it.
    #[inline]
    pub fn own_fields(&self) -> impl Iterator<Item = (&'a str, Value<'a>)> + use<'a> {
        // A counter's value is the event itself, not an argument.
        let allowed_keys =
            if matches!(self.body, Body::Counter) { None } else { self.allowed_keys };
        self.annotations.fields(self.site).map(move |(key, value)| {
            let is_allowed = allowed_keys.is_none_or(|keys| keys.contains(key));
            (key, if is_allowed { value } else { STRIPPED })
        })
    }

    pub fn process_name(&self) -> String {
        self.thread
            .process
            .as_ref()
            .map_or_else(|| self.producer.name.clone(), |process| process.label.name())
    }

    /// The probe's flows that start or end at this span. The ids are unique in the trace.
    #[inline]
    pub fn flow_ids(&self) -> impl Iterator<Item = u64> + use<'a> {
        let scope = self.producer.id.get() << 44;
        let annotations =
            if self.span().is_some() { &self.annotations } else { &Annotations::NONE };
        annotations.flow_ids().map(move |id| scope ^ id)
    }

    #[inline]
    pub fn thread_time(&self) -> Option<ThreadTime> {
        match &self.annotations {
            Annotations::Recorded(_) => None,
            Annotations::Imported(imported) => imported.thread_time,
        }
    }

    /// See [`ImportedAnnotations::json_members`].
    #[inline]
    pub fn json_members(&self) -> &'a str {
        self.unfiltered_import().map_or("", |imported| imported.json_members)
    }

    /// See [`ImportedAnnotations::json_original`].
    #[inline]
    pub fn json_original(&self) -> Option<&'a str> {
        self.unfiltered_import()?.json_original
    }

    /// JSON text cannot be filtered key by key, so the argument filter withholds all of it.
    #[inline]
    fn unfiltered_import(&self) -> Option<&ImportedAnnotations<'a>> {
        match &self.annotations {
            Annotations::Imported(imported) if self.allowed_keys.is_none() => Some(imported),
            _ => None,
        }
    }

    /// A counter's series, without the values that no viewer can plot, such as NaN.
    pub fn series(&self) -> impl Iterator<Item = (&'a str, Value<'a>)> + use<'a> {
        self.fields().filter(|(_, value)| match value {
            Value::Float(number) => number.is_finite(),
            other => matches!(other, Value::Signed(_) | Value::Unsigned(_)),
        })
    }

    pub fn can_be_plotted(&self) -> bool {
        self.series().next().is_some()
    }

    /// What to call one of a counter's series.
    pub fn series_name(&self, key: &str) -> String {
        if key == VALUE_KEY { self.name.into() } else { format!("{} {key}", self.name) }
    }
}
