//! A value as JSON text, and the ways to read it.

use std::borrow::Cow;

use super::{repair, strict};
use crate::{
    import::MAX_NS,
    model::{Fields, Value},
};

/// Valid JSON.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Json<'a>(pub &'a str);

impl<'a> Json<'a> {
    /// Gives the JSON that was meant by a text that nobody has checked.
    pub fn repaired(text: &str) -> Option<String> {
        // A number is known to be whole only once something follows it.
        let terminated = format!("{text} ");
        let repaired = repair::repair(terminated.as_bytes()).ok()?;
        terminated[repaired.len..].trim().is_empty().then_some(repaired.json)
    }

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
            // For so short a text, a call to search it costs more than a loop.
            Some(body) if body.bytes().any(|byte| byte == b'\\') => {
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
        whole.ok().or_else(|| {
            digits.parse().ok().filter(|number: &f64| number.is_finite()).map(Value::Float)
        })
    }

    /// Microseconds as nanoseconds. It is exact, which a float is not for times since 1970.
    #[inline]
    pub fn nanoseconds(self) -> Option<i64> {
        self.plain_nanoseconds().or_else(|| self.any_nanoseconds()).filter(|ns| ns.abs() < MAX_NS)
    }

    /// The usual spelling, with no sign and at most three decimals, takes no wide arithmetic.
    #[inline]
    fn plain_nanoseconds(self) -> Option<i64> {
        const MAX_DIGITS: usize = 15;
        let append_digit = |number: i64, byte: &u8| {
            byte.is_ascii_digit().then(|| 10 * number + i64::from(byte - b'0'))
        };
        let text = self.0.as_bytes();
        let (whole, decimals, unit_ns) = match text {
            [whole @ .., b'.', _, _, _] => (whole, &text[whole.len() + 1..], 1),
            [whole @ .., b'.', _, _] => (whole, &text[whole.len() + 1..], 10),
            [whole @ .., b'.', _] => (whole, &text[whole.len() + 1..], 100),
            whole => (whole, &[][..], 1000),
        };
        if !(1..=MAX_DIGITS).contains(&whole.len()) {
            return None;
        }
        Some(unit_ns * whole.iter().chain(decimals).try_fold(0, append_digit)?)
    }

    fn any_nanoseconds(self) -> Option<i64> {
        let digits = self.digits()?;
        let unsigned = digits.strip_prefix('-').unwrap_or(&digits);
        let mut sum = 0i128;
        let mut scale = 3i32;
        let mut is_fraction = false;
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
        let ns = i64::try_from(ns).ok()?;
        Some(if unsigned.len() < digits.len() { -ns } else { ns })
    }

    /// Compact, and escaped in the one way that every viewer reads.
    pub fn tidy(self) -> Cow<'a, str> {
        let repaired = || repair::repair(self.0.as_bytes()).ok();
        let repaired = self.0.contains(['\\', '\n']).then(repaired).flatten();
        repaired.map_or(self.0.into(), |repaired| repaired.json.into())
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

/// Adds an object's members to an event's arguments. Any other value becomes the argument `value`.
#[inline]
pub(crate) fn add_fields(json: Json, fields: &mut Fields) {
    if json.0 != "{}" && !json.each_member(|key, value| add_field(&key.text(), value, fields)) {
        add_field("value", json, fields);
    }
}

pub(crate) fn add_field(key: &str, json: Json, fields: &mut Fields) {
    // This is the commonest kind of value, and needs none of the care below.
    if let Ok(number) = json.0.parse() {
        return fields.push(key, Value::Signed(number));
    }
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
    fields.push(key, value);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_exact_in_any_spelling() {
        for (text, ns) in [
            ("1790000000123456.789", Some(1_790_000_000_123_456_789)),
            ("1.790000000123456789E+15", Some(1_790_000_000_123_456_789)),
            ("12", Some(12_000)),
            ("12.5", Some(12_500)),
            ("0.05", Some(50)),
            ("1.005", Some(1_005)),
            ("1.5e1", Some(15_000)),
            ("999999999999999.999", Some(999_999_999_999_999_999)),
            ("-12", Some(-12_000)),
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
