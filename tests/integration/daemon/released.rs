//! The files that a release wrote give the figures that it gave while it recorded them.

use std::fs;

use serde_json::Value;

use super::{
    cases::{convert, fixture, row, summary_in_every_format},
    processes::World,
};
use crate::trace::Trace;

const WHOLE: [&str; 4] = ["standard.json", "devtools.json", "trace.pftrace", "trace.fxt"];
const LOSSY: [&str; 4] =
    ["lossy.json.gz", "lossy-devtools.json.gz", "lossy.pftrace.gz", "lossy.fxt.gz"];

#[test]
fn released_files_give_their_live_summaries() {
    for name in WHOLE.into_iter().chain(LOSSY) {
        let live = fs::read(fixture(&format!("released/{name}.summary.json"))).unwrap();
        let live: Value = serde_json::from_slice(&live).unwrap();
        let read = summary_in_every_format(&fixture("released").join(name), &["checkout:count<=4"]);
        assert_eq!(
            [&read["complete"], &read["budgets"][0]["passed"]],
            [WHOLE.contains(&name); 2],
            "{name}"
        );

        let live_rows = live["spans"].as_array().unwrap();
        assert_eq!(read["spans"].as_array().unwrap().len(), live_rows.len(), "{name}");
        for live_row in live_rows {
            let span = live_row["name"].as_str().unwrap();
            // The release got a future's self time wrong: it left in the spans that its polls ran.
            let is_future = live_rows.iter().any(|row| row["name"] == format!("{span} (polls)"));
            let self_time = (!is_future).then_some("selfNs");
            for figure in ["count", "totalNs", "p50Ns", "maxNs"].into_iter().chain(self_time) {
                assert_eq!(
                    row(&read["spans"], span)[figure],
                    live_row[figure],
                    "{name}: {figure} of {span}"
                );
            }
        }
        let [read_hot, live_hot] =
            [&read, &live].map(|summary| row(&summary["functions"], "shop::hot_loop"));
        assert_eq!(read_hot["selfSamples"], live_hot["selfSamples"], "{name}");
    }
}

#[test]
fn released_losses_survive_conversion() {
    let world = World::new();
    for name in LOSSY {
        let converted = convert(&world, &[&fixture("released").join(name)], &["-o", "out.json"]);
        let trace = Trace::load(converted);
        let all = trace
            .all("I", "data_loss")
            .into_iter()
            .map(|loss| loss["args"]["count"].as_u64().unwrap());
        assert_eq!(
            (all.sum::<u64>(), trace.lost("shop"), trace.data_loss),
            (41, 35, true),
            "{name}"
        );
    }
}
