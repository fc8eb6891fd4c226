//! Markdown in which the text that programs chose is shown as it is.

use super::table;

/// The first row is the heading. Every column but the first is aligned to the right.
pub(super) fn table(rows: &[Vec<String>]) -> String {
    let line = |cells: &Vec<String>| {
        format!("| {} |\n", cells.iter().map(|cell| literal(cell)).collect::<Vec<_>>().join(" | "))
    };
    let mut lines: Vec<_> = rows.iter().map(line).collect();
    lines.insert(1, format!("|---|{}\n", "---:|".repeat(rows[0].len() - 1)));
    lines.concat()
}

pub(super) fn paragraph(text: &str) -> String {
    literal(text) + "\n"
}

pub(super) fn literal(text: &str) -> String {
    let escape = |character: char| {
        r"\`*_[]<>|~&!$@".contains(character).then_some('\\').into_iter().chain([character])
    };
    table::escape(text).chars().flat_map(escape).collect()
}
