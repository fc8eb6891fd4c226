//! A session may see any number of producers come and go. When their names take too much, it gives
//! up whole producers, as it would events.

use std::collections::{BTreeSet, VecDeque};

use crate::{
    collector::{FillPolicy, SessionConfig, account::Account},
    model::{Loss, LossCause, ProducerId},
};

/// The names of producers that have ended may take as much again as the buffer, or this.
const MIN_ENDED_BYTES: usize = 32 << 20;
/// Beyond this, the losses of producers that have ended are no longer told apart by pid.
const MAX_PAST_LOSSES: usize = 4096;

#[derive(Clone, Default)]
pub(super) struct Ended {
    /// Those whose accounts are still open, in order, and about what these take.
    producers: VecDeque<ProducerId>,
    bytes: usize,
    /// What is left of the others.
    pub losses: Vec<Loss>,
    pub used_overrides: BTreeSet<String>,
}

impl Ended {
    pub fn add(&mut self, account: &Account) {
        self.producers.push_back(account.producer.id);
        self.bytes += account.bytes();
    }

    pub fn takes_too_much(&self, config: &SessionConfig) -> bool {
        self.bytes > config.buffer_bytes.max(MIN_ENDED_BYTES)
    }

    /// The next producer to give up, if one has to be, and the cause of losing its events.
    pub fn pop_excess(&mut self, config: &SessionConfig) -> Option<(ProducerId, LossCause)> {
        if !self.takes_too_much(config) {
            return None;
        }
        match config.policy {
            FillPolicy::KeepNewest => Some((self.pop_oldest()?, LossCause::BufferWrapped)),
            // It holds back those that end from now on.
            FillPolicy::Stream if config.lossless => None,
            FillPolicy::KeepOldest | FillPolicy::Stream => {
                Some((self.producers.pop_back()?, LossCause::BufferFull))
            }
        }
    }

    pub fn pop_oldest(&mut self) -> Option<ProducerId> {
        self.producers.pop_front()
    }

    /// Keeps what the trace still needs of a producer that was popped.
    pub fn close(&mut self, account: &Account, config: &SessionConfig) {
        self.bytes -= account.bytes();
        let settings = config.override_for(&account.producer);
        self.used_overrides.extend(settings.map(|settings| settings.name.clone()));
        self.losses.extend(account.losses());
        if self.losses.len() > MAX_PAST_LOSSES {
            Loss::merge_processes(&mut self.losses);
        }
    }
}
