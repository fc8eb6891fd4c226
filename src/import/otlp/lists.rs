//! The lists that OTLP nests: a request has resources, a resource has scopes, and a scope has spans.

#[derive(Clone, Copy)]
pub(super) enum MessageList {
    Resources,
    Scopes,
    Spans,
}

impl MessageList {
    /// Its field in the protobuf message that holds it.
    pub const fn field_number(self) -> u32 {
        match self {
            Self::Resources => 1,
            Self::Scopes | Self::Spans => 2,
        }
    }

    /// Protobuf's JSON allows either case. Tempo and the protocol's early versions have the others.
    pub const fn json_keys(self) -> &'static [&'static str] {
        match self {
            Self::Resources => &["resourceSpans", "resource_spans", "batches"],
            Self::Scopes => &[
                "scopeSpans",
                "scope_spans",
                "instrumentationLibrarySpans",
                "instrumentation_library_spans",
            ],
            Self::Spans => &["spans"],
        }
    }
}

/// Follows the members of a JSON message that should hold a list. Unknown members are to be ignored, but where
/// the expected list is missing or empty, another list most likely has the spans.
pub(super) struct ListSearch<Place> {
    list: MessageList,
    is_found: bool,
    first_other: Option<(Place, String)>,
}

#[derive(Debug, thiserror::Error)]
#[error("expected {expected:?}, and found {found:.60?}")]
pub(super) struct WrongList {
    expected: &'static str,
    found: String,
}

impl<Place> ListSearch<Place> {
    pub fn new(list: MessageList) -> Self {
        Self { list, is_found: false, first_other: None }
    }

    pub fn is_expected(&self, key: &str) -> bool {
        self.list.json_keys().contains(&key)
    }

    /// Call it for each member that is a list with elements.
    pub fn note_list(&mut self, key: &str, place: Place) {
        if self.is_expected(key) {
            self.is_found = true;
        } else {
            self.first_other.get_or_insert_with(|| (place, key.into()));
        }
    }

    pub fn finish(self) -> Result<(), (Place, WrongList)> {
        match self.first_other {
            Some((place, found)) if !self.is_found => {
                Err((place, WrongList { expected: self.list.json_keys()[0], found }))
            }
            _ => Ok(()),
        }
    }
}
