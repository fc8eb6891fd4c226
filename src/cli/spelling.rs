//! Finds the name that a user may have meant.

use crate::analysis::summary::Tables;

/// At this likeness two names differ in about one letter of three.
const MIN_LIKENESS: f64 = 0.65;

/// The span or function whose name is most like `typed`, unless one has just that name or none is
/// like it.
pub(super) fn near_name<'a>(
    typed: &str,
    runs: impl IntoIterator<Item = &'a Tables>,
) -> Option<&'a str> {
    let lower_typed = typed.to_lowercase();
    let mut nearest = None;
    let mut least_likeness = MIN_LIKENESS;
    for row in runs.into_iter().flat_map(|run| run.spans.iter().chain(&run.function_times)) {
        if row.name == typed || row.categories().iter().any(|row| row.qualified_name() == typed) {
            return None;
        }
        let name = row.name.to_lowercase();
        let mut likeness = strsim::normalized_damerau_levenshtein(&lower_typed, &name);
        // People leave out a function's path or parameters, and mistake a span's category.
        let last_part = lower_typed.rsplit("::").next().unwrap_or_default();
        if name.contains(&lower_typed) || name == last_part {
            likeness = likeness.max(MIN_LIKENESS);
        }
        if likeness > least_likeness || nearest.is_none() && likeness == least_likeness {
            (nearest, least_likeness) = (Some(row.name.as_str()), likeness);
        }
    }
    nearest
}
