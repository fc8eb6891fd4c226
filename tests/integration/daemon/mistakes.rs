//! A mistyped name gets the nearest one, and a flag that would do nothing is refused.

use super::processes::{World, printed};

#[test]
fn a_mistyped_category_or_trigger_gets_the_nearest_name() {
    let notices = |flags: &[&str]| {
        printed(&World::new().record_producer(flags, "sleep 1\nalert slow\nspan made"))
    };
    for (flags, meant) in [
        (["--categories", "tset"], "test"),
        (["--categories", "*,-tesst"], "test"),
        (["--categories", "*,-poll"], "polls"),
        (["--trigger", "@span:slep>1s:snapshot"], "sleep"),
        (["--trigger", "@open:mad>1s:snapshot"], "made"),
        (["--trigger", "slwo:snapshot"], "slow"),
        (["--trigger", "crash:snapshot"], "@crash"),
        (["--trigger", "@carsh:snapshot"], "@crash"),
        (["--trigger", "@spn:a>1s:snapshot"], "@span"),
        (["--trigger", "span:a>1s:snapshot"], "@span:a>1s"),
        (["--trigger", "sleep>1s:snapshot"], "@span:sleep>1s"),
        (["--trigger", "slow:snapshto"], "snapshot"),
    ] {
        let said = notices(&flags);
        assert!(said.contains(&format!("Did you mean {meant:?}?")), "{flags:?}: {said}");
    }
    let right = notices(&[
        "--categories=te*,-polls,-absent",
        "--trigger=@span:test::sleep>1m:snapshot",
        "--trigger=@span:made>1m:snapshot",
        "--trigger=never:snapshot",
    ]);
    assert!(!right.contains("Notice"), "{right}");
}

#[test]
fn a_recording_in_the_background_says_so_as_it_starts() {
    let world = World::new();
    let _daemon = world.daemon();
    let _program = world.producer("app");
    let said = world.succeed(&["start", "--background", "--trigger", "@span:slep>1s:snapshot"]);
    assert!(said.contains(r#"Did you mean "sleep"?"#), "{said}");
}

#[test]
fn a_command_without_two_dashes_is_told_where_it_goes() {
    let world = World::new();
    for line in ["record pytest", "record --summary pytest -q", "serve node a.js", "record"] {
        let said = world.fail(&line.split(' ').collect::<Vec<_>>());
        assert!(said.contains("after `--`"), "{line}: {said}");
    }
}

#[test]
fn a_server_that_cannot_be_used_is_not_blamed_on_a_missing_command() {
    let world = World::new();
    let daemon = world.daemon_with(&["--token", "a-token-that-is-long-enough"]);
    let said = world.fail(&["record", "--port", daemon.port()]);
    assert!(said.contains("needs its token"), "{said}");
    assert!(!said.contains("after `--`"), "{said}");
}

#[test]
fn flags_that_would_be_ignored_are_refused() {
    let world = World::new();
    for (line, named) in [
        ("status --socket s --port 1", "--socket"),
        ("--socket s status --port 1", "--socket"),
        ("record --socket s -- true", "--socket"),
        ("summary a.json --socket s", "--socket"),
        ("record --json --summary markdown -- true", "--summary-file"),
        ("summary a.json --json --summary markdown", "--json"),
        ("record --max-snapshots 3 -- true", "--trigger"),
    ] {
        let output = world.run(&line.split(' ').collect::<Vec<_>>());
        assert_eq!(output.status.code(), Some(2), "{line}");
        assert!(printed(&output).contains(named), "{line}: {}", printed(&output));
    }
}
