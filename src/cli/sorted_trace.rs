//! Plays a trace that has been read and sorted, into memory or into a file.

use std::{io, sync::mpsc, thread};

use super::{Result, progress::ProgressBars};
use crate::{
    import::{Archive, Playback},
    model::{Parts, Trace},
    recording::{FinishedFile, TraceFile},
};

/// It can be played any number of times.
pub(super) struct SortedTrace {
    playback: Playback,
    progress: ProgressBars,
}

impl SortedTrace {
    pub fn new(archive: Archive, progress: ProgressBars) -> io::Result<Self> {
        let mut playback = archive.play()?;
        playback.link_requests()?;
        Ok(Self { playback, progress })
    }

    pub fn event_count(&self) -> u64 {
        self.playback.item_count
    }

    /// The whole trace, in memory.
    pub fn load(&mut self) -> io::Result<Trace> {
        let mut producers = Vec::new();
        let keep_events = |part: &Trace| producers.extend_from_slice(&part.producers);
        let last = self.play("Loading", |parts| parts.inspect(keep_events).last())?;
        Ok(Trace { producers, ..last.unwrap_or_default() })
    }

    /// Returns the last part, and what became of the file.
    pub fn write_to(&mut self, mut file: TraceFile) -> Result<(Trace, FinishedFile)> {
        let encoding = file.destination.encoding;
        match self.play("Writing", |parts| encoding.write(parts, &mut file)).flatten() {
            Ok(last_part) => Ok((last_part, file.finish(self.event_count() == 0)?)),
            Err(error) => Err(file.give_up(&error).into()),
        }
    }

    /// Gives `consume` the trace's parts, which another thread makes meanwhile. If they cannot all
    /// be made, the last that it gets is marked unfinished, and the result is an error.
    fn play<R>(&mut self, what: &str, consume: impl FnOnce(Parts) -> R) -> io::Result<R> {
        const QUEUED_PARTS: usize = 4;
        let playback = &mut self.playback;
        playback.rewind()?;
        let bar = self.progress.bar(what, Some(playback.item_count));
        let (sender, parts) = mpsc::sync_channel(QUEUED_PARTS);
        let send_parts = move || {
            while let Some(part) =
                playback.next_part().inspect_err(|_| _ = sender.send(Trace::default()))?
            {
                bar.set_position(playback.played_count);
                if sender.send(part).is_err() {
                    break;
                }
            }
            io::Result::Ok(())
        };
        thread::scope(|scope| {
            let sender = thread::Builder::new().spawn_scoped(scope, send_parts)?;
            let result = consume(&mut parts.into_iter());
            sender.join().map_err(|_| io::Error::other("the reader failed"))?.map(|()| result)
        })
    }
}
