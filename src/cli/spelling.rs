//! Finds the row that a user may have meant.

use crate::{
    analysis::{select::Selector, summary::Summary},
    spelling::Nearest,
};

/// The name that is most like the selector's, unless some row has just that name or none is like it.
pub(super) fn near_name<'a>(
    selector: &Selector,
    runs: impl IntoIterator<Item = &'a Summary>,
) -> Option<String> {
    let mut nearest = Nearest::new(&selector.name);
    for run in runs {
        if [&selector.text, &selector.name].iter().any(|name| !run.rows_named(name).is_empty()) {
            return None;
        }
        for row in run.spans.iter().chain(&run.measures).chain(&run.function_times) {
            nearest.consider(&row.name);
            for category in row.categories().iter().filter_map(|part| part.category.as_ref()) {
                nearest.consider(&format!("{category}::{}", row.name));
            }
        }
    }
    nearest.name().map(String::from)
}
