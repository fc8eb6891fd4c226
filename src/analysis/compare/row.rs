//! One figure of one span, in base and in head.

use serde::{Serialize, Serializer};

use crate::{
    analysis::{
        select::{self, By},
        summary::{Statistic, Unit, Unseen, json_number},
    },
    table::Role,
};

/// An undecided gate fails the job if it seems slower by this many margins.
const DOUBTFUL_MARGINS: f64 = 3.0;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ComparedRow {
    pub name: String,
    #[serde(skip_serializing_if = "By::is_empty")]
    pub by: By,
    pub statistic: Statistic,
    #[serde(skip)]
    pub unit: Unit,
    /// The medians of the runs.
    #[serde(serialize_with = "serialise_number")]
    pub base: Option<f64>,
    #[serde(serialize_with = "serialise_number")]
    pub head: Option<f64>,
    /// These three are infinite, which JSON has as null, if a count rose from zero.
    pub ratio: Option<f64>,
    pub low: Option<f64>,
    pub high: Option<f64>,
    pub verdict: Verdict,
    pub gated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doubt: Option<Doubt>,
    /// How much more self time the span has in a run of head.
    pub self_change_ns: i64,
    /// Some of its spans had not ended.
    pub unfinished: bool,
    /// Why the figure is not exact in some run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unseen: Option<Unseen>,
    /// The figure has a greatest value in every run.
    #[serde(skip)]
    pub has_greatest: bool,
    #[serde(skip)]
    pub role: Role,
    /// It is of one test, although the user asked for no split.
    #[serde(skip)]
    pub is_of_test: bool,
}

fn serialise_number<S: Serializer>(value: &Option<f64>, out: S) -> Result<S::Ok, S::Error> {
    value.map(json_number).serialize(out)
}

impl ComparedRow {
    pub fn label(&self) -> String {
        match self.is_of_test.then(|| self.by.get(select::TEST)).flatten() {
            Some(Some(title)) if self.role == Role::Test => title.clone(),
            Some(Some(title)) => format!("{title}: {}", self.name),
            _ => select::label(&self.name, &self.by),
        }
    }

    /// Whether the two are figures of the same spans.
    pub fn shares_subject_with(&self, other: &Self) -> bool {
        (&self.name, &self.by) == (&other.name, &other.by)
    }

    pub fn stands_out(&self) -> bool {
        self.verdict.is_change() || self.doubt.is_some()
    }

    /// Whether its interval leaves open if it is slower by more than the margin.
    pub(super) fn is_undecided(&self, margin: f64) -> bool {
        // Among thousands of rows of single tests, some always vary too much to rule the margin out.
        let is_suspect = !self.is_of_test || self.low.is_some_and(|low| low > 1.0);
        is_suspect
            && self.verdict == Verdict::Unsure
            && self.high.is_none_or(|high| high > 1.0 + margin)
    }

    /// `must_be_seen` says that a figure without a greatest value is a doubt.
    pub(super) fn find_doubt(&self, must_be_seen: bool, margin: f64) -> Option<Doubt> {
        if !self.gated || !self.is_undecided(margin) {
            None
        } else if !self.has_greatest && must_be_seen {
            Some(Doubt::Unseen)
        } else {
            let is_far_off =
                self.ratio.is_some_and(|ratio| ratio > 1.0 + DOUBTFUL_MARGINS * margin);
            is_far_off.then_some(Doubt::SeemsSlower)
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(into = "&str")]
pub(crate) enum Verdict {
    Slower,
    Faster,
    Same,
    Unsure,
    New,
    Gone,
}

impl From<Verdict> for &str {
    fn from(verdict: Verdict) -> Self {
        verdict.name()
    }
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Slower => "slower",
            Self::Faster => "faster",
            Self::Same => "same",
            Self::Unsure => "unsure",
            Self::New => "new",
            Self::Gone => "gone",
        }
    }

    pub fn is_change(self) -> bool {
        !matches!(self, Self::Same | Self::Unsure)
    }
}

/// Why a gate that is not `slower` cannot pass either.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Doubt {
    /// It seems much slower, but its interval is too wide to be sure.
    SeemsSlower,
    /// It has no greatest value.
    Unseen,
}
