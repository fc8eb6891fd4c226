//! Losses and notices as instants, since some clients look at nothing but the events.

use std::{collections::BTreeMap, io};

use super::{Visitor, event::Event};
use crate::{
    collector::{ProducerId, Shape, Trace},
    event::{
        args::{Arg, Encode, Key},
        category_filter::METADATA,
        site::Site,
        value::Value,
    },
};

/// How many events of each kind a format could not hold.
#[derive(Default)]
pub(super) struct Omissions(BTreeMap<String, u64>);

impl Omissions {
    /// What has no kind is not missed.
    pub fn count(&mut self, kind: &str) {
        match self.0.get_mut(kind) {
            Some(count) => *count += 1,
            None if kind.is_empty() => {}
            None => _ = self.0.insert(kind.into(), 1),
        }
    }

    pub fn notice(&self) -> Option<String> {
        let counts = Vec::from_iter(self.0.iter().map(|(kind, count)| format!("{kind}: {count}")));
        let counts = Some(counts.join(", ")).filter(|it| !it.is_empty())?;
        Some(format!("Left out, because this format cannot hold them: {counts}"))
    }
}

pub(super) fn replay(trace: &Trace, visitor: &mut impl Visitor) -> io::Result<()> {
    if trace.is_converted {
        return Ok(());
    }
    let (pid, tid) = super::server_thread(trace);
    let site = &Site { category: METADATA.into(), ..Site::default() };
    let mut remark = |name, start_ns, fields: &[(&str, Value)]| {
        let mut args = Vec::new();
        for &(key, value) in fields {
            Arg::Field(Key::Inline(key), value).append_to(&mut args);
        }
        visitor.event(&Event {
            producer: ProducerId::default(),
            pid,
            tid,
            thread: None,
            site,
            sites: &[],
            site_id: None,
            name,
            start_ns,
            shape: Shape::Instant,
            args: &args,
            is_checked: false,
            allowed_keys: None,
        })
    };
    for notice in &trace.notices {
        remark("notice", trace.ended_ns, &[("message", Value::Str(notice))])?;
    }
    for loss in &trace.losses {
        let fields = [
            ("cause", Value::Str(loss.cause.name())),
            ("category", Value::Str(&loss.category)),
            ("count", Value::Unsigned(loss.count)),
            ("pid", Value::Unsigned(loss.pid.into())),
            ("message", Value::Str(loss.cause.explanation())),
        ];
        remark("data_loss", loss.at_ns, &fields)?;
    }
    Ok(())
}
