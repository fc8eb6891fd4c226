//! JSON's scalars, written straight into a buffer.

use crate::event::value::Value;

#[inline]
pub(super) fn integer(out: &mut Vec<u8>, value: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

/// The format counts in microseconds; three decimals keep every nanosecond.
#[inline]
pub(super) fn microseconds(out: &mut Vec<u8>, ns: u64) {
    integer(out, ns / 1000);
    let digit = |value: u64| b'0' + (value % 10) as u8;
    let fraction = ns % 1000;
    out.extend([b'.', digit(fraction / 100), digit(fraction / 10), digit(fraction)]);
}

pub(super) fn value(out: &mut Vec<u8>, value: Value) {
    match value {
        Value::Bool(value) => out.extend_from_slice(if value { b"true" } else { b"false" }),
        Value::Signed(value) => integer(out, value),
        Value::Unsigned(value) => integer(out, value),
        Value::Float(value) if value.is_finite() => {
            out.extend_from_slice(zmij::Buffer::new().format_finite(value).as_bytes());
        }
        // JSON has no such numbers. Chromium writes these strings for them.
        Value::Float(f64::INFINITY) => string(out, "Infinity"),
        Value::Float(f64::NEG_INFINITY) => string(out, "-Infinity"),
        Value::Float(_) => string(out, "NaN"),
        Value::Str(text) => string(out, text),
    }
}

#[inline]
pub(super) fn string(out: &mut Vec<u8>, text: &str) {
    let is_plain = |byte: u8| matches!(byte, b' '..=b'~') & (byte != b'"') & (byte != b'\\');
    out.push(b'"');
    // Without an early exit the check is vectorised.
    if text.bytes().fold(true, |plain, byte| plain & is_plain(byte)) {
        out.extend_from_slice(text.as_bytes());
    } else {
        for character in text.chars() {
            match character {
                '"' | '\\' => out.extend([b'\\', character as u8]),
                '\n' => out.extend(b"\\n"),
                other => ascii(out, other),
            }
        }
    }
    out.push(b'"');
}

fn ascii(out: &mut Vec<u8>, character: char) {
    if matches!(character, ' '..='~') {
        return out.push(character as u8);
    }
    for &mut unit in character.encode_utf16(&mut [0; 2]) {
        out.extend(b"\\u");
        out.extend([12, 8, 4, 0].map(|shift| b"0123456789abcdef"[usize::from(unit >> shift & 15)]));
    }
}

/// The same compact JSON text, in ASCII.
pub(super) fn to_ascii(json: &str) -> String {
    let mut out = Vec::new();
    json.chars().for_each(|character| ascii(&mut out, character));
    out.into_iter().map(char::from).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn written(write: impl FnOnce(&mut Vec<u8>)) -> String {
        let mut out = Vec::new();
        write(&mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn times_keep_their_nanoseconds() {
        let times = [0, 7, 1_050, 123_456_789].map(|ns| written(|out| microseconds(out, ns)));
        assert_eq!(times, ["0.000", "0.007", "1.050", "123456.789"]);
    }

    #[test]
    fn floats_that_json_lacks_become_strings() {
        let floats = [0.1, f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
        let floats = floats.map(|float| written(|out| value(out, Value::Float(float))));
        assert_eq!(floats, ["0.1", r#""NaN""#, r#""Infinity""#, r#""-Infinity""#]);
    }

    proptest! {
        #[test]
        fn any_text_survives_as_ascii(characters: Vec<char>) {
            let text = String::from_iter(characters);
            let by_serde = to_ascii(&serde_json::to_string(&text).unwrap());
            for json in [written(|out| string(out, &text)), by_serde] {
                prop_assert!(json.bytes().all(|byte| matches!(byte, b' '..=b'~')));
                prop_assert_eq!(&serde_json::from_str::<String>(&json).unwrap(), &text);
            }
        }
    }
}
