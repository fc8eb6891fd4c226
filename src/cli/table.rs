//! Aligned columns of text that programs chose, made safe for a terminal.

/// Every row has the same number of cells.
pub(super) fn render(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let rows: Vec<Vec<String>> =
        rows.into_iter().map(|row| row.iter().map(|it| escape(it)).collect()).collect();
    let widest = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).filter_map(widest).collect();
    let line = |row: &Vec<String>| {
        let padding = |cell: &str, width: usize| " ".repeat(width + 2 - cell.chars().count());
        let cells =
            row.iter().zip(&widths).map(|(cell, &width)| cell.clone() + &padding(cell, width));
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

pub(super) fn escape(text: &str) -> String {
    let escape = |it: char| {
        if "\"'\\".contains(it) { it.to_string() } else { it.escape_debug().to_string() }
    };
    text.chars().map(escape).collect()
}

/// JSON lets some control characters stand, which a terminal would obey.
pub(super) fn json(value: &serde_json::Value) -> String {
    let escape = |it: char| {
        if it.is_control() && it != '\n' { format!("\\u{:04x}", u32::from(it)) } else { it.into() }
    };
    format!("{value:#}\n").chars().map(escape).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn columns_line_up_and_control_characters_are_shown() {
        let rows = [["NAME", "NOTE"], ["é\x1b[0m", "it's"], ["a\nb", ""]];
        let table = super::render(rows.map(|row| row.map(String::from).to_vec()));
        assert_eq!(table, "NAME        NOTE\né\\u{1b}[0m  it's\na\\nb\n");
    }
}
