//! Values over time, for the Performance panel: each is a bar that lasts until the next.

use std::io;

use super::event_writer::{EventWriter, Head, JsonPhase};
use crate::{
    bounded::Aging,
    formats::drawing::{DrawnThread, ThreadIds},
    model::{Event, Label, VALUE_KEY, Value},
    schema::{
        json::{self as text, COUNTER_LABEL_PREFIX},
        marks::ThreadRole,
    },
};

#[derive(Default)]
pub(super) struct Bars {
    /// The tid and the last bar of each series.
    open: Aging<BarSeries, (u32, Bar)>,
    series_count: u32,
    latest_ns: u64,
}

#[derive(PartialEq, Eq, Hash)]
struct BarSeries {
    pid: u32,
    category: String,
    label: String,
}

struct Bar {
    title: String,
    args: Vec<(String, Value<'static>)>,
    since_ns: u64,
}

impl Bars {
    pub fn counter(
        &mut self,
        event: &Event,
        ids: &mut ThreadIds,
        out: &mut EventWriter,
    ) -> io::Result<()> {
        for (key, value) in event.fields() {
            let value = match value {
                Value::Signed(value) => Value::Signed(value),
                Value::Unsigned(value) => Value::Unsigned(value),
                Value::Float(value) => Value::Float(value),
                _ => Value::Float(f64::NAN),
            };
            let name = event.series_name(key);
            let title = format!("{name} = {}", text::plain_text(value).trim_matches('"'));
            let category = event.site.category.clone();
            let label = format!("{COUNTER_LABEL_PREFIX}{name}");
            let bar =
                Bar { title, args: vec![(VALUE_KEY.into(), value)], since_ns: event.start_ns };
            self.add(BarSeries { pid: event.pid, category, label }, bar, ids, out)?;
        }
        Ok(())
    }

    fn add(
        &mut self,
        series: BarSeries,
        mut bar: Bar,
        ids: &mut ThreadIds,
        out: &mut EventWriter,
    ) -> io::Result<()> {
        self.latest_ns = self.latest_ns.max(bar.since_ns);
        if let Some((tid, last)) = self.open.get(&series) {
            // A thread that stalled while writing can deliver its sample after a later one.
            bar.since_ns = bar.since_ns.max(last.since_ns + 1);
            last.write(&series, *tid, bar.since_ns, out)?;
            *last = bar;
        } else {
            let tid = ids.tid(series.pid, DrawnThread::Bars(self.series_count));
            self.series_count = self.series_count.wrapping_add(1);
            out.thread(series.pid, tid, &Label::named(&series.label), Some(ThreadRole::Bars))?;
            self.open.get_or_insert_with(series, || (tid, bar));
        }
        Ok(())
    }

    pub fn forget_unused(&mut self, out: &mut EventWriter) -> io::Result<()> {
        let mut forgotten = self.open.forget_unused().into_iter();
        forgotten.try_for_each(|(series, (tid, bar))| bar.write(&series, tid, self.latest_ns, out))
    }

    pub fn finish(&mut self, end_ns: u64, out: &mut EventWriter) -> io::Result<()> {
        let mut open: Vec<_> = self.open.iter_mut().collect();
        open.sort_by_key(|(_, (tid, _))| *tid);
        open.into_iter().try_for_each(|(series, (tid, bar))| bar.write(series, *tid, end_ns, out))
    }
}

impl Bar {
    fn write(
        &self,
        series: &BarSeries,
        tid: u32,
        until_ns: u64,
        out: &mut EventWriter,
    ) -> io::Result<()> {
        let BarSeries { pid, category, .. } = series;
        let head = Head::new(&self.title, category, (*pid, tid), self.since_ns);
        // The panel adds in floating point, and drops a bar that then seems to overlap another.
        let duration_ns = until_ns.saturating_sub(self.since_ns + 1);
        let args = self.args.iter().map(|(key, value)| (key, *value));
        out.event(head, JsonPhase::Complete { duration_ns }, args)
    }
}
