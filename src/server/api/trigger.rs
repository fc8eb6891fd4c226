//! A trigger in the protocol: one member for its condition, beside `action`, `delay` and `lookback`.

use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer, ser::SerializeMap};
use serde_json::Value;

use super::{Seconds, deserialize_as_param};
use crate::{
    collector::Condition,
    recording::Trigger,
    server::{
        error::Result,
        params::{self, FromParam, Params},
    },
};

impl FromParam for Trigger {
    fn from_param(value: Value, path: &str) -> Result<Self> {
        let mut members = Params::from_param(value, path)?;
        let exceeds: Option<Duration> = members.optional("exceeds")?;
        let limit = exceeds.unwrap_or_default();
        let conditions = [
            members.optional("alert")?.map(Condition::Alert),
            members.flag("crash")?.then_some(Condition::Crash),
            members.flag("panic")?.then_some(Condition::Panic),
            members.flag("error")?.then_some(Condition::Error),
            members.optional("span")?.map(|name| Condition::SlowSpan { name, limit }),
            members.optional("openSpan")?.map(|name| Condition::OpenSpan { name, limit }),
        ];
        let action = members.required("action")?;
        let delay = members.optional("delay")?.unwrap_or_default();
        let lookback = members.optional("lookback")?;
        let mut conditions = conditions.into_iter().flatten();
        let (Some(condition), None) = (conditions.next(), conditions.next()) else {
            let rule = "each needs exactly one of alert, crash, panic, error, span and openSpan";
            return Err(params::unusable(path, rule));
        };
        let needs_limit =
            matches!(condition, Condition::SlowSpan { .. } | Condition::OpenSpan { .. });
        match (needs_limit, exceeds) {
            (true, None) => Err(params::missing(&format!("{path}.exceeds"))),
            (false, Some(_)) => {
                Err(params::unusable(path, "exceeds goes only with span and openSpan"))
            }
            _ => Ok(Self { condition, action, delay, lookback }),
        }
    }
}

impl<'a> Deserialize<'a> for Trigger {
    fn deserialize<D: Deserializer<'a>>(input: D) -> Result<Self, D::Error> {
        deserialize_as_param(input, "trigger")
    }
}

impl Serialize for Trigger {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut members = out.serialize_map(None)?;
        match &self.condition {
            Condition::Alert(name) => members.serialize_entry("alert", name)?,
            Condition::Crash => members.serialize_entry("crash", &true)?,
            Condition::Panic => members.serialize_entry("panic", &true)?,
            Condition::Error => members.serialize_entry("error", &true)?,
            Condition::SlowSpan { name, limit } => {
                members.serialize_entry("span", name)?;
                members.serialize_entry("exceeds", &Seconds(*limit))?;
            }
            Condition::OpenSpan { name, limit } => {
                members.serialize_entry("openSpan", name)?;
                members.serialize_entry("exceeds", &Seconds(*limit))?;
            }
        }
        members.serialize_entry("action", &self.action)?;
        if !self.delay.is_zero() {
            members.serialize_entry("delay", &Seconds(self.delay))?;
        }
        if let Some(lookback) = self.lookback {
            members.serialize_entry("lookback", &Seconds(lookback))?;
        }
        members.end()
    }
}

#[cfg(test)]
mod tests {
    use crate::recording::Reason;

    #[test]
    fn a_reason_and_its_trigger_are_written_as_they_are_read() {
        for text in [
            r#"{"reason":"duration"}"#,
            r#"{"reason":"trigger","trigger":{"crash":true,"action":"terminate"}}"#,
            r#"{"reason":"trigger","trigger":{"openSpan":"a","exceeds":0.5,"action":"snapshot","delay":1.0,"lookback":2.0}}"#,
        ] {
            let reason: Reason = serde_json::from_str(text).unwrap();
            assert_eq!(serde_json::to_string(&reason).unwrap(), text);
        }
    }
}
