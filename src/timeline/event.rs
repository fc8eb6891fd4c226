//! An event with its names looked up.

use std::{collections::BTreeSet, sync::Arc};

use crate::{
    collector::{self, Arrival, Lane, Producer, ProducerId, Redaction, Shape, Thread},
    event::{
        args::{Arg, Args},
        memory_dump::MemoryDump,
        packed,
        site::{Site, SiteId},
        stack,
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
    /// The server's remarks have none.
    pub thread: Option<&'a Arc<Thread>>,
    pub site: &'a Site,
    pub(super) sites: &'a [Arc<Site>],
    /// Unique with the producer. The server's remarks have none.
    pub site_id: Option<SiteId>,
    pub name: &'a str,
    pub start_ns: u64,
    pub shape: Shape,
    pub(super) args: &'a [u64],
    /// Whether the server encoded the arguments itself.
    pub(super) is_checked: bool,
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
        let (name, args) = match rest.next().filter(|_| has_args(stored.shape)) {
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
            pid: stored.thread.process.as_ref().map_or(producer.pid, |process| process.pid),
            tid,
            thread: Some(stored.thread),
            site,
            sites: &producer.sites,
            site_id: Some(stored.site),
            name,
            start_ns,
            shape,
            args,
            is_checked: producer.arrival != Arrival::Prompt,
            allowed_keys,
        }
    }

    pub fn lane(&self) -> Option<Lane> {
        match self.shape {
            Shape::Span { lane, .. } | Shape::FlowEnd(lane) => lane,
            Shape::LaneInstant(lane) => Some(lane),
            _ => None,
        }
    }

    #[inline]
    fn args(&self) -> impl Iterator<Item = Arg<'a>> + use<'a> {
        Args(if has_args(self.shape) { self.args } else { &[] }).all(self.is_checked)
    }

    /// What only the server's readers add. It is withheld where arguments are filtered.
    #[inline]
    fn extras(&self) -> impl Iterator<Item = Arg<'a>> + use<'a> {
        Args(if self.is_checked && self.allowed_keys.is_none() && has_args(self.shape) {
            self.args
        } else {
            &[]
        })
        .all(true)
    }

    /// The JSON events that it was made from, if it is to be written as those.
    #[inline]
    pub fn verbatim(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.extras().filter_map(|it| if let Arg::Verbatim(json) = it { Some(json) } else { None })
    }

    /// JSON members to write beside our own, if any.
    #[inline]
    pub fn members(&self) -> &'a str {
        let members = |arg| if let Arg::Members(json) = arg { Some(json) } else { None };
        self.extras().find_map(members).unwrap_or_default()
    }

    /// The hash of the name of the span around it, if that one has not counted it as a child.
    pub fn uncounted_by(&self) -> Option<u64> {
        self.args().find_map(|arg| if let Arg::Inside(hash) = arg { Some(hash) } else { None })
    }

    /// When a flow leaves or enters it.
    pub(super) fn flow_ns(&self) -> u64 {
        self.args()
            .find_map(|arg| if let Arg::At(ns) = arg { Some(ns) } else { None })
            .unwrap_or(self.start_ns)
    }

    /// Formats without lanes nest the spans that share an id, which is global.
    pub fn async_id(&self) -> Option<u64> {
        self.lane().map(|lane| async_id(self.pid, lane))
    }

    /// Its arguments, and for a span that never ended a last one that says so.
    pub fn fields(&self) -> impl Iterator<Item = (&'a str, Value<'a>)> + use<'a> {
        let Self { site, allowed_keys, .. } = *self;
        let unfinished = matches!(self.shape, Shape::Span { unfinished: true, .. });
        let fields = self.args().filter_map(move |arg| {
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
        let (scope, args) = match self.shape {
            Shape::Span { .. } => (self.producer.get() << 44, self.args),
            Shape::FlowEnd(_) => (1 << 63, self.args),
            _ => (0, &[][..]),
        };
        Args(args).filter_map(move |arg| match arg {
            Arg::Flow(id) => Some(scope ^ id),
            _ => None,
        })
    }

    pub fn memory_dump(&self) -> Option<MemoryDump> {
        packed::unpack(&mut { self.args }).filter(|_| self.shape == Shape::MemoryDump)
    }

    /// The time that a sample stands for, and its functions from the innermost out.
    pub fn stack(&self) -> (u32, impl DoubleEndedIterator<Item = (SiteId, &'a Site)> + use<'a>) {
        let ((period_ns, indexes), sites) = (stack::unpack(self.args), self.sites);
        let site =
            move |&index| Some((SiteId::from_index(index as usize), &**sites.get(index as usize)?));
        (period_ns, indexes.iter().filter_map(site))
    }

    /// A counter's series, without values that no viewer can plot, such as NaN.
    pub fn series(&self) -> impl Iterator<Item = (&'a str, Value<'a>)> + use<'a> {
        self.fields().filter(|(_, value)| match value {
            Value::Float(value) => value.is_finite(),
            other => matches!(other, Value::Signed(_) | Value::Unsigned(_)),
        })
    }

    pub fn can_be_plotted(&self) -> bool {
        self.series().next().is_some()
    }

    /// What to call one of a counter's series.
    pub fn series_name(&self, key: &str) -> String {
        if key == "value" { self.name.into() } else { format!("{} {key}", self.name) }
    }
}

#[inline]
fn has_args(shape: Shape) -> bool {
    !matches!(shape, Shape::MemoryDump | Shape::Sample)
}

pub(super) fn async_id(pid: u32, lane: Lane) -> u64 {
    u64::from(pid) << 32 | u64::from(lane.family)
}
