//! A value that holds for a whole page or process. It is an instant, which a table takes for a counter's reading.

use super::{memory, page};

/// It is set if the value is only a lower bound.
pub(crate) const PARTIAL_KEY: &str = "partial";
/// The greatest value that a partial one could have had, if that is known.
pub(crate) const AT_MOST_KEY: &str = "atMost";

pub(crate) fn is_overall(category: &str, name: &str) -> bool {
    page::is_overall_of_page(category, name) || memory::is_overall_of_process(category, name)
}
