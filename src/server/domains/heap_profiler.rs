//! The `HeapProfiler` domain, as far as sampled allocations can serve it. Each attachment has at most one profile
//! running.

use std::sync::Arc;

use serde_json::json;
use tokio::task::spawn_blocking;

use super::{
    ACKNOWLEDGE,
    Handler::{Encoded, Later, Now},
    MethodEntry, Reply, debugger, done, profiler,
};
use crate::{
    bounded::Permit,
    collector::{FillPolicy, SessionConfig, SessionHandle},
    event::{allocations::ALLOCATIONS, category_filter::CategoryFilter},
    model::LossCause,
    panel::heap_profile,
    server::{
        access::Access::Client,
        connection::MethodCall,
        error::{Error, Result},
        websocket::Outgoing,
    },
    table::Table,
};

pub(super) const METHODS: &[MethodEntry] = &[
    ("HeapProfiler.enable", Client, ACKNOWLEDGE),
    ("HeapProfiler.disable", Client, Now(disable)),
    ("HeapProfiler.startSampling", Client, Later(|call| Box::pin(start(call)))),
    ("HeapProfiler.getSamplingProfile", Client, Encoded(|call| Box::pin(profile(call, false)))),
    ("HeapProfiler.stopSampling", Client, Encoded(|call| Box::pin(profile(call, true)))),
    ("HeapProfiler.takeHeapSnapshot", Client, Now(refuse_snapshot)),
    ("HeapProfiler.startTrackingHeapObjects", Client, Now(|_| Err(Error::server(NO_SNAPSHOT)))),
    ("HeapProfiler.stopTrackingHeapObjects", Client, Now(refuse_snapshot)),
];

/// The blocks that are live lie outside it, so only freed ones can be lost.
const BUFFER_BYTES: usize = 64 << 20;
const NO_SNAPSHOT: &str = "This target has no heap snapshots. In the Memory panel, choose \"Allocation sampling\" instead";

#[derive(Default)]
pub(in crate::server) struct HeapProfilerState {
    sampling: Option<Sampling>,
    /// Why DevTools could not start one.
    refusal: Option<String>,
}

struct Sampling {
    session: Arc<SessionHandle>,
    /// The profile has the blocks that were freed, too.
    includes_freed: bool,
    _permit: Permit,
}

impl HeapProfilerState {
    pub fn is_running(&self) -> bool {
        self.sampling.is_some()
    }
}

fn disable(call: &mut MethodCall) -> Reply {
    call.attachment().heap_profiler.sampling = None;
    done()
}

/// DevTools shows no error here, only an empty table. So it also gets a snapshot whose one object is the message.
fn refuse_snapshot(call: &mut MethodCall) -> Reply {
    if call.attachment().is_devtools {
        let progress = json!({ "done": 1, "total": 1, "finished": true });
        call.emit("HeapProfiler.reportHeapSnapshotProgress", progress);
        let chunk = heap_profile::snapshot_that_says(NO_SNAPSHOT);
        call.emit("HeapProfiler.addHeapSnapshotChunk", json!({ "chunk": chunk }));
    }
    Err(Error::server(NO_SNAPSHOT))
}

/// DevTools has gone on as if `start` had worked, so it gets a profile whose one function is the reason.
fn refuse_profile(call: &mut MethodCall) -> Result<Outgoing> {
    match call.attachment().heap_profiler.refusal.clone() {
        Some(reason) => {
            let text = json!({ "profile": heap_profile::profile_that_says(reason) }).to_string();
            Ok(Outgoing { text, _memory: None })
        }
        None => Err(Error::server("V8 sampling heap profiler was not started.")),
    }
}

/// `samplingInterval` is a wish that is not needed: the sampler follows the program's pace.
async fn start(call: &mut MethodCall<'_>) -> Reply {
    let [by_major, by_minor] =
        ["includeObjectsCollectedByMajorGC", "includeObjectsCollectedByMinorGC"];
    let includes_freed = call.params.flag(by_major)? | call.params.flag(by_minor)?;
    if call.attachment().heap_profiler.is_running() {
        return done();
    }
    let _permit = call.connection.context.quotas.sessions.take(1)?;
    let config = SessionConfig {
        filter: CategoryFilter::parse(&format!("-*,{ALLOCATIONS}")),
        buffer_bytes: BUFFER_BYTES,
        policy: FillPolicy::KeepNewest,
        ..SessionConfig::default()
    };
    let session = call.start_session(config).await.inspect_err(|error| {
        let attachment = call.attachment();
        attachment.heap_profiler.refusal = attachment.is_devtools.then(|| error.message.clone());
    })?;
    let sampling = Some(Sampling { session: session.into(), includes_freed, _permit });
    call.attachment().heap_profiler = HeapProfilerState { sampling, refusal: None };
    done()
}

/// A profile has no place for losses and notices, so they go beside it.
async fn profile(call: &mut MethodCall<'_>, must_stop: bool) -> Result<Outgoing> {
    let state = &mut call.attachment().heap_profiler.sampling;
    let Some(Sampling { session, includes_freed, .. }) = state else {
        return refuse_profile(call);
    };
    let (session, includes_freed) = (session.clone(), *includes_freed);
    let _stopped = state.take_if(|_| must_stop);
    let context = call.connection.context.clone();
    let trace = spawn_blocking(move || {
        if must_stop {
            return session.stop();
        }
        #[cfg(sampler)]
        context.heaps.get().inspect(|heaps| heaps.catch_up());
        drop(context);
        session.snapshot()
    });
    let mut trace = trace.await?;
    debugger::take_sources_of(&trace, call).await?;
    let attachment = call.attachment();
    let (files, is_devtools) = (attachment.debugger.files.clone(), attachment.is_devtools);
    let encode = move || {
        let table = Table::of(&trace)?;
        let profile = heap_profile::encode(&table, includes_freed, &files, is_devtools);
        if !includes_freed {
            // Live blocks are written at the end, so wrapping takes only freed ones.
            trace.losses.retain(|loss| loss.cause != LossCause::BufferWrapped);
        }
        Ok::<_, std::io::Error>(profiler::reply_text(&profile, &trace))
    };
    call.large_reply(spawn_blocking(encode).await?.map_err(Error::server)?)
}
