//! Targets as they come and go.

use serde_json::{Value, json};

use super::processes::{Daemon, World};
use crate::{client::Client, http};

fn titles(daemon: &Daemon) -> Vec<String> {
    let (_, body) = http::request(daemon.address(), "GET /json/list", "Host: localhost");
    let targets: Vec<Value> = serde_json::from_str(&body).unwrap();
    targets.iter().map(|target| target["title"].as_str().unwrap().into()).collect()
}

#[test]
fn tracing_one_target_switches_on_all_its_producers_and_no_other() {
    let world = World::new();
    let daemon = world.daemon();
    let [mut one, mut twin, mut other] = ["app", "app", "other"].map(|name| world.producer(name));
    assert_eq!(titles(&daemon), ["all", "app", "other"]);
    let mut client = Client::connect(&format!("ws://{}/devtools/page/app", daemon.host()));
    client.call("Tracing.start", json!({}));
    assert_eq!(
        [&mut one, &mut twin, &mut other].map(|program| program.ask("recording?")),
        ["true", "true", "false"]
    );

    let _everything = daemon.record();
    other.run("instant elsewhere");
    let trace = client.end();
    assert_eq!(trace.names(), ["probe", "probe"]);
    assert!(trace.events.iter().all(|event| event["pid"] != other.pid()));
}

#[test]
fn targets_come_and_go_with_events_and_are_remembered() {
    let world = World::new();
    let daemon = world.daemon();
    let mut client = daemon.connect();
    client.call("Target.setDiscoverTargets", json!({ "discover": true }));
    client.call("Target.setAutoAttach", json!({ "autoAttach": true, "flatten": true }));
    client.events.clear();

    let programs = [world.producer("my app"), world.producer("my app")];
    let info = client.wait_for("Target.targetCreated")["targetInfo"].take();
    assert_eq!(info["title"], "my app");
    drop(programs);
    let events = [(); 3].map(|()| client.next_event());
    let methods =
        ["Target.attachedToTarget", "Target.detachedFromTarget", "Target.targetDestroyed"];
    assert_eq!(events.each_ref().map(|event| event["method"].as_str().unwrap()), methods);
    assert_eq!(events[2]["params"]["targetId"], info["targetId"]);
    assert_eq!(titles(&daemon), ["all"]);
    let ended = json!({ "id": info["targetId"], "name": "my app", "state": "ended", "pids": [] });
    assert_eq!(client.call("Inventory.getTargets", json!({}))["targets"][1], ended);

    let mut waiting = Client::connect(&format!("ws://{}/devtools/page/my~20app", daemon.host()));
    waiting.call("Tracing.start", json!({}));
    world.producer("my app").run("instant back");
    assert_eq!(waiting.end().names(), ["back"]);
}

#[test]
fn a_crashed_target_stays_until_its_trace_has_been_read() {
    let world = World::new();
    let (daemon, mut program) = (world.daemon(), world.producer("app"));
    let mut client = daemon.connect();
    let attachment = client.attach("app");
    client.call("Tracing.start", json!({ "transferMode": "ReturnAsStream" }));
    program.tell("die kill");
    daemon.wait_for_producers(0);
    let handle = client.end_stream();
    assert!(client.read_text(&handle, None).contains("last word"));
    client.call("IO.close", json!({ "handle": handle }));
    assert_eq!(client.wait_for("Target.detachedFromTarget")["sessionId"], attachment);
}

#[test]
fn no_name_can_pose_as_another_target() {
    let world = World::new();
    let daemon = world.daemon();
    let _programs = ["all", "browser", ""].map(|name| world.producer(name));
    assert_eq!(titles(&daemon), ["all", "all (program)", "browser", "producer"]);
    let browser = daemon.connect().call("Target.getTargetInfo", json!({ "targetId": "browser" }));
    assert_eq!(browser["targetInfo"]["type"], "browser");
}
