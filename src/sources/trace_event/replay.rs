//! Plays an archive through a collector of its own, so that files meet the formats as live
//! programs do.

use std::{io, sync::Arc, sync::mpsc, thread};

use parking_lot::Mutex;

use super::archive::Sorted;
use crate::{
    collector::{Arrival, Collector, FillPolicy, LossCause, SessionConfig, Sink, Source, Trace},
    sources::feed::{Assembler, Definitions, Items},
};

struct Player {
    assembler: Assembler,
    definitions: Definitions,
    batch: Items,
    lost: u64,
}

impl Source for Arc<Mutex<Player>> {
    fn arrival(&self) -> Arrival {
        Arrival::PerSession
    }

    fn drain(&mut self, sink: &mut Sink) -> bool {
        let Player { assembler, definitions, batch, lost } = &mut *self.lock();
        assembler.define(std::mem::take(definitions), sink);
        std::mem::take(batch).iter().for_each(|(item, args)| assembler.add(&item, args, sink));
        if *lost > 0 {
            sink.lose(None, LossCause::Unreadable, std::mem::take(lost));
        }
        false
    }

    fn report_open_spans(&mut self, _: &mut Sink) {}
}

/// Gives `consume` the trace in parts, and tells `progress` of each batch's bytes. The parts end
/// early, and the result is an error, if the sorted items cannot be read back.
pub(crate) fn replay<R>(
    sorted: Sorted,
    progress: impl Fn(u64) + Send,
    consume: impl FnOnce(&mut dyn Iterator<Item = Trace>) -> R,
) -> io::Result<R> {
    let (sender, parts) = mpsc::sync_channel(4);
    thread::scope(|scope| {
        let player =
            thread::Builder::new().spawn_scoped(scope, || play(sorted, progress, sender))?;
        let result = consume(&mut parts.into_iter());
        let played = player.join().map_err(|_| io::Error::other("the reader failed"))?;
        // It is told so when its parts are no longer wanted.
        played
            .or_else(|it| if it.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(it) })?;
        Ok(result)
    })
}

fn play(
    mut sorted: Sorted,
    progress: impl Fn(u64),
    parts: mpsc::SyncSender<Trace>,
) -> io::Result<()> {
    let collector = Collector::default();
    let config = SessionConfig {
        buffer_bytes: 1 << 30,
        policy: FillPolicy::Stream,
        notices: std::mem::take(&mut sorted.notices),
        ..SessionConfig::default()
    };
    let session = collector.start(config).map_err(io::Error::other)?;
    let (assembler, definitions) =
        (Assembler::for_sorted_items(), std::mem::take(&mut sorted.definitions));
    let player = Arc::new(Mutex::new(Player {
        assembler,
        definitions,
        batch: Items::default(),
        lost: sorted.lost,
    }));
    let membership = collector.join(0, "", None, player.clone());
    let (started_ns, ended_ns) = (sorted.time_ns.start, sorted.time_ns.end);
    let send = |part| {
        let part = Trace { started_ns, ended_ns, is_converted: true, ..part };
        parts.send(part).map_err(|_| io::Error::from(io::ErrorKind::BrokenPipe))
    };
    sorted.in_batches(|batch| {
        progress(batch.bytes() as u64);
        player.lock().batch = batch;
        membership.drain();
        send(session.take_part())
    })?;
    let loose = player.lock().assembler.loose_flow_points();
    if loose > 0 {
        session.notice(&format!("Flow events that join no two spans, and are left out: {loose}"));
    }
    send(session.stop())
}
