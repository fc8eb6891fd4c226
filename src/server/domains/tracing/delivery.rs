//! Gets a finished trace to its client, as events or as a stream.
//!
//! Encoding runs on a thread of its own. It waits for a slow client and stops for one that has
//! gone, and either way holds up nobody else.

use std::io;

use serde_json::json;
use tokio::{sync::mpsc, task::spawn_blocking};

use super::{
    layout::JsonArrangement,
    start_params::{Compression, StreamFormat},
};
use crate::{
    bounded::{DroppedInBackground, Permit},
    formats::{Encoding, Format, json::Flavor},
    model::Trace,
    server::{
        Context,
        connection::MethodCall,
        error::Result,
        message::{self, AttachmentId},
        params::Choice,
        stream::PendingStream,
        task::ScopedTask,
        websocket::Outbox,
    },
};

pub(super) enum DeliveryForm {
    Events(Flavor),
    Stream(Encoding),
}

pub(super) enum Delivery {
    /// A client that does not read keeps a thread waiting.
    Events(Flavor, Permit),
    Stream(PendingStream),
}

impl Delivery {
    /// Creates a stream's file now, while a failure still costs the client nothing.
    pub fn prepare(output: DeliveryForm, context: &Context) -> Result<Self> {
        match output {
            DeliveryForm::Events(flavor) => {
                Ok(Self::Events(flavor, context.quotas.deliveries.take(1)?))
            }
            DeliveryForm::Stream(encoding) => {
                PendingStream::new(encoding, context).map(Self::Stream)
            }
        }
    }

    pub fn spawn(self, call: &mut MethodCall, trace: DroppedInBackground<Trace>) -> ScopedTask {
        let mut complete = json!({ "dataLossOccurred": !trace.get().is_complete() });
        let events = match self {
            Self::Events(flavor, permit) => {
                Some((trace, JsonArrangement::choose(flavor, call), permit))
            }
            Self::Stream(pending) => {
                let Encoding { format, gzip } = pending.encoding;
                let format =
                    if format == Format::Proto { StreamFormat::Proto } else { StreamFormat::Json };
                let compression = if gzip { Compression::Gzip } else { Compression::None };
                complete["stream"] =
                    call.attachment().streams.open(pending.fill(trace.into_inner())).into();
                complete["traceFormat"] = format.name().into();
                complete["streamCompression"] = compression.name().into();
                None
            }
        };
        let (outbox, to, replied) =
            (call.connection.outbox.clone(), call.attachment_id.clone(), call.replied());
        ScopedTask::spawn(async move {
            replied.await;
            if let Some((trace, layout, _permit)) = events
                && !send_events(trace.into_inner(), layout, &outbox, &to).await
            {
                complete["dataLossOccurred"] = true.into();
            }
            outbox.send(message::event(&to, "Tracing.tracingComplete", complete)).await;
        })
    }
}

/// Returns whether every event was sent.
async fn send_events(
    trace: Trace,
    layout: JsonArrangement,
    outbox: &Outbox,
    to: &AttachmentId,
) -> bool {
    let (sender, mut batches) = mpsc::channel(2);
    let to = to.clone();
    let encoder = spawn_blocking(move || {
        layout.write(trace, |batch| {
            let batch = str::from_utf8(batch).map_err(io::Error::other)?;
            sender.blocking_send(message::data_collected(&to, batch)).map_err(io::Error::other)
        })
    });
    while let Some(batch) = batches.recv().await {
        outbox.send(batch).await;
    }
    matches!(encoder.await, Ok(Ok(_)))
}
