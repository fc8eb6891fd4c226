//! A recording's file gives the answer that the recording gave.

use std::fs;

use serde_json::{Value, json};

use super::processes::{PRODUCER, World};
use crate::{
    files::cases::{OUTPUTS, convert, row, summary},
    trace::{Trace, ns},
};

const BUDGET: &str = "checkout:p50<1ms";

/// Gives the live summary.
fn record_checkouts(world: &World, output: &[&str]) -> Value {
    let mut command = world.cli(&["record", "--summary", "json", "--budget", BUDGET]);
    command.args(output).args(["--", "sh", "-c", "echo checkout 20 | $0 >/dev/null"]);
    let result = command.arg(&*PRODUCER).output().unwrap();
    assert_eq!(result.status.code(), Some(3), "{result:?}");
    serde_json::from_slice(&result.stdout).unwrap()
}

#[test]
fn a_budget_on_a_future_fails_alike_from_every_format() {
    let world = World::new();
    for output in OUTPUTS {
        let live = record_checkouts(&world, output);
        assert_eq!(row(&live["spans"], "checkout")["count"], 20);
        assert_eq!(summary(&world, &world.path(output[1]), &[BUDGET]), live, "{output:?}");
    }
}

#[test]
fn joined_futures_are_both_children_in_every_format() {
    let world = World::new();
    for output in OUTPUTS {
        record_checkouts(&world, output);
        let file = convert(&world, &[&world.path(output[1])], &["-o", "again.json"]);
        let trace = Trace::load(&file);
        let marks = |name, key: &str| {
            let spans = trace.all("b", name).into_iter();
            let mut ids: Vec<_> =
                spans.map(|span| span["cdp-trace"][key].as_u64().unwrap()).collect();
            ids.sort_unstable();
            ids
        };
        let checkouts = marks("checkout", "id");
        assert_eq!(
            [marks("fetch_cart", "parent"), marks("fetch_user", "parent")],
            [&checkouts[..]; 2]
        );

        let document: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
        let manifest = &document["metadata"]["cdp-trace"];
        assert_eq!([&manifest["command"][0], &manifest["finished"]], [&json!("sh"), &json!(true)]);
        let first_ns = ns(&trace.all("b", "checkout")[0]["ts"]) as i64;
        let unix_ns = first_ns + manifest["clock"]["unixOffsetNs"].as_i64().unwrap();
        let age_ns = std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos() as i64 - unix_ns;
        assert!((0..3_600_000_000_000).contains(&age_ns), "{manifest}");
    }
}
