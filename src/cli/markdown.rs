//! Markdown in which the text that programs chose is shown as it is.

use super::escape;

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
    let text = escape::text(text);
    let mut literal = String::new();
    for (offset, character) in text.char_indices() {
        if r"\`*_[]<>|~&!$@#".contains(character) {
            literal.push('\\');
        }
        literal.push(character);
        // GitHub makes links of mentions, issues and URLs after it has undone the escapes. An empty
        // comment breaks them, and shows nothing.
        let (before, after) = text.split_at(offset + character.len_utf8());
        let begins_link = ["@", "#", "GH-", "www.", ":/"].iter().any(|it| before.ends_with(it));
        if begins_link && after.starts_with(|next: char| !next.is_whitespace()) {
            literal += "<!---->";
        }
    }
    literal
}

/// Leaves out the last rows of its tables, and then its last lines, until it has at most so many bytes.
pub(super) fn cut_to(text: &str, max_bytes: usize) -> String {
    const NOTE: &str = "\nSome rows are left out, since the summary would be too large to show.\n";
    if text.len() <= max_bytes {
        return text.into();
    }
    let Some(mut room) = max_bytes.checked_sub(NOTE.len()) else { return String::new() };
    let is_row = |line: &&str| line.starts_with('|');
    let sentence_bytes: usize =
        text.split_inclusive('\n').filter(|line| !is_row(line)).map(str::len).sum();
    let mut room_for_rows = room.saturating_sub(sentence_bytes);
    let mut kept = String::new();
    for line in text.split_inclusive('\n') {
        let room = if is_row(&line) { &mut room_for_rows } else { &mut room };
        if line.len() <= *room {
            kept += line;
        }
        *room = room.saturating_sub(line.len());
    }
    kept + NOTE
}
