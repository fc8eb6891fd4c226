//! An event's members as JSON text, and the ways to read them.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;

use super::repair;
use crate::event::value::Value;

/// Valid JSON.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Json<'a>(pub &'a str);

impl<'a> Json<'a> {
    pub fn is_string(self) -> bool {
        self.0.starts_with('"')
    }

    pub fn is_container(self) -> bool {
        self.0.starts_with(['{', '['])
    }

    /// A string's content, or anything else as it is written.
    #[inline]
    pub fn text(self) -> Cow<'a, str> {
        match self.0.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(body) if body.contains('\\') => {
                repair::unescape(body).map_or(body.into(), Cow::from)
            }
            Some(body) => body.into(),
            None => self.0.into(),
        }
    }

    /// A number, in quotes or not, in JSON's spelling.
    fn digits(self) -> Option<Cow<'a, str>> {
        if self.is_string() { repair::scalar(self.text().trim()) } else { Some(self.0.into()) }
    }

    pub fn number(self) -> Option<Value<'static>> {
        let digits = self.digits()?;
        let whole =
            digits.parse().map(Value::Signed).or_else(|_| digits.parse().map(Value::Unsigned));
        whole
            .ok()
            .or_else(|| digits.parse().ok().filter(|it: &f64| it.is_finite()).map(Value::Float))
    }

    /// Microseconds as nanoseconds. It is exact, which a float is not for times since 1970.
    #[inline]
    pub fn nanoseconds(self) -> Option<i64> {
        let digits = self.digits()?;
        let unsigned = digits.strip_prefix('-').unwrap_or(&digits);
        let (mut sum, mut scale, mut is_fraction) = (0i128, 3i32, false);
        for (at, byte) in unsigned.bytes().enumerate() {
            match byte {
                b'0'..=b'9' if sum < 1 << 100 => {
                    sum = sum * 10 + i128::from(byte - b'0');
                    scale = scale.saturating_sub(is_fraction.into());
                }
                b'0'..=b'9' => scale = scale.saturating_add((!is_fraction).into()),
                b'.' => is_fraction = true,
                b'e' | b'E' => {
                    scale = scale.saturating_add(unsigned[at + 1..].parse().ok()?);
                    break;
                }
                _ => return None,
            }
        }
        let ns = match 10i128.checked_pow(scale.unsigned_abs()) {
            Some(power) if scale >= 0 => sum.checked_mul(power)?,
            Some(power) => (sum + power / 2) / power,
            None => (scale < 0).then_some(0)?,
        };
        let ns = i64::try_from(ns).ok().filter(|&ns| ns < MAX_NS)?;
        Some(if unsigned.len() < digits.len() { -ns } else { ns })
    }

    /// Compact, and escaped in the one way that every viewer reads.
    pub fn tidy(self) -> Cow<'a, str> {
        let repaired = || repair::repair(self.0.as_bytes()).ok();
        let repaired = self.0.contains(['\\', '\n']).then(repaired).flatten();
        repaired.map_or(self.0.into(), |it| it.json.into())
    }

    /// Calls `visit` with each key and value. Returns whether it is an object.
    #[inline]
    pub fn each_member(self, visit: impl FnMut(Self, Self)) -> bool {
        self.0.starts_with('{')
            && serde_json::Deserializer::from_str(self.0).deserialize_map(Each(visit)).is_ok()
    }

    pub fn member(self, name: &str) -> Option<Self> {
        let mut found = None;
        self.each_member(|key, value| found = found.or((key.text() == name).then_some(value)));
        found
    }
}

/// Some 73 years either way, so that shifting a time and adding a duration cannot overflow.
const MAX_NS: i64 = 1 << 61;

struct Each<F>(F);

impl<'a, F: FnMut(Json<'a>, Json<'a>)> Visitor<'a> for Each<F> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    #[inline]
    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<(), A::Error> {
        while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            self.0(Json(key.get()), Json(value.get()));
        }
        Ok(())
    }
}

/// A member that is `null` counts as absent.
#[derive(Default)]
pub(super) struct Members<'a> {
    pub ph: Option<Json<'a>>,
    pub name: Option<Json<'a>>,
    pub cat: Option<Json<'a>>,
    pub pid: Option<Json<'a>>,
    pub tid: Option<Json<'a>>,
    pub ts: Option<Json<'a>>,
    pub dur: Option<Json<'a>>,
    pub args: Option<Json<'a>>,
    pub others: Vec<(Json<'a>, Json<'a>)>,
}

impl<'a> Members<'a> {
    pub fn other(&self, name: &str) -> Option<Json<'a>> {
        self.others.iter().find(|(key, _)| key.text() == name).map(|&(_, value)| value)
    }
}

impl<'a> Deserialize<'a> for Members<'a> {
    #[inline]
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        let mut members = Self::default();
        deserializer.deserialize_map(Each(|key: Json<'a>, value: Json<'a>| match key.0 {
            _ if value.0 == "null" => {}
            r#""ph""# => members.ph = Some(value),
            r#""name""# => members.name = Some(value),
            r#""cat""# => members.cat = Some(value),
            r#""pid""# => members.pid = Some(value),
            r#""tid""# => members.tid = Some(value),
            r#""ts""# => members.ts = Some(value),
            r#""dur""# => members.dur = Some(value),
            r#""args""# => members.args = Some(value),
            _ => members.others.push((key, value)),
        }))?;
        Ok(members)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_exact_in_any_spelling() {
        for (text, ns) in [
            ("1790000000123456.789", Some(1_790_000_000_123_456_789)),
            ("1.790000000123456789E+15", Some(1_790_000_000_123_456_789)),
            ("-0.0015", Some(-2)),
            ("0.29999999999999998889776975374843459576368331909", Some(300)),
            (r#"" +12. ""#, Some(12_000)),
            (r#""0x10""#, Some(16_000)),
            ("1e-999", Some(0)),
            ("1e999", None),
            ("1790000000123456789", None),
            (r#""1,5""#, None),
            (r#""NaN""#, None),
            (r#""""#, None),
            ("true", None),
        ] {
            assert_eq!(Json(text).nanoseconds(), ns, "{text}");
        }
    }
}
