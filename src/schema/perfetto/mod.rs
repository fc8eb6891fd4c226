//! Perfetto's protobuf schema, as structs for reading and as field numbers for writing.

// Each side uses only part of what is generated.
#[expect(dead_code)]
pub(crate) mod fields;
#[expect(clippy::enum_variant_names)]
mod messages;

pub(crate) use self::messages::*;
use super::{text::is_never_in_text, wire::peek_fields};

pub(crate) const REALTIME: u32 = BuiltinClock::Realtime as u32;
pub(crate) const MONOTONIC: u32 = BuiltinClock::Monotonic as u32;
pub(crate) const BOOTTIME: u32 = BuiltinClock::Boottime as u32;

/// How far into a file to look for a byte that no text has.
const BINARY_HINT_BYTES: usize = 256;

/// A packet's tag is also a line feed, and its length may be a bracket, so JSON can begin alike.
pub(crate) fn begins_trace(head: &[u8]) -> bool {
    let is_binary = head.iter().take(BINARY_HINT_BYTES).copied().any(is_never_in_text);
    match peek_fields(head, 1).as_deref() {
        Some(&[(fields::trace::PACKET, Some(packet))]) => {
            is_binary && peek_fields(packet, 4).is_some()
        }
        _ => false,
    }
}
