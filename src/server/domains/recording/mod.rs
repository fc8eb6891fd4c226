//! The `Recording` domain: ffx's tracing protocol, with its names in camelCase.

pub(in crate::server) mod request;

use std::collections::VecDeque;

use serde_json::{Value, json};
use tokio::{sync::broadcast::error::RecvError, task::spawn_blocking};

use super::{
    Handler::{Later, Now},
    Method, Reply, done,
};
use crate::{
    collector::Target,
    model::Loss,
    recording::{Reason, RecordingError, Report, Status},
    server::{
        access::Access::Client, connection::Call, error::Error, message, pages::new_id,
        target_info::TargetInfo, task::Task,
    },
};

pub(super) const METHODS: &[Method] = &[
    ("Recording.startRecording", Client, Later(|call| Box::pin(start(call)))),
    ("Recording.stopRecording", Client, Later(|call| Box::pin(stop(call)))),
    ("Recording.snapshot", Client, Later(|call| Box::pin(snapshot(call)))),
    ("Recording.status", Client, Now(status)),
    ("Recording.getNext", Client, Now(get_next)),
    ("Recording.enable", Client, Now(enable)),
    ("Recording.disable", Client, Now(disable)),
];

const PAGE_ENTRIES: usize = 20;

#[derive(Default)]
pub(in crate::server) struct RecordingState {
    listener: Option<Task>,
    iterators: VecDeque<(String, Vec<Value>)>,
}

impl From<RecordingError> for Error {
    fn from(error: RecordingError) -> Self {
        Self::server(error.message).with_data(error.kind.name())
    }
}

async fn start(call: &mut Call<'_>) -> Reply {
    let (context, allowed) =
        (call.connection.context.clone(), call.connection.access.allowed_paths());
    let request = request::read(&mut call.params, context.options)?;
    enable(call)?;
    let (target, path) = spawn_blocking(move || context.recorder.start(request, allowed)).await??;
    Ok(json!({ "target": target_json(&target), "outputFile": path.to_string_lossy() }))
}

async fn stop(call: &mut Call<'_>) -> Reply {
    let (context, name) =
        (call.connection.context.clone(), call.params.required::<String>("name")?);
    Ok(report_json(&spawn_blocking(move || context.recorder.stop(&name)).await??))
}

async fn snapshot(call: &mut Call<'_>) -> Reply {
    let (context, allowed) =
        (call.connection.context.clone(), call.connection.access.allowed_paths());
    let (name, file): (String, Option<String>) =
        (call.params.required("name")?, call.params.optional("outputFile")?);
    Ok(report_json(
        &spawn_blocking(move || context.recorder.snapshot(&name, file.as_deref(), allowed))
            .await??,
    ))
}

fn status(call: &mut Call) -> Reply {
    let entries = call.connection.context.recorder.status().iter().map(status_json).collect();
    let max = call.connection.context.quotas.iterators.max();
    let (iterators, id) = (&mut call.attachment().recording.iterators, new_id());
    // The protocol has no way to close one.
    if iterators.len() >= max {
        iterators.pop_front();
    }
    iterators.push_back((id.clone(), entries));
    Ok(json!({ "iterator": id }))
}

fn get_next(call: &mut Call) -> Reply {
    let id: String = call.params.required("iterator")?;
    let exceeded = call.connection.context.quotas.iterators.exceeded();
    let iterator = call.attachment().recording.iterators.iter_mut().find(|it| it.0 == id);
    let (_, rest) = iterator.ok_or_else(|| {
        Error::invalid_params(format!("No such iterator; call status for a new one. {exceeded}"))
    })?;
    Ok(json!({ "entries": rest.drain(..rest.len().min(PAGE_ENTRIES)).collect::<Value>() }))
}

fn enable(call: &mut Call) -> Reply {
    let (outbox, to) = (call.connection.outbox.clone(), call.attachment_id.clone());
    let mut reports = call.connection.context.recorder.subscribe();
    let listen = async move {
        loop {
            match reports.recv().await {
                Ok(report) => {
                    let method = if report.is_snapshot {
                        "Recording.snapshotTaken"
                    } else {
                        "Recording.recordingFinished"
                    };
                    outbox.send(message::event(&to, method, report_json(&report))).await;
                }
                Err(RecvError::Lagged(_)) => {}
                Err(RecvError::Closed) => return,
            }
        }
    };
    call.attachment().recording.listener.get_or_insert_with(|| Task::spawn(listen));
    done()
}

fn disable(call: &mut Call) -> Reply {
    call.attachment().recording.listener = None;
    done()
}

fn target_json(target: &Target) -> Value {
    json!({ "nodename": target.name(), "targetId": TargetInfo::Page(target.clone()).id() })
}

fn status_json(Status { target, path, duration, elapsed, usage, echo }: &Status) -> Value {
    let mut entry = json!({
        "target": target_json(target),
        "outputFile": path.to_string_lossy(),
        "config": echo["config"],
        "triggers": echo["triggers"],
        "elapsed": elapsed.as_secs_f64(),
        "eventCount": usage.events,
        "percentFull": usage.fraction,
    });
    if let Some(duration) = duration {
        entry["duration"] = duration.as_secs_f64().into();
        entry["remainingRuntime"] = duration.saturating_sub(*elapsed).as_secs_f64().into();
    }
    entry
}

pub(crate) fn report_json(report: &Report) -> Value {
    let loss = |Loss { pid, cause, category, count, .. }: &Loss| json!({ "cause": cause, "category": category, "count": count, "pid": pid, "message": cause.explanation() });
    let mut json = json!({
        "target": target_json(&report.target),
        "outputFile": report.path.to_string_lossy(),
        "eventCount": report.event_count,
        "isEmpty": report.is_empty,
        "lostEventCount": Loss::total_events(&report.losses),
        "dataLossOccurred": !report.losses.is_empty() || report.outcome.is_err(),
        "losses": report.losses.iter().map(loss).collect::<Value>(),
        "notices": report.notices,
    });
    let reason = match &report.reason {
        Reason::Requested => "requested",
        Reason::Duration => "duration",
        Reason::Shutdown => "shutdown",
        Reason::Error => "error",
        Reason::Trigger(trigger) => {
            json["trigger"] = request::trigger_json(trigger);
            "trigger"
        }
    };
    json["reason"] = reason.into();
    match &report.outcome {
        Ok(bytes) => json["fileSize"] = (*bytes).into(),
        Err(error) => json["error"] = error.as_str().into(),
    }
    if let (Value::Object(members), Value::Object(tables)) = (&mut json, json!(report.summary)) {
        members.extend(tables);
    }
    json
}
