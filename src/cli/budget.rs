//! `--budget 'NAME:p95<20ms'`: a limit that a span's figures must keep to.

use std::str::FromStr;

use serde::Serialize;

use super::units;
use crate::formats::summary::Row;

type Statistic = (&'static str, fn(&Row) -> u64);

const COUNT: &str = "count";
/// In the order of the summary's columns.
pub(super) const STATISTICS: [Statistic; 7] = [
    (COUNT, |row| row.count),
    ("total", |row| row.total_ns),
    ("self", |row| row.self_ns),
    ("p50", |row| row.p50_ns),
    ("p95", |row| row.p95_ns),
    ("p99", |row| row.p99_ns),
    ("max", |row| row.max_ns),
];

pub(super) fn show((name, figure): Statistic, row: &Row) -> String {
    if name == COUNT { figure(row).to_string() } else { units::time(figure(row)) }
}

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

impl FromStr for Budget {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts =
            text.rsplit_once(':').and_then(|(span, rule)| Some((span, rule.split_once('<')?)));
        let (span, (name, limit)) =
            parts.ok_or("expected NAME:STATISTIC<LIMIT, such as 'checkout:p95<20ms'")?;
        let Some(&statistic) = STATISTICS.iter().find(|statistic| statistic.0 == name.trim())
        else {
            return Err(format!("{name:?} is not one of {}", STATISTICS.map(|it| it.0).join(", ")));
        };
        let (limit, slack) =
            limit.strip_prefix('=').map_or((limit.trim(), 0), |limit| (limit.trim(), 1));
        let value = match statistic.0 {
            COUNT => limit.parse().map_err(|_| format!("{limit:?} is not a count"))?,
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
    /// What was lost may have been the slow ones, so a trace that is not whole proves nothing.
    pub fn judge(&self, rows: &[Row], is_whole: bool) -> Verdict {
        let (passed, reason) = match rows.iter().find(|row| row.name == self.span) {
            _ if !is_whole => (false, "the trace has losses".into()),
            None => (false, "that span never ran".into()),
            Some(row) => (
                self.statistic.1(row) < self.ceiling,
                format!("{} is {}", self.statistic.0, show(self.statistic, row)),
            ),
        };
        Verdict { budget: self.text.clone(), passed, reason }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_passes_only_on_evidence() {
        let rows =
            [Row { name: "db::get<T>".into(), count: 3, p95_ns: 20_000_000, ..Row::default() }];
        let passes =
            |text: &str, is_whole| text.parse::<Budget>().unwrap().judge(&rows, is_whole).passed;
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
