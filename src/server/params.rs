//! Reads a command's parameters by name and type, failing in Chromium's words.
//!
//! Keys that nobody asks for are ignored, since clients add them, and `null` counts as absent.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value};

use super::error::{Error, Result};
use crate::{collector::SystemConfig, recording::Hertz};

#[derive(Debug, Default)]
pub(super) struct Params {
    path: String,
    members: Map<String, Value>,
}

impl Params {
    pub fn new(members: Map<String, Value>) -> Self {
        Self { path: "params".into(), members }
    }

    pub fn optional<T: FromParam>(&mut self, name: &str) -> Result<Option<T>> {
        let value = self.members.remove(name).filter(|value| !value.is_null());
        value.map(|value| T::from_param(value, &format!("{}.{name}", self.path))).transpose()
    }

    pub fn required<T: FromParam>(&mut self, name: &str) -> Result<T> {
        let value = self.optional(name)?;
        value.ok_or_else(|| missing(&format!("{}.{name}", self.path)))
    }

    /// Reads all the members that are left, as one value.
    pub fn take_all<T: FromParam>(&mut self) -> Result<T> {
        T::from_param(std::mem::take(&mut self.members).into(), &self.path)
    }

    /// Discards a member without reading it. Returns whether it was there.
    pub fn ignore(&mut self, name: &str) -> bool {
        self.members.remove(name).is_some_and(|value| !value.is_null())
    }

    /// A flag that is off unless given.
    pub fn flag(&mut self, name: &str) -> Result<bool> {
        Ok(self.optional(name)?.unwrap_or(false))
    }
}

/// Chromium takes some objects' keys in either spelling. This respells the outermost ones.
pub(super) fn with_camel_case_keys(value: Value) -> Value {
    let Value::Object(members) = value else { return value };
    members.into_iter().map(|(key, value)| (camel_case(&key), value)).collect()
}

pub(super) fn camel_case(snake_case: &str) -> String {
    let mut words = snake_case.split('_');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |name, word| {
        let (initial, rest) = word.split_at(word.ceil_char_boundary(1));
        name + &initial.to_ascii_uppercase() + rest
    })
}

pub(super) trait FromParam: Sized {
    fn from_param(value: Value, path: &str) -> Result<Self>;
}

fn mistyped(path: &str, problem: &str) -> Error {
    let data = format!("Failed to deserialize {path} - BINDINGS: {problem}");
    Error::invalid_params("Invalid parameters").with_data(data)
}

pub(super) fn missing(path: &str) -> Error {
    mistyped(path, "mandatory field missing")
}

/// For a value of the right type that cannot be used. DevTools shows only the message, and
/// scripts look for the path in the data, so both name the parameter.
pub(super) fn unusable(path: &str, problem: &str) -> Error {
    let name = path.rsplit('.').next().unwrap_or(path);
    Error::invalid_params(format!("Invalid {name}: {problem}"))
        .with_data(format!("{path}: {problem}"))
}

impl FromParam for bool {
    fn from_param(value: Value, path: &str) -> Result<Self> {
        value.as_bool().ok_or_else(|| mistyped(path, "bool value expected"))
    }
}

impl FromParam for f64 {
    fn from_param(value: Value, path: &str) -> Result<Self> {
        value.as_f64().ok_or_else(|| mistyped(path, "double value expected"))
    }
}

impl FromParam for i64 {
    /// JavaScript has only floats, so `2.0` will do.
    fn from_param(value: Value, path: &str) -> Result<Self> {
        const EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
        let whole = value.as_f64().filter(|float| float.fract() == 0.0 && float.abs() <= EXACT);
        let integer = value.as_i64().or(whole.map(|float| float as i64));
        integer.ok_or_else(|| mistyped(path, "int32 value expected"))
    }
}

impl FromParam for u64 {
    fn from_param(value: Value, path: &str) -> Result<Self> {
        i64::from_param(value, path)?.try_into().map_err(|_| unusable(path, "it is negative"))
    }
}

/// In seconds.
impl FromParam for Duration {
    fn from_param(value: Value, path: &str) -> Result<Self> {
        let seconds = Self::try_from_secs_f64(f64::from_param(value, path)?);
        seconds.map_err(|_| unusable(path, "it is negative, or too many seconds"))
    }
}

impl FromParam for String {
    fn from_param(value: Value, path: &str) -> Result<Self> {
        match value {
            Value::String(text) => Ok(text),
            _ => Err(mistyped(path, "string value expected")),
        }
    }
}

/// Bytes, given in base64.
pub(super) struct Base64Bytes(pub Vec<u8>);

impl FromParam for Base64Bytes {
    fn from_param(value: Value, path: &str) -> Result<Self> {
        let bytes = BASE64_STANDARD.decode(String::from_param(value, path)?);
        bytes.map(Self).map_err(|_| mistyped(path, "invalid base64 string"))
    }
}

impl<T: FromParam> FromParam for Vec<T> {
    fn from_param(value: Value, path: &str) -> Result<Self> {
        match value {
            Value::Array(items) => {
                items.into_iter().map(|item| T::from_param(item, path)).collect()
            }
            _ => Err(mistyped(path, "array expected")),
        }
    }
}

impl FromParam for Params {
    fn from_param(value: Value, path: &str) -> Result<Self> {
        match value {
            Value::Object(members) => Ok(Self { path: path.into(), members }),
            _ => Err(mistyped(path, "object expected")),
        }
    }
}

/// A string parameter with a fixed set of values.
pub(crate) trait Choice: Copy + PartialEq + 'static {
    const CHOICES: &[(&str, Self)];
    /// What Chromium says of any other value, if it minds.
    const CHROMIUM_MESSAGE: Option<&str> = None;

    fn named(name: &str) -> Option<Self> {
        Self::CHOICES.iter().find(|choice| choice.0 == name).map(|choice| choice.1)
    }

    fn name(self) -> &'static str {
        Self::CHOICES.iter().find(|choice| choice.1 == self).map_or("", |choice| choice.0)
    }
}

impl<T: Choice> FromParam for T {
    fn from_param(value: Value, path: &str) -> Result<Self> {
        let given = String::from_param(value, path)?;
        T::named(&given).ok_or_else(|| {
            let names: Vec<_> = T::CHOICES.iter().map(|choice| choice.0).collect();
            let error = unusable(path, &format!("{given:?} is not one of {}", names.join(", ")));
            Error { message: T::CHROMIUM_MESSAGE.map_or(error.message, String::from), ..error }
        })
    }
}

impl FromParam for Hertz {
    fn from_param(value: Value, path: &str) -> Result<Self> {
        let (hz, range) = (u64::from_param(value, path)?, SystemConfig::SAMPLE_HZ);
        let problem = format!("{hz} Hz is not between {} and {}", range.start(), range.end());
        hz.try_into()
            .ok()
            .filter(|hz| range.contains(hz))
            .map(Self)
            .ok_or_else(|| unusable(path, &problem))
    }
}
