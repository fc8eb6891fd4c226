//! Which categories a session wants.
//!
//! For each category the first rule that matches decides:
//!
//! 1. named in the included list: on; named in the excluded list: off;
//! 2. `disabled-by-default-…`: off;
//! 3. matched by an included glob: on; by an excluded one: off;
//! 4. `*` or `devtools.timeline` included: on; `*` excluded: off;
//! 5. off if any ordinary category is included, and on otherwise.

/// The category of the server's own events, which no filter excludes.
pub(crate) const METADATA: &str = "__metadata";
/// Every stock client asks for this category, so it stands for "whatever you have".
pub(crate) const DEVTOOLS_TIMELINE: &str = "devtools.timeline";
const DISABLED_BY_DEFAULT: &str = "disabled-by-default-";

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct CategoryFilter {
    included: Vec<String>,
    excluded: Vec<String>,
}

impl CategoryFilter {
    /// From a list such as `"db, http.*, -http.body"`.
    pub fn parse(list: &str) -> Self {
        Self::new(list.split(',').map(str::trim).filter(|entry| !entry.is_empty()), [])
    }

    /// From two lists of single entries. A leading `-` excludes in either.
    pub fn new<'a>(
        included: impl IntoIterator<Item = &'a str>,
        excluded: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let mut filter = Self::default();
        for entry in included {
            match entry.strip_prefix('-') {
                Some(entry) => filter.excluded.push(entry.into()),
                None => filter.included.push(entry.into()),
            }
        }
        let excluded = excluded.into_iter().map(|entry| entry.strip_prefix('-').unwrap_or(entry));
        filter.excluded.extend(excluded.map(String::from));
        filter
    }

    /// Whether `category` is included by name.
    pub fn names(&self, category: &str) -> bool {
        self.included.iter().any(|entry| entry == category)
    }

    /// The included globs that aim at categories which only their exact name switches on.
    pub fn futile_globs(&self) -> impl Iterator<Item = &String> {
        self.included.iter().filter(|it| it.starts_with(DISABLED_BY_DEFAULT) && is_glob(it))
    }

    /// Whether events of this category are recorded. A group, `"a,b"`, is if any member is.
    pub fn allows(&self, group: &str) -> bool {
        members(group).any(|category| self.allows_one(category))
    }

    fn allows_one(&self, category: &str) -> bool {
        let verdict = |matches: &dyn Fn(&str) -> bool| {
            let any = |list: &[String]| list.iter().any(|entry| matches(entry));
            any(&self.included).then_some(true).or_else(|| any(&self.excluded).then_some(false))
        };
        (category == METADATA)
            .then_some(true)
            .or_else(|| verdict(&|entry| entry == category))
            .or_else(|| category.starts_with(DISABLED_BY_DEFAULT).then_some(false))
            .or_else(|| verdict(&|entry| entry != "*" && glob_matches(entry, category)))
            .or_else(|| self.names(DEVTOOLS_TIMELINE).then_some(true))
            .or_else(|| verdict(&|entry| entry == "*"))
            .unwrap_or_else(|| self.included.iter().all(|it| it.starts_with(DISABLED_BY_DEFAULT)))
    }
}

/// The categories in a group such as `"db,net"`.
pub(crate) fn members(group: &str) -> impl Iterator<Item = &str> {
    group.split(',').map(str::trim)
}

fn is_glob(entry: &str) -> bool {
    entry.contains(['*', '?'])
}

/// Backtracks only to the latest `*`, so no pattern takes more than quadratic time.
fn glob_matches(pattern: &str, text: &str) -> bool {
    let (mut pattern, mut text) = (pattern.chars(), text.chars());
    let mut after_star = None;
    loop {
        match pattern.next() {
            Some('*') => after_star = Some((pattern.clone(), text.clone())),
            wanted => match (wanted, text.next()) {
                (None, None) => return true,
                (Some(wanted), Some(found)) if wanted == '?' || wanted == found => {}
                _ => {
                    let Some((rest, skipped)) = &mut after_star else { return false };
                    if skipped.next().is_none() {
                        return false;
                    }
                    (pattern, text) = (rest.clone(), skipped.clone());
                }
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SLOW: &str = "disabled-by-default-slow";
    const DEFAULT_SET: &str = "a b p p.x p.xyz p.é";

    fn recorded(filter: &CategoryFilter) -> String {
        assert!(filter.allows(METADATA));
        let known = DEFAULT_SET.split(' ').chain([SLOW]);
        let on: Vec<_> = known.filter(|category| filter.allows(category)).collect();
        on.join(" ").replace(SLOW, "SLOW")
    }

    #[test]
    fn comma_lists() {
        for (list, expected) in [
            ("", DEFAULT_SET),
            (",", DEFAULT_SET),
            ("*", DEFAULT_SET),
            ("*,-*", DEFAULT_SET),
            ("- a", DEFAULT_SET),
            ("-*", ""),
            ("-*,-__metadata", ""),
            ("typo", ""),
            ("A", ""),
            ("a b", ""),
            ("a", "a"),
            ("-*,a", "a"),
            ("a,-a", "a"),
            (" a , b ", "a b"),
            ("-a", "b p p.x p.xyz p.é"),
            ("p.*", "p.x p.xyz p.é"),
            ("-p.*", "a b p"),
            ("p.*,-p.x", "p.xyz p.é"),
            ("p.*,-p.x*", "p.x p.xyz p.é"),
            ("p.?", "p.x p.é"),
            ("*.x*z", "p.xyz"),
            ("*y", ""),
            ("SLOW", "a b p p.x p.xyz p.é SLOW"),
            ("-*,SLOW", "SLOW"),
            ("a,SLOW", "a SLOW"),
            ("-*,disabled-by-default-*", ""),
            ("-*,devtools.timeline", DEFAULT_SET),
            ("devtools.timeline,-a,-p*", "b"),
        ] {
            let filter = CategoryFilter::parse(&list.replace("SLOW", SLOW));
            assert_eq!(recorded(&filter), expected, "for {list:?}");
        }
    }

    #[test]
    fn arrays_are_literal_but_for_a_leading_minus() {
        let cases: [(&[&str], &[&str], &str); 7] = [
            (&[], &[], DEFAULT_SET),
            (&[""], &[], ""),
            (&["a,b", " a"], &[], ""),
            (&["a"], &["*"], "a"),
            (&["-p*"], &["-a"], "b"),
            (&["-*", "devtools.timeline"], &[], DEFAULT_SET),
            (&["devtools.timeline"], &["*", "p*"], "a b"),
        ];
        for (included, excluded, expected) in cases {
            let filter = CategoryFilter::new(included.iter().copied(), excluded.iter().copied());
            assert_eq!(recorded(&filter), expected, "for {included:?} and {excluded:?}");
        }
    }

    #[test]
    fn a_group_is_on_if_any_member_is() {
        assert!(CategoryFilter::parse("b,-a").allows("a,b"));
        assert!(!CategoryFilter::parse("-a,-b").allows("a,b"));
    }
}
