//! Receives a request's body or a WebSocket's message, within the memory for messages in flight.
//!
//! A message is charged as its bytes arrive, so a peer that stalls holds only what it has sent.
//! When the pool is empty messages wait, except that one at a time may go beyond it. Without that,
//! many large messages could each hold a part of the pool, and none could finish.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, timeout, timeout_at},
};

use crate::bounded::{Exceeded, FREED, Quota};

/// A message of up to this size is not charged, so that no command ever waits for memory.
pub(super) const SMALL_MESSAGE_BYTES: usize = 16 << 10;
/// How long a large message may take to arrive, not counting its waits for memory.
const RECEIVE_TIMEOUT: Duration = Duration::from_secs(30);
/// How long it may wait for memory, in all.
const MEMORY_TIMEOUT: Duration = Duration::from_secs(30);
/// The pool counts in these, since a semaphore's requests have 32 bits.
const UNIT_BYTES: usize = 1024;

#[derive(Debug, thiserror::Error)]
pub(super) enum ReceiveError {
    #[error(transparent)]
    TooLarge(Exceeded),
    #[error(
        "The server is busy with other large messages; send this one again. Together they may \
         take twice `cdp-trace serve --max-body-mb`"
    )]
    NoMemory,
    #[error("The message took over {RECEIVE_TIMEOUT:?} to arrive")]
    TooSlow,
}

/// All connections share it.
#[derive(Clone)]
pub(super) struct MessageMemory {
    pool: Arc<Semaphore>,
    overdraft: Arc<Semaphore>,
}

impl MessageMemory {
    pub fn new(pool_bytes: usize) -> Self {
        let units = (pool_bytes / UNIT_BYTES).min(Semaphore::MAX_PERMITS);
        Self { pool: Arc::new(Semaphore::new(units)), overdraft: Arc::new(Semaphore::new(1)) }
    }
}

/// How one kind of message is limited.
#[derive(Clone)]
pub(super) struct MessageLimits {
    pub memory: MessageMemory,
    pub max_bytes: Quota,
    /// How many times its own size a message takes while it is being handled.
    pub expansion: usize,
}

/// A whole message. It keeps its memory until it is dropped.
pub(super) struct IncomingMessage {
    pub bytes: Vec<u8>,
    _charge: MessageCharge,
}

impl IncomingMessage {
    pub fn new(bytes: Vec<u8>, charge: MessageCharge) -> Self {
        Self { bytes, _charge: charge }
    }

    pub fn is_large(&self) -> bool {
        self.bytes.len() > SMALL_MESSAGE_BYTES
    }
}

impl Drop for IncomingMessage {
    fn drop(&mut self) {
        // It may have been decompressed since it was charged.
        if self.bytes.capacity() > SMALL_MESSAGE_BYTES {
            FREED.notify_one();
        }
    }
}

/// The memory and the time that one message has taken so far, whoever holds its bytes.
pub(super) struct MessageCharge {
    len: usize,
    limits: MessageLimits,
    from_pool: Option<OwnedSemaphorePermit>,
    overdraft: Option<OwnedSemaphorePermit>,
    /// When it must be whole. It is set once the message is no longer small.
    deadline: Option<Instant>,
    waited: Duration,
}

impl MessageCharge {
    pub fn new(limits: &MessageLimits) -> Self {
        Self {
            len: 0,
            limits: limits.clone(),
            from_pool: None,
            overdraft: None,
            deadline: None,
            waited: Duration::ZERO,
        }
    }

    /// Refuses at once a message that has announced more bytes than it may have.
    pub fn expect(&self, more_bytes: u64) -> Result<(), ReceiveError> {
        let more_bytes = usize::try_from(more_bytes).unwrap_or(usize::MAX);
        let total = self.len.saturating_add(more_bytes);
        self.limits.max_bytes.check(total).map_err(ReceiveError::TooLarge)
    }

    /// Starts the clock, which otherwise runs only for a message that holds memory.
    pub fn start_deadline(&mut self) {
        self.deadline.get_or_insert_with(|| Instant::now() + RECEIVE_TIMEOUT);
    }

    /// Waits for the message's next bytes.
    pub async fn wait_for<T>(&self, arrival: impl Future<Output = T>) -> Result<T, ReceiveError> {
        let Some(deadline) = self.deadline else { return Ok(arrival.await) };
        timeout_at(deadline + self.waited, arrival).await.map_err(|_| ReceiveError::TooSlow)
    }

    /// Returns once so many more bytes may be kept.
    pub async fn add(&mut self, more_bytes: usize) -> Result<(), ReceiveError> {
        self.expect(more_bytes as u64)?;
        let len = self.len + more_bytes;
        if len > SMALL_MESSAGE_BYTES && self.overdraft.is_none() {
            self.start_deadline();
            let started = Instant::now();
            let time_left = MEMORY_TIMEOUT.saturating_sub(self.waited);
            timeout(time_left, self.take_memory(len)).await.map_err(|_| ReceiveError::NoMemory)?;
            self.waited += started.elapsed();
        }
        self.len = len;
        Ok(())
    }

    /// Returns once it has the memory for `len` bytes.
    async fn take_memory(&mut self, len: usize) {
        let held_units = self.from_pool.as_ref().map_or(0, OwnedSemaphorePermit::num_permits);
        let units = len.saturating_mul(self.limits.expansion).div_ceil(UNIT_BYTES) - held_units;
        let MessageMemory { pool, overdraft } = self.limits.memory.clone();
        tokio::select! {
            biased;
            Ok(permit) = pool.acquire_many_owned(units.try_into().unwrap_or(u32::MAX)) => {
                match &mut self.from_pool {
                    Some(held) => held.merge(permit),
                    None => self.from_pool = Some(permit),
                }
            }
            Ok(permit) = overdraft.acquire_owned() => self.overdraft = Some(permit),
        }
    }
}

impl Drop for MessageCharge {
    fn drop(&mut self) {
        if self.len > SMALL_MESSAGE_BYTES {
            FREED.notify_one();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn one_message_may_go_beyond_the_pool_and_small_ones_never_wait() {
        let large = 4 * SMALL_MESSAGE_BYTES;
        let memory = MessageMemory::new(large);
        let limits = MessageLimits { memory, max_bytes: Quota::default(), expansion: 1 };
        let [mut in_pool, mut beyond, mut waiting, mut small] =
            [(); 4].map(|()| MessageCharge::new(&limits));
        in_pool.add(large).await.unwrap();
        beyond.add(large).await.unwrap();
        beyond.add(large).await.unwrap();
        small.add(SMALL_MESSAGE_BYTES).await.unwrap();
        assert!(waiting.add(large).now_or_never().is_none());

        drop(in_pool);
        waiting.add(large).await.unwrap();
    }
}
