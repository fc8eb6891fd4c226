//! `--budget 'NAME:p95<20ms'`: a limit that a span's figures must keep to.
//!
//! NAME is a span's name, or else `CATEGORY::NAME`, or else a sampled function's name.

use std::{fmt, str::FromStr};

use serde::Serialize;

use super::units;
use crate::analysis::summary::{MAX_NAMES, NoFigure, Row, Statistic, Tables};

#[derive(Clone)]
pub(super) struct Budget {
    text: String,
    span: String,
    statistic: Statistic,
    /// The least figure that is too much.
    ceiling: u64,
}

#[derive(Serialize)]
pub(super) struct Verdict {
    pub budget: String,
    pub passed: bool,
    pub reason: String,
}

impl fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let outcome = if self.passed { "passed" } else { "FAILED" };
        write!(formatter, "Budget {} {outcome}: {}", self.budget, self.reason)
    }
}

impl FromStr for Budget {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts =
            text.rsplit_once(':').and_then(|(span, rule)| Some((span, rule.split_once('<')?)));
        let (span, (name, limit)) =
            parts.ok_or("expected NAME:STATISTIC<LIMIT, such as 'checkout:p95<20ms'")?;
        let statistic = name.parse()?;
        let (limit, slack) =
            limit.strip_prefix('=').map_or((limit.trim(), 0), |limit| (limit.trim(), 1));
        let value = match statistic {
            Statistic::Count => limit.parse().map_err(|_| format!("{limit:?} is not a count"))?,
            _ => units::parse_time(limit)
                .ok_or(format!("{limit:?} is not a time with a unit, such as 20ms"))?
                .as_nanos() as u64,
        };
        Ok(Self {
            text: text.into(),
            span: span.into(),
            statistic,
            ceiling: value.saturating_add(slack),
        })
    }
}

impl Budget {
    /// What was lost may have been the slow spans, so an incomplete trace proves nothing.
    pub fn judge(&self, tables: &Tables, is_complete: bool) -> Verdict {
        let (passed, reason) = match (tables.find(&self.span, self.statistic), &tables.error) {
            _ if !is_complete => (false, "the trace has losses".into()),
            (_, Some(error)) => (false, error.clone()),
            (Ok(row), None) => (self.statistic.of(row) < self.ceiling, self.describe(row)),
            (Err(NoFigure::UnknownName | NoFigure::UnknownNameAmongSamples), None)
                if tables.spans.iter().any(Row::is_overflow) =>
            {
                (
                    false,
                    format!(
                        "the trace has more names than the limit of {MAX_NAMES}, and that one has no row"
                    ),
                )
            }
            (Err(reason), None) => (false, reason.to_string()),
        };
        Verdict { budget: self.text.clone(), passed, reason }
    }

    fn describe(&self, row: &Row) -> String {
        let figure = format!(
            "{} is {}",
            self.statistic,
            units::figure(self.statistic, self.statistic.of(row), false)
        );
        match row.unfinished {
            0 => figure,
            unfinished => format!("{figure}, but {unfinished} of the {} had not ended", row.count),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_passes_only_on_evidence() {
        let row = Row { name: "db::get<T>".into(), count: 3, p95_ns: 20_000_000, ..Row::default() };
        let tables = Tables { spans: vec![row], ..Tables::default() };
        let passes = |text: &str, is_complete| {
            text.parse::<Budget>().unwrap().judge(&tables, is_complete).passed
        };
        for rule in ["p95<21ms", "p95<=20ms", " p95 < 0.0201s ", "p95<20001us", "count<4"] {
            assert!(passes(&format!("db::get<T>:{rule}"), true), "{rule}");
        }
        assert!(!passes("db::get<T>:p95<20ms", true) && !passes("db::get<T>:count<=2", true));
        assert!(!passes("other:p95<1s", true) && !passes("db::get<T>:p95<1s", false));
    }

    #[test]
    fn mistakes_are_refused() {
        for text in
            ["p95<1s", "a:p95", "a:p96<1s", "a:p95<20", "a:p95<-1ms", "a:p95<NaNs", "a:count<1ms"]
        {
            assert!(text.parse::<Budget>().is_err(), "{text}");
        }
    }
}
