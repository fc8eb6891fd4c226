//! Losses and notices as instants, since some clients look at nothing but the events.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::json;

use super::DrawingStyle;
use crate::{
    event::{
        category_filter::METADATA,
        site::{Site, SiteId},
    },
    model::{
        Annotations, Body, Chunk, Fields, ImportedAnnotations, ProducerEvents, ProducerId,
        StoredEvent, Thread, Trace, Track, Value,
    },
    schema::remarks::{DATA_LOSS, NOTICE, RECORDING_ENDED, RECORDING_STARTED, loss_keys},
};

/// How many events of each kind a format could not hold.
#[derive(Default)]
pub(super) struct Omissions(BTreeMap<String, u64>);

impl Omissions {
    pub fn count(&mut self, kind: &str) {
        *self.0.entry(kind.into()).or_default() += 1;
    }

    pub fn notice(&self) -> Option<String> {
        let counts: Vec<_> =
            self.0.iter().map(|(kind, count)| format!("{kind}: {count}")).collect();
        let list = counts.join(", ");
        (!counts.is_empty())
            .then(|| format!("Left out, because this format cannot hold them: {list}"))
    }
}

/// One more part for a trace, with the instants on the server's thread in process `pid`.
pub(super) fn as_trace(trace: &Trace, pid: u32, style: DrawingStyle) -> Trace {
    let thread = Thread::server();
    let mut chunks = Vec::new();
    let mut add = |name, start_ns, arguments: &[(&str, Value)]| {
        let mut fields = Fields::default();
        for &(key, value) in arguments {
            fields.push(key, value);
        }
        let annotations = Annotations::Imported(ImportedAnnotations {
            name: Some(name),
            fields: fields.encoded(),
            ..ImportedAnnotations::default()
        });
        let site = SiteId::from_index(0);
        let track = Track::Thread;
        let body = Body::INSTANT;
        let mut chunk = Chunk::default();
        chunk.push(&StoredEvent { site, thread: &thread, track, start_ns, body, annotations });
        chunks.push(chunk.seal());
    };
    // A file's notices are among its events already.
    if trace.server_pid.is_some() {
        for notice in &trace.notices {
            add(NOTICE, trace.ended_ns, &[("message", Value::Str(notice))]);
        }
    }
    for loss in &trace.losses {
        let cause = json!(loss.cause);
        let arguments = [
            (loss_keys::CAUSE, Value::Str(cause.as_str().unwrap_or_default())),
            (loss_keys::CATEGORY, Value::Str(&loss.category)),
            (loss_keys::COUNT, Value::Unsigned(loss.count)),
            (loss_keys::PID, Value::Unsigned(loss.pid.into())),
            ("message", Value::Str(loss.cause.explanation())),
        ];
        add(DATA_LOSS, loss.at_ns, &arguments);
    }
    // Without an event the panel would keep showing the recording before this one.
    if style == DrawingStyle::DevTools {
        if !trace.has_wrapped() {
            add(RECORDING_STARTED, trace.started_ns, &[]);
        }
        add(RECORDING_ENDED, trace.ended_ns, &[]);
    }
    let site = Arc::new(Site { category: METADATA.into(), ..Site::default() });
    let producer = ProducerEvents {
        id: ProducerId::WRITER,
        pid,
        sites: [site].into(),
        chunks,
        ..ProducerEvents::default()
    };
    Trace { producers: vec![producer], ..Trace::default() }
}
