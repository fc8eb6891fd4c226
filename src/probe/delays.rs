//! Synthetic delays: pauses that a session asks for, at points that the program has marked.

use std::{
    sync::{
        Condvar, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use crate::event::demand::{Delay, DelayMode};

static ANY: AtomicBool = AtomicBool::new(false);
static DELAYS: Mutex<Vec<ActiveDelay>> = Mutex::new(Vec::new());
static CHANGED: Condvar = Condvar::new();

pub(super) struct ActiveDelay {
    session: u64,
    delay: Delay,
    visits: u64,
}

pub(super) fn lock() -> MutexGuard<'static, Vec<ActiveDelay>> {
    DELAYS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn configure(wanted: &[(u64, Delay)]) {
    let mut delays = lock();
    let activate = |(session, delay): &(u64, Delay)| {
        let known =
            delays.iter().find(|active| (active.session, &active.delay) == (*session, delay));
        let visits = known.map_or(0, |known| known.visits);
        ActiveDelay { session: *session, delay: delay.clone(), visits }
    };
    *delays = wanted.iter().map(activate).collect();
    ANY.store(!delays.is_empty(), Relaxed);
    CHANGED.notify_all();
}

/// For a forked child, which must not free memory yet.
pub(super) fn forget(delays: &mut Vec<ActiveDelay>) {
    ANY.store(false, Relaxed);
    std::mem::forget(std::mem::take(delays));
}

/// A delay that is due.
#[doc(hidden)]
#[derive(Debug)]
pub struct Pause {
    session: u64,
    duration: Duration,
}

#[doc(hidden)]
impl Pause {
    #[inline(always)]
    pub fn at(point: &str) -> Option<Self> {
        if ANY.load(Relaxed) { Self::visit(point) } else { None }
    }

    /// Where several sessions want a pause, the longest serves them all.
    #[cold]
    fn visit(point: &str) -> Option<Self> {
        let mut delays = lock();
        let due =
            delays.iter_mut().filter(|active| active.delay.name == point).filter_map(|active| {
                active.visits += 1;
                let is_due = match active.delay.mode {
                    DelayMode::Static => true,
                    DelayMode::OneShot => active.visits == 1,
                    DelayMode::Alternating => active.visits % 2 == 1,
                };
                let duration = active.delay.duration.min(Delay::MAX);
                is_due.then_some(Self { session: active.session, duration })
            });
        due.max_by_key(|pause| pause.duration)
    }

    pub fn seconds(&self) -> f64 {
        self.duration.as_secs_f64()
    }

    /// Returns early if the session ends.
    pub fn wait(&self) {
        let is_running = |delays: &mut Vec<ActiveDelay>| {
            delays.iter().any(|active| active.session == self.session)
        };
        drop(CHANGED.wait_timeout_while(lock(), self.duration, is_running));
    }
}
