//! The figures of a row, by the names that users type.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Statistic {
    Count,
    Total,
    #[serde(rename = "self")]
    SelfTime,
    P50,
    P95,
    P99,
    Max,
    Cpu,
    Waiting,
}

impl Statistic {
    /// In the order of the summary's columns.
    pub const TIMED: [Self; 7] =
        [Self::Count, Self::Total, Self::SelfTime, Self::P50, Self::P95, Self::P99, Self::Max];
    /// These come from stack samples.
    pub const SAMPLED: [Self; 2] = [Self::Cpu, Self::Waiting];

    fn all() -> impl Iterator<Item = Self> {
        Self::TIMED.into_iter().chain(Self::SAMPLED)
    }

    /// With commas between them.
    pub fn all_names() -> String {
        Self::all().map(Self::name).collect::<Vec<_>>().join(", ")
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Count => "count",
            Self::Total => "total",
            Self::SelfTime => "self",
            Self::P50 => "p50",
            Self::P95 => "p95",
            Self::P99 => "p99",
            Self::Max => "max",
            Self::Cpu => "cpu",
            Self::Waiting => "waiting",
        }
    }

    #[cfg(feature = "cli")]
    pub(super) fn of(self, row: &super::Row) -> u64 {
        match self {
            Self::Count => row.count,
            Self::Total => row.total_ns,
            Self::SelfTime => row.self_ns,
            Self::P50 => row.p50_ns,
            Self::P95 => row.p95_ns,
            Self::P99 => row.p99_ns,
            Self::Max => row.max_ns,
            Self::Cpu => row.cpu_ns.unwrap_or(0),
            Self::Waiting => row.waiting_ns.unwrap_or(0),
        }
    }
}

impl FromStr for Statistic {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = if text.trim() == "median" { Self::P50.name() } else { text.trim() };
        let statistic = Self::all().find(|statistic| statistic.name() == name);
        statistic.ok_or_else(|| format!("{text:?} is not one of {}", Self::all_names()))
    }
}

impl fmt::Display for Statistic {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
