//! `NAME` and `NAME{KEY=GLOB,KEY=GLOB}`, as users type them.
//!
//! Names and values have braces and commas of their own, as in `GET /cart/{id}` and `adds 1, then 2`.
//! So the conditions are in the braces that close the text, and only if those begin with `KEY=`. A
//! comma ends a condition only if another `KEY=` follows it.

use std::{collections::BTreeSet, fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{model::is_name_of, table::Table};

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum SelectorError {
    #[error("the span's name is missing")]
    NoName,
    #[error("{0:?} is not KEY=GLOB, such as route=/cart/*")]
    NoCondition(String),
    #[error(
        "its conditions must be in one pair of braces at its end, as in request{{route=/cart}}"
    )]
    Braces,
    #[error("a span has only one value for {0}; give each value a selector of its own")]
    TwoValues(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct KeyCondition {
    pub key: String,
    pub glob: String,
}

impl FromStr for KeyCondition {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        let parts = text.split_once('=').filter(|(key, _)| !key.trim().is_empty());
        let (key, glob) = parts.ok_or_else(|| SelectorError::NoCondition(text.into()))?;
        // `!=` and the like would be taken for the end of a key.
        if key.ends_with(['!', '<', '>']) || glob.starts_with(['=', '~']) {
            return Err(SelectorError::NoCondition(text.into()));
        }
        let glob = glob.trim();
        let unquoted = glob.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        Ok(Self { key: key.trim().into(), glob: unquoted.unwrap_or(glob).into() })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Selector {
    /// All of it, as it was typed.
    pub text: String,
    /// A span's name, `CATEGORY::NAME`, a counter's name or a function's.
    pub name: String,
    pub conditions: Vec<KeyCondition>,
}

impl Selector {
    /// The selector as it is meant for this table, in which its whole text may be a name.
    pub fn within(&self, table: &Table) -> Self {
        let is_name =
            table.sites.iter().any(|site| is_name_of(&self.text, &site.category, &site.name))
                || table.frames().iter().any(|frame| frame.function == self.text);
        if is_name { Self::of_name(&self.text) } else { self.clone() }
    }

    fn of_name(name: &str) -> Self {
        Self { text: name.into(), name: name.into(), conditions: Vec::new() }
    }
}

impl FromStr for Selector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        if text.is_empty() {
            return Err(SelectorError::NoName);
        }
        let mut openings = text.match_indices('{').map(|(at, _)| at);
        let Some(opening) = openings.find(|&at| begins_condition(&text[at + 1..])) else {
            return Ok(Self::of_name(text));
        };
        let list = text[opening + 1..].strip_suffix('}').ok_or(SelectorError::Braces)?;
        let name = text[..opening].trim_end();
        if name.is_empty() {
            return Err(SelectorError::NoName);
        }
        let mut conditions = Vec::new();
        let mut start = 0;
        for (comma, _) in
            list.match_indices(',').filter(|(at, _)| begins_condition(&list[at + 1..]))
        {
            conditions.push(list[start..comma].parse()?);
            start = comma + 1;
        }
        conditions.push(list[start..].parse()?);
        let mut literal_keys = BTreeSet::new();
        let mut literals =
            conditions.iter().filter(|it: &&KeyCondition| !it.glob.contains(['*', '?']));
        if let Some(again) = literals.find(|it| !literal_keys.insert(&it.key)) {
            return Err(SelectorError::TwoValues(again.key.clone()));
        }
        Ok(Self { text: text.into(), name: name.into(), conditions })
    }
}

fn begins_condition(text: &str) -> bool {
    text.find(['=', '{', '}', ',', '/']).is_some_and(|end| {
        text[end..].starts_with('=') && !text[..end].trim().contains(char::is_whitespace)
    })
}

impl TryFrom<String> for Selector {
    type Error = SelectorError;

    fn try_from(text: String) -> Result<Self, SelectorError> {
        text.parse()
    }
}

impl From<Selector> for String {
    fn from(selector: Selector) -> Self {
        selector.text
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn braces_and_commas_belong_to_names_and_values_where_they_can() {
        for (text, expected) in [
            ("GET /cart/{id}", "GET /cart/{id}"),
            ("shop::pay::{{closure}}", "shop::pay::{{closure}}"),
            ("request{route=/cart/{id}}", "request|route|/cart/{id}"),
            ("GET /cart/{id}{a.b=1, c = \"2\"}", "GET /cart/{id}|a.b|1|c|2"),
            ("test{test=adds 1, then x = 2,url=/?a=b}", "test|test|adds 1, then x = 2|url|/?a=b"),
        ] {
            let Selector { mut name, conditions, .. } = text.parse().unwrap();
            for KeyCondition { key, glob } in conditions {
                name += &format!("|{key}|{glob}");
            }
            assert_eq!(name, expected);
        }
        for text in ["", "{a=1}", "a{b=1", "a{b=1}c", "a{=1}", "a{b!=1}", "a{b=~1}", "a{b=1,b=2}"] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }
}
