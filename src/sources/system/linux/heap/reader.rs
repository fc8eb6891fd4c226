//! The thread that empties every program's ring.

use std::{
    sync::mpsc::{Receiver, RecvTimeoutError, Sender},
    time::{Duration, Instant},
};

use super::{program::HeapProgram, tracker::News};
use crate::sources::system::linux::code::StackWalker;

const BUSY_PAUSE: Duration = Duration::from_millis(1);
const IDLE_PAUSE: Duration = Duration::from_millis(10);
const BUSY_TIME: Duration = Duration::from_millis(200);

pub(super) enum ReaderOrder {
    Read(Box<HeapProgram>),
    /// The sender is dropped once the tracker has all that the rings hold now.
    CatchUp(Sender<()>),
}

pub(super) fn run(orders: &Receiver<ReaderOrder>, news: &Sender<News>) {
    let (mut programs, mut stacks) = (Vec::<Box<HeapProgram>>::new(), StackWalker::default());
    let mut last_busy = Instant::now();
    loop {
        let pause = if last_busy.elapsed() < BUSY_TIME { BUSY_PAUSE } else { IDLE_PAUSE };
        let first = match orders.recv_timeout(pause) {
            Ok(order) => Some(order),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => return,
        };
        let mut waiters = Vec::new();
        for order in first.into_iter().chain(orders.try_iter()) {
            last_busy = Instant::now();
            match order {
                ReaderOrder::Read(program) => programs.push(program),
                ReaderOrder::CatchUp(waiter) => waiters.push(waiter),
            }
        }
        programs.retain_mut(|program| {
            let had_records = program.read(&mut stacks, !waiters.is_empty(), news);
            if had_records == Some(true) {
                last_busy = Instant::now();
            }
            had_records.is_some()
        });
        if !waiters.is_empty() {
            _ = news.send(News::CaughtUp(waiters));
        }
    }
}
