//! Reading JSON as tools really write it, for every format that is made of it.

mod cursor;
pub(super) mod repair;
pub(super) mod strict;
mod value;

#[cfg(feature = "cli")]
pub(super) use self::value::add_field;
pub(super) use self::{
    cursor::{Break, JsonCursor, MAX_VALUE_BYTES},
    value::{Json, add_fields},
};
