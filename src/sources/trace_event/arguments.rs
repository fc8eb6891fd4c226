//! Encodes what an event carries, apart from its name, its place and its time.

use super::{
    members::{Json, Members},
    scanner::Found,
    tally::Tally,
};
use crate::{
    event::{
        args::{Arg, Encode, Key},
        value::Value,
    },
    sources::feed::{Item, Kind},
};

/// Members that a modelled event does not keep, because we write our own.
const OWN_MEMBERS: [&str; 8] = ["id", "id2", "scope", "s", "bp", "bind_id", "flow_in", "flow_out"];

#[inline]
pub(super) fn fields(json: Json, args: &mut Vec<u64>) {
    let mut field = |key: &str, json: Json| {
        let is_whole = || !json.0.contains(['.', 'e', 'E']);
        let text = if json.is_string() { json.text() } else { json.tidy() };
        let value = match json.0.as_bytes().first() {
            Some(b'"') => Value::Str(&text),
            Some(&first @ (b't' | b'f')) => Value::Bool(first == b't'),
            Some(b'{' | b'[' | b'n') => Value::Json(&text),
            // What no number can hold keeps its digits as text.
            _ => match json.number() {
                Some(Value::Float(_)) if is_whole() => Value::Str(&text),
                number => number.unwrap_or(Value::Str(&text)),
            },
        };
        Arg::Field(Key::Inline(key), value).append_to(args);
    };
    if json.0 != "{}" && !json.each_member(|key, value| field(&key.text(), value)) {
        field("value", json);
    }
}

/// Returns whether there is any.
pub(super) fn series(found: &Found, args: &mut Vec<u64>, tally: &mut Tally) -> bool {
    let (before, mut dropped) = (args.len(), Vec::new());
    found.members.args.unwrap_or(Json("")).each_member(|key, value| match value.number() {
        Some(number) => Arg::Field(Key::Inline(&key.text()), number).append_to(args),
        None => dropped.push(format!("{:.40} is {:.40}", key.0, value.0)),
    });
    if !dropped.is_empty() {
        let dropped = dropped[..dropped.len().min(4)].join(", ");
        tally.warn(found.offset, format_args!("dropped a counter's value, since {dropped}"));
    }
    args.len() > before
}

#[inline]
pub(super) fn keep_other_members(members: &Members, item: &Item, args: &mut Vec<u64>) {
    if members.others.is_empty() {
        return;
    }
    let kept = members.others.iter().filter(|(key, _)| !OWN_MEMBERS.contains(&&*key.text()));
    let mut kept =
        Vec::from_iter(kept.map(|(key, value)| format!("{}:{}", key.tidy(), value.tidy())));
    if item.kind == Kind::Instant && item.group == 0 {
        let scope =
            members.other("s").map(|it| it.0).filter(|it| [r#""g""#, r#""p""#].contains(it));
        if scope.is_some() || !kept.is_empty() {
            kept.push(format!(r#""s":{}"#, scope.unwrap_or(r#""t""#)));
        }
    }
    if !kept.is_empty() {
        Arg::Members(&kept.join(",")).append_to(args);
    }
}
