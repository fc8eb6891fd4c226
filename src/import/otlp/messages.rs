//! The parts of OTLP's trace messages that we use, in both of its encodings.

use std::str::FromStr;

use base64::{Engine, prelude::BASE64_STANDARD};
use prost::Message;
use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::{Value, json};

macro_rules! messages {
    ($(struct $name:ident { $($(#[$attribute:meta])* $field:ident: $kind:ty,)* })*) => {$(
        #[derive(Message, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub(crate) struct $name { $($(#[$attribute])* pub $field: $kind,)* }
    )*};
}

// A head is a resource's or a scope's message without its list, which is read an item at a time.
messages! {
    struct ResourceHead {
        #[prost(message, optional, tag = "1")]
        resource: Option<Resource>,
    }
    struct Resource {
        #[prost(message, repeated, tag = "1")] #[serde(deserialize_with = "or_default")]
        attributes: Vec<KeyValue>,
    }
    struct ScopeHead {
        #[prost(message, optional, tag = "1")]
        scope: Option<Scope>,
    }
    struct Scope {
        #[prost(string, tag = "1")] #[serde(deserialize_with = "or_default")]
        name: String,
    }
    struct Span {
        #[prost(bytes, tag = "1")] #[serde(deserialize_with = "id")] #[serde(alias = "trace_id")]
        trace_id: Vec<u8>,
        #[prost(bytes, tag = "2")] #[serde(deserialize_with = "id")] #[serde(alias = "span_id")]
        span_id: Vec<u8>,
        #[prost(bytes, tag = "4")] #[serde(deserialize_with = "id")] #[serde(alias = "parent_span_id")]
        parent_span_id: Vec<u8>,
        #[prost(bytes, tag = "5")] #[serde(deserialize_with = "text")]
        name: Vec<u8>,
        #[prost(uint32, tag = "6")] #[serde(deserialize_with = "choice")]
        kind: u32,
        #[prost(fixed64, tag = "7")] #[serde(deserialize_with = "number")] #[serde(alias = "start_time_unix_nano")]
        start_time_unix_nano: u64,
        #[prost(fixed64, tag = "8")] #[serde(deserialize_with = "number")] #[serde(alias = "end_time_unix_nano")]
        end_time_unix_nano: u64,
        #[prost(message, repeated, tag = "9")] #[serde(deserialize_with = "or_default")]
        attributes: Vec<KeyValue>,
        #[prost(message, repeated, tag = "11")] #[serde(deserialize_with = "or_default")]
        events: Vec<SpanEvent>,
        #[prost(message, repeated, tag = "13")] #[serde(deserialize_with = "or_default")]
        links: Vec<Link>,
        #[prost(message, optional, tag = "15")]
        status: Option<SpanStatus>,
        #[prost(fixed32, tag = "16")] #[serde(deserialize_with = "number")]
        flags: u32,
    }
    struct SpanEvent {
        #[prost(fixed64, tag = "1")] #[serde(deserialize_with = "number")] #[serde(alias = "time_unix_nano")]
        time_unix_nano: u64,
        #[prost(bytes, tag = "2")] #[serde(deserialize_with = "text")]
        name: Vec<u8>,
        #[prost(message, repeated, tag = "3")] #[serde(deserialize_with = "or_default")]
        attributes: Vec<KeyValue>,
    }
    struct Link {
        #[prost(bytes, tag = "1")] #[serde(deserialize_with = "id")] #[serde(alias = "trace_id")]
        trace_id: Vec<u8>,
        #[prost(bytes, tag = "2")] #[serde(deserialize_with = "id")] #[serde(alias = "span_id")]
        span_id: Vec<u8>,
    }
    struct SpanStatus {
        #[prost(bytes, tag = "2")] #[serde(deserialize_with = "text")]
        message: Vec<u8>,
        #[prost(uint32, tag = "3")] #[serde(deserialize_with = "choice")]
        code: u32,
    }
    struct KeyValue {
        #[prost(string, tag = "1")] #[serde(deserialize_with = "or_default")]
        key: String,
        #[prost(message, optional, boxed, tag = "2")]
        value: Option<Box<AnyValue>>,
    }
    struct AnyValue {
        #[prost(bytes, optional, tag = "1")] #[serde(deserialize_with = "some_text")] #[serde(alias = "string_value")]
        string_value: Option<Vec<u8>>,
        #[prost(bool, optional, tag = "2")] #[serde(alias = "bool_value")]
        bool_value: Option<bool>,
        #[prost(int64, optional, tag = "3")] #[serde(deserialize_with = "some_number")] #[serde(alias = "int_value")]
        int_value: Option<i64>,
        #[prost(double, optional, tag = "4")] #[serde(deserialize_with = "some_number")] #[serde(alias = "double_value")]
        double_value: Option<f64>,
        #[prost(message, optional, tag = "5")] #[serde(alias = "array_value")]
        array_value: Option<Array>,
        #[prost(message, optional, tag = "6")] #[serde(alias = "kvlist_value")]
        kvlist_value: Option<Map>,
        #[prost(bytes, optional, tag = "7")] #[serde(deserialize_with = "base64")] #[serde(alias = "bytes_value")]
        bytes_value: Option<Vec<u8>>,
    }
    struct Array {
        #[prost(message, repeated, tag = "1")] #[serde(deserialize_with = "or_default")]
        values: Vec<AnyValue>,
    }
    struct Map {
        #[prost(message, repeated, tag = "1")] #[serde(deserialize_with = "or_default")]
        values: Vec<KeyValue>,
    }
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ExportResponse {
    #[prost(message, optional, tag = "1")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partial_success: Option<PartialSuccess>,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PartialSuccess {
    #[prost(int64, tag = "1")]
    pub rejected_spans: i64,
    #[prost(string, tag = "2")]
    pub error_message: String,
}

/// `google.rpc.Status`, the body of a failure.
#[derive(Message, Serialize)]
pub(crate) struct Failure {
    #[prost(int32, tag = "1")]
    pub code: i32,
    #[prost(string, tag = "2")]
    pub message: String,
}

pub(super) const KINDS: [&str; 6] =
    ["unspecified", "internal", "server", "client", "producer", "consumer"];
pub(super) const STATUSES: [&str; 3] = ["unset", "ok", "error"];

impl KeyValue {
    pub(super) fn json(&self) -> Value {
        self.value.as_ref().map_or(Value::Null, |value| value.json())
    }
}

impl AnyValue {
    fn json(&self) -> Value {
        match self {
            Self { string_value: Some(text), .. } => String::from_utf8_lossy(text).into(),
            Self { bool_value: Some(flag), .. } => json!(flag),
            Self { int_value: Some(number), .. } => json!(number),
            Self { double_value: Some(number), .. } if number.is_finite() => json!(number),
            Self { double_value: Some(number), .. } => {
                number.to_string().replace("inf", "Infinity").into()
            }
            Self { array_value: Some(array), .. } => array.values.iter().map(Self::json).collect(),
            Self { kvlist_value: Some(map), .. } => {
                map.values.iter().map(|entry| (&entry.key, entry.json())).collect()
            }
            Self { bytes_value: Some(bytes), .. } => BASE64_STANDARD.encode(bytes).into(),
            _ => Value::Null,
        }
    }
}

fn or_default<'a, D: Deserializer<'a>, T: Deserialize<'a> + Default>(
    input: D,
) -> Result<T, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
}

/// Text is kept as bytes, so that one string that is not UTF-8 does not cost a whole batch.
fn text<'a, D: Deserializer<'a>>(input: D) -> Result<Vec<u8>, D::Error> {
    some_text(input).map(Option::unwrap_or_default)
}

fn some_text<'a, D: Deserializer<'a>>(input: D) -> Result<Option<Vec<u8>>, D::Error> {
    Ok(Option::<String>::deserialize(input)?.map(String::into_bytes))
}

fn base64<'a, D: Deserializer<'a>>(input: D) -> Result<Option<Vec<u8>>, D::Error> {
    some_text(input)?.map(|text| BASE64_STANDARD.decode(text).map_err(Error::custom)).transpose()
}

/// Hex, as OTLP has it, or base64, as protobuf's own JSON does. Anything else comes out too long.
fn id<'a, D: Deserializer<'a>>(input: D) -> Result<Vec<u8>, D::Error> {
    let text = text(input)?;
    let byte = |pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok();
    let hex = text.chunks(2).map(byte).collect::<Option<_>>().filter(|_| text.len() % 2 == 0);
    let base64 = || BASE64_STANDARD.decode(&text).ok().filter(|_| text.ends_with(b"="));
    Ok(hex.or_else(base64).unwrap_or(vec![1; 17]))
}

fn number<'a, D: Deserializer<'a>, T: FromStr + Default>(input: D) -> Result<T, D::Error> {
    some_number(input).map(Option::unwrap_or_default)
}

/// In quotes or not, and perhaps with an exponent.
fn some_number<'a, D: Deserializer<'a>, T: FromStr>(input: D) -> Result<Option<T>, D::Error> {
    let text = match Value::deserialize(input)? {
        Value::Null => return Ok(None),
        Value::String(text) => text,
        other => other.to_string(),
    };
    let number = text.parse().ok().or_else(|| text.parse::<f64>().ok()?.to_string().parse().ok());
    number.map(Some).ok_or_else(|| Error::custom(format!("{text:.40} is not a number that fits")))
}

/// An enum's number, or a name such as `SPAN_KIND_SERVER`.
fn choice<'a, D: Deserializer<'a>>(input: D) -> Result<u32, D::Error> {
    let value = Value::deserialize(input)?;
    let name = value.as_str().and_then(|name| name.rsplit('_').next()).unwrap_or_default();
    let find = |names: &[&str]| names.iter().position(|known| known.eq_ignore_ascii_case(name));
    let number = value.as_u64().or_else(|| Some(find(&KINDS).or_else(|| find(&STATUSES))? as u64));
    Ok(number.and_then(|number| number.try_into().ok()).unwrap_or(0))
}
