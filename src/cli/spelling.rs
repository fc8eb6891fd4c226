//! Finds the row that a user may have meant.

use crate::{
    analysis::summary::{Row, Tables},
    spelling::Nearest,
};

/// The span or function whose name is most like `typed`, unless one has just that name or none is
/// like it.
pub(super) fn near_name<'a>(
    typed: &str,
    runs: impl IntoIterator<Item = &'a Tables>,
) -> Option<String> {
    let mut nearest = Nearest::new(typed);
    for row in runs.into_iter().flat_map(|run| run.spans.iter().chain(&run.function_times)) {
        if row.name == typed
            || row.categories().iter().map(Row::qualified_name).any(|it| it == typed)
        {
            return None;
        }
        nearest.consider(&row.name);
    }
    nearest.name().map(String::from)
}
