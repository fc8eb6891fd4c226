//! Whole traces, which are read to their end and sorted before any event is given out.

use std::{io, mem, ops::Range, sync::Arc};

use foldhash::HashMap;

use super::{Intake, MAX_NS, Pairs, Playback, Resolver, Tally, facts::Facts, item::Item, page};
#[cfg(feature = "cli")]
use crate::table::{Input, Rows, Table, TableBuilder};
use crate::{
    bounded::Sorter,
    model::{Clock, Loss, LossCause, OTEL_CATEGORY, Trace},
    secrets::Mask,
};

/// Where a trace that starts below zero is moved to. Viewers ignore a time of zero.
const SHIFTED_START_NS: i64 = 1000;
/// Two recordings on one machine differ by less than this in what they say of the wall clock.
const SAME_CLOCK_TOLERANCE_NS: u64 = 100_000;
/// A trace that begins later than this, which is in 2001, is taken to count from 1970.
const MIN_UNIX_NS: i64 = 1_000_000_000_000_000_000;
const MAX_NOTICES: usize = 256;

pub(crate) struct Archive {
    intake: Intake,
    input_name: String,
    /// For each input that has ended, its name and its start.
    inputs: Vec<(String, i64)>,
    /// How many of the table's rows are of those inputs.
    ended_row_count: usize,
    /// How many traces that cdp-trace wrote are among the inputs.
    manifest_count: usize,
    /// The items of the inputs that have ended, all on one clock.
    items: Sorter<3>,
    time_ns: Option<Range<i64>>,
    /// All but its events and its times.
    trace: Trace,
    /// Whether the events' own text is wanted only if the input is a web page's trace.
    needs_page: bool,
    is_page: bool,
    page_notices: Vec<String>,
}

impl Default for Archive {
    fn default() -> Self {
        Self {
            intake: Intake::new(),
            input_name: String::new(),
            inputs: Vec::new(),
            ended_row_count: 0,
            manifest_count: 0,
            items: Sorter::default(),
            time_ns: None,
            trace: Trace { is_finished: true, ..Trace::default() },
            needs_page: false,
            is_page: false,
            page_notices: Vec::new(),
        }
    }
}

impl Archive {
    /// Its JSON events keep their text, since the Performance panel needs a browser's as they came.
    pub fn for_browser() -> Self {
        let mut archive = Self::default();
        archive.intake.keeps_originals = true;
        archive
    }

    /// Like [`for_browser`](Self::for_browser) if its one input proves to be a web page's trace.
    #[cfg(feature = "cli")]
    pub fn for_possible_page() -> Self {
        Self { needs_page: true, ..Self::for_browser() }
    }

    /// It is read much faster, but can only become [a table](Self::into_table).
    #[cfg(feature = "cli")]
    pub fn for_table() -> Self {
        let mut archive = Self::default();
        archive.intake.wholes.rows = Some(Rows::default());
        archive
    }

    /// For a browser or Node that we record ourselves, whose URLs and headers may hold secrets.
    pub fn masked_by(mut self, mask: &Mask) -> Self {
        self.intake.mask = (!mask.keeps_secrets()).then(|| mask.clone());
        self.intake.stacks.mask.clone_from(&self.intake.mask);
        self
    }

    pub fn begin_input(&mut self, name: &str) {
        self.input_name = name.into();
        self.intake.begin_input(name);
    }

    pub fn intake(&mut self) -> &mut Intake {
        &mut self.intake
    }

    /// Pairs the input's events, and puts them on the archive's clock.
    pub fn end_input(&mut self) -> io::Result<Tally> {
        self.intake.note_traits();
        if let Some(mask) = &self.intake.mask {
            self.intake.names.mask_processes(mask);
        }
        let mut facts = mem::take(&mut self.intake.facts);
        let first_loss = self.trace.losses.len();
        self.take_manifests(&mut facts);
        let time_ns = facts.time_ns.clone().unwrap_or(0..0);
        let strays = self.pair(time_ns.end)?;
        let may_have_pages = page::may_have_pages(&self.intake);
        if may_have_pages || facts.is_released || has_otel_spans(&self.intake) {
            self.intake.wholes.move_rows_to_items(self.ended_row_count);
        }
        let mut items = mem::take(&mut self.intake.wholes.items);
        if may_have_pages {
            let findings = page::add_spans(&mut items, &mut self.intake)?;
            self.trace.has_browser |= findings.has_pages;
            facts.notices.extend_from_slice(&findings.notices);
            self.page_notices = findings.notices;
        }
        self.trace.has_browser |= facts.has_page_marker;
        let tally = mem::take(&mut self.intake.tally);
        self.note_gaps(&mut facts, &tally, strays);

        let shift_ns = self.align(facts.clock, time_ns.start);
        shift_losses(&mut self.trace.losses[first_loss..], shift_ns);
        if let Some(own) =
            facts.time_ns.map(|time| shifted(time.start, shift_ns)..shifted(time.end, shift_ns))
        {
            let all = self.time_ns.get_or_insert(own.clone());
            *all = all.start.min(own.start)..all.end.max(own.end);
        }
        self.trace.has_fractional_times |= facts.has_fractional_times || shift_ns % 1000 != 0;
        if shift_ns != 0 {
            self.intake.wholes.shift_rows(self.ended_row_count, |ns| shifted(ns, shift_ns));
        }
        self.ended_row_count = self.intake.wholes.row_count();
        self.inputs.push((self.input_name.clone(), shifted(time_ns.start, shift_ns)));
        if self.inputs.len() == 1 {
            self.items = items;
            return Ok(tally);
        }
        let mut sorted = items.finish()?;
        while let Some((_, mut item)) = sorted.next::<Item>()? {
            item.start_ns = item.start_ns.map(|ns| shifted(ns, shift_ns));
            item.add_to_sorter(&mut self.items);
        }
        Ok(tally)
    }

