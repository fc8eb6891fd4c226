//! The `Performance` domain, and `Runtime`'s figures of memory. Puppeteer drops any metric that Chrome lacks, so a program's use of CPU
//! and memory goes under the nearest of Chrome's names.

use std::collections::BTreeMap;

use serde_json::json;
use tokio::task::spawn_blocking;

use super::{
    Handler::{Later, Now},
    MethodEntry, Reply, timestamp,
};
use crate::{
    analysis::counters,
    collector::{Collector, Target},
    server::{access::Access::Client, connection::MethodCall},
    sources::process_family,
};

pub(super) const METHODS: &[MethodEntry] = &[
    ("Performance.getMetrics", Client, Later(|call| Box::pin(get_metrics(call)))),
    ("Runtime.getIsolateId", Client, Now(get_isolate_id)),
    ("Runtime.getHeapUsage", Client, Later(|call| Box::pin(get_heap_usage(call)))),
];

async fn get_metrics(call: &mut MethodCall<'_>) -> Reply {
    let target = call.attachment().target.traces();
    let collector = call.connection.context.collector.clone();
    let read_metrics = move || {
        let mut counters = recorded_counters(&collector, &target);
        let own = [("Timestamp", timestamp())].into_iter().chain(usage(&collector, &target));
        let mut metrics: Vec<_> = own.map(|(name, value)| (name.to_owned(), value)).collect();
        counters.retain(|name, _| metrics.iter().all(|(taken, _)| taken != name));
        metrics.extend(counters);
        metrics
    };
    let metrics = spawn_blocking(read_metrics).await?.into_iter();
    Ok(
        json!({ "metrics": metrics.map(|(name, value)| json!({ "name": name, "value": value })).collect::<Vec<_>>() }),
    )
}

/// The Memory panel offers only the targets that have one.
fn get_isolate_id(call: &mut MethodCall) -> Reply {
    Ok(json!({ "id": call.attachment().target.id() }))
}

async fn get_heap_usage(call: &mut MethodCall<'_>) -> Reply {
    let target = call.attachment().target.traces();
    let collector = call.connection.context.collector.clone();
    let usage = spawn_blocking(move || usage(&collector, &target)).await?;
    let bytes =
        |wanted| usage.iter().find(|(name, _)| *name == wanted).map_or(0.0, |(_, bytes)| *bytes);
    Ok(json!({
        "usedSize": bytes("JSHeapUsedSize"),
        "totalSize": bytes("JSHeapTotalSize"),
        "embedderHeapUsedSize": 0,
        "backingStorageSize": 0,
    }))
}

fn recorded_counters(collector: &Collector, target: &Target) -> BTreeMap<String, f64> {
    counters::latest(&collector.stored_events(target))
}

/// It is empty where the target has no process that can be seen.
fn usage(collector: &Collector, target: &Target) -> Vec<(&'static str, f64)> {
    let producers = collector.directory().producers().into_iter();
    let pids =
        producers.filter(|producer| target.includes(&producer.target)).map(|producer| producer.pid);
    let Some(usage) = process_family::usage(pids) else { return Vec::new() };
    let cpu_seconds = (usage.user_time + usage.kernel_time).as_secs_f64();
    vec![
        ("TaskDuration", cpu_seconds),
        ("ProcessTime", cpu_seconds),
        ("ScriptDuration", usage.user_time.as_secs_f64()),
        ("JSHeapUsedSize", usage.resident_bytes as f64),
        ("JSHeapTotalSize", usage.peak_resident_bytes as f64),
    ]
}
