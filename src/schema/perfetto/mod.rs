//! Perfetto's protobuf schema, as structs for reading and as field numbers for writing.

// Each side uses only part of what is generated.
#[expect(dead_code)]
pub(crate) mod fields;
#[expect(clippy::enum_variant_names)]
mod messages;

pub(crate) use self::messages::*;

pub(crate) const REALTIME: u32 = BuiltinClock::Realtime as u32;
pub(crate) const MONOTONIC: u32 = BuiltinClock::Monotonic as u32;
pub(crate) const BOOTTIME: u32 = BuiltinClock::Boottime as u32;
