//! A small histogram of one row's durations.

use maud::{Markup, html};

use crate::{
    analysis::summary::{Bin, Histogram},
    cli::units,
};

const HEIGHT: f64 = 24.0;
/// One slow span among thousands must still be seen.
const MIN_BAR_HEIGHT: f64 = 2.0;

pub(super) fn chart(Histogram { from_ns, to_ns, bins }: &Histogram) -> Markup {
    let largest_count = bins.iter().flatten().map(|bin| bin.count).max().unwrap_or(1);
    let bar = |index: usize, bin: &Bin| {
        let height = (HEIGHT * bin.count as f64 / largest_count as f64).max(MIN_BAR_HEIGHT).round();
        html! {
            rect x=(index) y=(HEIGHT - height) width="0.85" height=(height) {
                title { (bin.count) " from " (units::time(bin.min_ns)) " to " (units::time(bin.max_ns)) }
            }
        }
    };
    html! {
        div.histogram {
            span { (units::time(*from_ns)) }
            svg viewBox={ "0 0 " (Histogram::BIN_COUNT) " " (HEIGHT) } preserveAspectRatio="none" role="img" aria-label="histogram" {
                @for (index, bin) in bins.iter().enumerate() {
                    @if let Some(bin) = bin { (bar(index, bin)) }
                }
            }
            span { (units::time(*to_ns)) }
        }
    }
}
