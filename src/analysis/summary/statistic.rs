//! The figures of a row, by the names that users type.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// A percentile is kept in millionths, so that `p99.9` has an exact rank.
const PARTS: u32 = 1_000_000;
const PARTS_IN_A_PERCENT: u32 = PARTS / 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) enum Statistic {
    Count,
    Total,
    SelfTime,
    Percentile(u32),
    Cpu,
    Waiting,
    Allocations,
    Allocated,
    Live,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0:?} is not one of {names}", names = Statistic::NAMES)]
pub(crate) struct UnknownStatistic(String);

impl Statistic {
    pub const NAMES: &str = "count, total, self, min, max, cpu, waiting, allocations, allocated, live, or a percentile such as p95 or p99.9";
    pub const MIN: Self = Self::percent(0);
    pub const P50: Self = Self::percent(50);
    pub const P75: Self = Self::percent(75);
    pub const P95: Self = Self::percent(95);
    pub const P99: Self = Self::percent(99);
    pub const MAX: Self = Self::percent(100);
    /// In the order of the summary's columns.
    pub const TIMED: [Self; 7] =
        [Self::Count, Self::Total, Self::SelfTime, Self::P50, Self::P95, Self::P99, Self::MAX];
    /// These come from stack samples.
    pub const SAMPLED: [Self; 2] = [Self::Cpu, Self::Waiting];
    /// These come from `--memory`.
    pub const OF_HEAP: [Self; 3] = [Self::Allocations, Self::Allocated, Self::Live];
    /// The columns of a counter.
    pub const OF_MEASURES: [Self; 6] =
        [Self::Count, Self::MIN, Self::P50, Self::P75, Self::P95, Self::MAX];

    const fn percent(percent: u32) -> Self {
        Self::Percentile(percent * PARTS_IN_A_PERCENT)
    }

    /// Whether it is a number of things, and has no unit.
    pub fn is_count(self) -> bool {
        matches!(self, Self::Count | Self::Allocations)
    }

    /// Whether a counter has it too.
    pub fn is_of_values(self) -> bool {
        matches!(self, Self::Count | Self::Percentile(_))
    }

    /// A percentile is the least value that so many percent of the values do not exceed. This is its
    /// index among them, in order.
    pub fn index_among(self, count: usize) -> Option<usize> {
        let Self::Percentile(parts) = self else { return None };
        Some(((count as u64 * u64::from(parts)).div_ceil(PARTS.into()) as usize).saturating_sub(1))
    }
}

impl FromStr for Statistic {
    type Err = UnknownStatistic;

    fn from_str(text: &str) -> Result<Self, UnknownStatistic> {
        let percentile = |name: &str| {
            let digits = name
                .strip_prefix('p')
                .filter(|rest| rest.chars().all(|it| it == '.' || it.is_ascii_digit()))?;
            let parts = digits.parse::<f64>().ok()? * f64::from(PARTS_IN_A_PERCENT);
            let is_exact = (parts - parts.round()).abs() < 1e-6;
            (is_exact && parts <= PARTS.into()).then(|| Self::Percentile(parts.round() as u32))
        };
        Ok(match text.trim().to_ascii_lowercase().as_str() {
            "count" => Self::Count,
            "total" => Self::Total,
            "self" => Self::SelfTime,
            "min" => Self::MIN,
            "median" => Self::P50,
            "max" => Self::MAX,
            "cpu" => Self::Cpu,
            "waiting" => Self::Waiting,
            "allocations" => Self::Allocations,
            "allocated" => Self::Allocated,
            "live" => Self::Live,
            name => percentile(name).ok_or_else(|| UnknownStatistic(text.into()))?,
        })
    }
}

impl fmt::Display for Statistic {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match *self {
            Self::Count => "count",
            Self::Total => "total",
            Self::SelfTime => "self",
            Self::MIN => "min",
            Self::MAX => "max",
            Self::Percentile(parts) => {
                return write!(formatter, "p{}", f64::from(parts) / f64::from(PARTS_IN_A_PERCENT));
            }
            Self::Cpu => "cpu",
            Self::Waiting => "waiting",
            Self::Allocations => "allocations",
            Self::Allocated => "allocated",
            Self::Live => "live",
        })
    }
}

impl TryFrom<String> for Statistic {
    type Error = UnknownStatistic;

    fn try_from(text: String) -> Result<Self, UnknownStatistic> {
        text.parse()
    }
}

impl From<Statistic> for String {
    fn from(statistic: Statistic) -> Self {
        statistic.to_string()
    }
}
