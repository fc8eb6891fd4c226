//! Counts what many holders take of something that is limited, such as connections or bytes.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

/// A [share](Quota::share) that holds no more than this may use its parent's reserve.
const SMALL_SHARE: usize = 1 << 20;

/// A refusal. Its text names the limit.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Exceeded(Arc<str>);

/// Its clones count together. The default has no limit.
#[derive(Clone, Debug)]
pub(crate) struct Quota(Arc<QuotaCounter>);

#[derive(Debug)]
struct QuotaCounter {
    max: usize,
    used: AtomicUsize,
    exceeded: Exceeded,
    parent: Option<Quota>,
    is_preferred: bool,
}

impl Default for Quota {
    fn default() -> Self {
        Self::new(usize::MAX, "There is no more room")
    }
}

impl Quota {
    pub fn new(max: usize, refusal: &str) -> Self {
        let exceeded = Exceeded(refusal.into());
        let used = AtomicUsize::new(0);
        Self(Arc::new(QuotaCounter { max, used, exceeded, parent: None, is_preferred: false }))
    }

    /// The part of this quota that one holder uses. Only small shares may take its last quarter,
    /// so that a holder which grows without end leaves room for the others.
    pub fn share(&self) -> Self {
        self.new_share(false)
    }

    /// Only a small preferred share may take the last eighth, since one sender can open enough
    /// ordinary shares to fill the rest.
    pub fn preferred_share(&self) -> Self {
        self.new_share(true)
    }

    fn new_share(&self, is_preferred: bool) -> Self {
        Self(Arc::new(QuotaCounter {
            max: self.0.max,
            used: AtomicUsize::new(0),
            exceeded: self.exceeded(),
            parent: Some(self.clone()),
            is_preferred,
        }))
    }

    pub fn max(&self) -> usize {
        self.0.max
    }

    pub fn exceeded(&self) -> Exceeded {
        self.0.exceeded.clone()
    }

    /// For an amount that the caller counts itself.
    pub fn check(&self, amount: usize) -> Result<(), Exceeded> {
        if amount <= self.0.max { Ok(()) } else { Err(self.exceeded()) }
    }

    pub fn take(&self, amount: usize) -> Result<Permit, Exceeded> {
        let permit = self.empty_permit();
        permit.grow(amount)?;
        Ok(permit)
    }

    pub fn empty_permit(&self) -> Permit {
        Permit { quota: self.clone(), amount: AtomicUsize::new(0) }
    }

    fn add(&self, amount: usize, ceiling: usize) -> Result<(), Exceeded> {
        let add = |used: usize| used.checked_add(amount).filter(|&sum| sum <= ceiling);
        let before =
            self.0.used.fetch_update(Relaxed, Relaxed, add).map_err(|_| self.exceeded())?;
        let Some(parent) = &self.0.parent else { return Ok(()) };
        let is_small = before + amount <= SMALL_SHARE;
        let ceiling = match (is_small, self.0.is_preferred) {
            (true, true) => parent.max(),
            (true, false) => parent.max() / 8 * 7,
            (false, _) => parent.max() / 4 * 3,
        };
        parent.add(amount, ceiling).inspect_err(|_| _ = self.0.used.fetch_sub(amount, Relaxed))
    }

    fn subtract(&self, amount: usize) {
        self.0.used.fetch_sub(amount, Relaxed);
        if let Some(parent) = &self.0.parent {
            parent.subtract(amount);
        }
    }
}

/// An amount that has been taken from a quota. Dropping it gives that back.
#[derive(Debug)]
pub(crate) struct Permit {
    quota: Quota,
    amount: AtomicUsize,
}

/// It can grow without limit.
impl Default for Permit {
    fn default() -> Self {
        Quota::default().empty_permit()
    }
}

impl Permit {
    pub fn grow(&self, amount: usize) -> Result<(), Exceeded> {
        self.quota.add(amount, self.quota.max())?;
        self.amount.fetch_add(amount, Relaxed);
        Ok(())
    }

    /// `amount` is part of what it has grown by.
    pub fn shrink(&self, amount: usize) {
        self.amount.fetch_sub(amount, Relaxed);
        self.quota.subtract(amount);
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.quota.subtract(*self.amount.get_mut());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_that_grows_without_end_leaves_room_for_small_ones() {
        let quota = Quota::new(8 * SMALL_SHARE, "full");
        let large = quota.share().take(6 * SMALL_SHARE).unwrap();
        assert_eq!(large.grow(1).unwrap_err().to_string(), "full");

        let small = quota.share().take(SMALL_SHARE).unwrap();
        assert!(quota.share().take(1).is_err());
        let preferred = quota.preferred_share().take(SMALL_SHARE).unwrap();
        assert!(quota.preferred_share().take(1).is_err());
        drop((large, small, preferred));
        assert!(quota.take(8 * SMALL_SHARE).is_ok());
    }
}
