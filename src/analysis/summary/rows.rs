//! The rows of the table of spans, and which of them a span counts in.

use std::{collections::BTreeMap, ops::Not};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::Statistic;

/// The rows that a span counts in: that of its name, and that of its category and name.
pub(super) type RowIndexes = [u32; 2];

/// A future's time is its whole life. Its polls would drown that out, so they have their own row.
pub(crate) const POLLS_SUFFIX: &str = " (polls)";
/// Names that are made up at run time may never recur.
pub(crate) const MAX_NAMES: usize = 1 << 16;
/// The most rows of names and of categories together, and the most text in them.
const MAX_ROWS: usize = 3 * MAX_NAMES;
const MAX_TEXT_BYTES: usize = 32 << 20;
const OTHER_NAMES: &str = "(other names)";
const OTHER_CATEGORIES: &str = "(other categories)";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Row {
    pub name: String,
    /// Set if all of the row's spans have one category.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub category: Option<String>,
    pub count: u64,
    /// How many of the spans had not ended when the trace did. Their times are lower bounds.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub unfinished: u64,
    pub total_ns: u64,
    pub self_ns: u64,
    pub p50_ns: u64,
    pub p95_ns: u64,
    pub p99_ns: u64,
    pub max_ns: u64,
    /// How long threads ran inside its spans, and how long they were blocked there, by their stack
    /// samples. These are set if any sample fell inside.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu_ns: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_ns: Option<u64>,
    /// Samples cannot be matched with all of its spans and their children, so the two times above
    /// are lower bounds.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub has_unmatched_spans: bool,
    /// The greatest value of each figure that is a lower bound, if it has one.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub at_most_ns: BTreeMap<Statistic, u64>,
    /// All of its spans ran in a browser's processes.
    #[serde(skip)]
    pub is_in_browser: bool,
    /// A row for each category, if the spans have several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub by_category: Vec<Row>,
}

impl Row {
    /// `span` is a name, or else `CATEGORY::NAME`.
    #[cfg(feature = "cli")]
    pub fn find<'a>(rows: &'a [Self], span: &str) -> Option<&'a Self> {
        let by_name = rows.iter().find(|row| row.name == span);
        by_name.or_else(|| {
            rows.iter().flat_map(Self::categories).find(|row| row.qualified_name() == span)
        })
    }

    /// The rows that each have one category: those it is made of, or else itself.
    #[cfg(feature = "cli")]
    pub fn categories(&self) -> &[Self] {
        if self.by_category.is_empty() { std::slice::from_ref(self) } else { &self.by_category }
    }

    /// `CATEGORY::NAME`, for a row of one category.
    #[cfg(feature = "cli")]
    pub fn qualified_name(&self) -> String {
        format!("{}::{}", self.category.as_deref().unwrap_or_default(), self.name)
    }

    /// Whether it holds spans that had no room for a row of their own.
    #[cfg(feature = "cli")]
    pub fn is_overflow(&self) -> bool {
        let is_other = |row: &Self| row.category.as_deref() == Some(OTHER_CATEGORIES);
        self.name == OTHER_NAMES || self.categories().iter().any(is_other)
    }
}

#[derive(Default)]
pub(super) struct RowTable {
    pub rows: Vec<Row>,
    /// By name: the index of its row, and of each of its categories'.
    by_name: HashMap<String, (u32, HashMap<String, u32>)>,
    text_bytes: usize,
}

impl RowTable {
    /// Counts a span, and gives the rows that it is in.
    #[inline]
    pub fn count(&mut self, category: &str, name: &str, is_unfinished: bool) -> RowIndexes {
        let known = self
            .by_name
            .get(name)
            .and_then(|(name_index, categories)| Some([*name_index, *categories.get(category)?]));
        let indexes = known.unwrap_or_else(|| self.add(category, name));
        for index in indexes {
            let row = &mut self.rows[index as usize];
            row.count += 1;
            row.unfinished += u64::from(is_unfinished);
        }
        indexes
    }

    fn add(&mut self, category: &str, name: &str) -> RowIndexes {
        let is_full = self.rows.len() >= MAX_ROWS || self.text_bytes >= MAX_TEXT_BYTES;
        let has_no_room =
            (is_full || self.by_name.len() >= MAX_NAMES) && !self.by_name.contains_key(name);
        let name = if has_no_room { OTHER_NAMES } else { name };
        let category = if is_full || has_no_room { OTHER_CATEGORIES } else { category };

        let mut push = |category: Option<&str>| {
            self.text_bytes += name.len() + category.map_or(0, str::len);
            self.rows.push(Row {
                name: name.into(),
                category: category.map(String::from),
                ..Row::default()
            });
            self.rows.len() as u32 - 1
        };
        let (name_index, categories) =
            self.by_name.entry(name.into()).or_insert_with(|| (push(None), HashMap::default()));
        [*name_index, *categories.entry(category.into()).or_insert_with(|| push(Some(category)))]
    }

    /// The rows of names, with the largest total first.
    pub fn into_rows(mut self) -> Vec<Row> {
        let mut take = |index: u32| std::mem::take(&mut self.rows[index as usize]);
        let mut rows = Vec::new();
        for (name_index, categories) in self.by_name.into_values() {
            let mut row = take(name_index);
            if categories.len() > 1 {
                row.by_category = categories.into_values().map(&mut take).collect();
                sort(&mut row.by_category);
            } else {
                row.category = categories.into_keys().next();
            }
            rows.push(row);
        }
        sort(&mut rows);
        rows
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

fn sort(rows: &mut [Row]) {
    rows.sort_by(|a, b| {
        (b.total_ns, &a.name, &a.category).cmp(&(a.total_ns, &b.name, &b.category))
    });
}
