//! No option is accepted and then ignored: each of `Tracing.start`'s is given a valid value, which
//! must change what the client gets.

use std::collections::BTreeSet;

use base64::prelude::*;
use cdp_trace::{delay_point, instant, span};
use serde_json::{Value, json};

use crate::client::TestServer;

/// A parameter, the others that it needs, its value, and some text that only it brings about.
fn cases() -> Vec<(&'static str, Value, Value, &'static str)> {
    let none = || json!({});
    let stream = || json!({ "transferMode": "ReturnAsStream" });
    let small = json!({ "traceConfig": { "traceBufferSizeInKb": 16 } });
    let dumps =
        json!({ "traceConfig": { "includedCategories": ["disabled-by-default-memory-infra"] } });
    let excludes_all = json!({ "traceConfig": { "excludedCategories": ["*"] } });
    // One buffer of 16 KB, and the data source `track_event`.
    let perfetto = BASE64_STANDARD.encode(b"\x0a\x02\x08\x10\x12\x0f\x0a\x0d\x0a\x0btrack_event");
    vec![
        ("categories", none(), json!("disabled-by-default-test"), "costly"),
        ("options", none(), json!("enable-argument-filter"), "__stripped__"),
        ("bufferUsageReportingInterval", none(), json!(10), "Tracing.bufferUsage"),
        ("transferMode", none(), json!("ReturnAsStream"), "traceFormat"),
        ("streamFormat", stream(), json!("proto"), r#""traceFormat":"proto""#),
        ("streamCompression", stream(), json!("gzip"), r#""streamCompression":"gzip""#),
        ("perfettoConfig", stream(), json!(perfetto), r#""traceFormat":"proto""#),
        (
            "tracingBackend",
            json!({ "options": "enable-systrace" }),
            json!("chrome"),
            "do not apply",
        ),
        ("screenshotMaxSize", none(), json!(100), "no screenshots"),
        ("screenshotMaxCount", none(), json!(100), "no screenshots"),
        ("traceConfig.recordMode", small, json!("recordContinuously"), "buffer_wrapped"),
        ("traceConfig.traceBufferSizeInKb", none(), json!(16), "buffer_full"),
        ("traceConfig.enableSampling", none(), json!(true), "ProfileChunk"),
        ("traceConfig.samplingFrequency", none(), json!(2000), "ProfileChunk"),
        ("traceConfig.enableSystrace", none(), json!(true), "running"),
        ("traceConfig.enableArgumentFilter", none(), json!(true), "__stripped__"),
        ("traceConfig.includedCategories", excludes_all, json!(["test"]), "ordinary"),
        ("traceConfig.excludedCategories", none(), json!(["test"]), "the test category is off"),
        ("traceConfig.syntheticDelays", none(), json!(["pause;0.001"]), "synthetic_delay"),
        (
            "traceConfig.memoryDumpConfig",
            dumps,
            json!({ "allowed_dump_modes": [] }),
            r#""success":false"#,
        ),
    ]
}

/// Returns all that the server sends, or its refusal.
fn transcript(params: &Value) -> Result<String, Value> {
    let server = TestServer::start();
    let mut client = server.connect();
    client.try_call("Tracing.start", params.clone())?;
    work();
    let mut messages = vec![client.call("Tracing.requestMemoryDump", json!({}))];
    if params.get("bufferUsageReportingInterval").is_some() {
        messages.push(client.next_event());
    }
    client.call("Tracing.end", json!({}));
    while messages[messages.len() - 1]["method"] != "Tracing.tracingComplete" {
        messages.push(client.next_event());
    }
    Ok(Value::from(messages).to_string())
}

fn work() {
    if !span!("test", "ordinary", n = 1).is_recording() {
        instant!("other", "the test category is off");
    }
    instant!("disabled-by-default-test", "costly");
    delay_point!("pause");
    for _ in 0..5000 {
        drop(span!("other", "filler"));
    }
    #[cfg(sampler)]
    {
        let cpu_time = || rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
        let until = cpu_time() + rustix::time::Timespec { tv_sec: 0, tv_nsec: 30_000_000 };
        while cpu_time() < until {
            for n in 0..1000 {
                _ = std::hint::black_box(n);
            }
        }
    }
    std::thread::sleep(std::time::Duration::from_millis(1));
}

#[cfg(target_os = "linux")]
fn can_sample() -> bool {
    use crate::daemon::machine::{Need, lacks};
    !lacks(Need::Sampling)
}

#[cfg(not(target_os = "linux"))]
fn can_sample() -> bool {
    false
}

#[test]
fn each_has_its_effect() {
    let needs_kernel = |params: &Value| {
        let keys = ["enableSampling", "samplingFrequency", "enableSystrace"];
        let has_key = keys.iter().any(|key| params["traceConfig"].get(key).is_some());
        has_key || params["options"] == "enable-systrace" && params["tracingBackend"] != "chrome"
    };
    let can_sample = can_sample();
    for (path, without, value, effect) in cases() {
        let mut with = without.clone();
        *path.split('.').fold(&mut with, |object, key| &mut object[key]) = value;
        for (params, is_expected) in [(without, false), (with, true)] {
            match transcript(&params) {
                Ok(text) => assert_eq!(text.contains(effect), is_expected, "{path}: {params}"),
                Err(error) => {
                    assert!(needs_kernel(&params), "{params}: {error}");
                    assert!(!can_sample, "{params}: {error}");
                    assert!(error.to_string().contains("is not possible"), "{params}: {error}");
                }
            }
        }
    }
}

#[test]
fn the_cases_cover_the_schema() {
    let schema: Value = serde_json::from_str(include_str!("../../protocol/cdp.json")).unwrap();
    let find = |list: &str, key: &str, name: &str| {
        let entries = schema["domains"][0][list].as_array().unwrap();
        entries.iter().find(|entry| entry[key] == name).unwrap()
    };
    let names = |list: &Value, prefix: &str| {
        let entries = list.as_array().unwrap().iter();
        entries
            .map(|entry| format!("{prefix}{}", entry["name"].as_str().unwrap()))
            .collect::<BTreeSet<_>>()
    };
    let mut paths: BTreeSet<_> = names(&find("commands", "name", "start")["parameters"], "");
    paths.remove("traceConfig");
    paths.extend(names(&find("types", "id", "TraceConfig")["properties"], "traceConfig."));
    assert_eq!(paths, cases().into_iter().map(|case| case.0.to_owned()).collect());
}
