//! A baseline as text. Each test has a line, and under it an indented line for each of its counts.
//!
//! A title or a name that could be mistaken for something else is written as a JSON string.

use std::{borrow::Cow, fmt, str::FromStr};

use super::{ALL_TESTS, Baseline, CountRange};
use crate::import::edited_file::{self, MISREAD_CHARACTERS, NotText, NumberedLine};

const HEADER: &str = "# cdp-trace baseline, format ";
const FORMAT: &str = "1";
const EXPLANATION: &str =
    "# How often each span ran in each test. `--update-baseline` writes this file.";
const CONFLICT_MARKERS: [&str; 4] = ["<<<<<<<", "=======", ">>>>>>>", "|||||||"];

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum BaselineError {
    #[error("it is no baseline, whose first line is \"{HEADER}{FORMAT}\"")]
    NoHeader,
    #[error("it has format {0}, which needs a later cdp-trace")]
    LaterFormat(String),
    #[error("line {0} has a merge conflict; keep either side, and update the baseline")]
    Conflict(usize),
    #[error(transparent)]
    NotText(#[from] NotText),
    #[error(
        "line {0} is neither a test's title nor, indented under one, a count such as `db_query: 3` or `db_query: 3..5`"
    )]
    BadLine(usize),
    #[error("line {0} repeats an earlier test, or an earlier count of its test")]
    Repeat(usize),
}

impl FromStr for Baseline {
    type Err = BaselineError;

    fn from_str(text: &str) -> Result<Self, BaselineError> {
        let first_line = edited_file::lines(text).next();
        match first_line.and_then(|line| line.text.trim_start().strip_prefix(HEADER)) {
            Some(FORMAT) => {}
            Some(other) => return Err(BaselineError::LaterFormat(other.into())),
            None => return Err(BaselineError::NoHeader),
        }
        let mut baseline = Self::default();
        let mut title = None;
        for statement in edited_file::statements(text) {
            let NumberedLine { number, text: line } = statement?;
            if CONFLICT_MARKERS.iter().any(|marker| line.starts_with(marker)) {
                return Err(BaselineError::Conflict(number));
            }
            let bad_line = BaselineError::BadLine(number);
            let is_new = if line.starts_with(char::is_whitespace) {
                let counts = title.as_ref().and_then(|title| baseline.tests.get_mut(title));
                let (counts, (name, range)) =
                    counts.zip(parse_count(line.trim_start())).ok_or(bad_line)?;
                counts.insert(name, range).is_none()
            } else if looks_like_count(line) {
                return Err(bad_line);
            } else {
                let title = title.insert(unquoted(line).ok_or(bad_line)?);
                baseline.tests.insert(title.clone(), Default::default()).is_none()
            };
            if !is_new {
                return Err(BaselineError::Repeat(number));
            }
        }
        baseline.totals = baseline.tests.remove(ALL_TESTS).unwrap_or_default();
        Ok(baseline)
    }
}

fn parse_count(line: &str) -> Option<(String, CountRange)> {
    let (name, range) = line.rsplit_once(':')?;
    let (least, most) = range.split_once("..").unwrap_or((range, range));
    let range = CountRange { least: least.trim().parse().ok()?, most: most.trim().parse().ok()? };
    (range.least <= range.most).then_some((unquoted(name.trim_end())?, range))
}

/// A count that has lost its indentation would otherwise be taken for a test, and never be judged.
fn looks_like_count(line: &str) -> bool {
    line.contains(": ") && parse_count(line).is_some()
}

fn unquoted(text: &str) -> Option<String> {
    if text.starts_with('"') { serde_json::from_str(text).ok() } else { Some(text.into()) }
}

fn quoted_if_need_be(text: &str) -> Cow<'_, str> {
    let is_unsafe = |it: char| it.is_control() || MISREAD_CHARACTERS.contains(&it);
    let is_plain = !text.is_empty()
        && text == text.trim()
        && !text.starts_with(['"', '#', '<', '=', '>', '|'])
        && !text.contains(is_unsafe)
        && !looks_like_count(text);
    if is_plain {
        return text.into();
    }
    serde_json::Value::from(text)
        .to_string()
        .replace(char::REPLACEMENT_CHARACTER, "\\ufffd")
        .replace('\u{feff}', "\\ufeff")
        .into()
}

impl fmt::Display for Baseline {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "{HEADER}{FORMAT}\n{EXPLANATION}")?;
        let totals = (!self.totals.is_empty()).then_some((ALL_TESTS, &self.totals));
        for (title, counts) in
            self.tests.iter().map(|(title, counts)| (&**title, counts)).chain(totals)
        {
            writeln!(out, "\n{}", quoted_if_need_be(title))?;
            for (name, range) in counts {
                writeln!(out, "  {}: {range}", quoted_if_need_be(name))?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::example::seeded;

    #[test]
    fn a_mistake_is_named_with_its_line() {
        for (lines, error) in [
            ("a\n<<<<<<< HEAD\n  b: 1", BaselineError::Conflict(3)),
            ("  b: 1", BaselineError::BadLine(2)),
            ("a\n  b: 5..3", BaselineError::BadLine(3)),
            ("a\nb: 1", BaselineError::BadLine(3)),
            ("a\n  b: 1\n  b: 2", BaselineError::Repeat(4)),
            ("caf\u{fffd}", NotText(2).into()),
        ] {
            assert_eq!(format!("{HEADER}1\n{lines}").parse::<Baseline>(), Err(error));
        }
        assert_eq!("a:p95<1s".parse::<Baseline>(), Err(BaselineError::NoHeader));
    }

    proptest! {
        #![proptest_config(seeded())]
        #[test]
        fn any_title_and_name_read_back(text in prop_oneof![any::<String>(), "[ a:#\"\n\r.1<\u{feff}]{0,8}"], least in 0..3_u64) {
            let counts = [(text.clone(), CountRange { least, most: 2 })].into();
            let baseline = Baseline { tests: [(text, counts)].into(), ..Baseline::default() };
            prop_assert_eq!(baseline.to_string().parse(), Ok(baseline));
        }
    }
}
