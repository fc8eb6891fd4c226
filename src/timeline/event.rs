//! An event with its names looked up.

use std::collections::BTreeSet;

use crate::{
    collector::{self, Lane, Producer, ProducerId, Redaction, Shape},
    event::{
        args::{Arg, Args},
        memory_dump::MemoryDump,
        packed,
        site::{Site, SiteId},
        value::Value,
    },
};

/// What Chromium and Perfetto put in the place of a filtered value and a filtered name.
const STRIPPED: Value = Value::Str("__stripped__");
const FILTERED: &str = "FILTERED";

#[derive(Clone, Copy, Debug)]
pub(crate) struct Event<'a> {
    pub producer: ProducerId,
    pub pid: u32,
    pub tid: u32,
    pub site: &'a Site,
    /// Unique with the producer. The server's remarks have none.
    pub site_id: Option<SiteId>,
    pub name: &'a str,
    pub start_ns: u64,
    pub shape: Shape,
    pub(super) args: &'a [u64],
    /// If there is a list, only the values of these keys may be shown.
    pub(super) allowed_keys: Option<&'a BTreeSet<String>>,
}

impl<'a> Event<'a> {
    #[inline]
    pub(super) fn new(
        producer: &'a Producer,
        stored: &collector::Event<'a>,
        redaction: Redaction,
    ) -> Self {
        let site = &producer.sites[stored.site.index()];
        let allowed_keys = redaction.argument_values.then_some(&producer.catalog.allowed_keys);
        let mut rest = Args(stored.args);
        let (name, args) = match rest.next().filter(|_| stored.shape != Shape::MemoryDump) {
            Some(Arg::Name(name)) => {
                // A site with a name of its own is a `tracing` event, named after its message.
                let is_message = !site.name.is_empty();
                let is_hidden = redaction.run_time_names
                    || is_message && allowed_keys.is_some_and(|keys| !keys.contains("message"));
                let stand_in = if is_message { &site.name } else { FILTERED };
                (if is_hidden { stand_in } else { name }, rest.0)
            }
            _ => (site.name.as_str(), stored.args),
        };
        let (tid, start_ns, shape) = (stored.thread.tid, stored.start_ns, stored.shape);
        // A counter's value is the event itself, not an argument.
        let allowed_keys = allowed_keys.filter(|_| shape != Shape::Counter);
        Self {
            producer: producer.id,
            pid: producer.pid,
            tid,
            site,
            site_id: Some(stored.site),
            name,
            start_ns,
            shape,
            args,
            allowed_keys,
        }
    }

    pub fn lane(&self) -> Option<Lane> {
        if let Shape::Span { lane, .. } = self.shape { lane } else { None }
    }

    /// Formats without lanes nest the spans that share an id, which is global.
    pub fn async_id(&self) -> Option<u64> {
        self.lane().map(|lane| u64::from(self.pid) << 32 | u64::from(lane.family))
    }

    /// Its arguments, and for a span that never ended a last one that says so.
    pub fn fields(&self) -> impl Iterator<Item = (&'a str, Value<'a>)> + use<'a> {
        let Self { site, allowed_keys, .. } = *self;
        let unfinished = matches!(self.shape, Shape::Span { unfinished: true, .. });
        let args = if self.shape == Shape::MemoryDump { &[] } else { self.args };
        let fields = Args(args).filter_map(move |arg| {
            let Arg::Field(key, value) = arg else { return None };
            let key = site.key(key);
            Some((
                key,
                if allowed_keys.is_none_or(|it| it.contains(key)) { value } else { STRIPPED },
            ))
        });
        fields.chain(unfinished.then_some(("unfinished", Value::Bool(true))))
    }

    /// The flows that start or end here. The ids are unique in the trace.
    pub fn flow_ids(&self) -> impl Iterator<Item = u64> + use<'a> {
        let producer = self.producer.get() << 44;
        let args = if matches!(self.shape, Shape::Span { .. }) { self.args } else { &[] };
        Args(args).filter_map(move |arg| match arg {
            Arg::Flow(id) => Some(producer ^ id),
            _ => None,
        })
    }

    pub fn memory_dump(&self) -> Option<MemoryDump> {
        packed::unpack(&mut { self.args }).filter(|_| self.shape == Shape::MemoryDump)
    }

    /// A counter's value, unless it is one that no viewer can plot, such as NaN.
    pub fn sample(&self) -> Option<Value<'a>> {
        match self.fields().next()?.1 {
            Value::Float(value) if !value.is_finite() => None,
            Value::Bool(_) | Value::Str(_) => None,
            number => Some(number),
        }
    }
}
