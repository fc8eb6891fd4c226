//! Runs the two stages of a job on two threads.

use std::{
    io, mem,
    sync::mpsc::{self, Receiver, Sender},
    thread,
};

/// A batch is handed over once it holds about this much.
const BATCH_BYTES: usize = 1 << 20;

/// Runs `here` on this thread and `elsewhere` on another, and waits for both. Each must own its
/// ends of the channels between them, so that the other does not wait for it once it has returned.
pub(crate) fn in_parallel<H, E: Send>(
    here: impl FnOnce() -> H,
    elsewhere: impl FnOnce() -> E + Send,
) -> io::Result<(H, E)> {
    thread::scope(|scope| {
        let other_thread = thread::Builder::new().spawn_scoped(scope, elsewhere)?;
        let own_result = here();
        let other_result =
            other_thread.join().map_err(|_| io::Error::other("the reader failed"))?;
        Ok((own_result, other_result))
    })
}

/// Runs `produce` on this thread, while another calls `consume` with each value in turn. One fills
/// a batch while the other works through the batch before it.
pub(crate) fn run<T: Send>(
    produce: impl FnOnce(&mut Inlet<T>),
    mut consume: impl FnMut(&mut T) + Send,
) -> io::Result<()> {
    let (full_sender, full_batches) = mpsc::channel::<Vec<T>>();
    let (used_sender, used_batches) = mpsc::channel();
    let consume_batches = move || {
        // Sending fails only once the first stage has ended, and needs no more batches.
        _ = used_sender.send(Vec::new());
        for mut batch in full_batches {
            for item in &mut batch {
                consume(item);
            }
            _ = used_sender.send(batch);
        }
    };
    let produce_batches = move || {
        let mut inlet = Inlet { batch: Vec::new(), batch_bytes: 0, full_sender, used_batches };
        produce(&mut inlet);
        inlet.hand_over();
    };
    in_parallel(produce_batches, consume_batches)?;
    Ok(())
}

pub(crate) struct Inlet<T> {
    batch: Vec<T>,
    batch_bytes: usize,
    full_sender: Sender<Vec<T>>,
    /// They come back with their values, since memory is freed fastest by the thread that took it.
    used_batches: Receiver<Vec<T>>,
}

impl<T> Inlet<T> {
    /// `heap_bytes` is about how much the value holds beyond its own size.
    #[inline]
    pub fn push(&mut self, value: T, heap_bytes: usize) {
        self.batch.push(value);
        self.batch_bytes += size_of::<T>() + heap_bytes;
        if self.batch_bytes >= BATCH_BYTES {
            self.hand_over();
        }
    }

    /// If the second stage has failed, this does not wait, and [`run`] says so at the end.
    fn hand_over(&mut self) {
        _ = self.full_sender.send(mem::take(&mut self.batch));
        self.batch = self.used_batches.recv().unwrap_or_default();
        self.batch.clear();
        self.batch_bytes = 0;
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;

    #[test]
    fn every_value_arrives_in_order_and_few_are_on_their_way() {
        const VALUES_IN_A_BATCH: usize = 4;
        let pushed_count = AtomicUsize::new(0);
        let produce = |inlet: &mut Inlet<usize>| {
            for value in 0..1001 {
                pushed_count.fetch_add(1, SeqCst);
                inlet.push(value, BATCH_BYTES / VALUES_IN_A_BATCH);
            }
        };
        let mut values = Vec::new();
        let consume = |value: &mut usize| {
            assert!(pushed_count.load(SeqCst) - *value <= 2 * VALUES_IN_A_BATCH);
            values.push(*value);
        };
        run(produce, consume).unwrap();
        assert_eq!(values, (0..1001).collect::<Vec<_>>());
    }
}
