//! What a session is asked to do.

use std::time::Duration;

use super::{condition::Condition, producer::Producer, target::Target, trace::Redaction};
use crate::event::{category_filter::CategoryFilter, demand::Delay};

#[derive(Clone, Debug, Default)]
pub(crate) struct SessionConfig {
    pub owner: Owner,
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
    /// What the owner wants to hear of.
    pub conditions: Vec<Condition>,
    /// Messages for whoever reads the trace.
    pub notices: Vec<String>,
}

/// Each kind has its own limit, so that neither can crowd the other out.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Owner {
    #[default]
    Client,
    Server,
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
            || producer.target.as_ref().is_some_and(|it| it.name() == self.name)
    }
}

impl SessionConfig {
    pub(super) fn override_for(&self, producer: &Producer) -> Option<&ProducerOverride> {
        self.overrides.iter().find(|it| it.applies_to(producer))
    }

    pub fn filter_for(&self, producer: &Producer) -> &CategoryFilter {
        self.override_for(producer).and_then(|it| it.filter.as_ref()).unwrap_or(&self.filter)
    }
}
