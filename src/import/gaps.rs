//! Records in a trace all that an input lacks, as losses and notices, so that it is still known
//! after a conversion.

use std::{mem, time::Duration};

use super::{MAX_NS, Pairs, Tally, facts::Facts};
use crate::model::{Loss, LossCause, Trace, add_notice};

/// Takes what the input says of itself, if cdp-trace wrote it.
pub(super) fn take_manifests(trace: &mut Trace, facts: &mut Facts) {
    for manifest in mem::take(&mut facts.manifests) {
        trace.is_finished &= manifest.finished != Some(false);
        facts.promised_span_count = facts.promised_span_count.saturating_add(manifest.spans);
        trace.losses.extend(manifest.losses.into_iter().map(Loss::from));
        for text in manifest.notices {
            notice(trace, text);
        }
        if trace.command.is_empty() {
            trace.command = manifest.command;
        }
        trace.trigger = trace.trigger.take().or(manifest.trigger);
        if let Some(clock) = manifest.clock {
            facts.clock = clock.into();
        }
        let time =
            |ns: Option<u64>| ns.and_then(|ns| i64::try_from(ns).ok()).filter(|&ns| ns < MAX_NS);
        if let (Some(started_ns), Some(ended_ns)) =
            (time(manifest.started_ns), time(manifest.ended_ns))
        {
            facts.cover(started_ns, ended_ns.max(started_ns));
        }
    }
}

/// For the begins and ends that were left over when the input ended, at `end_ns`. Returns how many
/// ends closed nothing.
pub(super) fn note_unpaired(trace: &mut Trace, pairs: Pairs, end_ns: i64) -> u64 {
    let unfinished = pairs.given_up + pairs.open_count() as u64;
    if unfinished > 0 {
        notice(trace, format!("Spans that never end, and are marked unfinished: {unfinished}"));
    }
    if pairs.given_up > 0 {
        notice(trace, Pairs::GIVEN_UP_NOTICE.into());
        let at_ns = end_ns.max(0).cast_unsigned();
        let cause = LossCause::TooManyOpenSpans;
        trace.losses.push(Loss { pid: 0, cause, category: String::new(), count: 0, at_ns });
    }
    if pairs.strays > 0 {
        notice(trace, format!("Ends that have no begin, and are left out: {}", pairs.strays));
    }
    pairs.strays
}

/// For what could not be read of the input `name`. `strays` counts its ends that closed nothing.
pub(super) fn note_unread(
    trace: &mut Trace,
    name: &str,
    facts: &mut Facts,
    tally: &Tally,
    strays: u64,
) {
    let at_ns = facts.time_ns.as_ref().map_or(0, |time| time.end.max(0).cast_unsigned());
    let loss = |cause, count| Loss { pid: 0, cause, category: String::new(), count, at_ns };
    trace.losses.append(&mut facts.remarked_losses);
    // Damage can leave a file that is still well formed.
    let missing = facts.promised_span_count.saturating_sub(facts.span_count + tally.rejected);
    if missing > 0 {
        notice(
            trace,
            format!(
                "{name} was written with {} spans, and has {}",
                facts.promised_span_count, facts.span_count
            ),
        );
    }
    let lost_begins = if facts.reports_every_loss { 0 } else { strays };
    for (cause, count) in [
        (LossCause::Unreadable, missing.saturating_add(tally.rejected + lost_begins)),
        (LossCause::Upstream, facts.upstream_losses),
    ] {
        trace.losses.extend((count > 0).then(|| loss(cause, count)));
    }
    if tally.cut_offset.is_some() || facts.awaits_manifest || facts.has_cut_part {
        trace.is_finished = false;
        trace.losses.push(loss(LossCause::CutShort, 0));
        notice(
            trace,
            match tally.cut_offset {
                Some(offset) => format!("{name} breaks off at byte {offset}"),
                None if facts.has_cut_part => {
                    format!("{name} has a trace that was cut, and then another")
                }
                None => format!("{name} ends before its recording did"),
            },
        );
    }
    if let Some(offset) =
        tally.first_rejected_offset.filter(|&offset| Some(offset) != tally.cut_offset)
    {
        notice(trace, format!("{name} has events that cannot be read, the first at byte {offset}"));
    }
    if facts.repeated_spans > 0 {
        notice(
            trace,
            format!("Spans that {name} has twice, and that count once: {}", facts.repeated_spans),
        );
    }
    if let Some(period_ns) = facts.sample_period_ns() {
        let period = Duration::from_nanos(period_ns);
        notice(
            trace,
            format!(
                "{name} does not say how long a sample is, so each counts as {period:?}, their usual gap"
            ),
        );
    }
    for text in mem::take(&mut facts.notices) {
        notice(trace, text);
    }
}

pub(super) fn notice(trace: &mut Trace, text: String) {
    add_notice(&mut trace.notices, &text);
}
