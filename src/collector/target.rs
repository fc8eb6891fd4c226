//! Something that a client can choose to trace.

use super::producer::Producer;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Target {
    /// Safe in a URL, and unchanged when the program is renamed.
    pub id: String,
    pub name: String,
}

impl Target {
    /// The id and the name of the target that stands for every producer.
    pub const ALL: &str = "all";

    pub fn all() -> Self {
        Self { id: Self::ALL.into(), name: Self::ALL.into() }
    }

    pub(super) fn of(producer: &Producer) -> Self {
        Self { id: format!("program-{}", producer.id.get()), name: producer.name.clone() }
    }
}
