//! Goes through a request that is in memory, decoding one span at a time. Decoded as a whole, it
//! would take ten times its size or more.

use std::fmt;

use prost::Message;
use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeOwned, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

use super::messages::{Resource, ResourceHead, ScopeHead, Span};
use crate::schema::{
    json,
    wire::{WireValue, take_field},
};

/// One of OTLP's messages.
#[derive(Clone, Copy)]
pub(crate) enum Encoded<'a> {
    Json(&'a str),
    Protobuf(&'a [u8]),
}

/// The list that a message holds.
#[derive(Clone, Copy)]
enum List {
    Resources,
    Scopes,
    Spans,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JsonLists<'a> {
    #[serde(borrow, alias = "resource_spans")]
    resource_spans: Option<&'a RawValue>,
    #[serde(borrow, alias = "scope_spans")]
    scope_spans: Option<&'a RawValue>,
    #[serde(borrow)]
    spans: Option<&'a RawValue>,
}

type Visit<'a, 'b> = &'b mut dyn FnMut(Encoded<'a>) -> Result<(), String>;

impl<'a> Encoded<'a> {
    /// For a request. `visit` is given each resource, and the message that has its spans.
    pub fn for_each_resource(
        self,
        mut visit: impl FnMut(&Resource, Self) -> Result<(), String>,
    ) -> Result<(), String> {
        self.for_each(List::Resources, &mut |message| {
            visit(&message.decode::<ResourceHead>()?.resource.unwrap_or_default(), message)
        })
    }

    /// For a resource's message. `visit` is given the name of each span's scope, and the span or
    /// why it cannot be decoded.
    pub fn for_each_span(
        self,
        mut visit: impl FnMut(&str, Result<Span, String>),
    ) -> Result<(), String> {
        self.for_each(List::Scopes, &mut |message| {
            let scope = message.decode::<ScopeHead>()?.scope.unwrap_or_default();
            message.for_each(List::Spans, &mut |span| {
                visit(&scope.name, span.decode());
                Ok(())
            })
        })
    }

    fn decode<T: Message + Default + DeserializeOwned>(self) -> Result<T, String> {
        match self {
            Self::Json(text) => json::parse(text).map_err(|error| error.to_string()),
            Self::Protobuf(bytes) => T::decode(bytes).map_err(|error| error.to_string()),
        }
    }

    fn for_each(self, list: List, visit: Visit<'a, '_>) -> Result<(), String> {
        match self {
            Self::Json(text) => {
                for_each_in_json(text, list, visit).map_err(|error| error.to_string())
            }
            Self::Protobuf(mut rest) => {
                let wanted = if let List::Resources = list { 1 } else { 2 };
                while !rest.is_empty() {
                    match take_field(&mut rest).map_err(|error| error.to_string())? {
                        (number, WireValue::WithLength(content)) if number == wanted => {
                            visit(Self::Protobuf(content))?
                        }
                        (number, WireValue::Number(_)) if number == wanted => {
                            return Err("a list in the Protobuf message holds a number".into());
                        }
                        _ => {}
                    }
                }
                Ok(())
            }
        }
    }
}

fn for_each_in_json<'a>(text: &'a str, list: List, visit: Visit<'a, '_>) -> serde_json::Result<()> {
    let lists: JsonLists = serde_json::from_str(text)?;
    let array = match list {
        List::Resources => lists.resource_spans,
        List::Scopes => lists.scope_spans,
        List::Spans => lists.spans,
    };
    array.map_or(Ok(()), |array| array.deserialize_seq(Elements(visit)))
}

struct Elements<'a, 'b>(Visit<'a, 'b>);

impl<'a> Visitor<'a> for Elements<'a, '_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a sequence")
    }

    fn visit_seq<S: SeqAccess<'a>>(self, mut elements: S) -> Result<(), S::Error> {
        while let Some(element) = elements.next_element::<&RawValue>()? {
            (self.0)(Encoded::Json(element.get())).map_err(de::Error::custom)?;
        }
        Ok(())
    }
}
