//! Tells the binary formats from text.

/// The control characters, apart from white space and the escape that colours a log.
pub(crate) fn is_never_in_text(byte: u8) -> bool {
    matches!(byte, 0..=8 | 14..=26)
}
