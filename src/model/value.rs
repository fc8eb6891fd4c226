//! The value of an event's argument.

use serde::{Deserialize, Serialize};

use crate::event::value::RecordedValue;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Value<'a> {
    Bool(bool),
    Signed(i64),
    Unsigned(u64),
    Float(f64),
    Str(&'a str),
    /// An object, an array or `null`, as valid JSON. Only importers make these.
    Json(&'a str),
}

impl<'a> From<RecordedValue<'a>> for Value<'a> {
    #[inline]
    fn from(value: RecordedValue<'a>) -> Self {
        match value {
            RecordedValue::Bool(flag) => Self::Bool(flag),
            RecordedValue::Signed(number) => Self::Signed(number),
            RecordedValue::Unsigned(number) => Self::Unsigned(number),
            RecordedValue::Float(number) => Self::Float(number),
            RecordedValue::Str(text) => Self::Str(text),
        }
    }
}

impl<'a> Value<'a> {
    pub fn as_str(self) -> Option<&'a str> {
        if let Self::Str(text) = self { Some(text) } else { None }
    }

    pub fn as_f64(self) -> Option<f64> {
        match self {
            Self::Signed(number) => Some(number as f64),
            Self::Unsigned(number) => Some(number as f64),
            Self::Float(number) => Some(number),
            _ => None,
        }
    }

    pub fn as_u64(self) -> Option<u64> {
        match self {
            Self::Signed(number) => number.try_into().ok(),
            Self::Unsigned(number) => Some(number),
            _ => None,
        }
    }
}
