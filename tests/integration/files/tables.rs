//! The summary's tables: their width, and names that are not ASCII.

use std::fs;

use serde_json::{Value, json};

use crate::world::World;

const ACCENTED: &str = "e\u{301}";
const FAMILY: &str = "👨\u{200d}👩\u{200d}👧";

/// The summary of one span for each name, the longest-running first. `columns` is `$COLUMNS`.
fn printed_summary(names: &[&str], style: &str, columns: Option<&str>) -> String {
    let span = |(index, name): (usize, &&str)| {
        let duration = 90 - 10 * index;
        json!({ "ph": "X", "name": name, "pid": 5, "tid": 7, "ts": 100 * index, "dur": duration })
    };
    let spans: Value = names.iter().enumerate().map(span).collect();
    let world = World::new();
    fs::write(world.path("in.json"), spans.to_string()).unwrap();
    let mut command = world.cli(&["summary", "in.json", "--summary", style]);
    command.env_remove("COLUMNS").envs(columns.map(|columns| ("COLUMNS", columns)));
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn long_name() -> String {
    format!("Compiling {}x.cc", "very/long/path/".repeat(12))
}

#[test]
fn a_long_name_loses_its_middle_so_that_the_table_fits() {
    for (columns, width) in [(None, 120), (Some("100"), 100), (Some("0"), 120), (Some("x"), 120)] {
        let table = printed_summary(&[&long_name(), "link"], "table", columns);
        assert_eq!(table.lines().map(|line| line.chars().count()).max(), Some(width), "{table}");
        let row = table.lines().nth(1).unwrap();
        let (name, figures) = row.split_once("  ").unwrap();
        assert!(name.starts_with("Compiling very/"), "{table}");
        assert!(name.ends_with("/path/x.cc"), "{table}");
        assert!(name.contains('…'), "{table}");
        assert_eq!(figures.matches("90.00us").count(), 6, "{table}");
    }
}

#[test]
fn a_name_is_whole_in_json_in_markdown_and_where_there_is_room() {
    for (style, columns) in [("json", "80"), ("markdown", "80"), ("table", "300")] {
        assert!(
            printed_summary(&[&long_name()], style, Some(columns)).contains(&long_name()),
            "{style}"
        );
    }
}

#[test]
fn accents_cjk_and_joined_emoji_are_aligned_as_typed() {
    let names_and_widths = [
        ("cafe\u{301}", 4),
        ("描画する", 8),
        (FAMILY, 2),
        ("❤\u{fe0f}", 2),
        ("ten\u{a0}letter", 10),
    ];
    let table = printed_summary(&names_and_widths.map(|(name, _)| name), "table", None);
    assert!(table.starts_with("SPAN        COUNT"), "{table}");
    for (name, width) in names_and_widths {
        let padding = " ".repeat(12 - width);
        assert!(table.contains(&format!("\n{name}{padding}1 ")), "{name} in\n{table}");
    }
}

#[test]
fn a_name_is_shortened_between_graphemes() {
    let table = printed_summary(&[&ACCENTED.repeat(50), &FAMILY.repeat(50)], "table", Some("1"));
    let accented = format!("\n{}…{}  1 ", ACCENTED.repeat(10), ACCENTED.repeat(9));
    let families = format!("\n{}…{}   1 ", FAMILY.repeat(5), FAMILY.repeat(4));
    assert!(table.contains(&accented), "{table}");
    assert!(table.contains(&families), "{table}");
}

#[test]
fn control_characters_and_bidirectional_overrides_are_shown_as_escapes() {
    let table = printed_summary(&["a\t\x1b\u{9b}\u{202e}\u{2066}\u{2028}z"], "table", None);
    assert!(table.contains(r"a\t\u{1b}\u{9b}\u{202e}\u{2066}\u{2028}z  1 "), "{table}");
}
