//! `layer()` leaves a program's own log as it is.

use super::processes::{World, example, printed};

#[test]
fn an_info_log_is_the_same_to_the_byte_recorded_or_not() {
    let (world, program) = (World::new(), example("own_log"));
    let log = |mode| world.command(&program, &["info", mode]).output().unwrap().stdout;
    let without = String::from_utf8(log("none")).unwrap();
    assert!(without.contains(r#"request{user="alice"}: own_log: handled"#), "{without}");
    assert_eq!(String::from_utf8(log("layer")).unwrap(), without);

    let recorded =
        world.cli(&["record", "--"]).arg(&program).args(["info", "layer"]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&recorded.stdout), without);
    assert!(world.succeed(&["summary", "trace.fxt"]).contains("request"));
}

#[test]
fn a_line_that_only_the_trace_wants_stays_out_of_a_stricter_log() {
    let world = World::new();
    let output = world
        .cli(&["record", "--"])
        .arg(example("own_log"))
        .args(["warn", "layer"])
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", printed(&output));
    assert!(!printed(&output).contains("hunter2"), "{}", printed(&output));
}

#[test]
fn a_notice_names_a_debug_span_that_was_left_out() {
    for mode in ["layer", "quiet"] {
        let world = World::new();
        let said =
            world.succeed(&["record", "--", example("own_log").to_str().unwrap(), "info", mode]);
        assert!(
            said.contains(r#"The DEBUG span "library_internal" of own_log was left out"#),
            "{said}"
        );
    }
}