    fn take_manifests(&mut self, facts: &mut Facts) {
        self.is_page =
            facts.has_page_marker && facts.manifests.iter().all(|manifest| manifest.browser_only);
        self.manifest_count += facts.manifests.len();
        for manifest in mem::take(&mut facts.manifests) {
            self.trace.is_finished &= manifest.finished != Some(false);
            facts.promised_span_count = facts.promised_span_count.saturating_add(manifest.spans);
            self.trace.losses.extend(manifest.losses.into_iter().map(Loss::from));
            for notice in manifest.notices {
                self.notice(notice);
            }
            if self.trace.command.is_empty() {
                self.trace.command = manifest.command;
            }
            if let Some(clock) = manifest.clock {
                facts.clock = clock.into();
            }
            let time = |ns: Option<u64>| {
                ns.and_then(|ns| i64::try_from(ns).ok()).filter(|&ns| ns < MAX_NS)
            };
            if let (Some(started_ns), Some(ended_ns)) =
                (time(manifest.started_ns), time(manifest.ended_ns))
            {
                facts.cover(started_ns, ended_ns.max(started_ns));
            }
        }
    }

    /// Makes spans of the input's begins and ends. Returns how many ends closed nothing.
    fn pair(&mut self, end_ns: i64) -> io::Result<u64> {
        self.intake.release_latest_begin();
        let mut pairs = mem::take(&mut self.intake.pairs);
        let mut halves = mem::take(&mut self.intake.halves).finish()?;
        while let Some((_, half)) = halves.next()? {
            pairs.add(half, &mut |item| self.intake.wholes.add(&item));
        }
        pairs.for_each_open(end_ns, |item| self.intake.wholes.add(&item));
        let unfinished = pairs.given_up + pairs.open_count() as u64;
        if unfinished > 0 {
            self.notice(format!("Spans that never end, and are marked unfinished: {unfinished}"));
        }
        if pairs.given_up > 0 {
            self.notice(Pairs::GIVEN_UP_NOTICE.into());
            let at_ns = end_ns.max(0).cast_unsigned();
            let cause = LossCause::TooManyOpenSpans;
            self.trace.losses.push(Loss {
                pid: 0,
                cause,
                category: String::new(),
                count: 0,
                at_ns,
            });
        }
        if pairs.strays > 0 {
            self.notice(format!("Ends that have no begin, and are left out: {}", pairs.strays));
        }
        Ok(pairs.strays)
    }

    /// Records all that the input lacks, so that it is still known after a conversion.
    fn note_gaps(&mut self, facts: &mut Facts, tally: &Tally, strays: u64) {
        let name = self.input_name.clone();
        let at_ns = facts.time_ns.as_ref().map_or(0, |time| time.end.max(0).cast_unsigned());
        let loss = |cause, count| Loss { pid: 0, cause, category: String::new(), count, at_ns };
        self.trace.losses.append(&mut facts.remarked_losses);
        // Damage can leave a file that is still well formed.
        let missing = facts.promised_span_count.saturating_sub(facts.span_count + tally.rejected);
        if missing > 0 {
            self.notice(format!(
                "{name} was written with {} spans, and has {}",
                facts.promised_span_count, facts.span_count
            ));
        }
        let lost_begins = if facts.reports_every_loss { 0 } else { strays };
        for (cause, count) in [
            (LossCause::Unreadable, missing.saturating_add(tally.rejected + lost_begins)),
            (LossCause::Upstream, facts.upstream_losses),
        ] {
            self.trace.losses.extend((count > 0).then(|| loss(cause, count)));
        }
        if tally.cut_offset.is_some() || facts.is_unfinished {
            self.trace.is_finished = false;
            self.trace.losses.push(loss(LossCause::CutShort, 0));
            self.notice(match tally.cut_offset {
                Some(offset) => format!("{name} breaks off at byte {offset}"),
                None => format!("{name} ends before its recording did"),
            });
        }
        if let Some(offset) =
            tally.first_rejected_offset.filter(|&offset| Some(offset) != tally.cut_offset)
        {
            self.notice(format!(
                "{name} has events that cannot be read, the first at byte {offset}"
            ));
        }
        if facts.repeated_spans > 0 {
            self.notice(format!(
                "Spans that {name} has twice, and that count once: {}",
                facts.repeated_spans
            ));
        }
        if let Some(period_ns) = facts.sample_period_ns() {
            let period = std::time::Duration::from_nanos(period_ns);
            self.notice(format!("{name} does not say how long a sample is, so each counts as {period:?}, their usual gap"));
        }
        for notice in mem::take(&mut facts.notices) {
            self.notice(notice);
        }
    }

