//! Links from a trace to the source files that the Performance panel can open.

use std::sync::Arc;

use foldhash::HashMap;

/// By the paths that the trace has for the files.
pub(crate) type SourceLinks = Arc<HashMap<String, SourceLink>>;

#[derive(Clone)]
pub(crate) struct SourceLink {
    pub script_id: u32,
    pub url: String,
}

impl SourceLink {
    /// The panel makes a link of such a text, wherever it is in an event.
    pub fn to_line(&self, line: u32) -> String {
        format!("{}:{}", self.url, line.max(1))
    }
}
