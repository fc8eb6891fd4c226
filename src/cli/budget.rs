//! `--budget 'NAME:p95<20ms'`: a limit that a span's figures must keep to.
//!
//! NAME is a span's name, or else `CATEGORY::NAME`, or else a sampled function's name.

use std::{fmt, str::FromStr};

use serde::Serialize;

use super::{shell_word, spelling, units};
use crate::{
    analysis::summary::{Figure, Row, Standing, Statistic, Tables, Unseen},
    secrets::Mask,
};

const NOT_SHOWN: &str = "it could not be shown";

#[derive(Clone)]
pub(super) struct Budget {
    span: String,
    /// What follows the name, as it was typed.
    rule: String,
    statistic: Statistic,
    /// The least figure that is too much.
    ceiling: u64,
}

#[derive(Serialize)]
pub(super) struct Verdict {
    pub budget: String,
    pub passed: bool,
    /// A budget that neither passed nor was broken could not be shown.
    pub broken: bool,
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
            span: span.into(),
            rule: text[span.len() + 1..].into(),
            statistic,
            ceiling: value.saturating_add(slack),
        })
    }
}

impl Budget {
    pub fn judge(&self, tables: &Tables, mask: &Mask) -> Verdict {
        let span = mask.text(&self.span);
        let verdict = |standing: Option<Standing>, reason| Verdict {
            budget: format!("{span}:{}", self.rule),
            passed: standing == Some(Standing::Kept),
            broken: standing == Some(Standing::Broken),
            reason,
        };
        if let Some(error) = &tables.error {
            return verdict(None, format!("{NOT_SHOWN}, since {error}"));
        }
        let near_name = spelling::near_name(&self.span, [tables]);
        let suggestion = near_name.map(|name| format!(". Did you mean {:?}?", mask.text(&name)));
        let suggestion = suggestion.unwrap_or_default();
        let figure = match tables.figure(&self.span, self.statistic) {
            Ok(figure) => figure,
            Err(_) if !tables.is_complete => Figure::unknown(0, Unseen::Events),
            Err(error) => return verdict(None, format!("{error}{suggestion}")),
        };
        let standing = figure.standing(self.ceiling);
        let value = self.describe(figure);
        let reason = match standing {
            Standing::Kept => format!("{value}{suggestion}"),
            Standing::Broken => {
                format!("{value}, which breaks the limit{}", self.lead(tables, &span))
            }
            Standing::NotShown(cause) => {
                format!("{NOT_SHOWN}, since {cause}: {value}. {}", cause.remedy())
            }
        };
        verdict(Some(standing), reason)
    }

    fn describe(&self, figure: Figure) -> String {
        let statistic = self.statistic;
        let amount = |value| units::amount(statistic, value);
        match (figure.least(), figure.greatest()) {
            (least, Some(greatest)) if least == greatest => {
                format!("{statistic} is {}", amount(least))
            }
            (least, Some(greatest)) => {
                format!("{statistic} is between {} and {}", amount(least), amount(greatest))
            }
            (0, None) => format!("{statistic} is unknown"),
            (least, None) => format!("{statistic} is at least {}", amount(least)),
        }
    }

    /// Where to look next, if the budget is on a span that ran.
    fn lead(&self, tables: &Tables, shown_name: &str) -> String {
        match Row::find(&tables.spans, &self.span) {
            Some(_) => format!(". To see why: cdp-trace explain FILE {}", shell_word(shown_name)),
            None => String::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_passes_only_on_evidence() {
        let row = Row { name: "db::get<T>".into(), count: 3, p95_ns: 20_000_000, ..Row::default() };
        let passes = |text: &str, is_complete| {
            let tables = Tables { spans: vec![row.clone()], is_complete, ..Tables::default() };
            text.parse::<Budget>().unwrap().judge(&tables, &Mask::default()).passed
        };
        for rule in ["p95<21ms", "p95<=20ms", " p95 < 0.0201s ", "p95<20001us", "count<4"] {
            assert!(passes(&format!("db::get<T>:{rule}"), true), "{rule}");
        }
        for text in ["db::get<T>:p95<20ms", "db::get<T>:count<=2", "other:p95<1s"] {
            assert!(!passes(text, true), "{text}");
        }
        assert!(!passes("db::get<T>:p95<1s", false));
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
