//! Finds the name that a user may have meant.

/// At this likeness two names differ in about one letter of three.
const MIN_LIKENESS: f64 = 0.65;

/// The name that is most like a typed one, among those that it has been shown.
#[derive(Clone)]
pub(crate) struct Nearest {
    typed: String,
    best: Option<(f64, String)>,
}

impl Nearest {
    pub fn new(typed: &str) -> Self {
        Self { typed: typed.into(), best: None }
    }

    pub fn among(typed: &str, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut nearest = Self::new(typed);
        for name in names {
            nearest.consider(name.as_ref());
        }
        nearest
    }

    pub fn consider(&mut self, name: &str) {
        let likeness = likeness(&self.typed, name);
        if self.best.as_ref().map_or(likeness >= MIN_LIKENESS, |(best, _)| likeness > *best) {
            self.best = Some((likeness, name.into()));
        }
    }

    pub fn name(&self) -> Option<&str> {
        Some(&self.best.as_ref()?.1)
    }

    /// A sentence to follow another that has no full stop, or nothing.
    pub fn suggestion(&self) -> String {
        self.name().map(|name| format!(". Did you mean {name:?}?")).unwrap_or_default()
    }
}

/// The few names that are most like a typed one, however little that is. The likest comes first.
pub(crate) fn closest<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    const LISTED_NAMES: usize = 5;
    let mut scored: Vec<_> = names.into_iter().map(|name| (likeness(typed, name), name)).collect();
    scored.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    scored.into_iter().take(LISTED_NAMES).map(|(_, name)| name).collect()
}

/// From 0 to 1.
fn likeness(typed: &str, name: &str) -> f64 {
    let (typed, name) = (typed.to_lowercase(), name.to_lowercase());
    let likeness = strsim::normalized_damerau_levenshtein(&typed, &name);
    // People leave out a function's path or parameters, and mistake a span's category.
    let is_part = name.contains(&typed) || typed.rsplit("::").next() == Some(&name);
    if is_part { likeness.max(MIN_LIKENESS) } else { likeness }
}
