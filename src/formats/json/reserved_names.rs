//! Keeps the Performance panel from taking a program's names for Chrome's.

use std::{borrow::Cow, sync::LazyLock};

use foldhash::HashSet;

use crate::{model::Label, schema::json::ZERO_WIDTH_SPACE};

/// Names that the panel takes for Chrome's own: it retitles such an event, or fails the whole
/// recording when the arguments are not Chrome's.
static RESERVED_NAMES: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("reserved_names.txt").lines().collect());

pub(super) fn escape(name: &str) -> Cow<'_, str> {
    if RESERVED_NAMES.contains(name) {
        format!("{name}{ZERO_WIDTH_SPACE}").into()
    } else {
        name.into()
    }
}

pub(super) fn escape_label(label: &Label) -> Label {
    Label { name: escape(&label.name).into(), ..label.clone() }
}
