//! Which categories a session wants.
//!
//! Entries are tried from the most specific to the least: exact names, then globs, then `*`.
//! At each step the first of these to match decides: the included categories, the excluded
//! categories, the excluded tags, the included tags. This is Perfetto's order, and so Chromium's.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::catalog::Catalog;

/// The category of the server's own events, which no filter excludes.
pub(crate) const METADATA: &str = "__metadata";
/// The category of the spans that say whether a thread was running.
pub(crate) const THREAD_STATE: &str = "thread_state";
/// Every stock client asks for this category, so it stands for "whatever you have".
pub(crate) const DEVTOOLS_TIMELINE: &str = "devtools.timeline";
/// No event has this category. Excluding it leaves out the polls of every future.
pub(crate) const POLLS: &str = "polls";
const DISABLED_BY_DEFAULT: &str = "disabled-by-default-";
const SLOW: &str = "slow";
const COSTLY_TAGS: [&str; 2] = [SLOW, "debug"];

/// It allows what any of its rule sets allows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct CategoryFilter(Vec<Rules>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Rules {
    categories: Lists,
    tags: Lists,
    /// The answer when no entry matches.
    otherwise: bool,
    keeps_metadata: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lists {
    pub included: Vec<String>,
    pub excluded: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Precision {
    Exact,
    Glob,
    Star,
}

impl Precision {
    fn of(entry: &str) -> Self {
        match entry {
            "*" => Self::Star,
            _ if entry.contains(['*', '?']) => Self::Glob,
            _ => Self::Exact,
        }
    }
}

impl CategoryFilter {
    /// From a list such as `"db, http.*, -http.body"`.
    pub fn parse(list: &str) -> Self {
        let entries = list.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        Self::new(Lists { included: entries.map(String::from).collect(), excluded: Vec::new() })
    }

    /// From CDP's two lists, in either of which a leading `-` excludes. Once an ordinary category
    /// is included, those that are not mentioned are off.
    pub fn new(Lists { included, excluded }: Lists) -> Self {
        let (minus, included): (Vec<_>, Vec<_>) =
            included.into_iter().partition(|entry| entry.starts_with('-'));
        let excluded = minus
            .iter()
            .chain(&excluded)
            .map(|entry| entry.strip_prefix('-').unwrap_or(entry).into());
        let otherwise = included.iter().all(|entry| entry.starts_with(DISABLED_BY_DEFAULT));
        let categories = Lists { excluded: excluded.collect(), included };
        Self(vec![Rules {
            otherwise,
            keeps_metadata: true,
            ..Rules::new(categories, Lists::default())
        }])
    }

    /// From Perfetto's lists, under which a category that is not mentioned is on.
    pub fn with_tags(categories: Lists, tags: Lists) -> Self {
        Self(vec![Rules::new(categories, tags)])
    }

    pub fn union(filters: impl IntoIterator<Item = Self>) -> Self {
        Self(filters.into_iter().flat_map(|filter| filter.0).collect())
    }

    pub fn excluded(&self) -> impl Iterator<Item = &String> {
        self.0.iter().flat_map(|rules| &rules.categories.excluded)
    }

    pub fn included(&self) -> impl Iterator<Item = &String> {
        self.0.iter().flat_map(|rules| &rules.categories.included)
    }

    /// Whether `category` is included by name.
    pub fn names(&self, category: &str) -> bool {
        self.included().any(|entry| entry == category)
    }

    pub fn omits_polls(&self) -> bool {
        let omits = |rules: &Rules| rules.categories.excluded.iter().any(|entry| entry == POLLS);
        !self.0.is_empty() && self.0.iter().all(omits)
    }

    /// Lists for a program with simpler rules, under which it leaves out nothing that is wanted.
    /// `*` stands for the categories that are on by default.
    pub fn to_lists(&self) -> Lists {
        let has_star = |list: &[String]| list.iter().any(|entry| entry == "*");
        let takes_rest = |it: &Rules| it.otherwise && !has_star(&it.categories.excluded);
        let takes_rest =
            self.0.iter().any(|filter| takes_rest(filter) || !filter.tags.included.is_empty());
        let mut included: BTreeSet<_> = self.included().cloned().collect();
        included.extend(takes_rest.then(|| "*".into()));
        let excluded = self.0.first().into_iter().flat_map(|rules| &rules.categories.excluded);
        let excluded = excluded.filter(|&entry| {
            entry != "*"
                && !included.iter().any(|pattern| pattern != "*" && glob_matches(entry, pattern))
                && self.0.iter().all(|rules| rules.categories.excluded.contains(entry))
        });
        Lists { excluded: excluded.cloned().collect(), included: included.into_iter().collect() }
    }

    /// The included globs that aim at categories which no glob switches on.
    pub fn futile_globs(&self) -> impl Iterator<Item = &String> {
        let globs = self.included().filter(|entry| Precision::of(entry) == Precision::Glob);
        globs.filter(|glob| glob.starts_with(DISABLED_BY_DEFAULT))
    }

    /// Whether events of this category are recorded. A group, `"a,b"`, is if any member is.
    pub fn allows(&self, group: &str, catalog: &Catalog) -> bool {
        members(group).any(|category| {
            let tags: Vec<_> = tags(category, catalog).collect();
            self.0.iter().any(|rules| rules.allow(category, &tags))
        })
    }
}

impl Rules {
    fn new(mut categories: Lists, mut tags: Lists) -> Self {
        if categories.included.iter().any(|entry| entry == DEVTOOLS_TIMELINE) {
            categories.included.push("*".into());
        }
        if tags.excluded.is_empty() {
            let costly = COSTLY_TAGS.map(String::from).into_iter();
            tags.excluded = costly.filter(|tag| !tags.included.contains(tag)).collect();
        }
        Self { categories, tags, otherwise: true, keeps_metadata: false }
    }

    fn allow(&self, category: &str, tags: &[&str]) -> bool {
        let verdict = |precision| {
            let any = |list: &[String], names: &[&str]| {
                let mut entries = list.iter().filter(|entry| Precision::of(entry) == precision);
                entries.any(|entry| names.iter().any(|name| glob_matches(entry, name)))
            };
            // Excluding the tag `*` is how Perfetto's manual says "only the included tags".
            let tags_or_none = if tags.is_empty() { &[""] } else { tags };
            let steps = [
                (any(&self.categories.included, &[category]), true),
                (any(&self.categories.excluded, &[category]), false),
                (any(&self.tags.excluded, tags_or_none), false),
                (any(&self.tags.included, tags), true),
            ];
            steps.into_iter().find_map(|(matches, verdict)| matches.then_some(verdict))
        };
        let precisions = [Precision::Exact, Precision::Glob, Precision::Star];
        self.keeps_metadata && category == METADATA
            || precisions.into_iter().find_map(verdict).unwrap_or(self.otherwise)
    }
}

/// A category's declared tags, and `slow` if it is disabled by default.
pub(crate) fn tags<'a>(
    category: &str,
    catalog: &'a Catalog,
) -> impl Iterator<Item = &'a str> + use<'a> {
    let declared =
        catalog.categories.get(category).map_or(&[][..], |declaration| &declaration.tags);
    let is_slow =
        category.starts_with(DISABLED_BY_DEFAULT) && !declared.iter().any(|tag| tag == SLOW);
    declared.iter().map(String::as_str).chain(is_slow.then_some(SLOW))
}

