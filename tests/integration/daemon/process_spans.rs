//! Each process as a span, under `--systrace`.

use serde_json::json;

use super::{
    machine::{Need, lacks},
    processes::World,
};
use crate::files::cases::row;

const BUILD: &str = "sh -c 'sleep 0.3; exit 7' & sleep 0.9 & sh -c 'sleep 0.3; kill -9 $$'; wait";

#[test]
fn explain_names_the_slowest_process_of_a_build() {
    if lacks(Need::Sampling) || lacks(Need::ExitStatuses) {
        return;
    }
    let world = World::new();
    for file in ["a.fxt", "a.json", "a.pftrace"] {
        world.succeed(&["record", "--systrace", "-o", file, "--", "sh", "-c", BUILD]);
        let slowest = world.json(&["explain", file, "--json"])["slowest"].take();
        let [build] = &slowest.as_array().unwrap()[..] else { panic!("{slowest:#}") };
        assert_eq!(
            (&build["args"]["command"], &build["args"]["exit_status"]),
            (&json!(format!("sh -c {BUILD}")), &json!(0))
        );
        let child = |name| row(&build["children"], name);
        assert_eq!(child("sleep")["args"]["command"], "sleep 0.9");
        assert!(child("sleep")["maxNs"].as_u64() > Some(900_000_000));
        assert_eq!(
            (&child("sh")["count"], &child("sh")["children"][0]["count"]),
            (&json!(2), &json!(2))
        );
    }
    let text = std::fs::read_to_string(world.path("a.json")).unwrap();
    for ending in [r#""exit_status":7"#, r#""signal":9"#] {
        assert!(text.contains(ending), "the trace lacks {ending}");
    }
}

#[test]
fn the_argument_filter_hides_command_lines() {
    if lacks(Need::Sampling) {
        return;
    }
    let world = World::new();
    let daemon = world.daemon_with(&[
        "--",
        "timeout",
        "60",
        "sh",
        "-c",
        "while test -d \"$PWD\"; do sleep 0.1234; done",
    ]);
    let mut client = daemon.connect();
    crate::client::eventually(|| {
        let config = json!({ "enableSystrace": true, "enableArgumentFilter": true });
        client.call(
            "Tracing.start",
            json!({ "traceConfig": config, "bufferUsageReportingInterval": 300 }),
        );
        client.wait_for("Tracing.bufferUsage");
        let trace = client.end();
        let commands: Vec<_> = trace
            .all("b", "sleep")
            .into_iter()
            .filter_map(|span| span["args"].get("command"))
            .collect();
        assert!(commands.iter().all(|command| *command == "__stripped__"), "{commands:?}");
        !commands.is_empty()
    });
}

#[test]
fn a_script_names_its_process_and_an_idle_helper_is_not_on_the_path() {
    if lacks(Need::Sampling) {
        return;
    }
    let world = World::new();
    let script = "open(my $helper, '|-', 'cat'); 1 while (times)[0] < 0.3; close $helper;";
    std::fs::write(world.path("bundle.pl"), script).unwrap();
    world.succeed(&["record", "--systrace", "-o", "a.fxt", "--", "perl", "-w", "bundle.pl"]);
    let build = world.json(&["explain", "a.fxt", "--json"])["slowest"][0].take();
    assert_eq!(build["name"], "bundle.pl");
    assert!(build["args"]["cpu_ms"].as_u64() >= Some(250), "{build:#}");
    let helper = &build["children"][0];
    assert_eq!([&helper["name"], &helper["criticalNs"]], [&json!("cat"), &json!(0)], "{build:#}");
}
