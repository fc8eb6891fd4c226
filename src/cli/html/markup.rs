//! The frame of a page, and the pieces that all pages use.

use maud::{DOCTYPE, Markup, PreEscaped, html};

/// Rows beyond this are left out of a page, which says so.
pub(super) const MAX_ROWS: usize = 1000;

pub(super) fn page(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                h1 { (title) }
                (body)
            }
        }
    };
    page.into_string() + "\n"
}

/// The first row is the heading.
pub(super) fn plain_table(rows: &[Vec<String>]) -> Markup {
    scrollable(html! {
        table {
            thead { tr { @for name in &rows[0] { th { (name) } } } }
            tbody { @for row in &rows[1..] { tr { @for cell in row { td { (cell) } } } } }
        }
    })
}

/// On a narrow screen a table scrolls sideways, by touch or by the arrow keys, and its first column stays.
pub(super) fn scrollable(table: Markup) -> Markup {
    html! { div.scroll tabindex="0" { (table) } }
}

pub(super) fn left_out_rows(row_count: usize) -> Markup {
    html! {
        @if row_count > MAX_ROWS {
            p.note { "The first " (MAX_ROWS) " of " (row_count) " rows are shown. JSON has them all." }
        }
    }
}

/// A CSS length.
pub(super) fn percent(fraction: f64) -> String {
    format!("{:.3}%", fraction * 100.0)
}
