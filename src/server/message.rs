//! The envelope around commands, replies and events.

use serde_json::{Map, Value, json};

use super::{
    error::{Error, Result},
    params::{FromParam, Params},
    websocket::Outgoing,
};

/// Parsed, a value can take hundreds of times the bytes of its text.
const MAX_VALUES: usize = 1 << 18;

/// A CDP `sessionId`. The connection's own attachment has none.
pub(super) type AttachmentId = Option<String>;

#[derive(Debug)]
pub(super) struct ClientCommand {
    pub id: i64,
    pub method: String,
    pub attachment: AttachmentId,
    pub params: Params,
}

impl ClientCommand {
    /// A failure comes with the id, if the message had got as far as one.
    pub fn parse(text: &str) -> Result<Self, (Option<i64>, Error)> {
        if count_values(text) > MAX_VALUES {
            return Err((None, Error::parse(format!("JSON: the limit is {MAX_VALUES} values"))));
        }
        let message = crate::schema::json::parse(text).map_err(|error| {
            (
                None,
                Error::parse(
                    format!("JSON: {error}")
                        .replace("recursion limit", "the limit of 128 on nesting is"),
                ),
            )
        })?;
        let Value::Object(mut message) = message else {
            return Err((None, Error::invalid_request("Message must be an object")));
        };
        let Some(Ok(id)) = message.remove("id").map(|id| i64::from_param(id, "id")) else {
            return Err((None, Error::invalid_request("Message must have integer 'id' property")));
        };
        Self::with_id(id, message).map_err(|error| (Some(id), error))
    }

    fn with_id(id: i64, mut message: Map<String, Value>) -> Result<Self> {
        let method = match message.remove("method") {
            Some(Value::String(method)) if !method.is_empty() => method,
            _ => return Err(Error::invalid_request("Message must have string 'method' property")),
        };
        let attachment = match message.remove("sessionId") {
            None => None,
            Some(Value::String(id)) => Some(id).filter(|id| !id.is_empty()),
            Some(_) => {
                return Err(Error::invalid_request("Message may have string 'sessionId' property"));
            }
        };
        let params = match message.remove("params") {
            Some(Value::Object(params)) => params,
            None | Some(Value::Null) => Map::new(),
            Some(Value::Array(params)) if params.is_empty() => Map::new(),
            Some(_) => {
                return Err(Error::invalid_request("Message may have object 'params' property"));
            }
        };
        // Generic JSON-RPC clients add `jsonrpc`, which does no harm.
        if message.keys().any(|key| key != "jsonrpc") {
            return Err(Error::invalid_request(
                "Message has property other than 'id', 'method', 'sessionId', 'params'",
            ));
        }
        Ok(Self { id, method, attachment, params: Params::new(params) })
    }
}

/// About how many values a JSON text has, found without parsing it.
fn count_values(json: &str) -> usize {
    let mut count = 0;
    let mut is_in_string = false;
    let mut bytes = json.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => _ = bytes.next(),
            b',' | b'[' | b'{' if !is_in_string => count += 1,
            _ => {}
        }
    }
    count
}

/// A successful `outcome` is JSON.
pub(super) fn reply(
    id: Option<i64>,
    attachment: &AttachmentId,
    outcome: Result<Outgoing>,
) -> Outgoing {
    let (key, body) = match outcome {
        Ok(result) => ("result", result),
        Err(error) => {
            ("error", serde_json::to_string(&error).expect("every key is a string").into())
        }
    };
    let id = id.map(|id| format!(r#""id":{id},"#)).unwrap_or_default();
    Outgoing { text: envelop(&format!(r#"{{{id}"{key}":"#), body.text, attachment), ..body }
}

pub(super) fn event(attachment: &AttachmentId, method: &str, params: Value) -> String {
    envelop(&format!(r#"{{"method":"{method}","params":"#), params.to_string(), attachment)
}

/// A `Tracing.dataCollected` event around a batch that is JSON already.
pub(super) fn data_collected(attachment: &AttachmentId, batch: &str) -> String {
    let head = r#"{"method":"Tracing.dataCollected","params":{"value":["#;
    [head, batch, "]}", &ending(attachment)].concat()
}

/// In place, since the body may run to megabytes.
fn envelop(head: &str, mut body: String, attachment: &AttachmentId) -> String {
    body.insert_str(0, head);
    body + &ending(attachment)
}

fn ending(attachment: &AttachmentId) -> String {
    attachment.as_ref().map_or("}".into(), |id| format!(r#","sessionId":{}}}"#, json!(id)))
}
