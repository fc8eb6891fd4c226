//! Aligned columns of text, which fit the terminal.

use std::env;

use comfy_table::{Table, presets};
use unicode_width::UnicodeWidthStr;

use super::{escape, shortening::shorten};

const COLUMN_GAP: u16 = 2;
const DEFAULT_TERMINAL_WIDTH: usize = 120;
/// No cell is shortened to less. A `u64` has at most 20 digits, so a figure is never shortened.
const MIN_SHORTENED_WIDTH: usize = 20;

/// Every row has the same number of cells.
pub(super) fn render(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    align(escape_cells(rows))
}

/// Like [`render`], but shortens cells of the first and last columns to fit the terminal.
pub(super) fn render_fitted(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut rows = escape_cells(rows);
    fit(&mut rows, terminal_width());
    align(rows)
}

pub(super) fn heading(names: &[&str]) -> Vec<String> {
    names.iter().map(|name| name.to_uppercase()).collect()
}

fn escape_cells(rows: impl IntoIterator<Item = Vec<String>>) -> Vec<Vec<String>> {
    rows.into_iter().map(|row| row.iter().map(|cell| escape::text(cell)).collect()).collect()
}

fn align(rows: Vec<Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, COLUMN_GAP));
    }
    table.trim_fmt() + "\n"
}

fn terminal_width() -> usize {
    let reported = console::Term::stdout().size_checked().map(|(_, columns)| columns.into());
    let configured = env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    // A terminal that was never given a size reports zero.
    let known = [reported, configured].into_iter().flatten().find(|&width| width > 0);
    known.unwrap_or(DEFAULT_TERMINAL_WIDTH)
}

fn fit(rows: &mut [Vec<String>], table_width: usize) {
    let column_count = rows.first().map_or(0, Vec::len);
    let widest_cell = |column: usize| rows.iter().map(|row| row[column].width()).max();
    let widths: Vec<usize> = (0..column_count).filter_map(widest_cell).collect();
    let [first_width, ref middle_widths @ .., last_width] = widths[..] else { return };

    let gaps = usize::from(COLUMN_GAP) * (column_count - 1);
    let room = table_width.saturating_sub(middle_widths.iter().sum::<usize>() + gaps);
    // The last column is shortened only if it would take more than half of the room.
    let last_limit = room.saturating_sub(first_width).max(room / 2).max(MIN_SHORTENED_WIDTH);
    let first_limit = room.saturating_sub(last_width.min(last_limit)).max(MIN_SHORTENED_WIDTH);
    for row in rows {
        shorten(&mut row[0], first_limit);
        shorten(&mut row[column_count - 1], last_limit);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_and_control_characters_are_shown() {
        let rows = [["NAME", "NOTE"], ["é\x1b[0m", "it's"], ["a\nb", ""]];
        let table = render(rows.map(|row| row.map(String::from).to_vec()));
        assert_eq!(table, "NAME        NOTE\né\\u{1b}[0m  it's\na\\nb\n");
    }

    fn fitted(cells: [&str; 3], table_width: usize) -> Vec<String> {
        let mut rows = [cells.map(String::from).to_vec()];
        fit(&mut rows, table_width);
        rows.concat()
    }

    #[test]
    fn the_last_column_is_shortened_only_if_it_takes_more_than_half_of_the_room() {
        let widths = |first: usize, last: usize| {
            let row = fitted([&"a".repeat(first), "100.0%", &"b".repeat(last)], 80);
            (row[0].width(), row[2].width())
        };
        assert_eq!(widths(10, 60), (10, 60));
        assert_eq!(widths(200, 30), (40, 30));
        assert_eq!(widths(10, 200), (10, 60));
        assert_eq!(widths(200, 200), (35, 35));
    }

    #[test]
    fn a_narrow_terminal_keeps_figures_and_both_ends_of_a_name() {
        let figure = u64::MAX.to_string();
        let row = fitted(["abcdefghijklmnopqrstuvwxyz", &figure, &figure], 1);
        assert_eq!(row, ["abcdefghij…rstuvwxyz", &figure, &figure]);
    }
}
