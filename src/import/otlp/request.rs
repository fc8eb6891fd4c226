//! Goes through a request that is in memory, decoding one span at a time. Decoded as a whole, it
//! would take ten times its size or more.

use std::{collections::BTreeMap, fmt};

use prost::Message;
use serde::{
    Deserializer,
    de::{self, DeserializeOwned, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

use super::{
    lists::{ListSearch, MessageList},
    messages::{OtlpSpan, Resource, ResourceHead, ScopeHead},
};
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

/// Why a message is not one of OTLP's.
#[derive(Debug, thiserror::Error)]
pub(crate) enum DecodeError {
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Protobuf(#[from] prost::DecodeError),
    #[error("a list in the Protobuf message holds a number")]
    NumberInList,
}

type Visit<'a, 'b> = &'b mut dyn FnMut(Encoded<'a>) -> Result<(), DecodeError>;

impl<'a> Encoded<'a> {
    /// For a request. `visit` is given each resource, and the message that has its spans.
    pub fn for_each_resource(
        self,
        mut visit: impl FnMut(&Resource, Self) -> Result<(), DecodeError>,
    ) -> Result<(), DecodeError> {
        self.for_each(MessageList::Resources, &mut |message| {
            visit(&message.decode::<ResourceHead>()?.resource.unwrap_or_default(), message)
        })
    }

    /// For a resource's message. `visit` is given the name of each span's scope, and the span or
    /// why it cannot be decoded.
    pub fn for_each_span(
        self,
        mut visit: impl FnMut(&str, Result<OtlpSpan, DecodeError>),
    ) -> Result<(), DecodeError> {
        self.for_each(MessageList::Scopes, &mut |message| {
            let scope = message.decode::<ScopeHead>()?.scope.unwrap_or_default();
            message.for_each(MessageList::Spans, &mut |span| {
                visit(&String::from_utf8_lossy(&scope.name), span.decode());
                Ok(())
            })
        })
    }

    fn decode<T: Message + Default + DeserializeOwned>(self) -> Result<T, DecodeError> {
        match self {
            Self::Json(text) => Ok(json::parse(text)?),
            Self::Protobuf(bytes) => Ok(T::decode(bytes)?),
        }
    }

    fn for_each(self, list: MessageList, visit: Visit<'a, '_>) -> Result<(), DecodeError> {
        match self {
            Self::Json(text) => Ok(for_each_in_json(text, list, visit)?),
            Self::Protobuf(mut rest) => {
                let wanted = list.field_number();
                while !rest.is_empty() {
                    match take_field(&mut rest)? {
                        (number, WireValue::WithLength(content)) if number == wanted => {
                            visit(Self::Protobuf(content))?
                        }
                        (number, WireValue::Number(_)) if number == wanted => {
                            return Err(DecodeError::NumberInList);
                        }
                        _ => {}
                    }
                }
                Ok(())
            }
        }
    }
}

fn for_each_in_json<'a>(
    text: &'a str,
    list: MessageList,
    visit: Visit<'a, '_>,
) -> serde_json::Result<()> {
    let members: BTreeMap<String, &RawValue> = serde_json::from_str(text)?;
    let has_elements = |value: &RawValue| {
        value.get().strip_prefix('[').is_some_and(|rest| !rest.trim_start().starts_with(']'))
    };
    let mut search = ListSearch::new(list);
    for (key, value) in members {
        if has_elements(value) {
            search.note_list(&key, ());
        }
        if search.is_expected(&key) && value.get() != "null" {
            value.deserialize_seq(Elements(visit))?;
        }
    }
    search.finish().map_err(|((), wrong_list)| de::Error::custom(wrong_list))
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
