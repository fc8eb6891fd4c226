//! What a trace has to tell its reader, in words.

/// Producers and files can cause notices, and are not trusted to stop.
const MAX_NOTICES: usize = 256;

/// A notice is given once, however often it is added.
pub(crate) fn add_notice(notices: &mut Vec<String>, text: &str) {
    if notices.len() < MAX_NOTICES && !notices.iter().any(|notice| notice == text) {
        notices.push(text.into());
    }
}
