//! Makes text that programs chose safe to print, on a terminal or in a CI runner's log.

/// Shows what a terminal or a CI runner would obey as escapes, and leaves all else as typed.
pub(super) fn text(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    // GitHub Actions takes a line that begins with `::` for a command, even after spaces.
    let indent = text.len() - text.trim_start().len();
    for (offset, character) in text.char_indices() {
        if offset == indent && text[offset..].starts_with("::") || is_in_command(text, offset) {
            escaped.push('\\');
        }
        if character.is_control() || changes_layout(character) {
            escaped.extend(character.escape_debug());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Whether this is the second `#` of `##[`, `##vso[` or `##teamcity[`, which those runners obey
/// anywhere in a line.
fn is_in_command(text: &str, offset: usize) -> bool {
    let has_command =
        |rest: &str| ["#[", "#vso[", "#teamcity["].iter().any(|it| rest.starts_with(it));
    text[..offset].ends_with('#') && has_command(&text[offset..])
}

/// Line and paragraph separators, and the bidirectional embeddings, overrides and isolates.
fn changes_layout(character: char) -> bool {
    matches!(character, '\u{2028}' | '\u{2029}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// JSON lets some text stand that a terminal or a CI runner would obey.
pub(super) fn json(value: &impl serde::Serialize) -> String {
    let text = format!("{:#}\n", serde_json::json!(value));
    let mut escaped = String::with_capacity(text.len());
    for (offset, character) in text.char_indices() {
        if character.is_control() && character != '\n' || is_in_command(&text, offset) {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}