    /// Gives what to add to an input's times. Inputs that know the wall clock are aligned by it.
    fn align(&mut self, mut clock: Clock, start_ns: i64) -> i64 {
        clock.unix_offset_ns = clock.unix_offset_ns.or((start_ns >= MIN_UNIX_NS).then_some(0));
        match (self.trace.clock.unix_offset_ns, clock.unix_offset_ns) {
            (Some(common_ns), Some(own_ns))
                if own_ns.abs_diff(common_ns) > SAME_CLOCK_TOLERANCE_NS =>
            {
                return own_ns.saturating_sub(common_ns);
            }
            (None, Some(_)) => self.trace.clock = clock,
            _ if self.inputs.is_empty() => self.trace.clock = clock,
            _ => {}
        }
        0
    }

    fn notice(&mut self, text: String) {
        if self.trace.notices.len() < MAX_NOTICES && !self.trace.notices.contains(&text) {
            self.trace.notices.push(text);
        }
    }

    #[cfg(feature = "cli")]
    pub fn into_table(mut self) -> io::Result<Table> {
        let mut store = mem::take(&mut self.intake.wholes);
        let inputs = self.inputs.clone();
        let mut playback = self.play()?;
        let shift_ns = playback.shift_ns;
        if shift_ns != 0 {
            store.shift_rows(0, |ns| ns + shift_ns);
        }
        let unplayed_count = store.row_count() as u64 + store.flow_count;
        let input =
            |(name, ns): (_, i64)| Input { name, started_ns: (ns + shift_ns).cast_unsigned() };
        let builder = TableBuilder::with_spans(
            store.rows.unwrap_or_default(),
            &playback.sites,
            &playback.resolver.threads_with_inputs(),
            inputs.into_iter().map(input).collect(),
        );
        let mut table = playback.fill(builder)?;
        table.trace.event_count += unplayed_count;
        Ok(table)
    }

    pub fn play(mut self) -> io::Result<Playback> {
        let time_ns = self.time_ns.clone().unwrap_or(0..0);
        let shift_ns = if time_ns.start < 0 { SHIFTED_START_NS - time_ns.start } else { 0 };
        if shift_ns > 0 {
            let shift_us = format!("{}.{:03}", shift_ns / 1000, shift_ns % 1000);
            let shift_us = shift_us.trim_end_matches(".000");
            self.notice(format!("Times began below zero, so all are {shift_us} µs later"));
        }

        let mut resolver = Resolver::default();
        let sites = resolver.define(self.intake.take_definitions());
        let item_count = self.items.count();
        let items = mem::take(&mut self.items).finish()?;
        #[cfg(feature = "cli")]
        let items = {
            let trace_count = self.inputs.len().max(self.manifest_count);
            let merges_own_file = self.manifest_count > 0 && trace_count > 1;
            super::otlp::links::mend(items, &sites, merges_own_file)?
        };

        let is_lone_page = self.is_page && self.inputs.len() == 1 && shift_ns == 0;
        let keeps_originals = self.intake.keeps_originals && (is_lone_page || !self.needs_page);
        let mut trace = self.trace;
        shift_losses(&mut trace.losses, shift_ns);
        trace.clock = trace.clock.shifted(shift_ns);
        trace.started_ns = (time_ns.start + shift_ns).cast_unsigned();
        trace.ended_ns = (time_ns.end + shift_ns).cast_unsigned();
        // A writer could not move the times in the events' own text.
        trace.has_fractional_times &= !keeps_originals;

        Ok(Playback {
            sites: sites.into_iter().map(Arc::new).collect(),
            page_notices: self.page_notices,
            item_count,
            played_count: 0,
            items,
            served_requests: HashMap::default(),
            is_over: false,
            trace,
            resolver,
            shift_ns,
            keeps_originals,
        })
    }
}

/// Their links may need mending, with the spans of all inputs at hand.
fn has_otel_spans(intake: &Intake) -> bool {
    intake.names.added.sites.iter().any(|site| site.category == OTEL_CATEGORY)
}

fn shifted(ns: i64, shift_ns: i64) -> i64 {
    ns.saturating_add(shift_ns).clamp(-MAX_NS, MAX_NS)
}

fn shift_losses(losses: &mut [Loss], shift_ns: i64) {
    for loss in losses {
        loss.at_ns = loss.at_ns.saturating_add_signed(shift_ns).min(2 * MAX_NS as u64);
    }
}
