//! A figure that holds for a whole page or process. It is an instant, which a table takes for a counter's reading.

use super::{memory, page};

pub(crate) const VALUE_KEY: &str = "value";
/// It is set if the value is only a lower bound.
pub(crate) const PARTIAL_KEY: &str = "partial";
/// The greatest value that a partial figure could have had, if that is known.
pub(crate) const AT_MOST_KEY: &str = "atMost";

pub(crate) fn is_figure(category: &str, name: &str) -> bool {
    page::is_page_figure(category, name) || memory::is_process_figure(category, name)
}
