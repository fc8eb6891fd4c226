//! Whole traces, which are read to their end and sorted before any event is given out.

use std::{io, mem, ops::Range, sync::Arc};

use foldhash::HashMap;

use super::{Intake, MAX_NS, Playback, Resolver, Tally, gaps, item::Item, page};
#[cfg(feature = "cli")]
use crate::table::{Rows, Table, TableBuilder, TableInput};
use crate::{
    bounded::Sorter,
    model::{Clock, Loss, OTEL_CATEGORY, Trace, hull},
    secrets::Mask,
};

/// Where a trace that starts below zero is moved to. Viewers ignore a time of zero.
const SHIFTED_START_NS: i64 = 1000;
/// Two recordings on one machine differ by less than this in what they say of the wall clock.
const SAME_CLOCK_TOLERANCE_NS: u64 = 100_000;
/// A trace that begins later than this, which is in 2001, is taken to count from 1970.
const MIN_UNIX_NS: i64 = 1_000_000_000_000_000_000;

/// Inputs are read one after another through one intake. When one ends, its items are paired, moved
/// to the archive's clock and added to one sorter, by their start. So between inputs every item is
/// whole and on that clock, and [playing](Self::play) them needs no more memory than the sorter's.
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
        self.is_page =
            facts.has_page_marker && facts.manifests.iter().all(|manifest| manifest.browser_only);
        self.manifest_count += facts.manifests.len();
        gaps::take_manifests(&mut self.trace, &mut facts);
        let time_ns = facts.time_ns.clone().unwrap_or(0..0);
        let strays = gaps::note_unpaired(
            &mut self.trace,
            self.intake.finish_pairing(time_ns.end)?,
            time_ns.end,
        );
        let may_have_pages = page::may_have_pages(&self.intake);
        if may_have_pages || facts.is_format_v1 || has_otel_spans(&self.intake) {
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
        gaps::note_unread(&mut self.trace, &self.input_name, &mut facts, &tally, strays);

        let shift_ns = self.align(facts.clock, time_ns.start);
        shift_losses(&mut self.trace.losses[first_loss..], shift_ns);
        if let Some(own) =
            facts.time_ns.map(|time| shifted(time.start, shift_ns)..shifted(time.end, shift_ns))
        {
            let all = self.time_ns.get_or_insert(own.clone());
            *all = hull(all, &own);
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
            |(name, ns): (_, i64)| TableInput { name, started_ns: (ns + shift_ns).cast_unsigned() };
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
            gaps::notice(
                &mut self.trace,
                format!("Times began below zero, so all are {shift_us} µs later"),
            );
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
