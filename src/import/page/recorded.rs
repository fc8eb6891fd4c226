//! Which of a page's metrics a browser's trace can show, given the categories that it was recorded with.
//!
//! Chromium does not say what those were. Puppeteer's default ones, for example, leave out layout
//! shifts, and a page would then seem to have had none.

use super::BrowserEvent;
use crate::model::page::{METRIC_SOURCES, MetricSource};

/// For each of [`METRIC_SOURCES`], whether the trace has a sign of it.
#[derive(Default)]
pub(super) struct RecordedMetrics([bool; METRIC_SOURCES.len()]);

impl RecordedMetrics {
    /// An event that has several categories may have been recorded for another of them, so it is no sign.
    pub fn add(&mut self, event: &BrowserEvent) {
        for (is_seen, MetricSource { category, event_name, .. }) in
            self.0.iter_mut().zip(METRIC_SOURCES)
        {
            *is_seen |= event.category == category || event.name == event_name;
        }
    }

    /// The names of the metrics that it cannot show.
    pub fn missing(&self) -> Vec<&'static str> {
        let sources = METRIC_SOURCES.iter().zip(self.0);
        sources.filter(|(_, is_seen)| !is_seen).map(|(source, _)| source.metric).collect()
    }
}
