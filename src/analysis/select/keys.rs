//! The value that each row has for a key: its own argument, or else its nearest ancestor's.

use std::{collections::BTreeSet, io};

use foldhash::HashMap;

use super::{SelectError, route};
use crate::{
    bounded::Column,
    model::{Value, suite},
    schema::json::plain_text,
    spelling::closest,
    table::{RowKind, Table, TableThread},
};

pub(crate) const FILE: &str = "file";
pub(crate) const PROCESS: &str = "process";
const THREAD: &str = "thread";
const ROUTE: &str = "route";
pub(crate) const TEST: &str = suite::TEST;
/// These are keys whether or not any span has such an argument.
const STANDING_KEYS: [&str; 5] = [ROUTE, TEST, PROCESS, THREAD, FILE];
const MAX_VALUES: usize = 1 << 18;
const MAX_KNOWN_KEYS: usize = 1 << 12;

/// A condition that selects nothing, and cannot have been meant to.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum KeyMistake {
    #[error("no span has the key {key:?}; the nearest keys are {}", nearest.join(", "))]
    Unknown { key: String, nearest: Vec<String> },
    #[error(
        "no span has {key}={glob}, but some have {key}={value}. A glob is for one key and its whole value, \
         minds case, and has only * and ?"
    )]
    NearlyMatches { key: String, glob: String, value: String },
}

/// Whether a row has its value from its thread, so that it needs no parent for that.
pub(crate) fn is_of_threads(key: &str) -> bool {
    [PROCESS, THREAD, FILE].contains(&key)
}

/// Gives each row the number that `number_of` gives for its value, which must not be 0. That is left
/// for the rows that have no value.
pub(super) fn number_values(
    table: &Table,
    key: &str,
    mut number_of: impl FnMut(&str) -> Result<u32, SelectError>,
) -> Result<Column<u32>, SelectError> {
    let mut numbers = Column::zeroed(table.rows().len())?;
    if is_of_threads(key) {
        let of_threads =
            table.threads.iter().map(|thread| number_of(&value_of(thread, key, table)));
        let of_threads = of_threads.collect::<Result<Vec<_>, _>>()?;
        for (number, row) in numbers.iter_mut().zip(table.rows()) {
            if key != THREAD || row.kind != RowKind::READING {
                *number = of_threads[row.thread as usize];
            }
        }
        return Ok(numbers);
    }
    let mut is_known = STANDING_KEYS.contains(&key);
    for index in table.parents_first() {
        let row = &table.rows()[index];
        let inherited = row.parent().map_or(0, |parent| numbers[parent]);
        let own = match key {
            ROUTE => route::own(table, row, inherited != 0).map(|route| number_of(&route)),
            _ => table.argument(row, key).map(|value| match value {
                Value::Str(text) => number_of(text),
                other => number_of(&plain_text(other)),
            }),
        };
        is_known |= own.is_some();
        numbers[index] = own.transpose()?.unwrap_or(inherited);
    }
    if is_known { Ok(numbers) } else { Err(unknown(table, key).into()) }
}

fn value_of(thread: &TableThread, key: &str, table: &Table) -> String {
    match key {
        FILE => table.inputs[thread.input].name.clone(),
        THREAD => thread.name_or_id(),
        _ => Some(thread.process_name())
            .filter(|name| !name.is_empty())
            .unwrap_or(thread.pid.to_string()),
    }
}

fn unknown(table: &Table, key: &str) -> KeyMistake {
    let mut known = BTreeSet::from(STANDING_KEYS);
    for (key, _) in table.rows().iter().flat_map(|row| table.arguments(row)) {
        if known.len() < MAX_KNOWN_KEYS {
            known.insert(key);
        }
    }
    KeyMistake::Unknown {
        key: key.into(),
        nearest: closest(key, known).into_iter().map(String::from).collect(),
    }
}

/// Each row's value for one key.
pub(crate) struct KeyValues {
    numbers: Column<u32>,
    values: Vec<String>,
}

impl KeyValues {
    pub fn of(table: &Table, key: &str) -> Result<Self, SelectError> {
        let mut values = Vec::new();
        let mut number_by_value = HashMap::<String, u32>::default();
        let numbers = number_values(table, key, |value| {
            if let Some(&number) = number_by_value.get(value) {
                return Ok(number);
            }
            if values.len() == MAX_VALUES {
                return Err(SelectError::TooManyValues(key.into()));
            }
            values.push(value.to_owned());
            number_by_value.insert(value.into(), values.len() as u32);
            Ok(values.len() as u32)
        })?;
        Ok(Self { numbers, values })
    }

    /// More routes than can be numbered say nothing about which spans are alike, so then no row has any.
    pub fn of_routes(table: &Table) -> io::Result<Self> {
        match Self::of(table, ROUTE) {
            Ok(routes) => Ok(routes),
            Err(SelectError::Io(error)) => Err(error),
            Err(_) => Ok(Self { numbers: Column::zeroed(table.rows().len())?, values: Vec::new() }),
        }
    }

    /// Rows with one value have one number.
    #[inline]
    pub fn number(&self, index: usize) -> u32 {
        self.numbers[index]
    }

    pub fn get(&self, index: usize) -> Option<&str> {
        Some(&self.values[(self.number(index) as usize).checked_sub(1)?])
    }
}
