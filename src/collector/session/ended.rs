//! A session may see any number of producers come and go. When their names take too much, it gives
//! up whole producers, as it would events.

use std::collections::{BTreeSet, VecDeque};

use super::Session;
use crate::{
    collector::FillPolicy,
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

impl Session {
    /// The selected producer will have no more events.
    pub fn note_end(&mut self) {
        let Some(account) = self.selected.take().map(|queue| &self.accounts[queue]) else { return };
        self.ended.producers.push_back(account.producer.id);
        self.ended.bytes += account.bytes();
        while self.has_too_many_ended() {
            let (victim, cause) = match self.config.policy {
                FillPolicy::KeepNewest => {
                    (self.ended.producers.pop_front(), LossCause::BufferWrapped)
                }
                // It holds back those that end from now on.
                FillPolicy::Stream if self.config.lossless => break,
                FillPolicy::KeepOldest | FillPolicy::Stream => {
                    (self.ended.producers.pop_back(), LossCause::BufferFull)
                }
            };
            let Some(victim) = victim else { break };
            self.close_account(victim, cause);
        }
    }

    pub(super) fn has_too_many_ended(&self) -> bool {
        self.ended.bytes > self.config.buffer_bytes.max(MIN_ENDED_BYTES)
    }

    /// For when the buffer is empty.
    pub(super) fn close_ended_accounts(&mut self) {
        while let Some(producer) = self.ended.producers.pop_front() {
            self.close_account(producer, LossCause::BufferFull);
        }
    }

    fn close_account(&mut self, producer: ProducerId, cause: LossCause) {
        let Some(queue) = self.queue_of.remove(&producer) else { return };
        let mut account = self.accounts.swap_remove(queue);
        self.queue_of.extend(self.accounts.get(queue).map(|moved| (moved.producer.id, queue)));
        (self.selected, self.ended.bytes) = (None, self.ended.bytes - account.bytes());
        for chunk in &self.buffer.swap_remove_queue(queue) {
            account.lose_all(chunk, cause);
        }
        self.ended.used_overrides.extend(
            self.config.override_for(&account.producer).map(|settings| settings.name.clone()),
        );
        self.names.see_producer(&account.producer, self.config.filter_for(&account.producer));
        self.ended.losses.extend(account.losses());
        if self.ended.losses.len() > MAX_PAST_LOSSES {
            Loss::merge_processes(&mut self.ended.losses);
        }
    }
}
