//! Takes the secrets out of a browser's events as they are read: those in URLs, and most headers.

use std::borrow::Cow;

use serde_json::Value as Json;

use crate::{
    model::{Fields, ImportedAnnotations, Value},
    secrets::Mask,
};

/// The headers that the Performance panel reads, and then those that make a page's rows. HTTP/2's own,
/// which begin with a colon, are kept too.
const KEPT_HEADERS: [&str; 16] = [
    "cache-control",
    "content-encoding",
    "content-length",
    "content-type",
    "expires",
    "link",
    "pragma",
    "server-timing",
    "transfer-encoding",
    "x-content-encoding-over-network",
    "host",
    "location",
    "sec-fetch-dest",
    "sec-purpose",
    "traceparent",
    "upgrade-insecure-requests",
];
const HEADERS: &str = "headers";
/// What a page put in its own marks stays.
const MARK_DETAIL: &str = "detail";
/// As a string it is a picture in base64. As an object it is a frame's state, with its URL.
const SNAPSHOT: &str = "snapshot";

/// The masked parts of an event.
pub(super) struct Masked<'a> {
    fields: Fields,
    json_members: Cow<'a, str>,
    json_original: Option<Cow<'a, str>>,
}

impl<'a> Masked<'a> {
    pub fn new(annotations: &ImportedAnnotations<'a>, mask: &Mask) -> Self {
        let mut fields = Fields::default();
        for (key, value) in Fields::decode(annotations.fields) {
            match value {
                _ if key == MARK_DETAIL => fields.push(key, value),
                Value::Str(text) if key != SNAPSHOT => {
                    fields.push(key, Value::Str(&masked_text(text, mask)))
                }
                Value::Json(json) => fields.push(key, Value::Json(&masked_json(key, json, mask))),
                _ => fields.push(key, value),
            }
        }
        let json_members = match annotations.json_members {
            "" => "".into(),
            members => {
                let object = masked_json("", &format!("{{{members}}}"), mask).into_owned();
                object[1..object.len() - 1].to_owned().into()
            }
        };
        let json_original = annotations.json_original.map(|json| masked_json("", json, mask));
        Self { fields, json_members, json_original }
    }

    pub fn put_into(&'a self, annotations: ImportedAnnotations<'a>) -> ImportedAnnotations<'a> {
        ImportedAnnotations {
            fields: self.fields.encoded(),
            json_members: &self.json_members,
            json_original: self.json_original.as_deref(),
            ..annotations
        }
    }
}

/// Chromium's own ids are opaque too, and events refer to one another by them.
fn may_have_url(text: &str) -> bool {
    text.contains(['/', '=', '?'])
}

fn masked_text<'a>(text: &'a str, mask: &Mask) -> Cow<'a, str> {
    if may_have_url(text) { mask.text(text) } else { text.into() }
}

/// JSON without a secret keeps its exact text.
fn masked_json<'a>(key: &str, json: &'a str, mask: &Mask) -> Cow<'a, str> {
    if !may_have_url(json) && key != HEADERS && !json.contains(HEADERS) {
        return json.into();
    }
    // What is nested too deep to be looked at cannot be kept.
    let Ok(original) = serde_json::from_str::<Json>(json) else { return "{}".into() };
    let mut masked = original.clone();
    mask_member(key, &mut masked, mask);
    if masked == original { json.into() } else { masked.to_string().into() }
}

fn mask_member(key: &str, value: &mut Json, mask: &Mask) {
    match value {
        _ if key == MARK_DETAIL => {}
        Json::String(text) if key != SNAPSHOT && may_have_url(text) => mask.apply(text),
        Json::Array(items) => {
            if key == HEADERS {
                items.retain(|header| name_of(header).is_none_or(is_kept));
            }
            for item in items {
                mask_member("", item, mask);
            }
        }
        Json::Object(members) => {
            if key == HEADERS {
                members.retain(|name, _| is_kept(name));
            }
            for (key, member) in members {
                mask_member(key, member, mask);
            }
        }
        _ => {}
    }
}

/// The timeline has a header as an object, and the network log as a line. A status line has no name.
fn name_of(header: &Json) -> Option<&str> {
    match header {
        Json::String(line) if line.starts_with("HTTP/") => None,
        Json::String(line) => Some(line.split_once(": ").map_or(line, |(name, _)| name)),
        _ => Some(header["name"].as_str().unwrap_or_default()),
    }
}

fn is_kept(name: &str) -> bool {
    name.starts_with(':') || KEPT_HEADERS.iter().any(|kept| name.eq_ignore_ascii_case(kept))
}
