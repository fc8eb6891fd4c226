//! Makes items of one span.

use serde_json::Value as Json;

use super::messages::{KINDS, KeyValue, STATUSES, Span};
use crate::{
    event::{
        args::{Arg, Encode, Key},
        value::Value,
    },
    schema::json,
    sources::feed::{Clocks, Item, Items, Kind, Names, hash},
};

/// One for all scopes, because Perfetto nests JSON's async spans only within a category.
pub(super) const CATEGORY: &str = "otel";
const KNOWS_IF_PARENT_IS_REMOTE: u32 = 0x100;
const PARENT_IS_REMOTE: u32 = 0x200;

pub(super) fn key(trace_id: &[u8], span_id: &[u8]) -> u64 {
    hash((trace_id, span_id))
}

fn is_id(bytes: &[u8], len: usize) -> bool {
    bytes.len() == len && bytes.iter().any(|&byte| byte != 0)
}

impl Span {
    pub(super) fn has_parent(&self) -> bool {
        is_id(&self.parent_span_id, 8)
    }

    pub(super) fn has_local_parent(&self) -> bool {
        let is_remote = match self.flags & KNOWS_IF_PARENT_IS_REMOTE {
            0 => matches!(KINDS.get(self.kind as usize), Some(&("server" | "consumer"))),
            _ => self.flags & PARENT_IS_REMOTE != 0,
        };
        self.has_parent() && !is_remote
    }

    /// Returns the span's own item.
    pub(super) fn add_items(
        &self,
        mut item: Item,
        scope: &str,
        clocks: Clocks,
        names: &mut Names,
        out: &mut Items,
    ) -> Result<Item, &'static str> {
        if !is_id(&self.trace_id, 16) || !is_id(&self.span_id, 8) {
            return Err("a span's trace id or span id is not valid");
        }
        let time = |ns: u64| {
            let ns = Some(ns).filter(|ns| (1..1 << 62).contains(ns));
            let ns = ns.map(|ns| clocks.to_monotonic(ns as i64)).filter(|&ns| ns >= 0);
            ns.ok_or("a span's time is missing, or is before the server's machine started")
        };
        item.start_ns = time(self.start_time_unix_nano)?;
        let duration_ns = u64::try_from(time(self.end_time_unix_nano)? - item.start_ns);
        item.duration_ns = duration_ns.map_err(|_| "a span ends before it starts")?;
        (item.group, item.id) = (hash(&self.trace_id), key(&self.trace_id, &self.span_id));
        item.parent = key(&self.trace_id, &self.parent_span_id);

        let mut args = Vec::new();
        item.site = names.site(CATEGORY, &String::from_utf8_lossy(&self.name), &mut args);
        add_attributes(&self.attributes, &mut args);
        let hex = |id: &[u8]| String::from_iter(id.iter().map(|byte| format!("{byte:02x}")));
        let choice =
            |names: &[&'static str], n| names.get(n as usize).filter(|_| n > 0).map_or("", |it| it);
        let (code, message) =
            self.status.as_ref().map_or((0, &[][..]), |it| (it.code, &it.message));
        for (key, text) in [
            ("otel.trace_id", &*hex(&self.trace_id)),
            ("otel.span_id", &hex(&self.span_id)),
            ("otel.kind", choice(&KINDS, self.kind)),
            ("otel.scope", scope),
            ("otel.status", choice(&STATUSES, code)),
            ("otel.status_message", &String::from_utf8_lossy(message)),
        ] {
            if !text.is_empty() {
                Arg::Field(Key::Inline(key), Value::Str(text)).append_to(&mut args);
            }
        }
        out.push(&item, &args);

        for event in &self.events {
            args.clear();
            let site = names.site(CATEGORY, &String::from_utf8_lossy(&event.name), &mut args);
            add_attributes(&event.attributes, &mut args);
            let start_ns = time(event.time_unix_nano).unwrap_or(item.start_ns);
            let (kind, parent) = (Kind::Instant, item.id);
            out.push(&Item { kind, site, start_ns, duration_ns: 0, parent, ..item }, &args);
        }
        Ok(item)
    }
}

fn add_attributes(attributes: &[KeyValue], args: &mut Vec<u64>) {
    for attribute in attributes {
        let (json, mut nested) = (attribute.json(), Vec::new());
        let value = match &json {
            Json::String(text) => Value::Str(text),
            Json::Bool(flag) => Value::Bool(*flag),
            Json::Number(number) => number
                .as_i64()
                .map_or(Value::Float(number.as_f64().unwrap_or_default()), Value::Signed),
            other => {
                json::tree(&mut nested, other);
                Value::Json(str::from_utf8(&nested).unwrap_or("null"))
            }
        };
        Arg::Field(Key::Inline(&attribute.key), value).append_to(args);
    }
}
