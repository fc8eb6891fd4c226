//! Makes events of a resource's spans.

use serde_json::Value as Json;

use super::messages::{KINDS, KeyValue, OtlpSpan, Resource, STATUSES};
use crate::{
    import::{Intake, RawEvent, Rejection, names::ThreadIndex, raw_event::RawPhase},
    model::{
        self, Binding, Body, Fields, FlowPoint, FlowStep, OTEL_CATEGORY, OTEL_KIND_KEY,
        OTEL_SCOPE_KEY, OTEL_SPAN_ID_KEY, OTEL_STATUS_KEY, OTEL_TRACE_ID_KEY, SpanId, Track, Value,
    },
    schema::json,
};

const UNKNOWN_SERVICE: &str = "unknown_service";
const KNOWS_IF_PARENT_IS_REMOTE: u32 = 0x100;
const PARENT_IS_REMOTE: u32 = 0x200;
/// The attributes of a resource that the name and the pid of its process show.
const PROCESS_KEYS: [&str; 3] = ["service.name", "host.name", "process.pid"];

pub(crate) const DROPPED_NOTICE: &str = "An OpenTelemetry SDK dropped attributes, events or links \
    that were over its limits. Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT, OTEL_SPAN_EVENT_COUNT_LIMIT or \
    OTEL_SPAN_LINK_COUNT_LIMIT";

impl Resource {
    fn attribute(&self, key: &str) -> Option<String> {
        let value =
            self.attributes.iter().find(|attribute| attribute.key == key.as_bytes())?.json();
        Some(value.as_str().map_or_else(|| value.to_string(), String::from))
    }

    pub fn service(&self) -> String {
        self.attribute("service.name").unwrap_or(UNKNOWN_SERVICE.into())
    }

    /// The one thread of the process that stands for this instance of its service.
    ///
    /// An SDK may not name its process, and Python's may name the one that it was forked from. The spans could
    /// then not meet their samples, so the process that is known to have sent them counts instead.
    pub fn thread(
        &self,
        intake: &mut Intake,
        sender_pid: Option<u32>,
    ) -> Result<ThreadIndex, Rejection> {
        let service = self.service();
        let host = self.attribute("host.name");
        let language = self.attribute("telemetry.sdk.language");
        let pid = match (language.as_deref(), self.attribute("process.pid"), sender_pid) {
            (Some("python"), _, Some(sender)) | (Some(_), None, Some(sender)) => sender.to_string(),
            (_, named, _) => named.unwrap_or_default(),
        };
        let instance = format!("{service:?} {host:?} {:?}", self.attribute("service.instance.id"));
        let thread = intake.names.thread(&instance, &pid, &pid)?;
        let process_name = host.map_or(service.clone(), |host| format!("{service} on {host}"));
        intake.names.name_process(thread, &process_name)?;
        intake.names.name_thread(thread, &service)?;
        Ok(thread)
    }

    /// Adds its attributes as an instant at the start of one of its spans. On every span they would
    /// be most of the trace.
    pub fn add_to(
        &self,
        intake: &mut Intake,
        thread: ThreadIndex,
        span: &OtlpSpan,
    ) -> Result<(), Rejection> {
        let is_shown = |attribute: &KeyValue| PROCESS_KEYS.contains(&&*attribute.key());
        let Some(ns) = time(span.start_time_unix_nano) else { return Ok(()) };
        if self.attributes.iter().all(is_shown) {
            return Ok(());
        }
        let fields = fields_of(&self.attributes);
        let event = RawEvent::new(
            thread,
            OTEL_CATEGORY,
            "otel.resource",
            ns,
            RawPhase::Whole(Body::INSTANT),
        );
        intake.add(event.with_fields(fields.encoded()))
    }
}

fn is_id(bytes: &[u8], len: usize) -> bool {
    bytes.len() == len && bytes.iter().any(|&byte| byte != 0)
}

fn time(unix_ns: u64) -> Option<i64> {
    i64::try_from(unix_ns).ok().filter(|&ns| ns > 0)
}

impl OtlpSpan {
    pub fn id(&self) -> SpanId {
        SpanId::of_otel(&self.trace_id, &self.span_id)
    }

    /// It is the same only for a span that was sent twice, as an exporter that retries may do. The
    /// two sides of a call may share an id and, on a coarse clock, their times.
    pub fn fingerprint(&self) -> u64 {
        model::hash((self.id(), self.kind, self.start_time_unix_nano, self.end_time_unix_nano))
    }

    fn parent(&self) -> Option<SpanId> {
        is_id(&self.parent_span_id, 8)
            .then(|| SpanId::of_otel(&self.trace_id, &self.parent_span_id))
    }

