//! Memory dumps.

use std::{
    alloc::System,
    hint::black_box,
    sync::{Arc, Mutex},
};

use cdp_trace::{CountingAllocator, MemoryProvider, register_memory_provider};
use serde_json::{Value, json};

use crate::{
    client::{Client, TestServer, eventually},
    trace::Trace,
};

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator::new(System);

const MEMORY_INFRA: &str = "disabled-by-default-memory-infra";

fn start(server: &TestServer, dump_config: Value) -> Client {
    let mut client = server.connect();
    let config =
        json!({ "includedCategories": ["-*", MEMORY_INFRA], "memoryDumpConfig": dump_config });
    client
        .call("Tracing.start", json!({ "traceConfig": config, "bufferUsageReportingInterval": 1 }));
    client
}

/// Returns the dump's guid.
fn request(client: &mut Client, params: Value) -> Value {
    let mut reply = client.call("Tracing.requestMemoryDump", params);
    assert_eq!(reply["success"], true);
    reply["dumpGuid"].take()
}

fn dump<'a>(trace: &'a Trace, guid: &Value) -> &'a Value {
    let dumps = trace.all("v", "explicitly_triggered");
    &dumps.into_iter().find(|dump| dump["id"] == *guid).unwrap()["args"]["dumps"]
}

fn number(hex: &Value) -> u64 {
    u64::from_str_radix(hex.as_str().unwrap(), 16).unwrap()
}

fn size(dump: &Value, allocator: &str) -> u64 {
    number(&dump["allocators"][allocator]["attrs"]["size"]["value"])
}

/// Other tests allocate and free in this process, so the figures are checked in another.
#[test]
#[cfg(linux_back_end)]
fn each_level_adds_a_part_with_true_figures() {
    const IS_ALONE: &str = "CDP_TRACE_TEST_IS_ALONE";
    if std::env::var_os(IS_ALONE).is_some() {
        return check_the_figures_of_each_level();
    }
    let mut alone = std::process::Command::new(std::env::current_exe().unwrap());
    alone.args(["--exact", std::thread::current().name().unwrap()]).env(IS_ALONE, "1");
    let report = String::from_utf8(alone.output().unwrap().stdout).unwrap();
    assert!(report.contains("ok. 1 passed"), "{report}");
}

#[cfg(linux_back_end)]
fn check_the_figures_of_each_level() {
    const BLOCK: u64 = 256 << 20;
    let server = TestServer::start();
    let mut client = start(&server, Value::Null);
    let level = |name| json!({ "levelOfDetail": name });
    let before = request(&mut client, level("light"));
    let block = black_box(vec![1u8; BLOCK as usize]);
    let guids = ["background", "light", "detailed"].map(|name| request(&mut client, level(name)));
    let trace = client.end();
    let (before, [background, light, detailed]) =
        (dump(&trace, &before), guids.map(|guid| dump(&trace, &guid)));

    let parts = |dump: &Value| {
        ["process_totals", "allocators", "process_mmaps"].map(|key| dump.get(key).is_some())
    };
    assert_eq!(
        [background, light, detailed].map(parts),
        [[true, false, false], [true, true, false], [true; 3]]
    );
    let is_the_block = |grown: u64| grown.abs_diff(BLOCK) < BLOCK / 16;
    let footprint = |dump: &Value| number(&dump["process_totals"]["private_footprint_bytes"]);
    assert!(is_the_block(footprint(light) - footprint(before)));
    assert!(is_the_block(size(light, "rust_heap") - size(before, "rust_heap")));
    if cfg!(target_env = "gnu") {
        assert!(is_the_block(size(light, "malloc") - size(before, "malloc")));
    }
    let regions = detailed["process_mmaps"]["vm_regions"].as_array().unwrap().iter();
    let mut below = regions.filter(|region| number(&region["sa"]) <= block.as_ptr().addr() as u64);
    assert!(number(&below.next_back().unwrap()["bs"]["pd"]) >= BLOCK);
}

struct Cache(Mutex<Vec<u64>>);

impl MemoryProvider for Cache {
    fn bytes(&self) -> u64 {
        size_of_val(&self.0.lock().unwrap()[..]) as u64
    }

    fn objects(&self) -> Option<u64> {
        Some(self.0.lock().unwrap().len() as u64)
    }

    fn release(&self) {
        self.0.lock().unwrap().clear();
    }
}

#[test]
fn providers_report_release_and_go() {
    let server = TestServer::start();
    let mut client = start(&server, Value::Null);
    let cache = register_memory_provider("cache", Arc::new(Cache(Mutex::new(vec![0; 100]))));
    let twin = register_memory_provider("cache", || 7);
    let full = request(&mut client, json!({}));
    let released = request(&mut client, json!({ "deterministic": true }));
    drop((cache, twin));
    let gone = request(&mut client, json!({}));
    let trace = client.end();
    let [full, released, gone] = [full, released, gone].map(|guid| dump(&trace, &guid));
    assert_eq!([full, released].map(|dump| size(dump, "cache")), [807, 7]);
    assert_eq!(number(&full["allocators"]["cache"]["attrs"]["object_count"]["value"]), 100);
    assert_eq!(gone["allocators"].get("cache"), None);
}

#[test]
fn a_provider_that_panics_costs_only_its_own_figure() {
    let server = TestServer::start();
    let mut client = start(&server, Value::Null);
    let _bad =
        register_memory_provider("bad", || -> u64 { std::panic::resume_unwind(Box::new(())) });
    let _good = register_memory_provider("good", || 1);
    let guid = request(&mut client, json!({}));
    let trace = client.end();
    assert_eq!(size(dump(&trace, &guid), "good"), 1);
    assert!(trace.notices().contains(&"The memory provider \"bad\" panicked"));
}

#[test]
fn a_dump_that_is_not_wanted_fails_and_still_takes_a_guid() {
    let server = TestServer::start();
    let mut restricted = start(&server, json!({ "allowed_dump_modes": ["background"] }));
    let mut everything = server.connect();
    everything.call("Tracing.start", json!({ "categories": "*" }));
    let replies = [&mut restricted, &mut everything]
        .map(|client| client.call("Tracing.requestMemoryDump", json!({})));
    assert!(replies.iter().all(|reply| reply["success"] == false));
    assert_ne!(replies[0]["dumpGuid"], replies[1]["dumpGuid"]);
    request(&mut restricted, json!({ "levelOfDetail": "background" }));
    let counts =
        [restricted, everything].map(|mut it| it.end().all("v", "explicitly_triggered").len());
    assert_eq!(counts, [1, 0]);
}

#[test]
fn triggers_repeat_in_either_spelling() {
    let server = TestServer::start();
    for trigger in [
        json!({ "mode": "light", "periodic_interval_ms": 10 }),
        json!({ "mode": "light", "type": "periodic_interval", "minTimeBetweenDumpsMs": 10 }),
    ] {
        let mut client = start(&server, json!({ "triggers": [trigger] }));
        // Each dump is two events, since its sizes are a counter too.
        eventually(|| client.wait_for("Tracing.bufferUsage")["eventCount"].as_u64() >= Some(6));
        let trace = client.end();
        let dumps = trace.all("v", "periodic_interval");
        assert!(dumps.len() >= 3, "{dumps:?}");
        assert!(dumps.windows(2).all(|pair| pair[0]["id"] != pair[1]["id"]), "{dumps:?}");
        assert!(dumps.iter().all(|dump| dump["args"]["dumps"]["level_of_detail"] == "light"));
    }
}
