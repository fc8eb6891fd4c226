//! `--budget 'SELECTOR:p95<20ms'`: a limit that the figures of a span, a counter or a function must keep to.

use std::{fmt, path::PathBuf, str::FromStr};

use serde::Serialize;

use super::{masking::Maskable, selection, shell_word, spelling, units};
use crate::{
    analysis::{
        select::{self, By, Selector},
        summary::{Figure, NoFigure, Standing, Statistic, Summary, SummaryRow, Unit, Unseen},
    },
    import::edited_file::{self, NumberedLine},
    model::{memory, page},
    secrets::Mask,
    short_list::short_list,
    table::Role,
};

#[derive(Clone)]
pub(super) struct Budget {
    pub selector: Selector,
    pub statistic: Statistic,
    /// What follows the selector, as it was typed.
    rule: String,
    /// The least figure that is too much.
    ceiling: f64,
    unit: Unit,
}

#[derive(Serialize)]
pub(super) struct BudgetVerdict {
    pub budget: String,
    pub passed: bool,
    /// A budget that neither passed nor was broken could not be shown.
    pub broken: bool,
    pub reason: String,
    /// The same for people. A command in it names the file, where `reason` has `FILE` so that JSON is the
    /// same for every copy of a trace.
    #[serde(skip)]
    shown_reason: String,
}

/// The shell words that give a suggested command the spans that were judged.
#[derive(Default)]
pub(super) struct TraceWords<'a> {
    pub file: &'a str,
    /// Each comes after a space.
    pub selection_flags: String,
}

impl BudgetVerdict {
    /// Adds the advice to both reasons. `advice` takes the words that stand for the trace in a command.
    fn with_advice(mut self, words: &TraceWords, advice: impl Fn(&str) -> Option<String>) -> Self {
        for (reason, file) in [(&mut self.reason, "FILE"), (&mut self.shown_reason, words.file)] {
            if let Some(advice) = advice(&format!("{file}{}", words.selection_flags)) {
                *reason = format!("{reason}. {advice}");
            }
        }
        self
    }
}

impl fmt::Display for BudgetVerdict {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let outcome = if self.passed { "passed" } else { "FAILED" };
        write!(formatter, "Budget {} {outcome}: {}", self.budget, self.shown_reason)
    }
}

type ParseError = Box<dyn std::error::Error + Send + Sync>;

impl FromStr for Budget {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let parts = text
            .rsplit_once(':')
            .and_then(|(selector, rule)| Some((selector, rule.split_once('<')?)));
        let (selector, (statistic, limit)) =
            parts.ok_or("expected SELECTOR:STATISTIC<LIMIT, such as 'checkout:p95<20ms'")?;
        let has_rule = |part: &str| {
            part.split_once('<').is_some_and(|(name, _)| name.parse::<Statistic>().is_ok())
        };
        if selector.replace("::", "").split(':').skip(1).any(has_rule) {
            return Err("this is several budgets; give each by itself".into());
        }
        let statistic: Statistic = statistic.parse()?;
        let (limit, is_inclusive) =
            limit.strip_prefix('=').map_or((limit, false), |limit| (limit, true));
        let limit = limit.trim();
        let (value, unit) = match (statistic, units::parse_amount(limit)) {
            (Statistic::Allocated | Statistic::Live, Some((bytes, Unit::Bytes | Unit::Number))) => {
                (bytes, Unit::Bytes)
            }
            (Statistic::Allocated | Statistic::Live, _) => {
                return Err(format!("{limit:?} is not a size such as 500kB").into());
            }
            _ if statistic.is_count() => (
                limit.parse::<u64>().map_err(|_| format!("{limit:?} is not a count"))? as f64,
                Unit::Number,
            ),
            (_, Some(amount @ (_, Unit::Time))) | (Statistic::Percentile(_), Some(amount)) => {
                amount
            }
            (Statistic::Percentile(_), None) => {
                return Err(format!(
                    "{limit:?} is not a time such as 20ms, a size such as 500kB, or a number"
                )
                .into());
            }
            _ => return Err(format!("{limit:?} is not a time with a unit, such as 20ms").into()),
        };
        Ok(Self {
            selector: selector.parse()?,
            statistic,
            rule: text[selector.len() + 1..].into(),
            ceiling: if is_inclusive { value.next_up() } else { value },
            unit,
        })
    }
}

