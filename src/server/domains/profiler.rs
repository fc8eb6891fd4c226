//! The `Profiler` domain: a CPU profile from the sampler. Each attachment has at most one running.

use serde_json::json;
use tokio::task::spawn_blocking;

use super::{
    ACKNOWLEDGE,
    Handler::{Encoded, Later, Now},
    MethodEntry, Reply, done,
};
use crate::{
    bounded::Permit,
    collector::{SessionConfig, SessionHandle, SystemConfig},
    event::category_filter::CategoryFilter,
    formats::cpu_profile,
    model::{Sample, Trace},
    server::{
        access::Access::Client,
        connection::MethodCall,
        error::{Error, Result},
        websocket::Outgoing,
    },
};

pub(super) const METHODS: &[MethodEntry] = &[
    ("Profiler.enable", Client, ACKNOWLEDGE),
    ("Profiler.disable", Client, Now(disable)),
    ("Profiler.setSamplingInterval", Client, Now(set_sampling_interval)),
    ("Profiler.start", Client, Later(|call| Box::pin(start(call)))),
    ("Profiler.stop", Client, Encoded(|call| Box::pin(stop(call)))),
];

/// The profile is sent as one message, so it must stay small.
const BUFFER_BYTES: usize = 64 << 20;
const MICROSECONDS_IN_A_SECOND: i64 = 1_000_000;

#[derive(Default)]
pub(in crate::server) struct ProfilerState {
    sample_hz: Option<u32>,
    running: Option<(SessionHandle, Permit)>,
}

impl ProfilerState {
    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }
}

fn disable(call: &mut MethodCall) -> Reply {
    call.attachment().profiler.running = None;
    done()
}

fn set_sampling_interval(call: &mut MethodCall) -> Reply {
    let interval_us: i64 = call.params.required("interval")?;
    let hz =
        MICROSECONDS_IN_A_SECOND.checked_div(interval_us).and_then(|hz| u32::try_from(hz).ok());
    let Some(hz) = hz.filter(|hz| SystemConfig::SAMPLE_HZ.contains(hz)) else {
        let shortest_us = MICROSECONDS_IN_A_SECOND / i64::from(*SystemConfig::SAMPLE_HZ.end());
        return Err(Error::invalid_params(format!(
            "The interval must be between {shortest_us} and {MICROSECONDS_IN_A_SECOND} microseconds"
        )));
    };
    let profiler = &mut call.attachment().profiler;
    if profiler.is_running() {
        return Err(Error::server("Cannot change sampling interval when profiling."));
    }
    profiler.sample_hz = Some(hz);
    done()
}

/// As in V8, a second start changes nothing.
async fn start(call: &mut MethodCall<'_>) -> Reply {
    if call.attachment().profiler.is_running() {
        return done();
    }
    let permit = call.connection.context.quotas.sessions.take(1)?;
    let usual_hz = call.connection.context.options.sample_hz;
    let hz = call.attachment().profiler.sample_hz.unwrap_or(usual_hz);
    let config = SessionConfig {
        filter: CategoryFilter::parse(&format!("-*,{}", Sample::CATEGORY)),
        buffer_bytes: BUFFER_BYTES,
        system: SystemConfig::required(Some(hz), false)
            .with_all_frames(call.connection.context.options.all_frames),
        flush_timeout: call.connection.context.options.flush_timeout,
        ..SessionConfig::default()
    };
    let session = call.start_session(config).await?;
    call.attachment().profiler.running = Some((session, permit));
    done()
}

async fn stop(call: &mut MethodCall<'_>) -> Result<Outgoing> {
    let running = call.attachment().profiler.running.take();
    let (session, _permit) = running.ok_or_else(|| Error::server("No recording profiles found"))?;
    let encode = move || {
        let trace = session.stop();
        reply_text(&cpu_profile::encode(&trace), &trace)
    };
    call.large_reply(spawn_blocking(encode).await?)
}

/// A profile has no place for losses and notices, so they go beside it.
pub(super) fn reply_text(profile: &str, trace: &Trace) -> String {
    let (data_loss, notices) = (!trace.is_complete(), json!(trace.notices));
    format!(r#"{{"profile":{profile},"dataLossOccurred":{data_loss},"notices":{notices}}}"#)
}
