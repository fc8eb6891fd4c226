//! An event with its names looked up.

use crate::{
    collector::{self, Lane, Producer, ProducerId, Shape},
    event::{
        args::{Arg, Args},
        site::Site,
        value::Value,
    },
};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Event<'a> {
    pub producer: ProducerId,
    pub pid: u32,
    pub tid: u32,
    pub site: &'a Site,
    pub name: &'a str,
    pub start_ns: u64,
    pub shape: Shape,
    pub(super) args: &'a [u64],
}

impl<'a> Event<'a> {
    #[inline]
    pub(super) fn new(producer: &'a Producer, stored: &collector::Event<'a>) -> Self {
        let site = &producer.sites[stored.site.index()];
        let mut rest = Args(stored.args);
        let (name, args) = match rest.next() {
            Some(Arg::Name(name)) => (name, rest.0),
            _ => (site.name.as_str(), stored.args),
        };
        let (tid, start_ns, shape) = (stored.thread.tid, stored.start_ns, stored.shape);
        Self { producer: producer.id, pid: producer.pid, tid, site, name, start_ns, shape, args }
    }

    pub fn lane(&self) -> Option<Lane> {
        if let Shape::Span { lane, .. } = self.shape { lane } else { None }
    }

    /// Its arguments, and for a span that never ended a last one that says so.
    pub fn fields(&self) -> impl Iterator<Item = (&'a str, Value<'a>)> + use<'a> {
        let site = self.site;
        let unfinished = matches!(self.shape, Shape::Span { unfinished: true, .. });
        let fields = Args(self.args).filter_map(|arg| match arg {
            Arg::Field(key, value) => Some((site.key(key), value)),
            _ => None,
        });
        fields.chain(unfinished.then_some(("unfinished", Value::Bool(true))))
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
