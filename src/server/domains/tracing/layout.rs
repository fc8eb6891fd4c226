//! How a trace's events are laid out: arranged for a person at the panel, or plainly for a script.

use std::{io, iter};

use crate::{
    bounded::Quota,
    formats::json::{self, Flavor, panel::SourceLinks},
    model::Trace,
    panel,
    server::connection::MethodCall,
};

pub(super) enum JsonArrangement {
    Plain(Flavor),
    Arranged { links: SourceLinks, table_bytes: Quota },
}

impl JsonArrangement {
    pub fn choose(flavor: Flavor, call: &mut MethodCall) -> Self {
        if flavor != Flavor::DevTools || !call.attachment().is_devtools {
            return Self::Plain(flavor);
        }
        let links = call.attachment().debugger.files.links();
        Self::Arranged { links, table_bytes: call.connection.context.quotas.table_bytes.share() }
    }

    /// Gives `deliver` a comma-separated batch at a time. A trace that cannot be arranged is laid
    /// out plainly, with a notice.
    pub fn write(
        self,
        mut trace: Trace,
        deliver: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let flavor = match self {
            Self::Plain(flavor) => flavor,
            Self::Arranged { .. } if !panel::is_worth_arranging(&trace) => Flavor::DevTools,
            Self::Arranged { links, table_bytes } => {
                let bytes = (trace.event_count as usize).saturating_mul(panel::BYTES_FOR_AN_EVENT);
                let memory = table_bytes.take(bytes).map_err(io::Error::other);
                match memory.and_then(|memory| Ok((panel::arrange(&trace, links)?, memory))) {
                    Ok((arrangement, _memory)) => {
                        return json::panel::write_batches(&trace, &arrangement, deliver);
                    }
                    Err(reason) => trace.notices.push(format!(
                        "The trace is too large to be arranged by request: {reason}"
                    )),
                }
                Flavor::DevTools
            }
        };
        json::write_batches(&mut iter::once(trace), flavor, deliver).map(drop)
    }
}
