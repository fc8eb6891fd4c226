//! Decides which sources are drained, and when.
//!
//! A stream that has fallen behind pushes back: its producers' events stay in their rings. Nothing
//! that another client does may undo that, or a lossless stream would grow without limit.

use std::{slice, time::Duration};

use super::{
    input::Input, producer::Arrival, session::Session, session_id::SessionId, sink::Sink,
    state::State, target::Target,
};
use crate::event::clock;

/// A large thread ring takes a few milliseconds to fill at the probe's top speed.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(1);
/// Each waking takes a little from a program that is being sampled.
const IDLE_POLL_INTERVAL: Duration = Duration::from_millis(20);
/// Even in a flood there is a pause, or nobody else would get the lock.
const BUSY_POLL_INTERVAL: Duration = Duration::from_micros(20);
/// A producer that has had something new within this time is looked at in every round.
const ACTIVE_NS: u64 = 1_000_000_000;
/// Silent producers are looked at less often the more there are, so that a thousand cost little.
/// Each look takes about a microsecond, since their memory is in no cache.
const LOOK_INTERVAL_FOR_EACH_PRODUCER: Duration = Duration::from_micros(50);

impl State {
    /// One round of the collector's thread. Returns how long to pause after it.
    pub fn drain_due(&mut self) -> Duration {
        let now_ns = clock::monotonic_ns();
        let since_full_look = Duration::from_nanos(now_ns - self.full_look_ns);
        let looks_at_all = since_full_look >= self.full_look_interval();
        if looks_at_all {
            self.full_look_ns = now_ns;
        }
        let is_busy = self.drain_where(|input, sessions| {
            let is_looked_at = looks_at_all || is_active(input, now_ns);
            let has_news = input.ending.is_some() || is_looked_at && input.source.has_news();
            if has_news {
                input.active_ns = now_ns;
            }
            has_news && !is_held_back(input, sessions)
        });
        if is_busy { BUSY_POLL_INTERVAL } else { self.pause() }
    }

    /// Collects what producers that have gone left behind, unless a stream has no room for it yet.
    pub fn drain_departed(&mut self) {
        self.drain_where(|input, sessions| {
            input.ending.is_some() && !is_held_back(input, sessions)
        });
    }

    /// Shows a session the spans that are open, without storing them.
    pub fn check_open_spans(&mut self, index: usize) {
        self.drain_where(|input, sessions| {
            sessions[index].covers(&input.producer) && !is_held_back(input, sessions)
        });
        let session = &mut self.sessions[index];
        session.is_only_checking = true;
        // In a producer that was held back, a span that seems open may have ended.
        for input in self.inputs.iter_mut().filter(|input| input.drained_round == self.round) {
            let mut sink =
                Sink::new(&mut input.producer, slice::from_mut(session), &mut self.epoch);
            input.source.report_open_spans(&mut sink);
        }
        session.is_only_checking = false;
    }

    /// Drains those of a target's producers that have not been since `round`, for the session
    /// `asker`. Returns whether none is left.
    ///
    /// A producer is left while another session, a lossless stream, is far behind with it. The
    /// collector's thread will drain it once there is room.
    pub fn catch_up(&mut self, target: &Target, round: u64, asker: Option<SessionId>) -> bool {
        let mut is_complete = true;
        self.drain_where(|input, sessions| {
            let is_stale = input.drained_round <= round && input.producer.is_part_of(target);
            let is_in_the_way = |session: &Session| {
                Some(session.id()) != asker
                    && session.covers(&input.producer)
                    && session.is_far_behind()
            };
            let must_wait = is_stale
                && input.producer.arrival == Arrival::Prompt
                && sessions.iter().any(is_in_the_way)
                && input.source.has_news();
            is_complete &= !must_wait;
            is_stale && !must_wait
        });
        is_complete
    }

    /// How long the collector's thread may pause after a round in which no source was busy.
    fn pause(&self) -> Duration {
        let now_ns = clock::monotonic_ns();
        let mut prompt =
            self.inputs.iter().filter(|input| input.producer.arrival == Arrival::Prompt);
        let could_overflow = prompt.clone().any(|input| is_active(input, now_ns));
        let is_awaited = self.sessions.iter().any(|session| session.closing_since_ns().is_some());
        if could_overflow
            || is_awaited
            || self.inputs.iter().any(|input| !input.source.is_configured())
        {
            POLL_INTERVAL
        } else if prompt.next().is_some() {
            self.full_look_interval().clamp(POLL_INTERVAL, IDLE_POLL_INTERVAL)
        } else {
            IDLE_POLL_INTERVAL
        }
    }

    fn full_look_interval(&self) -> Duration {
        LOOK_INTERVAL_FOR_EACH_PRODUCER * self.inputs.len() as u32
    }

    /// Whether the collector's thread has nothing to do.
    pub fn is_idle(&self) -> bool {
        !self.sessions.iter().any(Session::is_running)
            && self.inputs.iter().all(|input| input.ending.is_none())
    }
}

fn is_active(input: &Input, now_ns: u64) -> bool {
    now_ns - input.active_ns < ACTIVE_NS
}

/// Whether its events should stay where they are while a stream catches up. They should if its
/// threads will wait, or if no other session would suffer.
fn is_held_back(input: &Input, sessions: &[Session]) -> bool {
    let mut covering = sessions.iter().filter(|session| session.covers(&input.producer));
    covering.clone().any(Session::is_backed_up)
        && (input.is_lossless() || covering.all(Session::is_backed_up))
}
