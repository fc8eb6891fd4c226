//! Reads the values in OTLP's JSON, in all the spellings that exporters use. A value that cannot be
//! read costs only itself.

use std::str::FromStr;

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Value;

use super::messages::{AnyValue, KINDS, STATUSES};

pub(super) fn or_default<'a, D: Deserializer<'a>, T: Deserialize<'a> + Default>(
    input: D,
) -> Result<T, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
}

/// Text is kept as bytes, so that one string that is not UTF-8 does not cost a whole batch.
pub(super) fn text<'a, D: Deserializer<'a>>(input: D) -> Result<Vec<u8>, D::Error> {
    some_text(input).map(Option::unwrap_or_default)
}

pub(super) fn some_text<'a, D: Deserializer<'a>>(input: D) -> Result<Option<Vec<u8>>, D::Error> {
    let value = Value::deserialize(input)?;
    Ok((!value.is_null()).then(|| as_text(value).into_bytes()))
}

fn as_text(value: Value) -> String {
    if let Value::String(text) = value { text } else { value.to_string() }
}

pub(super) fn any_value<'a, D: Deserializer<'a>>(
    input: D,
) -> Result<Option<Box<AnyValue>>, D::Error> {
    Ok(Option::<Value>::deserialize(input)?.map(|value| Box::new(typed_or_text(value))))
}

pub(super) fn any_values<'a, D: Deserializer<'a>>(input: D) -> Result<Vec<AnyValue>, D::Error> {
    let values: Vec<Value> = or_default(input)?;
    Ok(values.into_iter().map(typed_or_text).collect())
}

/// What is not of the type that it claims, such as an integer beyond 64 bits, is kept as text.
fn typed_or_text(value: Value) -> AnyValue {
    AnyValue::deserialize(&value).unwrap_or_else(|_| {
        let content = match value {
            Value::Object(members) => members.into_values().next().unwrap_or_default(),
            bare => bare,
        };
        AnyValue { string_value: Some(as_text(content).into_bytes()), ..AnyValue::default() }
    })
}

pub(super) fn base64<'a, D: Deserializer<'a>>(input: D) -> Result<Option<Vec<u8>>, D::Error> {
    some_text(input)?.map(|text| decode_base64(&text).map_err(Error::custom)).transpose()
}

/// Protobuf's JSON allows the standard alphabet or the one for URLs, with or without padding.
fn decode_base64(text: &[u8]) -> Result<Vec<u8>, base64::DecodeError> {
    let standard = text.iter().filter(|&&byte| byte != b'=').map(|&byte| match byte {
        b'-' => b'+',
        b'_' => b'/',
        other => other,
    });
    BASE64_STANDARD_NO_PAD.decode(standard.collect::<Vec<_>>())
}

/// Hex, as OTLP has it, or base64, as protobuf's own JSON does. Anything else comes out too long.
pub(super) fn id<'a, D: Deserializer<'a>>(input: D) -> Result<Vec<u8>, D::Error> {
    let text = text(input)?;
    let byte = |pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok();
    let hex: Option<Vec<u8>> = text.chunks(2).map(byte).collect();
    let id = match (hex, text.len()) {
        (Some(id), len) if len % 2 == 0 => Some(id),
        // Only these lengths can be an id's. Others may be hex with a mistake in it.
        (_, 11 | 12 | 22 | 24) => decode_base64(&text).ok(),
        _ => None,
    };
    Ok(id.unwrap_or(vec![1; 17]))
}

/// Anything else comes out as zero, which means that the number is missing.
pub(super) fn number<'a, D: Deserializer<'a>, T: FromStr + Default>(
    input: D,
) -> Result<T, D::Error> {
    Ok(some_number(Value::deserialize(input)?).ok().flatten().unwrap_or_default())
}

/// In quotes or not, and perhaps with an exponent.
pub(super) fn some_number<'a, D: Deserializer<'a>, T: FromStr>(
    input: D,
) -> Result<Option<T>, D::Error> {
    let text = match Value::deserialize(input)? {
        Value::Null => return Ok(None),
        other => as_text(other),
    };
    let number = text.parse().ok().or_else(|| text.parse::<f64>().ok()?.to_string().parse().ok());
    number.map(Some).ok_or_else(|| Error::custom(format!("{text:.40} is not a number that fits")))
}

/// An enum's number, or a name such as `SPAN_KIND_SERVER`.
pub(super) fn choice<'a, D: Deserializer<'a>>(input: D) -> Result<u32, D::Error> {
    let value = Value::deserialize(input)?;
    let name = value.as_str().and_then(|name| name.rsplit('_').next()).unwrap_or_default();
    let find = |names: &[&str]| names.iter().position(|known| known.eq_ignore_ascii_case(name));
    let named = find(&KINDS).or_else(|| find(&STATUSES)).map(|index| index as u32);
    Ok(named.or_else(|| some_number(&value).ok().flatten()).unwrap_or(0))
}