    /// Its parent, if that is expected from the same service.
    pub fn local_parent(&self) -> Option<SpanId> {
        let is_remote = match self.flags & KNOWS_IF_PARENT_IS_REMOTE {
            0 => matches!(KINDS.get(self.kind as usize), Some(&("server" | "consumer"))),
            _ => self.flags & PARENT_IS_REMOTE != 0,
        };
        if is_remote { None } else { self.parent() }
    }

    /// How many attributes, events and links its SDK has left out.
    pub fn dropped_count(&self) -> u64 {
        let own =
            [self.dropped_attributes_count, self.dropped_events_count, self.dropped_links_count];
        let of_events = self.events.iter().map(|event| event.dropped_attributes_count);
        let of_links = self.links.iter().map(|link| link.dropped_attributes_count);
        own.into_iter().chain(of_events).chain(of_links).map(u64::from).sum()
    }

    /// Adds the span, its events and its links.
    pub fn add_to(
        &self,
        intake: &mut Intake,
        thread: ThreadIndex,
        scope: &str,
    ) -> Result<(), Rejection> {
        if !is_id(&self.trace_id, 16) || !is_id(&self.span_id, 8) {
            return Err("a span's trace id or span id is not valid".into());
        }
        let times = time(self.start_time_unix_nano).zip(time(self.end_time_unix_nano));
        let (start_ns, end_ns) = times.ok_or("a span's time is missing")?;
        let duration_ns =
            u64::try_from(end_ns - start_ns).map_err(|_| "a span ends before it starts")?;
        let mut add = |name: &[u8], ns, body, fields: &Fields| {
            let name = String::from_utf8_lossy(name);
            let event = RawEvent::new(thread, OTEL_CATEGORY, &name, ns, RawPhase::Whole(body));
            intake
                .add(RawEvent { track: Track::Async(None), ..event.with_fields(fields.encoded()) })
        };
        let id = self.id();
        let span = model::SpanBody {
            id: Some(id),
            parent: self.parent(),
            ..model::SpanBody::lasting(duration_ns)
        };
        add(&self.name, start_ns, Body::Span(span), &self.fields(scope))?;

        for event in &self.events {
            let body = Body::Instant { parent: Some(id) };
            let fields = fields_of(&event.attributes);
            let ns = time(event.time_unix_nano).unwrap_or(start_ns);
            // An event whose own time is of no use is still worth having.
            add(&event.name, ns, body, &fields)
                .or_else(|_| add(&event.name, start_ns, body, &fields))?;
        }
        for link in &self.links {
            let linked = SpanId::of_otel(&link.trace_id, &link.span_id);
            // An arrow has no arguments.
            if !link.attributes.is_empty() {
                let body = Body::Instant { parent: Some(id) };
                add(b"otel.link", start_ns, body, &fields_of(&link.attributes))?;
            }
            let flow = model::hash((linked, id));
            for end in [linked, id] {
                let point = FlowPoint { flow, step: FlowStep::Middle, binding: Binding::Span(end) };
                add(b"link", start_ns, Body::FlowPoint(point), &Fields::default())?;
            }
        }
        Ok(())
    }

    fn fields(&self, scope: &str) -> Fields {
        let hex = |id: &[u8]| {
            id.iter()
                .flat_map(|byte| [byte >> 4, byte & 15])
                .filter_map(|digit| char::from_digit(digit.into(), 16))
                .collect::<String>()
        };
        // The first of each list stands for no choice.
        let choice = |names: &[&'static str], number: u32| match number {
            0 => "",
            _ => names.get(number as usize).copied().unwrap_or_default(),
        };
        let (code, message) =
            self.status.as_ref().map_or((0, &[][..]), |status| (status.code, &status.message));
        let mut fields = fields_of(&self.attributes);
        for (key, text) in [
            (OTEL_TRACE_ID_KEY, &*hex(&self.trace_id)),
            (OTEL_SPAN_ID_KEY, &hex(&self.span_id)),
            (OTEL_KIND_KEY, choice(&KINDS, self.kind)),
            (OTEL_SCOPE_KEY, scope),
            (OTEL_STATUS_KEY, choice(&STATUSES, code)),
            ("otel.status_message", &String::from_utf8_lossy(message)),
        ] {
            if !text.is_empty() {
                fields.push(key, Value::Str(text));
            }
        }
        fields
    }
}

fn fields_of(attributes: &[KeyValue]) -> Fields {
    let mut fields = Fields::default();
    for attribute in attributes {
        let json = attribute.json();
        let mut nested = Vec::new();
        let value = match &json {
            Json::String(text) => Value::Str(text),
            Json::Bool(flag) => Value::Bool(*flag),
            Json::Number(number) => number
                .as_i64()
                .map_or(Value::Float(number.as_f64().unwrap_or_default()), Value::Signed),
            other => {
                json::tree(&mut nested, other);
                Value::Json(str::from_utf8(&nested).unwrap_or("null"))
            }
        };
        fields.push(&attribute.key(), value);
    }
    fields
}
