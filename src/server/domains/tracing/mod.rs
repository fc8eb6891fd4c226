//! The `Tracing` domain. Each attachment has at most one trace, and only it can end that one.

mod config;
mod delivery;
mod start_params;

use std::{sync::Arc, time::Duration};

use serde_json::json;
use tokio::{task::spawn_blocking, time};

use self::{config::Config, delivery::Delivery, start_params::StartParams};
use super::{
    Handler::{Later, Now},
    Method, Reply, done,
};
use crate::{
    collector::{BufferUsage, SessionHandle},
    server::{connection::Call, error::Error, message, outbox::Task},
};

pub(super) const METHODS: &[Method] = &[
    ("Tracing.start", Later(|call| Box::pin(start(call)))),
    ("Tracing.end", Later(|call| Box::pin(end(call)))),
    ("Tracing.getCategories", Now(get_categories)),
    ("Tracing.recordClockSyncMarker", Now(record_clock_sync_marker)),
    ("Tracing.getTrackEventDescriptor", Now(|_| Err(unsupported("The track event descriptor")))),
    ("Tracing.requestMemoryDump", Now(request_memory_dump)),
];

#[derive(Default)]
pub(in crate::server) struct TracingState {
    running: Option<Running>,
    delivering: Option<Task>,
}

struct Running {
    session: Arc<SessionHandle>,
    delivery: Delivery,
    _usage_reports: Option<Task>,
}

fn not_started() -> Error {
    Error::server("Tracing is not started")
}

fn unsupported(feature: &str) -> Error {
    Error::server(format!("{feature} is not supported by this version of cdp-trace"))
}

async fn start(call: &mut Call<'_>) -> Reply {
    let params = StartParams::read(&mut call.params)?;
    let state = &call.attachment().tracing;
    if state.running.is_some() || state.delivering.as_ref().is_some_and(|it| !it.is_finished()) {
        return Err(Error::server("Tracing has already been started (possibly in another tab)."));
    }
    let Config { session, output, usage_interval } = Config::resolve(params)?;
    let delivery = Delivery::prepare(output)?;
    let collector = call.connection.context.collector.clone();
    let session = spawn_blocking(move || collector.start(session)).await?;
    let session = Arc::new(session.map_err(|error| Error::server(error.to_string()))?);
    let _usage_reports = usage_interval.map(|interval| report_usage(call, &session, interval));
    call.attachment().tracing.running = Some(Running { session, delivery, _usage_reports });
    done()
}

fn report_usage(call: &Call, session: &Arc<SessionHandle>, interval: Duration) -> Task {
    let (outbox, to) = (call.connection.outbox.clone(), call.attachment_id.clone());
    let (replied, session) = (call.replied(), Arc::downgrade(session));
    Task::spawn(async move {
        replied.await;
        let mut ticks = time::interval_at(time::Instant::now() + interval, interval);
        ticks.set_missed_tick_behavior(time::MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            let usage = session.upgrade().map(|session| session.usage());
            let Some(BufferUsage { fraction, events }) = usage else { return };
            let params =
                json!({ "percentFull": fraction, "value": fraction, "eventCount": events });
            outbox.send(message::event(&to, "Tracing.bufferUsage", params)).await;
        }
    })
}

async fn end(call: &mut Call<'_>) -> Reply {
    let running = call.attachment().tracing.running.take();
    let Running { session, delivery, .. } = running.ok_or_else(not_started)?;
    let trace = spawn_blocking(move || session.snapshot()).await?;
    let task = delivery.spawn(call, trace);
    call.attachment().tracing.delivering = Some(task);
    done()
}

fn get_categories(call: &mut Call) -> Reply {
    Ok(json!({ "categories": call.connection.context.collector.categories() }))
}

/// The attachment's own session, or else those of its connection: Puppeteer traces on one
/// attachment and hands its users another.
fn sessions_in_reach(call: &mut Call) -> Result<Vec<Arc<SessionHandle>>, Error> {
    let session_of = |state: &TracingState| Some(state.running.as_ref()?.session.clone());
    if let Some(own) = session_of(&call.attachment().tracing) {
        return Ok(vec![own]);
    }
    let attachments = call.connection.attachments.values();
    let sessions: Vec<_> = attachments.filter_map(|it| session_of(&it.tracing)).collect();
    if sessions.is_empty() { Err(not_started()) } else { Ok(sessions) }
}

fn record_clock_sync_marker(call: &mut Call) -> Reply {
    let sync_id: String = call.params.required("syncId")?;
    sessions_in_reach(call)?.iter().for_each(|session| session.record_clock_sync(&sync_id));
    done()
}

fn request_memory_dump(call: &mut Call) -> Reply {
    sessions_in_reach(call)?;
    Err(unsupported("A memory dump"))
}