/// The budgets in a file: one on each line, apart from empty lines and those that begin with `#`.
#[derive(Clone)]
pub(super) struct BudgetFile {
    pub path: PathBuf,
    pub budgets: Vec<Budget>,
}

impl FromStr for BudgetFile {
    type Err = ParseError;

    fn from_str(path: &str) -> Result<Self, ParseError> {
        let text = edited_file::read(path.as_ref())?;
        let mut budgets = Vec::new();
        for statement in edited_file::statements(&text) {
            let NumberedLine { number, text } = statement?;
            budgets.push(
                text.trim_start().parse().map_err(|error| format!("line {number}: {error}"))?,
            );
        }
        if budgets.is_empty() {
            Err("it has no budgets".into())
        } else {
            Ok(Self { path: path.into(), budgets })
        }
    }
}

impl Budget {
    /// Each of the selector's rows must keep to it. The summary's question must have had this figure.
    pub fn judge(&self, summary: &Summary, words: &TraceWords, mask: &Mask) -> BudgetVerdict {
        let selector = mask.text(&self.selector.text);
        let verdict = |standing: Option<Standing>, reason: String| BudgetVerdict {
            budget: format!("{selector}:{}", self.rule),
            passed: standing == Some(Standing::Kept),
            broken: standing == Some(Standing::Broken),
            shown_reason: reason.clone(),
            reason,
        };
        let near_name = spelling::near_name(&self.selector, [summary]);
        let suggestion = near_name.map(|name| format!(". Did you mean {:?}?", mask.text(&name)));
        let suggestion = suggestion.unwrap_or_default();
        let mut figures = match summary.figures(&self.selector.text, self.statistic) {
            Ok(figures) => figures,
            Err(_) if !summary.is_complete => {
                return verdict(
                    None,
                    not_shown(Unseen::Events, &format!("{} is unknown", self.statistic)),
                );
            }
            Err(error @ NoFigure::NoMatch) => {
                return verdict(None, error.to_string())
                    .with_advice(words, |trace| Some(self.advice_on_values(trace)));
            }
            Err(error @ NoFigure::NoCategory(_)) => return verdict(None, error.to_string()),
            Err(error) => {
                return verdict(None, format!("{}{suggestion}", mask.text(&error.to_string())));
            }
        };
        if let Some(reason) = self.unit_mismatch(figures[0].0) {
            return verdict(None, reason.into());
        }
        let severity = |figure: Figure| match figure.standing(self.ceiling) {
            Standing::Broken => 2,
            Standing::NotShown(_) => 1,
            Standing::Kept => 0,
        };
        figures.sort_by(|(_, a), (_, b)| {
            severity(*b).cmp(&severity(*a)).then(b.seen.total_cmp(&a.seen))
        });
        let (row, figure) = figures[0];
        let standing = figure.standing(self.ceiling);
        let value = self.describe(row, figure, mask);
        let reason = match standing {
            Standing::Kept if figures.len() > 1 => {
                format!("{value}, the most among {} rows", figures.len())
            }
            Standing::Kept => format!("{value}{suggestion}"),
            Standing::Broken => {
                let others =
                    figures[1..].iter().filter(|(_, other)| severity(*other) == severity(figure));
                let others = short_list(others.map(|(row, _)| values_of(row, mask)));
                let others =
                    if others.is_empty() { others } else { format!(", as it does for {others}") };
                format!("{value}, which breaks the limit{others}")
            }
            Standing::NotShown(cause) => not_shown(cause, &value),
        };
        let matches_nothing =
            figures.len() == 1 && row.count == 0 && !self.selector.conditions.is_empty();
        verdict(Some(standing), reason).with_advice(words, |trace| match standing {
            Standing::Kept if matches_nothing => Some(self.advice_on_values(trace)),
            Standing::Broken => self.advice_on_cause(row, summary.has_heaps, trace, mask),
            _ => None,
        })
    }

