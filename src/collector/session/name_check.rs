//! Notices for what a session's owner may have expected in vain: a category or a trigger whose name no
//! producer has, and a span that is below its layer's level.

use std::collections::BTreeSet;

use crate::{
    collector::{Condition, SessionConfig, producer::Producer},
    event::category_filter::{self, CategoryFilter, METADATA},
    model::{Sample, is_name_of},
    spelling::Nearest,
};

/// The server itself gives these a meaning.
const BUILT_IN_CATEGORIES: [&str; 4] =
    ["*", category_filter::POLLS, category_filter::DEVTOOLS_TIMELINE, Sample::CATEGORY];
/// Producers can cause these, and are not trusted to stop.
const MAX_LEFT_OUT: usize = 10;

#[derive(Clone, Default)]
pub(super) struct NameCheck {
    /// The names that no producer has had so far.
    unknown: Vec<Unknown>,
    /// By target and name.
    left_out_spans: BTreeSet<[String; 2]>,
}

#[derive(Clone)]
struct Unknown {
    kind: NameKind,
    name: String,
    nearest: Nearest,
    /// It may well be absent, so it is worth a word only if it is near another name.
    is_optional: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum NameKind {
    Category,
    Span,
    Alert,
}

impl NameCheck {
    pub fn new(config: &SessionConfig) -> Self {
        let mut check = Self::default();
        if !config.checks_names {
            return check;
        }
        let mut ask = |kind, name: &str, is_optional| {
            let nearest = Nearest::new(name);
            check.unknown.push(Unknown { kind, name: name.into(), nearest, is_optional });
        };
        for name in config.filter.included() {
            ask(NameKind::Category, name, false);
        }
        for name in config.filter.excluded() {
            ask(NameKind::Category, name, true);
        }
        for condition in &config.conditions {
            match condition {
                Condition::Alert(name) => ask(NameKind::Alert, name, true),
                Condition::SlowSpan { name, .. } | Condition::OpenSpan { name, .. } => {
                    ask(NameKind::Span, name, false);
                }
                _ => {}
            }
        }
        for name in BUILT_IN_CATEGORIES {
            check.see(NameKind::Category, name, |typed| typed == name);
        }
        // An alert with such a name is likely to be one of these without its `@`.
        for condition in Condition::BUILT_IN {
            check.see_alert(&condition.to_string());
        }
        // An alert may have any name, but one with a limit in it is likely to be a trigger on a span.
        for unknown in &mut check.unknown {
            if unknown.kind == NameKind::Alert && unknown.name.contains('>') {
                unknown.nearest.consider(&format!("@span:{}", unknown.name));
            }
        }
        check
    }

    pub fn see_producer(&mut self, producer: &Producer, filter: &CategoryFilter) {
        for [target, name] in producer.sites.iter().filter_map(|site| site.left_out_span()) {
            if self.left_out_spans.len() < MAX_LEFT_OUT && filter.allows(target, &producer.catalog)
            {
                self.left_out_spans.insert([target.clone(), name.clone()]);
            }
        }
        if self.unknown.is_empty() {
            return;
        }
        let sites = || producer.sites.iter().filter(|site| site.category != METADATA);
        let groups = sites().map(|site| &site.category).chain(producer.catalog.categories.keys());
        for name in
            groups.flat_map(|group| category_filter::members(group)).collect::<BTreeSet<_>>()
        {
            self.see(NameKind::Category, name, |typed| category_filter::glob_matches(typed, name));
        }
        for site in sites() {
            self.see(NameKind::Span, &site.name, |typed| {
                is_name_of(typed, &site.category, &site.name)
            });
        }
    }

    pub fn see_alert(&mut self, name: &str) {
        self.see(NameKind::Alert, name, |typed| typed == name);
    }

    /// For a span whose name is made at run time.
    pub fn see_span(&mut self, category: &str, name: &str) {
        self.see(NameKind::Span, name, |typed| is_name_of(typed, category, name));
    }

    fn see(&mut self, kind: NameKind, name: &str, is_meant_by: impl Fn(&str) -> bool) {
        self.unknown.retain(|unknown| unknown.kind != kind || !is_meant_by(&unknown.name));
        for unknown in self.unknown.iter_mut().filter(|unknown| unknown.kind == kind) {
            unknown.nearest.consider(name);
        }
    }

    /// Those that are worth giving before the programs have had time to show all their names.
    pub fn near_misses(&self) -> Vec<String> {
        let near = self.unknown.iter().filter(|unknown| unknown.nearest.name().is_some());
        near.map(Unknown::notice).collect()
    }

    pub fn final_notices(&self) -> Vec<String> {
        let unknown =
            self.unknown.iter().filter(|it| !it.is_optional || it.nearest.name().is_some());
        let left_out = self.left_out_spans.iter().map(|[target, name]| {
            format!(
                "The DEBUG span {name:?} of {target} was left out. To record it, raise it to INFO, \
                 or use cdp_trace::layer_with_level(Level::DEBUG)"
            )
        });
        unknown.map(Unknown::notice).chain(left_out).collect()
    }
}

impl Unknown {
    fn notice(&self) -> String {
        let what = match self.kind {
            NameKind::Category => "the category",
            NameKind::Span => "the trigger's span",
            NameKind::Alert => "the trigger's alert",
        };
        format!("No program has had {what} {:?}{}", self.name, self.nearest.suggestion())
    }
}
