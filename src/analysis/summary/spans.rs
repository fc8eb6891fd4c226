//! Works out the table of spans, exactly and in bounded memory.
//!
//! Spans are taken by their start for their parents, and then by duration for their percentiles.

use std::io;

use super::{
    Statistic,
    processes::Processes,
    rows::{POLLS_SUFFIX, Row, RowTable},
    times::{SpanStep, Step, Times},
};
use crate::{
    analysis::nesting::{Nesting, Position},
    bounded::{Sorted, Sorter},
    model::{
        Event, EventOrder, HttpKeys, HttpSpan, PageRequests, RequestLinks, Sample, SampleState,
        Span, Track,
    },
};

/// What is sorted by start.
type Entry = (Position, Step, Option<HttpKeys>);

pub(super) struct Spans {
    table: RowTable,
    /// The spans that wait for their parents to be found, unless they come sorted.
    by_start: Option<Sorter<3>>,
    /// A sorted trace comes from files, and their reader has linked its requests already.
    page_requests: PageRequests,
    nesting: Nesting<Times>,
    /// Holds the row of each span's category and whether the span had ended, under the row of its
    /// name and its duration.
    by_duration: Sorter<2>,
    poll_name: String,
    processes: Processes,
}

impl Spans {
    pub fn new(order: EventOrder) -> Self {
        Self {
            table: RowTable::default(),
            by_start: (order == EventOrder::Any).then(Sorter::default),
            page_requests: PageRequests::default(),
            nesting: Nesting::new(Times::default()),
            by_duration: Sorter::default(),
            poll_name: String::new(),
            processes: Processes::default(),
        }
    }

    pub fn add(&mut self, event: &Event, span: &Span) {
        let name = if span.is_poll {
            self.poll_name.clear();
            self.poll_name.extend([event.name, POLLS_SUFFIX]);
            &self.poll_name
        } else {
            event.name
        };
        let rows @ [name_row, category_row] =
            self.table.count(&event.site.category, name, span.is_unfinished);
        let position = Position::of(event, span);
        let duration_ns = position.duration_ns();
        self.by_duration.push([name_row.into(), duration_ns], &(category_row, span.is_unfinished));
        self.processes.add_span(event, rows);
        let is_async = matches!(event.track, Track::Async(_));
        let step = Step::Span(SpanStep { rows, is_async, is_unfinished: span.is_unfinished });
        let http_keys = self.by_start.is_some().then(|| self.http_keys(event, span, &position));
        self.nest(position, step, http_keys.flatten());
    }

    /// Gives the keys of a span that may have served a page's request. A request itself is noted.
    fn http_keys(&mut self, event: &Event, span: &Span, position: &Position) -> Option<HttpKeys> {
        let keys = || HttpKeys::of(event.name, event.own_fields());
        if PageRequests::is_request(&event.site.category, event.name) {
            self.page_requests.add(http_span(position, keys()));
        }
        HttpSpan::may_serve(&event.site.category, span).then(keys)
    }

    pub fn add_sample(&mut self, event: &Event, sample: &Sample) {
        self.processes.add_sample(event);
        let step = match sample.state {
            SampleState::Running => Step::RunningSample { ns: sample.weight.ns },
            SampleState::Waiting => Step::WaitingSample { ns: sample.weight.ns },
            SampleState::Preempted => return,
        };
        self.nest(Position::of_any(event), step, None);
    }

    #[inline]
    fn nest(&mut self, position: Position, step: Step, http_keys: Option<HttpKeys>) {
        match &mut self.by_start {
            Some(sorter) => {
                let key = [position.start_ns, !position.duration_ns(), sorter.count()];
                sorter.push(key, &(position, step, http_keys))
            }
            None => self.nesting.add(position, step),
        }
    }

    /// Also gives the [notice](RequestLinks::notice) that linking a page's requests may lead to.
    pub fn into_rows(self) -> io::Result<(Vec<Row>, Option<String>)> {
        let Self {
            mut table, by_start, page_requests, mut nesting, by_duration, processes, ..
        } = self;
        let mut links = RequestLinks::default();
        if let Some(by_start) = by_start {
            let mut by_start = by_start.finish()?;
            links = find_served_requests(page_requests, &mut by_start)?;
            while let Some(([.., number], (mut position, step, _))) = by_start.next::<Entry>()? {
                position.parent = links.parents.get(&number).copied().or(position.parent);
                nesting.add(position, step);
            }
        }
        processes.describe(&mut table.rows);
        for (row, times) in table.rows.iter_mut().zip(nesting.finish()?.by_row) {
            // A sample inside a poll counts for the future.
            let has_samples = times.has_samples && !row.name.ends_with(POLLS_SUFFIX);
            row.cpu_ns = has_samples.then_some(times.cpu_ns);
            row.waiting_ns = has_samples.then_some(times.waiting_ns);
            row.has_unmatched_spans |= times.unmatched_spans > 0;
            // Without samples it would be true of every row, and say nothing.
            row.has_unmatched_spans &= processes.has_samples();
            row.total_ns = times.total_ns.try_into().unwrap_or(u64::MAX);
            row.self_ns = times.self_ns.try_into().unwrap_or(u64::MAX);
        }
        find_percentiles(&mut table.rows, by_duration)?;
        Ok((table.into_rows(), links.notice))
    }
}

fn http_span(position: &Position, keys: HttpKeys) -> HttpSpan {
    let Position { start_ns, end_ns, id, parent, track_key, .. } = *position;
    HttpSpan { time_ns: start_ns..end_ns, id, parent, track_key, keys }
}

/// A span's number in the links is its number in the sorter.
fn find_served_requests(
    requests: PageRequests,
    by_start: &mut Sorted<3>,
) -> io::Result<RequestLinks> {
    let Some(mut linker) = requests.into_linker() else { return Ok(RequestLinks::default()) };
    while let Some(([.., number], (position, _, http_keys))) = by_start.next::<Entry>()? {
        if let Some(keys) = http_keys {
            linker.add(number, http_span(&position, keys));
        }
    }
    by_start.rewind()?;
    Ok(linker.finish())
}

/// A percentile is the least duration that so many percent of the spans do not exceed. It is at
/// its greatest if each unfinished span would have outlasted all the finished ones.
fn find_percentiles(rows: &mut [Row], by_duration: Sorter<2>) -> io::Result<()> {
    #[derive(Clone, Default)]
    struct Ranks {
        among_all: u64,
        among_finished: u64,
    }
    let mut ranks = vec![Ranks::default(); rows.len()];
    let mut by_duration = by_duration.finish()?;
    while let Some(([name_row, duration_ns], (category_row, is_unfinished))) =
        by_duration.next::<(u32, bool)>()?
    {
        for index in [name_row as usize, category_row as usize] {
            let (row, ranks) = (&mut rows[index], &mut ranks[index]);
            ranks.among_all += 1;
            ranks.among_finished += u64::from(!is_unfinished);
            let percentiles = [
                (Statistic::P50, 50, &mut row.p50_ns),
                (Statistic::P95, 95, &mut row.p95_ns),
                (Statistic::P99, 99, &mut row.p99_ns),
                (Statistic::Max, 100, &mut row.max_ns),
            ];
            for (statistic, percent, figure) in percentiles {
                let rank = (row.count * percent).div_ceil(100);
                if ranks.among_all == rank {
                    *figure = duration_ns;
                }
                if row.unfinished > 0 && !is_unfinished && ranks.among_finished == rank {
                    row.at_most_ns.insert(statistic, duration_ns);
                }
            }
        }
    }
    Ok(())
}
