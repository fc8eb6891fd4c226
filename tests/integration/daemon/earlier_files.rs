//! No command destroys a file, or loses the trace that it is writing.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
};

use super::processes::{PRODUCER, Process, World, printed};
use crate::trace::Trace;

fn mode(world: &World, file: &str) -> u32 {
    fs::metadata(world.path(file)).unwrap().permissions().mode() & 0o777
}

#[test]
fn a_file_that_is_no_trace_is_never_replaced() {
    let world = World::new();
    world.record_producer(&["-o", "a.fxt"], "span a");
    for (name, text) in [
        ("package.json", r#"{"name": "shop", "keywords": ["traceEvents"]}"#),
        ("list.json", r#"[{"ph": 7}]"#),
        ("notes.pftrace", "\nnotes"),
        ("coloured-log.json", "\n\x1b[32mok\x1b[0m\n"),
        ("notes.fxt.gz", "notes"),
    ] {
        fs::write(world.path(name), text).unwrap();
        for command in
            [&["record", "-o", name, "--", "touch", "ran"][..], &["convert", "a.fxt", "-o", name]]
        {
            let refusal = world.fail(command);
            assert!(refusal.contains("no trace has that name"), "{refusal}");
        }
        assert_eq!(fs::read_to_string(world.path(name)).unwrap(), text);
    }
    assert!(!world.path("ran").exists());

    let script = r#"echo span a | "$0"; echo mine > late.json"#;
    let said = world.fail(&[
        "record",
        "-o",
        "late.json",
        "--",
        "sh",
        "-c",
        script,
        PRODUCER.to_str().unwrap(),
    ]);
    assert_eq!(fs::read_to_string(world.path("late.json")).unwrap(), "mine\n");
    assert!(said.contains("late.partial.json"), "{said}");
}

#[test]
fn a_trace_is_replaced_by_another_with_its_mode_but_never_by_an_empty_one() {
    let world = World::new();
    fs::write(world.path("empty"), "[]").unwrap();
    for name in ["a.json", "a.json.gz", "a.pftrace", "a.pftrace.gz", "a.fxt", "a.fxt.gz"] {
        fs::write(world.path(name), "").unwrap();
        fs::set_permissions(world.path(name), Permissions::from_mode(0o600)).unwrap();
        world.record_producer(&["-o", name], "span first");
        let said = printed(&world.record_producer(&["-o", name], "span second"));
        assert!(said.contains("It replaced an earlier trace"), "{said}");
        assert_eq!(mode(&world, name), 0o600);

        assert!(world.fail(&["record", "-o", name, "--", "false"]).contains("Kept the earlier"));
        assert!(world.fail(&["convert", "empty", "-o", name]).contains("is kept"));
        assert!(world.succeed(&["summary", name]).contains("second"));
    }
    let modes =
        world.succeed(&["record", "-o", "a.fxt", "--", "stat", "-c", "%a", "a.partial.fxt"]);
    assert!(modes.starts_with("600\n"), "{modes}");
}

#[test]
fn the_default_name_keeps_the_trace_before_it() {
    let world = World::new();
    for command in ["span first", "span second", "exit 0"] {
        world.record_producer(&[], command);
    }
    assert_eq!(world.files(""), ["trace.fxt", "trace.previous.fxt"]);
    assert!(world.succeed(&["summary", "trace.fxt"]).contains("second"));
    assert!(world.succeed(&["summary", "trace.previous.fxt"]).contains("first"));
}

#[test]
fn a_pattern_after_the_output_flag_destroys_no_input() {
    let world = World::new();
    for name in ["g1", "g2", "g3"] {
        world.record_producer(&["-o", &format!("{name}.json")], &format!("span {name}"));
    }
    let refusal = world.fail(&["convert", "-o", "g1.json", "g2.json", "g3.json"]);
    assert!(refusal.contains("put -o after the inputs"), "{refusal}");
    assert_eq!(Trace::load(world.path("g1.json")).names(), ["g1"]);
    world.succeed(&["convert", "g2.json", "-o", "g1.json"]);

    let refusal = world.fail(&["summary", "g1.json", "--summary", "--summary-file", "g2.json"]);
    assert!(refusal.contains("g2.json is a trace"), "{refusal}");
}

#[test]
fn a_summary_for_a_standard_stream_keeps_the_log_that_it_goes_to() {
    let world = World::new();
    fs::write(world.path("a.json"), r#"[{"ph":"X","name":"work","ts":1,"dur":1}]"#).unwrap();
    for stream in ["/dev/stdout", "/dev/stderr"] {
        fs::write(world.path("log"), "Earlier text\n").unwrap();
        let log = || fs::File::options().append(true).open(world.path("log")).unwrap();
        let mut summary = world.cli(&["summary", "a.json", "--summary", "--summary-file", stream]);
        assert!(summary.stdout(log()).stderr(log()).status().unwrap().success());
        let text = fs::read_to_string(world.path("log")).unwrap();
        assert!(text.starts_with("Earlier text\n"), "{text}");
        assert!(text.contains("work"), "{text}");
    }
}

#[test]
fn githubs_summary_is_added_to_within_its_limit() {
    let world = World::new();
    let spans = (0..20_000)
        .map(|index| format!(r#"{{"ph":"X","name":"span {index}","ts":{index},"dur":1}}"#));
    fs::write(world.path("a.json"), spans.collect::<Vec<_>>().join("\n")).unwrap();
    fs::write(world.path("step"), "Earlier text").unwrap();
    let mut summary = world.cli(&["summary", "a.json", "--budget", "span 7:max<1s"]);
    summary.args(["--summary", "markdown", "--summary-file", "step"]);
    assert!(
        summary.env("GITHUB_STEP_SUMMARY", world.path("step")).output().unwrap().status.success()
    );

    let text = fs::read_to_string(world.path("step")).unwrap();
    assert!(text.starts_with("Earlier text\n\n| SPAN |"), "{text:.100}");
    assert!((1_000_000..=1 << 20).contains(&text.len()), "{}", text.len());
    assert!(text.contains("passed: max is 1.00us"));
    assert!(text.ends_with("too large to show.\n"));
}

#[test]
fn a_start_on_a_full_disk_fails_at_once() {
    let world = World::new();
    // Its log is a file too, and has room for its first lines.
    let _daemon = world.daemon_with_ulimit("-f 2", &[]);
    let refusal = world.fail(&["start", "--background", "-o", "a.json"]);
    assert!(refusal.contains("File too large"), "{refusal}");
    assert_eq!(world.files(""), ["socket"]);
}

#[test]
fn a_trace_is_kept_though_the_command_removes_its_partial_file_and_its_folder() {
    let world = World::new();
    fs::create_dir(world.path("out")).unwrap();
    let mut record =
        Process::start_producer(world.cli(&["record", "-o", "out/a.json", "--"]).arg(&*PRODUCER));
    record.run("span before");
    fs::remove_dir_all(world.path("out")).unwrap();
    record.tell("span after\nexit 0");
    assert!(record.wait().success(), "{}", record.stderr());
    assert_eq!(world.files("out"), ["a.json"]);
    assert_eq!(Trace::load(world.path("out/a.json")).names(), ["before", "after"]);
}

#[test]
fn a_recorded_command_loses_nothing_however_fast_it_is() {
    let world = World::new();
    world.record_producer(&["-o", "a.fxt"], "spans 1000000");
    let summary = world.json(&["summary", "a.fxt", "--json"]);
    assert_eq!(summary["spans"][0]["count"], 1_000_000);
    assert_eq!(summary["complete"], true);
}

#[test]
fn temporary_folders_are_private_and_go_however_long_their_path_is() {
    let world = World::new();
    let temporary = world.path("t".repeat(91));
    fs::create_dir(&temporary).unwrap();
    let script = format!(
        r#"stat -c %a "$TMPDIR"/* "${{CDP_TRACE_SOCKET%/*}}" >>modes; echo span a | {}"#,
        PRODUCER.display()
    );
    let mut compare = world.cli(&["compare", "--run", "--browsers", "--runs=3", "--gate=a:count"]);
    let output = compare.args([&script, &script]).env("TMPDIR", &temporary).output().unwrap();
    assert!(output.status.success(), "{}", printed(&output));
    let modes = fs::read_to_string(world.path("modes")).unwrap();
    assert_eq!(modes, "700\n".repeat(2 * 8));
    assert_eq!(fs::read_dir(temporary).unwrap().count(), 0);
}
