//! The `Tracing` domain. Each attachment has at most one trace, and only it can end that one.

mod config;
mod delivery;
mod echo;
mod layout;
mod memory;
mod perfetto_config;
mod start_params;
mod system_sources;
mod trace_config;
mod unread_fields;

use std::{sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;
use tokio::task::spawn_blocking;

pub(in crate::server) use self::config::Config;
use self::{delivery::Delivery, echo::Echo, memory::DumpConfig};
use super::{Handler::Later, MethodEntry, Reply, debugger, done};
use crate::{
    bounded::{DroppedInBackground, Permit},
    collector::{BufferUsage, SessionHandle},
    formats::{Encoding, Format, proto},
    server::{
        access::Access::Client,
        connection::MethodCall,
        error::{Error, Result},
        message,
        stream::PendingStream,
        task::ScopedTask,
    },
};

pub(super) const METHODS: &[MethodEntry] = &[
    ("Tracing.start", Client, Later(|call| Box::pin(start(call)))),
    ("Tracing.end", Client, Later(|call| Box::pin(end(call)))),
    ("Tracing.flush", Client, Later(|call| Box::pin(flush(call)))),
    ("Tracing.clone", Client, Later(|call| Box::pin(clone(call)))),
    ("Tracing.getCategories", Client, Later(|call| Box::pin(get_categories(call)))),
    (
        "Tracing.getTrackEventDescriptor",
        Client,
        Later(|call| Box::pin(get_track_event_descriptor(call))),
    ),
    (
        "Tracing.recordClockSyncMarker",
        Client,
        Later(|call| Box::pin(record_clock_sync_marker(call))),
    ),
    ("Tracing.requestMemoryDump", Client, Later(|call| Box::pin(memory::request_dump(call)))),
];

#[derive(Default)]
pub(in crate::server) struct TracingState {
    running: Option<RunningTrace>,
    delivering: Option<ScopedTask>,
}

impl TracingState {
    pub fn is_busy(&self) -> bool {
        self.running.is_some() || self.delivering.as_ref().is_some_and(|task| !task.is_finished())
    }
}

struct RunningTrace {
    session: Arc<SessionHandle>,
    delivery: Delivery,
    dumps: DumpConfig,
    echo: Option<Echo>,
    timers: Vec<ScopedTask>,
    _permits: [Permit; 2],
}

fn not_started() -> Error {
    Error::server("Tracing is not started")
}

async fn start(call: &mut MethodCall<'_>) -> Reply {
    let Config { session, output, usage_interval, dumps, echoes } =
        Config::read(&mut call.params, call.connection.context.options)?;
    if call.attachment().tracing.is_busy() {
        return Err(Error::server("Tracing has already been started (possibly in another tab)."));
    }
    call.attachment().streams.settle().await;
    let _permits = [call.connection.context.quotas.sessions.take(1)?, call.keep_params()?];
    let delivery = Delivery::prepare(output, &call.connection.context)?;
    let session = Arc::new(call.start_session(session).await?);
    let echo = echoes.then(|| Echo::start(&session)).transpose();
    let echo = echo.map_err(|error| Error::server(format!("Cannot start echoing: {error}")))?;
    let reports = usage_interval.map(|interval| report_usage(call, &session, interval));
    let timers = dumps.start_triggers(&session).chain(reports).collect();
    call.attachment().tracing.running =
        Some(RunningTrace { session, delivery, dumps, echo, timers, _permits });
    done()
}

fn report_usage(call: &MethodCall, session: &Arc<SessionHandle>, interval: Duration) -> ScopedTask {
    let (outbox, to) = (call.connection.outbox.clone(), call.attachment_id.clone());
    let session = Arc::downgrade(session);
    ScopedTask::repeat(interval, move || {
        let report = session.upgrade().map(|session| {
            let BufferUsage { fraction, events, .. } = session.usage();
            let params =
                json!({ "percentFull": fraction, "value": fraction, "eventCount": events });
            message::event(&to, "Tracing.bufferUsage", params)
        });
        let outbox = outbox.clone();
        async move {
            if let Some(report) = report {
                outbox.send(report).await;
            }
        }
    })
}

async fn end(call: &mut MethodCall<'_>) -> Reply {
    let running = call.attachment().tracing.running.take();
    let RunningTrace { session, delivery, echo, timers, .. } = running.ok_or_else(not_started)?;
    drop(timers);
    let trace = match call.connection.context.replay.get() {
        Some(replay) => DroppedInBackground::new(replay.deliver()),
        None => spawn_blocking(move || DroppedInBackground::new(session.stop())).await?,
    };
    if let Some(echo) = echo {
        echo.finish(trace.get().clone()).await;
    }
    debugger::take_sources_of(trace.get(), call).await?;
    let task = delivery.spawn(call, trace);
    call.attachment().tracing.delivering = Some(task);
    done()
}

/// The attachment's own trace, or else those of its connection: Puppeteer traces on one
/// attachment and hands its users another.
fn running_in_reach<'a>(call: &'a MethodCall) -> Result<impl Iterator<Item = &'a RunningTrace>> {
    let attachments = &call.connection.attachments;
    let running: Vec<_> = match &attachments[&call.attachment_id].tracing.running {
        Some(own) => vec![own],
        None => attachments
            .values()
            .filter_map(|attachment| attachment.tracing.running.as_ref())
            .collect(),
    };
    if running.is_empty() { Err(not_started()) } else { Ok(running.into_iter()) }
}

fn sessions_in_reach(call: &MethodCall) -> Result<Vec<Arc<SessionHandle>>> {
    Ok(running_in_reach(call)?.map(|running| running.session.clone()).collect())
}

/// A drain reads every ring without asking its producer, so it cannot fail.
async fn flush(call: &mut MethodCall<'_>) -> Reply {
    let sessions = sessions_in_reach(call)?;
    spawn_blocking(move || {
        for session in &sessions {
            session.flush();
        }
    })
    .await?;
    Ok(json!({ "success": true }))
}

async fn clone(call: &mut MethodCall<'_>) -> Reply {
    let Ok([session]) = <[_; 1]>::try_from(sessions_in_reach(call)?) else {
        return Err(Error::server("Several traces are running; clone one where it was started"));
    };
    let pending = PendingStream::new(
        Encoding { format: Format::Proto, gzip: false },
        &call.connection.context,
    )?;
    let trace = spawn_blocking(move || DroppedInBackground::new(session.snapshot())).await?;
    let mut stream = pending.fill(trace.into_inner());
    stream.grown_to(u64::MAX).await?;
    Ok(json!({ "stream": call.attachment().streams.open(stream) }))
}

async fn get_categories(call: &mut MethodCall<'_>) -> Reply {
    Ok(json!({ "categories": call.categories().await?.into_keys().collect::<Vec<_>>() }))
}

async fn get_track_event_descriptor(call: &mut MethodCall<'_>) -> Reply {
    let descriptor = proto::track_event_descriptor(&call.categories().await?);
    Ok(json!({ "descriptor": BASE64_STANDARD.encode(descriptor) }))
}

async fn record_clock_sync_marker(call: &mut MethodCall<'_>) -> Reply {
    let sync_id: String = call.params.required("syncId")?;
    let sessions = sessions_in_reach(call)?;
    spawn_blocking(move || {
        for session in &sessions {
            session.record_clock_sync(&sync_id);
        }
    })
    .await?;
    done()
}