/// The categories in a group such as `"db,net"`.
pub(crate) fn members(group: &str) -> impl Iterator<Item = &str> {
    group.split(',').map(str::trim)
}

/// Backtracks only to the latest `*`, so no pattern takes more than quadratic time.
pub(crate) fn glob_matches(pattern: &str, text: &str) -> bool {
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
    use crate::event::catalog::Category;

    const UNDECLARED: &Catalog = &Catalog::new();
    const SLOW: &str = "disabled-by-default-slow";
    const DEFAULT_SET: &str = "a b p p.x p.xyz p.é";

    fn recorded(filter: &CategoryFilter) -> String {
        assert!(filter.allows(METADATA, UNDECLARED));
        let known = DEFAULT_SET.split(' ').chain([SLOW]);
        let on: Vec<_> = known.filter(|category| filter.allows(category, UNDECLARED)).collect();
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
            let filter = CategoryFilter::new(lists(included, excluded));
            assert_eq!(recorded(&filter), expected, "for {included:?} and {excluded:?}");
        }
    }

    #[test]
    fn a_group_is_on_if_any_member_is() {
        assert!(CategoryFilter::parse("b,-a").allows("a,b", UNDECLARED));
        assert!(!CategoryFilter::parse("-a,-b").allows("a,b", UNDECLARED));
    }

    fn lists(included: &[&str], excluded: &[&str]) -> Lists {
        let owned = |list: &[&str]| list.iter().map(|&entry| entry.into()).collect();
        Lists { included: owned(included), excluded: owned(excluded) }
    }

    #[test]
    fn tags_choose_categories() {
        let mut catalog = Catalog::new();
        for (name, tag) in [("db", "storage"), ("rows", "slow"), ("wire", "debug")] {
            let category = Category { tags: vec![tag.into()], ..Category::default() };
            catalog.categories.insert(name.into(), category);
        }
        let none = || lists(&[], &[]);
        let cases = [
            (CategoryFilter::parse("*,r*,wire"), "plain db wire"),
            (CategoryFilter::with_tags(lists(&["db"], &[]), none()), "plain db"),
            (CategoryFilter::with_tags(lists(&["rows"], &["*"]), none()), "rows"),
            (CategoryFilter::with_tags(none(), lists(&["slow"], &[])), "plain db rows"),
            (CategoryFilter::with_tags(none(), lists(&[], &["st*"])), "plain rows wire"),
            (CategoryFilter::with_tags(none(), lists(&["storage"], &["*"])), "db"),
            (CategoryFilter::with_tags(lists(&[], &["*"]), lists(&["storage"], &[])), "db"),
            (CategoryFilter::with_tags(lists(&[], &["db"]), lists(&["storage"], &[])), "plain"),
            (CategoryFilter::union(["db", "rows"].map(CategoryFilter::parse)), "db rows"),
        ];
        for (filter, expected) in cases {
            let on = ["plain", "db", "rows", "wire"]
                .into_iter()
                .filter(|category| filter.allows(category, &catalog));
            assert_eq!(on.collect::<Vec<_>>().join(" "), expected, "for {filter:?}");
        }
    }
}
