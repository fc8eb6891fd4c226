//! The parts of OTLP's trace messages that we use, in both of its encodings.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD};
use prost::Message;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::json_values::{
    any_value, any_values, base64, choice, id, number, or_default, some_number, some_text, text,
};
use crate::{model, schema::json::plain_text};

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
        #[prost(uint32, tag = "2")] #[serde(deserialize_with = "number")] #[serde(alias = "dropped_attributes_count")]
        dropped_attributes_count: u32,
    }
    struct ScopeHead {
        #[prost(message, optional, tag = "1")] #[serde(alias = "instrumentationLibrary", alias = "instrumentation_library")]
        scope: Option<Scope>,
    }
    struct Scope {
        #[prost(bytes, tag = "1")] #[serde(deserialize_with = "text")]
        name: Vec<u8>,
    }
    struct OtlpSpan {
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
        #[prost(uint32, tag = "10")] #[serde(deserialize_with = "number")] #[serde(alias = "dropped_attributes_count")]
        dropped_attributes_count: u32,
        #[prost(uint32, tag = "12")] #[serde(deserialize_with = "number")] #[serde(alias = "dropped_events_count")]
        dropped_events_count: u32,
        #[prost(uint32, tag = "14")] #[serde(deserialize_with = "number")] #[serde(alias = "dropped_links_count")]
        dropped_links_count: u32,
    }
    struct SpanEvent {
        #[prost(fixed64, tag = "1")] #[serde(deserialize_with = "number")] #[serde(alias = "time_unix_nano")]
        time_unix_nano: u64,
        #[prost(bytes, tag = "2")] #[serde(deserialize_with = "text")]
        name: Vec<u8>,
        #[prost(message, repeated, tag = "3")] #[serde(deserialize_with = "or_default")]
        attributes: Vec<KeyValue>,
        #[prost(uint32, tag = "4")] #[serde(deserialize_with = "number")] #[serde(alias = "dropped_attributes_count")]
        dropped_attributes_count: u32,
    }
    struct Link {
        #[prost(bytes, tag = "1")] #[serde(deserialize_with = "id")] #[serde(alias = "trace_id")]
        trace_id: Vec<u8>,
        #[prost(bytes, tag = "2")] #[serde(deserialize_with = "id")] #[serde(alias = "span_id")]
        span_id: Vec<u8>,
        #[prost(message, repeated, tag = "4")] #[serde(deserialize_with = "or_default")]
        attributes: Vec<KeyValue>,
        #[prost(uint32, tag = "5")] #[serde(deserialize_with = "number")] #[serde(alias = "dropped_attributes_count")]
        dropped_attributes_count: u32,
    }
    struct SpanStatus {
        #[prost(bytes, tag = "2")] #[serde(deserialize_with = "text")]
        message: Vec<u8>,
        #[prost(uint32, tag = "3")] #[serde(deserialize_with = "choice")]
        code: u32,
    }
    struct KeyValue {
        #[prost(bytes, tag = "1")] #[serde(deserialize_with = "text")]
        key: Vec<u8>,
        #[prost(message, optional, boxed, tag = "2")] #[serde(deserialize_with = "any_value")]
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
        #[prost(message, repeated, tag = "1")] #[serde(deserialize_with = "any_values")]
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
pub(crate) struct RpcStatus {
    #[prost(int32, tag = "1")]
    pub code: i32,
    #[prost(string, tag = "2")]
    pub message: String,
}

pub(super) const KINDS: [&str; 6] =
    ["unspecified", "internal", "server", "client", "producer", "consumer"];
pub(super) const STATUSES: [&str; 3] = ["unset", "ok", "error"];

impl KeyValue {
    pub(super) fn key(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.key)
    }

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
                plain_text(model::Value::Float(*number)).into()
            }
            Self { array_value: Some(array), .. } => array.values.iter().map(Self::json).collect(),
            Self { kvlist_value: Some(map), .. } => {
                map.values.iter().map(|entry| (entry.key(), entry.json())).collect()
            }
            Self { bytes_value: Some(bytes), .. } => BASE64_STANDARD.encode(bytes).into(),
            _ => Value::Null,
        }
    }
}
