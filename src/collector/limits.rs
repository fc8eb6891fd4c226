//! The limits on what clients and producers can make a server hold.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

/// In a flag's name, it makes the unit a megabyte.
const MEGABYTES: &str = "-mb";

macro_rules! limits {
    ($($name:ident = $flag:literal, $default:literal, $what:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub(crate) enum Limit { $($name),* }

        impl Limit {
            /// Each with its flag, its default and what it counts.
            pub const ALL: &[(Self, &str, usize, &str)] = &[$((Self::$name, $flag, $default, $what)),*];
        }
    };
}

limits! {
    Connections = "max-connections", 1024, "TCP connections";
    Attachments = "max-attachments", 4096, "attachments, or pages, on one connection";
    Sessions = "max-sessions", 16, "traces running for clients";
    Recordings = "max-recordings", 64, "recordings running";
    Buffers = "max-buffer-mb", 8192, "MB of events in all buffers";
    Deliveries = "max-deliveries", 256, "traces that are to be sent as events";
    Streams = "max-streams", 128, "open streams (IO.close frees one)";
    StreamDisk = "max-stream-disk-mb", 32768, "MB of disk for open streams";
    Iterators = "max-iterators", 64, "status iterators kept for one attachment";
    Message = "max-message-mb", 16, "MB in a CDP message";
    Body = "max-body-mb", 64, "MB of events in a request or a message, also once decompressed";
    OpenSpans = "max-open-spans", 1_048_576, "async and `tracing` spans open in a Rust program";
    Producers = "max-producers", 2048, "producers";
}

#[derive(Debug, thiserror::Error)]
#[error("The limit is {max} {what}; `cdp-trace serve --{flag}` raises it")]
pub(crate) struct Exceeded {
    max: usize,
    what: &'static str,
    flag: &'static str,
}

#[derive(Clone, Debug)]
pub(crate) struct Limits {
    /// As the flags give them.
    values: [usize; Limit::ALL.len()],
    used: Arc<[AtomicUsize; Limit::ALL.len()]>,
}

impl Default for Limits {
    fn default() -> Self {
        Self { values: std::array::from_fn(|at| Limit::ALL[at].2), used: Arc::default() }
    }
}

impl Limits {
    pub fn with(mut self, limit: Limit, value: usize) -> Self {
        self.values[limit as usize] = value;
        self
    }

    /// A count, or a number of bytes.
    pub fn max(&self, limit: Limit) -> usize {
        let is_size = Limit::ALL[limit as usize].1.ends_with(MEGABYTES);
        self.values[limit as usize].saturating_mul(if is_size { 1 << 20 } else { 1 })
    }

    pub fn exceeded(&self, limit: Limit) -> Exceeded {
        let (_, flag, _, what) = Limit::ALL[limit as usize];
        Exceeded { max: self.values[limit as usize], what, flag }
    }

    /// For what the caller counts itself.
    pub fn check(&self, limit: Limit, amount: usize) -> Result<(), Exceeded> {
        if amount <= self.max(limit) { Ok(()) } else { Err(self.exceeded(limit)) }
    }

    pub fn take(&self, limit: Limit, amount: usize) -> Result<Permit, Exceeded> {
        let permit = Permit { limits: self.clone(), limit, amount: AtomicUsize::new(0) };
        permit.grow(amount).map(|()| permit)
    }
}

/// A share of what the whole server may have. Dropping it gives that back.
pub(crate) struct Permit {
    limits: Limits,
    limit: Limit,
    amount: AtomicUsize,
}

impl Permit {
    pub fn grow(&self, amount: usize) -> Result<(), Exceeded> {
        let Self { limits, limit, .. } = self;
        let add = |used: usize| used.checked_add(amount).filter(|&sum| sum <= limits.max(*limit));
        limits.used[*limit as usize]
            .fetch_update(Relaxed, Relaxed, add)
            .map_err(|_| limits.exceeded(*limit))?;
        self.amount.fetch_add(amount, Relaxed);
        Ok(())
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.limits.used[self.limit as usize].fetch_sub(*self.amount.get_mut(), Relaxed);
    }
}
