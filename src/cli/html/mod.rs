//! Reports as single pages, which have no script and load nothing.
//!
//! The templates escape all the text that they are given, so users' names stay text.

mod comparison;
mod flame_graph;
mod histogram;
mod memory;
mod summary;
mod waterfall;

use maud::{DOCTYPE, Markup, PreEscaped, html};

pub(super) use self::{comparison::comparison_page, summary::summary_page};

/// Rows beyond this are left out of a page, which says so.
const MAX_ROWS: usize = 1000;

fn page(title: &str, body: Markup) -> String {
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
fn plain_table(rows: &[Vec<String>]) -> Markup {
    scrollable(html! {
        table {
            thead { tr { @for name in &rows[0] { th { (name) } } } }
            tbody { @for row in &rows[1..] { tr { @for cell in row { td { (cell) } } } } }
        }
    })
}

/// On a narrow screen a table scrolls sideways, by touch or by the arrow keys, and its first column stays.
fn scrollable(table: Markup) -> Markup {
    html! { div.scroll tabindex="0" { (table) } }
}

fn left_out_rows(row_count: usize) -> Markup {
    html! {
        @if row_count > MAX_ROWS {
            p.note { "The first " (MAX_ROWS) " of " (row_count) " rows are shown. JSON has them all." }
        }
    }
}

/// A CSS length.
fn percent(fraction: f64) -> String {
    format!("{:.3}%", fraction * 100.0)
}
