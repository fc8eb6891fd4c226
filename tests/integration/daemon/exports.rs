//! `convert` to pprof and folded stacks, and what it replaces. Real engines read the Parquet in
//! `agreement_tests.rs` and `interop/engines.test.mjs`.

use std::fs;

use serde_json::json;

use super::{
    budgets::profile,
    machine::{Need, lacks},
    processes::{World, printed},
};

fn sampled_world() -> World {
    let world = World::new();
    let mut events =
        Vec::from(profile(1, "app", &[(&["main", "parse;[u8]"], 30), (&["main"], 10)]));
    events.push(json!({ "ph": "X", "name": "request", "pid": 1, "tid": 1, "ts": 0, "dur": 20_000, "args": { "route": "/a" } }));
    fs::write(world.path("in.json"), json!(events).to_string()).unwrap();
    world
}

#[test]
fn folded_stacks_have_nanoseconds_of_cpu_time() {
    let world = sampled_world();
    world.succeed(&["convert", "in.json", "-o", "out.folded"]);
    assert_eq!(
        fs::read_to_string(world.path("out.folded")).unwrap(),
        "main 10000000\nmain;parse:[u8] 30000000\n"
    );
}

#[test]
fn pprof_reads_the_profile_and_its_labels() {
    if lacks(Need::Program("go")) {
        return;
    }
    let world = sampled_world();
    world.succeed(&["convert", "in.json", "-o", "out.pprof"]);
    assert_eq!(pprof_top(&world, &[]), ["parse;[u8] 30ms 30ms", "main 10ms 40ms"]);
    assert_eq!(pprof_top(&world, &["-tagfocus=route=/a"]), ["parse;[u8] 20ms 20ms", "main 0 20ms"]);
}

/// Each function of `out.pprof` as Go's tool lists it, with its own value and its total.
pub fn pprof_top(world: &World, flags: &[&str]) -> Vec<String> {
    let arguments = [&["tool", "pprof", "-top", "-symbolize=none"], flags, &["out.pprof"]].concat();
    let output =
        world.command("go", &arguments).env("GOCACHE", world.path("cache")).output().unwrap();
    assert!(output.status.success(), "{}", printed(&output));
    let text = String::from_utf8(output.stdout).unwrap();
    let rows = text.lines().skip_while(|line| !line.contains("flat%")).skip(1);
    let describe = |line: &str| {
        let cells: Vec<_> = line.split_whitespace().collect();
        [cells[5], cells[0], cells[3]].join(" ")
    };
    rows.map(describe).collect()
}

#[test]
fn an_export_does_not_replace_other_data_in_the_same_container() {
    let world = sampled_world();
    world.succeed(&["convert", "in.json", "-o", "table.parquet"]);
    let mut table = fs::read(world.path("table.parquet")).unwrap();
    while let Some(at) = table.windows(7).position(|name| name == b"self_ns") {
        table[at..at + 7].copy_from_slice(b"revenue");
    }
    world.succeed(&["convert", "in.json", "-o", "packed.json.gz"]);
    let packed = fs::read(world.path("packed.json.gz")).unwrap();
    for (name, content) in [("table.parquet", table), ("packed.pprof", packed)] {
        fs::write(world.path(name), &content).unwrap();
        let said = world.fail(&["convert", "in.json", "-o", name]);
        assert!(said.contains("another kind"), "{said}");
        assert_eq!(fs::read(world.path(name)).unwrap(), content);
    }
}

#[test]
fn an_export_replaces_only_its_own_kind_and_never_with_nothing() {
    let world = sampled_world();
    fs::write(world.path("empty.json"), r#"[{"ph":"i","name":"mark","ts":1}]"#).unwrap();
    for name in ["out.parquet", "out.pprof", "out.folded"] {
        fs::write(world.path(name), "My notes").unwrap();
        assert!(world.fail(&["convert", "in.json", "-o", name]).contains("another kind"));
        assert_eq!(fs::read(world.path(name)).unwrap(), b"My notes");

        fs::write(world.path(name), "").unwrap();
        for _ in 0..2 {
            world.succeed(&["convert", "in.json", "-o", name]);
        }
        let written = fs::read(world.path(name)).unwrap();
        assert!(world.fail(&["convert", "empty.json", "-o", name]).contains("the trace has no s"));
        assert_eq!(fs::read(world.path(name)).unwrap(), written);
    }
    assert_eq!(world.files(".").iter().filter(|name| name.starts_with(".cdp-trace")).count(), 0);
}
