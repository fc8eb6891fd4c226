//! A trace that lacks anything passes no budget, in whatever format it ends up.

use std::{fs, path::Path};

use serde_json::json;

use super::{processes::World, recordings::request};
use crate::files::cases::{OUTPUTS, convert, fixture, summary, summary_in_every_format};

/// It has the span, and the budget would pass if the trace were whole.
#[track_caller]
fn assert_incomplete(file: &Path, span: &str) {
    let summary = summary_in_every_format(file, &[&format!("{span}:max<1000s")]);
    assert!(summary["spans"].as_array().unwrap().iter().any(|row| row["name"] == span), "{file:?}");
    assert_eq!([&summary["complete"], &summary["budgets"][0]["passed"]], [false; 2], "{file:?}");
}

#[test]
fn a_damaged_file_or_a_lone_end_stays_incomplete() {
    assert_incomplete(&fixture("awkward/cut-mid-event.json"), "load");
    assert_incomplete(&fixture("cases/stray-end.json"), "main");
}

#[test]
fn a_cut_file_gives_what_it_has_and_every_conversion_says_where_it_broke() {
    let world = World::new();
    for output in OUTPUTS {
        let whole = fs::read(convert(&world, &[&fixture("awkward/clean.json")], output)).unwrap();
        let cut = world.path("cut");
        fs::write(&cut, &whole[..whole.len() - 20]).unwrap();
        assert_incomplete(&cut, "load");
        convert(&world, &[&cut], &["-o", "again.fxt"]);
        let said = String::from_utf8(world.run(&["summary", "again.fxt"]).stderr).unwrap();
        assert!(said.contains("cut breaks off at byte "), "{said}");
        assert!(said.contains("is incomplete"), "{said}");
    }
}

#[test]
fn a_file_that_has_lost_a_span_is_incomplete_though_it_is_well_formed() {
    let world = World::new();
    let file = convert(&world, &[&fixture("awkward/clean.json")], OUTPUTS[0]);
    let text = fs::read_to_string(&file).unwrap();
    fs::write(
        &file,
        text.lines().filter(|line| !line.contains("parse")).collect::<Vec<_>>().join("\n"),
    )
    .unwrap();
    assert_incomplete(&file, "load");
}

#[test]
fn the_partial_file_of_a_killed_recording_is_incomplete() {
    let world = World::new();
    let mut program = world.producer("app");
    for extension in ["json", "json.gz", "pftrace", "fxt.gz"] {
        let daemon = world.daemon();
        daemon.wait_for_producers(1);
        let streaming = request(
            "app",
            &format!("a.{extension}"),
            json!({}),
            json!({ "bufferingMode": "streaming" }),
        );
        daemon.connect().call("Recording.startRecording", streaming);
        program.run("spans 10");
        let partial = world.path("traces").join(format!("a.partial.{extension}"));
        daemon.process.kill_when(|| {
            let is_begun = fs::metadata(&partial).unwrap().len() > 0;
            is_begun && summary(&world, &partial, &[])["spans"][0]["count"] == 10
        });
        assert_incomplete(&partial, "span");
    }
}

#[test]
fn a_figure_that_rests_on_an_unfinished_span_says_so() {
    let world = World::new();
    let events = json!([{ "ph": "B", "name": "open", "ts": 1 }, { "ph": "X", "name": "done", "ts": 2, "dur": 8 }]);
    fs::write(world.path("in"), events.to_string()).unwrap();
    let summary = summary_in_every_format(&world.path("in"), &["open:max<1s"]);
    assert_eq!([&summary["spans"][0]["unfinished"], &summary["spans"][0]["totalNs"]], [1, 9000]);
    assert_eq!(summary["budgets"][0]["passed"], false);
    let said = String::from_utf8(world.run(&["summary", "in"]).stderr).unwrap();
    assert!(said.contains("lower bounds: open (1)"), "{said}");
}
