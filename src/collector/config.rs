//! What a session is asked to do.

use std::{ops::RangeInclusive, time::Duration};

use super::{condition::Condition, producer::Producer, target::Target};
use crate::{
    event::{category_filter::CategoryFilter, demand::Delay},
    model::{Redaction, Sample},
};

/// The size of a session's buffer unless a client chooses one, and the largest that it may choose.
pub(crate) const DEFAULT_BUFFER_MB: u64 = 200;
pub(crate) const MAX_BUFFER_MB: u64 = 4096;

#[derive(Clone, Debug, Default)]
pub(crate) struct SessionConfig {
    pub target: Target,
    pub filter: CategoryFilter,
    pub buffer_bytes: usize,
    pub policy: FillPolicy,
    pub overrides: Vec<ProducerOverride>,
    /// After this long the session stops by itself, and keeps its trace.
    pub duration: Option<Duration>,
    /// How long its stop waits for producers whose events come late.
    pub flush_timeout: Duration,
    pub delays: Vec<Delay>,
    /// Threads wait for room in their rings instead of dropping events.
    pub lossless: bool,
    pub redaction: Redaction,
    /// The URLs, headers and command lines that we gather are not masked.
    pub keeps_secrets: bool,
    pub system: SystemConfig,
    /// What the owner wants to hear of.
    pub conditions: Vec<Condition>,
    /// A person chose its categories, unlike those that stock clients send, and may have mistyped them.
    pub checks_names: bool,
    /// The command line that is being recorded, if there is one.
    pub command: Vec<String>,
    /// Messages for whoever reads the trace.
    pub notices: Vec<String>,
}

/// What is wanted from the kernel, about the target's processes and their descendants.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct SystemConfig {
    pub sample_hz: Option<u32>,
    /// Stacks keep the frames of interpreters and runtimes.
    pub all_frames: bool,
    pub scheduling: bool,
    /// The collector sets it from the session's own.
    pub keeps_secrets: bool,
    /// How often to read them.
    pub process_counters: Option<Duration>,
    pub machine_counters: Option<Duration>,
    /// Otherwise, where it is not possible, the trace goes on without it.
    pub is_required: bool,
}

impl SystemConfig {
    /// Not a round number, which would keep step with a program's timers.
    pub const DEFAULT_SAMPLE_HZ: u32 = 997;
    pub const SAMPLE_HZ: RangeInclusive<u32> = 1..=10_000;
    pub const DEFAULT_COUNTER_INTERVAL: Duration = Duration::from_millis(100);

    /// For a client that asks outright.
    pub fn required(sample_hz: Option<u32>, systrace: bool) -> Self {
        let process_counters = systrace.then_some(Self::DEFAULT_COUNTER_INTERVAL);
        let is_required = systrace || sample_hz.is_some();
        Self {
            sample_hz,
            all_frames: false,
            keeps_secrets: false,
            scheduling: systrace,
            process_counters,
            machine_counters: None,
            is_required,
        }
    }

    /// DevTools and Puppeteer ask for samples by naming a category, and can do without.
    pub fn or_sampling_for(self, filter: &CategoryFilter, hz: u32) -> Self {
        Self { sample_hz: self.sample_hz.or(filter.names(Sample::CATEGORY).then_some(hz)), ..self }
    }

    pub fn with_all_frames(self, is_asked: bool) -> Self {
        Self { all_frames: is_asked && self.sample_hz.is_some(), ..self }
    }

    pub fn is_wanted(&self) -> bool {
        *self != Self::default()
    }

    #[cfg(sampler)]
    pub fn sample_period_ns(&self) -> u32 {
        1_000_000_000 / self.sample_hz.unwrap_or(1).max(1)
    }
}

/// What a full buffer does.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum FillPolicy {
    #[default]
    KeepOldest,
    KeepNewest,
    /// Waits for its owner to empty it, leaving events in their rings where that harms nobody.
    Stream,
}

/// Other settings for the producers with this name, or of the target with this name.
#[derive(Clone, Debug)]
pub(crate) struct ProducerOverride {
    pub name: String,
    pub filter: Option<CategoryFilter>,
    /// A buffer of its own, for each such producer.
    pub buffer_bytes: Option<usize>,
}

impl ProducerOverride {
    pub(super) fn applies_to(&self, producer: &Producer) -> bool {
        self.name == producer.name
            || producer.target.as_ref().is_some_and(|target| target.name() == self.name)
    }
}

impl SessionConfig {
    pub(super) fn override_for(&self, producer: &Producer) -> Option<&ProducerOverride> {
        self.overrides.iter().find(|settings| settings.applies_to(producer))
    }

    pub fn filter_for(&self, producer: &Producer) -> &CategoryFilter {
        self.override_for(producer)
            .and_then(|settings| settings.filter.as_ref())
            .unwrap_or(&self.filter)
    }
}
