//! A span's arguments, and the ancestors that say what it was part of.

use serde::{Serialize, Serializer};
use serde_json::{Value as Json, json};

use crate::{model::Value, schema::json::plain_text, table::Table};

/// Of a deeper span's ancestors, only so many of the outermost are named.
pub(super) const MAX_ANCESTORS: usize = 64;

/// A span's arguments, in the order in which they were recorded.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct BriefArgs(pub Vec<(String, Json)>);

impl BriefArgs {
    pub(super) fn of(table: &Table, index: usize) -> Self {
        let arguments = table.arguments(&table.rows()[index]);
        Self(arguments.map(|(key, value)| (key.into(), to_json(value))).collect())
    }
}

fn to_json(value: Value) -> Json {
    match value {
        Value::Bool(flag) => json!(flag),
        Value::Signed(number) => json!(number),
        Value::Unsigned(number) => json!(number),
        Value::Float(number) if number.is_finite() => json!(number),
        Value::Float(_) => json!(plain_text(value)),
        Value::Str(text) => json!(text),
        Value::Json(text) => serde_json::from_str(text).unwrap_or_else(|_| json!(text)),
    }
}

impl Serialize for BriefArgs {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

/// A span that is named only to say where something happened.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SpanBrief {
    pub name: String,
    pub args: BriefArgs,
    /// How many of its ancestors are in the same list.
    pub depth: usize,
}

impl SpanBrief {
    pub(super) fn of(table: &Table, index: usize, depth: usize) -> Self {
        Self {
            name: table.name(&table.rows()[index]).into(),
            args: BriefArgs::of(table, index),
            depth,
        }
    }

    /// From the outermost in.
    pub(super) fn of_ancestors(table: &Table, index: usize) -> Vec<Self> {
        let ancestors = outermost_first(table, index).into_iter().enumerate();
        ancestors.map(|(depth, outer)| Self::of(table, outer, depth)).collect()
    }
}

/// A row's ancestors. Its parent is always among them.
pub(super) fn outermost_first(table: &Table, index: usize) -> Vec<usize> {
    let mut ancestors: Vec<_> = table.ancestors(index).collect();
    if ancestors.len() > MAX_ANCESTORS {
        ancestors.drain(1..ancestors.len() - MAX_ANCESTORS);
    }
    ancestors.reverse();
    ancestors
}
