//! An event's members as JSON text, and the ways to read them.

use std::{borrow::Cow, ops::Range};

use super::{repair, strict};
use crate::{event::value::Value, schema::json};

/// Valid JSON.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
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
        if let Ok(whole) = self.0.parse::<i64>() {
            return whole.checked_mul(1000).filter(|ns| (-MAX_NS..MAX_NS).contains(ns));
        }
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
    pub fn each_member(self, mut visit: impl FnMut(Self, Self)) -> bool {
        let visit = |key, value| visit(Self(&self.0[key]), Self(&self.0[value]));
        strict::object(self.0.as_bytes(), visit).is_some()
    }

    pub fn member(self, name: &str) -> Option<Self> {
        let mut found = None;
        self.each_member(|key, value| found = found.or((key.text() == name).then_some(value)));
        found
    }
}

/// Some 73 years either way, so that shifting a time and adding a duration cannot overflow.
const MAX_NS: i64 = 1 << 61;

/// Where an object's keys and values are.
pub(super) type Places = Vec<(Range<usize>, Range<usize>)>;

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
    pub json: Json<'a>,
    pub others: Vec<(Json<'a>, Json<'a>)>,
}

impl<'a> Members<'a> {
    /// Reads the object at the start of `input`, if it is JSON. `places` is scratch space.
    #[inline]
    pub fn parse(input: &'a [u8], places: &mut Places) -> Option<Self> {
        places.clear();
        let len = strict::object(input, |key, value| places.push((key, value)))?;
        let json = str::from_utf8(&input[..len]).ok()?;
        let mut members = Self { json: Json(json), ..Self::default() };
        for (key, value) in places.drain(..) {
            let (key, value) = (Json(&json[key]), Json(&json[value]));
            match key.0.as_bytes() {
                _ if value.0 == "null" => {}
                br#""ph""# => members.ph = Some(value),
                br#""name""# => members.name = Some(value),
                br#""cat""# => members.cat = Some(value),
                br#""pid""# => members.pid = Some(value),
                br#""tid""# => members.tid = Some(value),
                br#""ts""# => members.ts = Some(value),
                br#""dur""# => members.dur = Some(value),
                br#""args""# => members.args = Some(value),
                _ => members.others.push((key, value)),
            }
        }
        Some(members)
    }

    pub fn other(&self, name: &str) -> Option<Json<'a>> {
        self.others
            .iter()
            .find(|(key, _)| key.0[1..key.0.len() - 1] == *name)
            .map(|&(_, value)| value)
    }
}

pub(super) fn microseconds(ns: i64) -> String {
    let mut digits = if ns < 0 { vec![b'-'] } else { Vec::new() };
    json::microseconds(&mut digits, ns.unsigned_abs());
    String::from_utf8_lossy(&digits).into_owned()
}

/// The object with these members set.
pub(super) fn with_members(object: Json, changes: &[(&str, String)]) -> String {
    let mut members =
        Vec::from_iter(changes.iter().map(|(key, value)| format!("\"{key}\":{value}")));
    object.each_member(|key, value| {
        if changes.iter().all(|change| key.text() != change.0) {
            members.push(format!("{}:{}", key.0, value.0));
        }
    });
    format!("{{{}}}", members.join(","))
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
