//! What is learnt of one input as a whole, while it is read.

use std::ops::Range;

use foldhash::HashMap;

use super::names::ThreadIndex;
use crate::{
    bounded::Recent,
    model::{Clock, Fields, Loss, LossCause, Value, add_notice, hull},
    schema::{manifest::Manifest, remarks::loss_keys},
};

/// How many gaps between samples their period is estimated from.
const MAX_SAMPLE_GAPS: usize = 1 << 16;
const MAX_LOSSES: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Facts {
    pub clock: Clock,
    pub time_ns: Option<Range<i64>>,
    pub has_fractional_times: bool,
    /// The manifests that ended it. There are several if files were joined end to end.
    pub manifests: Vec<Manifest>,
    /// How many JSON arrays or documents it has, one after another.
    pub json_trace_count: usize,
    /// Its JSON documents disagree on `baseTimeNanoseconds`.
    pub has_several_time_origins: bool,
    /// It has promised a manifest that has not come. So cdp-trace wrote it, and if this holds at its end, it was cut.
    pub awaits_manifest: bool,
    /// It is several files joined end to end, and one before the last was cut.
    pub has_cut_part: bool,
    /// What its `data_loss` instants say. A manifest says the same, and has the last word.
    pub remarked_losses: Vec<Loss>,
    /// Losses that another tracer reports.
    pub upstream_losses: u64,
    /// Its tracer says whenever it loses anything. So an end without a begin is no sign of a loss,
    /// but belongs to a span that began before the trace did.
    pub reports_every_loss: bool,
    pub notices: Vec<String>,
    /// It has an event that marks a web page's trace.
    pub has_page_marker: bool,
    pub span_count: u64,
    /// How many spans its manifests say that it has.
    pub promised_span_count: u64,
    /// The first release recorded it.
    pub is_format_v1: bool,
    pub repeated_spans: u64,
    recent_spans: Recent<()>,
    /// By a hash of a counter's process, category and name, the first id that came with those.
    counter_ids: Recent<u64>,
    last_sample_ns: HashMap<ThreadIndex, i64>,
    sample_gaps_ns: Vec<u64>,
}

/// What a [`Resolver`](super::Resolver) needs to know of the input that an item came from.
#[derive(Clone, Copy)]
pub(super) struct InputTraits {
    /// Its threads are numbered from here, up to the next input's.
    pub first_thread: ThreadIndex,
    /// How many inputs came before it.
    pub index: usize,
    pub is_format_v1: bool,
    pub sample_period_ns: u64,
}

impl Facts {
    #[inline]
    pub fn cover(&mut self, start_ns: i64, end_ns: i64) {
        let time = self.time_ns.get_or_insert(start_ns..end_ns);
        *time = hull(time, &(start_ns..end_ns));
        self.has_fractional_times |= start_ns % 1000 != 0 || end_ns % 1000 != 0;
    }

    /// Returns whether a span with this key has been seen lately, and counts it if so.
    #[cfg(feature = "cli")]
    pub fn is_repeated(&mut self, key: u64) -> bool {
        let is_repeated = self.recent_spans.get(key).is_some();
        self.repeated_spans += u64::from(is_repeated);
        self.recent_spans.insert(key, ());
        is_repeated
    }

    /// The notice is given once, however many losses it explains.
    #[cfg(feature = "cli")]
    pub fn note_upstream_losses(&mut self, count: u64, notice: &str) {
        self.upstream_losses = self.upstream_losses.saturating_add(count);
        add_notice(&mut self.notices, notice);
    }

    /// The model knows a counter by its process, category and name. Where an input has several
    /// with those, each but the first gets its id added to its name, as in `depth[2]`.
    #[cfg(feature = "cli")]
    pub fn counter_name(&mut self, pid: u32, category: &str, name: &str, id: u64) -> String {
        let key = crate::model::hash((pid, category, name));
        let first_id = self.counter_ids.get(key).copied().unwrap_or(id);
        self.counter_ids.insert(key, first_id);
        // Our own writers may give one counter a new id after a long silence.
        let is_own_file = self.awaits_manifest;
        if id == first_id || is_own_file { name.into() } else { format!("{name}[{id}]") }
    }

    pub fn note_unweighted_sample(&mut self, thread: ThreadIndex, ns: i64) {
        if self.sample_gaps_ns.len() < MAX_SAMPLE_GAPS
            && let Some(last_ns) = self.last_sample_ns.insert(thread, ns)
            && last_ns != ns
        {
            self.sample_gaps_ns.push(ns.abs_diff(last_ns));
        }
    }

    /// The median gap between the samples of one thread, if any lacked a weight.
    pub fn sample_period_ns(&mut self) -> Option<u64> {
        self.sample_gaps_ns.sort_unstable();
        let median = self.sample_gaps_ns.get(self.sample_gaps_ns.len().saturating_sub(1) / 2);
        (!self.last_sample_ns.is_empty()).then(|| median.copied().unwrap_or(0))
    }

    /// Takes the arguments of a `data_loss` instant.
    pub fn note_remarked_loss(&mut self, fields: &[u8], at_ns: i64) {
        let field = |wanted| Fields::find(fields, wanted);
        let cause = field(loss_keys::CAUSE).and_then(Value::as_str).unwrap_or_default();
        self.remarked_losses.push(Loss {
            pid: field(loss_keys::PID)
                .and_then(Value::as_u64)
                .and_then(|pid| pid.try_into().ok())
                .unwrap_or(0),
            cause: serde_json::from_value(cause.into()).unwrap_or(LossCause::Unreadable),
            category: field(loss_keys::CATEGORY).and_then(Value::as_str).unwrap_or_default().into(),
            count: field(loss_keys::COUNT).and_then(Value::as_u64).unwrap_or(1),
            at_ns: at_ns.max(0).cast_unsigned(),
        });
        if self.remarked_losses.len() > MAX_LOSSES {
            Loss::merge_processes(&mut self.remarked_losses);
            // One is enough to make the trace incomplete.
            self.remarked_losses.truncate(MAX_LOSSES / 2);
        }
    }
}
