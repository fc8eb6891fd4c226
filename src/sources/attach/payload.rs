//! The parts of an upstream's messages that we read. Events and profiles stay text, for the importer.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::node;
use crate::cdp_client::CdpMessage;

const NODE_DATA_EVENT: &str = "NodeTracing.dataCollected";
const NODE_DATA_START: &str = r#"{"method":"NodeTracing.dataCollected","params":{"value":"#;

/// An event's parameters, or a reply's result.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct TracingPayload {
    /// An array of trace events.
    pub value: Option<JsonText>,
    pub profile: Option<JsonText>,
    pub data_loss_occurred: bool,
}

#[derive(Deserialize)]
#[serde(from = "Box<RawValue>")]
pub(super) struct JsonText(pub Box<str>);

impl From<Box<RawValue>> for JsonText {
    fn from(raw: Box<RawValue>) -> Self {
        Self(raw.into())
    }
}

/// It also takes Node's events when their names have spoilt the JSON.
pub(super) fn parse(message: &[u8]) -> serde_json::Result<CdpMessage<TracingPayload>> {
    serde_json::from_slice(message).or_else(|error| {
        let events = node::escape_names(node_events_in(message).ok_or(error)?);
        let params = TracingPayload { value: Some(JsonText(events.into())), ..Default::default() };
        Ok(CdpMessage { method: NODE_DATA_EVENT.into(), params, ..Default::default() })
    })
}

fn node_events_in(message: &[u8]) -> Option<&str> {
    let from_array = str::from_utf8(message).ok()?.strip_prefix(NODE_DATA_START)?;
    Some(&from_array[..=from_array.rfind(']')?])
}