    fn unit_mismatch(&self, row: &SummaryRow) -> Option<&'static str> {
        match (row.unit(self.statistic), self.unit) {
            (Unit::Time, Unit::Bytes | Unit::Number) => {
                Some("that is a span, so its limit is a time with a unit, such as 20ms")
            }
            (Unit::Bytes | Unit::Number, Unit::Time) => {
                Some("that is a counter, so its limit is a plain number or a size")
            }
            _ => None,
        }
    }

    fn describe(&self, row: &SummaryRow, figure: Figure, mask: &Mask) -> String {
        let amount = |value| units::amount(self.unit, value);
        let value = match (figure.least(), figure.greatest()) {
            (least, Some(greatest)) if least == greatest => amount(least),
            (least, Some(greatest)) if figure.unseen() == Some(Unseen::Sampling) => {
                format!("about {}, and at most {}", amount(least), amount(greatest))
            }
            (least, Some(greatest)) => {
                format!("between {} and {}", amount(least), amount(greatest))
            }
            (..=0.0, None) => "unknown".into(),
            (least, None) => format!("at least {}", amount(least)),
        };
        let part = if row.by.is_empty() {
            String::new()
        } else {
            format!(" for {}", values_of(row, mask))
        };
        format!("{} is {value}{part}", self.statistic)
    }

    fn advice_on_values(&self, trace: &str) -> String {
        let flags: String = self
            .selector
            .conditions
            .iter()
            .map(|it| format!(" --by {}", shell_word(&it.key)))
            .collect();
        format!("To see the values that it has: cdp-trace summary {trace}{flags}")
    }

    fn advice_on_cause(
        &self,
        row: &SummaryRow,
        has_heaps: bool,
        trace: &str,
        mask: &Mask,
    ) -> Option<String> {
        Some(match row.name.as_str() {
            page::CLS => format!("To see what moved: cdp-trace summary {trace}"),
            page::BYTES => {
                format!("To see which requests: cdp-trace summary {trace} --by url --by bytes")
            }
            memory::PEAK | memory::GROWTH if !has_heaps => {
                format!(
                    "To see which line: record with --memory, and run cdp-trace explain {trace}"
                )
            }
            name if memory::is_size(name) && has_heaps
                || Statistic::OF_HEAP.contains(&self.statistic) =>
            {
                format!(
                    "To see which line: cdp-trace summary {trace}, and cdp-trace explain {trace}"
                )
            }
            _ if row.count == 0 || row.role == Role::Counter => return None,
            // The slowest instances say nothing of a count, but the findings name calls that repeat.
            _ if self.statistic == Statistic::Count => {
                format!("To see why: cdp-trace explain {trace}{}", where_flags(row, mask))
            }
            _ => {
                let selector = shell_word(&mask.text(&self.selector.text));
                format!(
                    "To see why: cdp-trace explain {trace} {selector}{}",
                    where_flags(row, mask)
                )
            }
        })
    }
}

/// The flags that select a row's spans. A masked value would match none, so it is left out.
fn where_flags(row: &SummaryRow, mask: &Mask) -> String {
    masked(&row.by, mask)
        .into_iter()
        .filter(|(key, value)| row.by[key] == *value)
        .filter_map(|(key, value)| Some(selection::where_flag(&key, &value?)))
        .collect()
}

fn not_shown(cause: Unseen, value: &str) -> String {
    format!("it could not be shown, since {cause}: {value}. {}", cause.remedy())
}

fn masked(by: &By, mask: &Mask) -> By {
    let mut by = by.clone();
    by.mask(mask);
    by
}

fn values_of(row: &SummaryRow, mask: &Mask) -> String {
    select::label("", &masked(&row.by, mask))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_is_a_time_a_size_or_a_number() {
        for (rule, ceiling, unit) in [
            ("p95<21ms", 21e6, Unit::Time),
            (" p99.9 < 0.0201s ", 20.1e6, Unit::Time),
            ("count<=4", 4_f64.next_up(), Unit::Number),
            ("max<1.5 MB", 1.5e6, Unit::Bytes),
            ("max<2KiB", 2048.0, Unit::Bytes),
            ("min<-0.25", -0.25, Unit::Number),
        ] {
            let budget: Budget = format!("db::get<T>:{rule}").parse().unwrap();
            assert_eq!(budget.selector.name, "db::get<T>");
            assert_eq!((budget.ceiling, budget.unit), (ceiling, unit), "{rule}");
        }
    }

    #[test]
    fn mistakes_are_refused() {
        for text in [
            "p95<1s",
            ":p95<1s",
            "a:p95",
            "a:p101<1s",
            "a:p<1s",
            "a:total<20",
            "a:cpu<1MB",
            "a:p95<-1ms",
            "a:p95<NaN",
            "a:p95<inf",
            "a:count<1ms",
            "a{route=/:count<1",
            "a:p95<1ms,b:count<1",
        ] {
            assert!(text.parse::<Budget>().is_err(), "{text}");
        }
    }
}
