//! Works out the table of spans, exactly and in bounded memory.
//!
//! Spans are sorted twice: by start for their parents, and by duration for their percentiles.

use std::io;

use serde::{Deserialize, Serialize};

use super::rows::{Row, RowTable};
use crate::{
    analysis::sweep::{MAX_RUNNING_SPANS, Sweep, SweptSpan, TooManyRunning},
    bounded::Sorter,
    model::{self, Event, Span, SpanId, Track},
};

#[derive(Default)]
pub(super) struct Spans {
    table: RowTable,
    /// Holds a [`SpooledSpan`] under its start, the complement of its duration, and its order.
    by_start: Sorter<3>,
    poll_name: String,
}

#[derive(Serialize, Deserialize)]
struct SpooledSpan {
    row: u32,
    track_key: Option<u64>,
    id: Option<SpanId>,
    parent: Option<SpanId>,
    is_poll: bool,
}

impl Spans {
    pub fn add(&mut self, event: &Event, span: &Span) {
        // A future's time is its whole life. Its polls would drown that out.
        let name = if span.is_poll {
            self.poll_name.clear();
            self.poll_name.extend([event.name, " (polls)"]);
            &self.poll_name
        } else {
            event.name
        };
        let spooled = SpooledSpan {
            row: self.table.count(&event.site.category, name, span.is_unfinished),
            track_key: match event.track {
                Track::Async(work) => work.map(|work| model::hash(("async", work))),
                _ => Some(model::hash(("thread", event.pid, event.thread.id))),
            },
            id: span.id,
            parent: span.parent,
            is_poll: span.is_poll,
        };
        let duration_ns = event.end_ns() - event.start_ns;
        self.by_start.push([event.start_ns, !duration_ns, self.by_start.count()], &spooled);
    }

    pub fn into_rows(self) -> io::Result<Vec<Row>> {
        let Self { mut table, by_start, .. } = self;
        let mut by_start = by_start.finish()?;
        let mut by_duration = Sorter::<2>::default();
        let mut sweep = Sweep::new(table.rows.len());
        while let Some(([start_ns, not_duration, _], spooled)) = by_start.next::<SpooledSpan>()? {
            let SpooledSpan { row, track_key, id, parent, is_poll } = spooled;
            let rows = table.rows_of(row);
            let end_ns = start_ns + !not_duration;
            let span = SweptSpan { start_ns, end_ns, rows, track_key, id, parent, is_poll };
            sweep.add(span).map_err(|TooManyRunning| {
                io::Error::other(format!(
                    "more than {MAX_RUNNING_SPANS} spans run at once, which is the limit"
                ))
            })?;
            for row in rows.into_iter().flatten() {
                by_duration.push([row.into(), !not_duration], &());
            }
        }
        drop(by_start);
        for (row, times) in table.rows.iter_mut().zip(sweep.finish()) {
            row.total_ns = times.total_ns.try_into().unwrap_or(u64::MAX);
            row.self_ns = times.self_ns.try_into().unwrap_or(u64::MAX);
        }
        find_percentiles(&mut table.rows, by_duration)?;
        Ok(table.into_rows())
    }
}

/// A percentile is the least duration that so many percent of the spans do not exceed.
fn find_percentiles(rows: &mut [Row], by_duration: Sorter<2>) -> io::Result<()> {
    let mut ranks = vec![0u64; rows.len()];
    let mut by_duration = by_duration.finish()?;
    while let Some(([index, duration_ns], ())) = by_duration.next()? {
        let row = &mut rows[index as usize];
        let rank = &mut ranks[index as usize];
        *rank += 1;
        let percentiles = [
            (50, &mut row.p50_ns),
            (95, &mut row.p95_ns),
            (99, &mut row.p99_ns),
            (100, &mut row.max_ns),
        ];
        for (percent, figure) in percentiles {
            if *rank == (row.count * percent).div_ceil(100) {
                *figure = duration_ns;
            }
        }
    }
    Ok(())
}
