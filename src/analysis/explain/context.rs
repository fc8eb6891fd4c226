//! A span together with its ancestors, which say what it was part of.

use std::{iter, rc::Rc};

use serde::{Serialize, Serializer};
use serde_json::{Value as Json, json};

use crate::{
    analysis::tree::TreeSpan,
    model::{Fields, Value},
};

/// A deeper span knows only so many of its outermost ancestors. That also bounds the recursion
/// when a chain is dropped.
const MAX_ANCESTORS: usize = 64;

/// A span's arguments, in the order in which they were recorded.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Args(pub Vec<(String, Json)>);

impl Args {
    pub(super) fn of(span: &TreeSpan) -> Self {
        let fields = Fields::decode(span.fields.encoded());
        Self(fields.map(|(key, value)| (key.into(), to_json(value))).collect())
    }
}

fn to_json(value: Value) -> Json {
    match value {
        Value::Bool(flag) => json!(flag),
        Value::Signed(number) => json!(number),
        Value::Unsigned(number) => json!(number),
        Value::Float(number) if number.is_finite() => json!(number),
        // JSON has no such numbers, and these are their names in our JSON traces.
        Value::Float(number) => json!(number.to_string().replace("inf", "Infinity")),
        Value::Str(text) => json!(text),
        Value::Json(text) => serde_json::from_str(text).unwrap_or_else(|_| json!(text)),
    }
}

impl Serialize for Args {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

/// A span that is named only to say where something happened.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SpanBrief {
    pub name: String,
    pub args: Args,
    /// How many of its ancestors are in the same list.
    pub depth: usize,
}

pub(super) struct Context {
    pub span: TreeSpan,
    parent: Option<Rc<Context>>,
    ancestor_count: usize,
}

impl Context {
    pub fn new(span: TreeSpan, parent: Option<&Rc<Self>>) -> Rc<Self> {
        let parent = match parent {
            Some(parent) if parent.ancestor_count == MAX_ANCESTORS => parent.parent.clone(),
            parent => parent.cloned(),
        };
        let ancestor_count = parent.as_ref().map_or(0, |parent| parent.ancestor_count + 1);
        Rc::new(Self { span, parent, ancestor_count })
    }

    /// Its ancestors and then itself, from the outermost in.
    pub fn lineage(&self) -> Vec<&Self> {
        let mut lineage: Vec<_> =
            iter::successors(Some(self), |inner| inner.parent.as_deref()).collect();
        lineage.reverse();
        lineage
    }

    pub fn brief(&self, depth: usize) -> SpanBrief {
        SpanBrief { name: self.span.name().into(), args: Args::of(&self.span), depth }
    }
}
