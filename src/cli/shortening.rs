//! Shortens texts that are too long to show.

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

const ELLIPSIS: &str = "…";

pub(super) fn shortened(text: &str, max_width: usize) -> String {
    let mut text = text.to_owned();
    shorten(&mut text, max_width);
    text
}

/// Leaves out the middle, because paths and qualified names differ at both ends.
pub(super) fn shorten(text: &mut String, max_width: usize) {
    if text.width() <= max_width {
        return;
    }
    let room = max_width - ELLIPSIS.width();
    let head_end = bytes_within(text.graphemes(true), room.div_ceil(2));
    let tail_room = room.saturating_sub(text[..head_end].width());
    let tail_bytes = bytes_within(text[head_end..].graphemes(true).rev(), tail_room);
    text.replace_range(head_end..text.len() - tail_bytes, ELLIPSIS);
}

/// The length in bytes of as many graphemes as fit in `room` columns.
fn bytes_within<'a>(graphemes: impl Iterator<Item = &'a str>, room: usize) -> usize {
    let mut width = 0;
    let fitting = graphemes.take_while(|grapheme| {
        width += grapheme.width();
        width <= room
    });
    fitting.map(str::len).sum()
}
