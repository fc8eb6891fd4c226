//! Chooses a table's rows by their keys and their times, and splits them by their keys.

mod keys;
mod route;
mod selector;

use std::{collections::BTreeMap, io};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

pub(crate) use self::{
    keys::{FILE, KeyMistake, KeyValues, PROCESS, TEST, is_of_threads},
    route::without_ids,
    selector::{KeyCondition, Selector, SelectorError},
};
use crate::{
    bounded::Column,
    event::category_filter::glob_matches,
    secrets::Mask,
    table::{MAX_NAMES, Table},
};

#[derive(Debug, thiserror::Error)]
pub(crate) enum SelectError {
    #[error(transparent)]
    Mistake(#[from] KeyMistake),
    #[error("splitting by {0} gives too many rows; choose a key that has fewer values")]
    TooManyValues(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// The default one has every row.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Selection {
    pub conditions: Vec<KeyCondition>,
    /// These count from the start of a row's file. A row may begin at the first, but not at the second.
    pub from_ns: Option<u64>,
    pub to_ns: Option<u64>,
}

/// How each row stands to a selection. It is empty if the selection has every row.
pub(crate) struct Selected(Column<u8>);

impl Selected {
    const YES: u8 = 0;
    const LACKS_KEY: u8 = 1;
    const NO: u8 = 2;

    #[inline]
    pub fn has(&self, index: usize) -> bool {
        self.0.get(index).is_none_or(|&standing| standing == Self::YES)
    }

    /// Whether the row is left out only because it has no value for some key.
    #[inline]
    pub fn lacks_key(&self, index: usize) -> bool {
        self.0.get(index) == Some(&Self::LACKS_KEY)
    }
}

impl Selection {
    pub fn and(&self, conditions: &[KeyCondition]) -> Self {
        Self { conditions: [&self.conditions, conditions].concat(), ..*self }
    }

    pub fn apply(&self, table: &Table) -> Result<Selected, SelectError> {
        const MATCHES: u32 = 1;
        const DIFFERS: u32 = 2;
        if *self == Self::default() {
            return Ok(Selected(Column::default()));
        }
        let mut standings = Column::zeroed(table.rows().len())?;
        for condition in &self.conditions {
            let (mut has_match, mut mistake) = (false, None);
            let outcomes = keys::number_values(table, &condition.key, |value| {
                let is_match = glob_matches(&condition.glob, value);
                has_match |= is_match;
                if !has_match && mistake.is_none() {
                    mistake = nearly_matches(condition, value);
                }
                Ok(if is_match { MATCHES } else { DIFFERS })
            })?;
            if !has_match && let Some(mistake) = mistake {
                return Err(mistake.into());
            }
            for (standing, outcome) in standings.iter_mut().zip(outcomes.iter()) {
                match *outcome {
                    MATCHES => {}
                    DIFFERS => *standing = Selected::NO,
                    _ => *standing = Selected::LACKS_KEY.max(*standing),
                }
            }
        }
        if self.from_ns.is_some() || self.to_ns.is_some() {
            let time_ns = self.from_ns.unwrap_or(0)..self.to_ns.unwrap_or(u64::MAX);
            for (standing, row) in standings.iter_mut().zip(table.rows()) {
                if !time_ns.contains(&table.since_start_ns(row)) {
                    *standing = Selected::NO;
                }
            }
        }
        Ok(Selected(standings))
    }
}

/// Notices `ERROR` for `error`, `500|503` for `500`, a test's name without its file, and two conditions that
/// were typed as one. A budget on a count would pass on those.
fn nearly_matches(KeyCondition { key, glob }: &KeyCondition, value: &str) -> Option<KeyMistake> {
    let lowercase = value.to_lowercase();
    let mut pieces = glob
        .split(['|', ';', ',', '&'])
        .map(|piece| piece.trim_matches([' ', '\'', '(', ')', '{', '}']));
    let is_end_of_title = key == TEST
        && ["::", " › "]
            .iter()
            .any(|separator| glob_matches(&format!("*{separator}{glob}"), value));
    let is_near = is_end_of_title
        || glob.to_lowercase() == lowercase
        || pieces.any(|piece| glob_matches(&piece.to_lowercase(), &lowercase));
    is_near.then(|| KeyMistake::NearlyMatches {
        key: key.clone(),
        glob: glob.clone(),
        // It goes into an error, which no report masks.
        value: Mask::new(false).value(key, value).into(),
    })
}

/// A value for each key that rows are split by. It is `None` for the rows that have none.
pub(crate) type By = BTreeMap<String, Option<String>>;

/// The rows of a table, split by the values of some keys. Without keys there is one part.
pub(crate) struct Split {
    /// It is empty if there are no keys.
    part_of_row: Column<u32>,
    pub parts: Vec<By>,
}

impl Split {
    /// Gives an index into the parts.
    #[inline]
    pub fn part_of(&self, index: usize) -> u32 {
        self.part_of_row.get(index).copied().unwrap_or(0)
    }

    pub fn by(table: &Table, keys: &[String]) -> Result<Self, SelectError> {
        let mut part_of_row =
            Column::<u32>::zeroed(if keys.is_empty() { 0 } else { table.rows().len() })?;
        let mut parts = vec![By::new()];
        for key in keys {
            let values = KeyValues::of(table, key)?;
            let mut finer_parts = Vec::new();
            let mut indexes = HashMap::default();
            for (index, part) in part_of_row.iter_mut().enumerate() {
                *part = *indexes.entry((*part, values.number(index))).or_insert_with(|| {
                    let mut by = parts[*part as usize].clone();
                    by.insert(key.clone(), values.get(index).map(String::from));
                    finer_parts.push(by);
                    finer_parts.len() as u32 - 1
                });
                if finer_parts.len() > MAX_NAMES {
                    return Err(SelectError::TooManyValues(keys.join(" and ")));
                }
            }
            parts = finer_parts;
        }
        Ok(Self { part_of_row, parts })
    }
}

/// A name with the values that its row is for, as a selector would have them.
pub(crate) fn label(name: &str, by: &By) -> String {
    let pair = |(key, value): (&String, &Option<String>)| {
        format!("{key}={}", value.as_deref().unwrap_or(NO_VALUE))
    };
    let is_in_name = |pair: &String| name.ends_with(&format!("{{{pair}}}"));
    let pairs: Vec<_> = by.iter().map(pair).filter(|pair| !is_in_name(pair)).collect();
    if pairs.is_empty() { name.into() } else { format!("{name}{{{}}}", pairs.join(",")) }
}

/// How the lack of a value is shown.
pub(crate) const NO_VALUE: &str = "(none)";
