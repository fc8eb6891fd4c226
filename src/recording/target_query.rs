//! Finds the target that a name, or a part of one, means.

use super::error::{ErrorKind, Result};
use crate::collector::{Directory, Target};

/// An exact name wins over any that merely contains the query. An empty query means `all`.
pub(crate) fn matches<'a, T>(
    query: &str,
    candidates: impl Iterator<Item = &'a T> + Clone,
    target_name: impl Fn(&T) -> &str,
) -> Vec<&'a T> {
    let exact = if query.is_empty() { Target::All.name() } else { query };
    let has_exact = candidates.clone().any(|candidate| target_name(candidate) == exact);
    let is_match = |name: &str| if has_exact { name == exact } else { name.contains(query) };
    candidates.filter(|candidate| is_match(target_name(candidate))).collect()
}

pub(super) fn list<'a>(targets: impl IntoIterator<Item = &'a Target>) -> String {
    targets.into_iter().map(|target| format!("{:?}", target.name())).collect::<Vec<_>>().join(", ")
}

/// The target of that very name, whether or not it has started.
pub(super) fn exactly(name: &str) -> Target {
    if name.is_empty() || name == Target::All.name() { Target::All } else { Target::program(name) }
}

/// A target that can be recorded now.
pub(crate) fn resolve(query: &str, directory: &Directory) -> Result<Target> {
    let (live, ended) = (directory.targets(), directory.ended_targets());
    let mut found = matches(
        query,
        live.iter().chain(ended.iter().filter(|it| !live.contains(it))),
        Target::name,
    );
    if found.iter().any(|target| live.contains(target)) {
        found.retain(|target| live.contains(target));
    }
    let target = match found[..] {
        [target] => target.clone(),
        [] => {
            return Err(ErrorKind::NoSuchTarget
                .because(format!("No target matches {query:?}; there are {}", list(&live))));
        }
        _ => {
            return Err(ErrorKind::NoSuchTarget
                .because(format!("Several targets match {query:?}: {}", list(found))));
        }
    };
    let name = target.name();
    if !live.contains(&target) {
        return Err(
            ErrorKind::DisconnectedTarget.because(format!("{name:?} has ended; start it again"))
        );
    }
    let producers = directory.producers().into_iter().filter(|producer| producer.target == target);
    match producers.map(|producer| producer.fault).collect::<Option<Vec<_>>>().as_deref() {
        Some([fault, ..]) => {
            Err(ErrorKind::TargetProxyOpen.because(format!("{name:?} cannot be read: {fault}")))
        }
        _ => Ok(target),
    }
}
