//! What a client can choose to trace: the producers that share a name, or all of them.

use std::{
    collections::VecDeque,
    fmt::Write,
    time::{Duration, Instant},
};

const MAX_NAME_BYTES: usize = 200;
const REMEMBERED_FOR: Duration = Duration::from_secs(10 * 60);
const MAX_REMEMBERED: usize = 256;

/// The default is `all`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Target {
    #[default]
    All,
    Program(String),
}

impl Target {
    const ALL: &str = "all";
    pub const BROWSER_ID: &str = "browser";

    /// The target for a name that a program gave.
    pub fn program(name: &str) -> Self {
        Self::Program(match &name[..name.floor_char_boundary(MAX_NAME_BYTES)] {
            "" => "unnamed".into(),
            Self::ALL => "all (program)".into(),
            name => name.into(),
        })
    }

    pub fn name(&self) -> &str {
        match self {
            Self::All => Self::ALL,
            Self::Program(name) => name,
        }
    }

    /// The name, made safe for URLs. So a link to a program works after it, or the server, restarts.
    pub fn id(&self) -> String {
        let mut id = String::new();
        for (at, byte) in self.name().bytes().enumerate() {
            let is_safe =
                byte.is_ascii_alphanumeric() || b"-_".contains(&byte) || byte == b'.' && at > 0;
            _ = if is_safe { id.write_char(byte.into()) } else { write!(id, "~{byte:02x}") };
        }
        id
    }

    /// The id of the page that it poses as, where `browser` is taken.
    pub fn page_id(&self) -> String {
        if self.name() == Self::BROWSER_ID { self.id() + "~" } else { self.id() }
    }

    pub fn includes(&self, other: &Self) -> bool {
        *self == Self::All || self == other
    }
}

/// The targets whose last producer has gone, oldest first.
#[derive(Default)]
pub(super) struct EndedTargets(VecDeque<(Target, Instant)>);

impl EndedTargets {
    pub fn remember(&mut self, target: Target, now: Instant) {
        self.forget(&target);
        if self.0.len() == MAX_REMEMBERED {
            self.0.pop_front();
        }
        self.0.push_back((target, now));
    }

    pub fn forget(&mut self, target: &Target) {
        self.0.retain(|(ended, _)| ended != target);
    }

    pub fn recent(&self, now: Instant) -> impl Iterator<Item = &Target> {
        self.0.iter().filter(move |(_, at)| now - *at < REMEMBERED_FOR).map(|(target, _)| target)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_safe_and_distinct() {
        let ids = ["my_app-1.0", "a b", "a~20b", "..", "all", "", "é"]
            .map(|name| Target::program(name).id());
        let all = "all~20~28program~29";
        assert_eq!(ids, ["my_app-1.0", "a~20b", "a~7e20b", "~2e.", all, "unnamed", "~c3~a9"]);
    }

    #[test]
    fn ended_targets_are_bounded_in_number_and_in_time() {
        let (mut ended, now) = (EndedTargets::default(), Instant::now());
        for n in 0..300 {
            ended.remember(Target::program(&n.to_string()), now);
        }
        assert_eq!(ended.recent(now).count(), MAX_REMEMBERED);
        assert_eq!(ended.recent(now).next().unwrap().name(), "44");
        assert_eq!(ended.recent(now + REMEMBERED_FOR).count(), 0);
    }
}
