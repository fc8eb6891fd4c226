//! Rewrites what `printf` and `repr` make of a value as the JSON that was meant.

use std::borrow::Cow;

use super::strict::MAX_DEPTH;
use crate::schema::json;

#[derive(Debug, PartialEq)]
pub(crate) enum JsonFault {
    /// The input ends inside it.
    Cut,
    /// It is an object with one of the keys at which to stop.
    StopKey,
    Bad(&'static str),
}

pub(crate) struct Repaired {
    pub json: String,
    /// How much of the input it took.
    pub len: usize,
}

/// Reads the value at the start of `input`.
pub(crate) fn repair(input: &[u8]) -> Result<Repaired, JsonFault> {
    repair_unless(input, &[])
}

/// The same, but it gives up at once on an object that has one of these keys, whose value may be huge.
pub(crate) fn repair_unless(input: &[u8], stop_keys: &[&str]) -> Result<Repaired, JsonFault> {
    let attempt = |backslash_may_end_text| {
        let parse = |is_literal| {
            let out = Vec::new();
            let mut parser =
                Parser { rest: input, out, stop_keys, backslash_may_end_text, is_literal };
            parser.value(0).map(|()| parser)
        };
        let parser = parse(false)
            .and_then(|parser| if parser.is_literal { parse(true) } else { Ok(parser) })?;
        let json = String::from_utf8(parser.out);
        let len = input.len() - parser.rest.len();
        let json = json.map_err(|_| JsonFault::Bad("it is not UTF-8"))?;
        Ok(Repaired { json, len })
    };
    // Whether `"C:\"` has ended shows only in what follows.
    attempt(false).or_else(|fault| match attempt(true) {
        Err(JsonFault::Cut) => Err(JsonFault::Cut),
        second => second.map_err(|_| fault),
    })
}

struct Parser<'a> {
    rest: &'a [u8],
    out: Vec<u8>,
    stop_keys: &'a [&'a str],
    backslash_may_end_text: bool,
    /// One impossible escape shows that the writer escapes nothing.
    is_literal: bool,
}

impl<'a> Parser<'a> {
    fn peek(&mut self) -> Result<u8, JsonFault> {
        self.rest = self.rest.trim_ascii_start();
        self.rest.first().copied().ok_or(JsonFault::Cut)
    }

    fn eat(&mut self, byte: u8) -> Result<bool, JsonFault> {
        let is_there = self.peek()? == byte;
        self.rest = &self.rest[usize::from(is_there)..];
        Ok(is_there)
    }

    fn value(&mut self, depth: usize) -> Result<(), JsonFault> {
        match self.peek()? {
            b'{' | b'[' if depth == MAX_DEPTH => {
                return Err(JsonFault::Bad("it nests over 100 deep"));
            }
            b'{' => self.list(b"{}", depth)?,
            b'[' => self.list(b"[]", depth)?,
            b'"' | b'\'' => {
                let text = self.text()?;
                json::string(&mut self.out, &text);
            }
            _ => {
                let scalar = scalar(self.word()?).ok_or(JsonFault::Bad("a value is not JSON"))?;
                self.out.extend_from_slice(scalar.as_bytes());
            }
        }
        Ok(())
    }

    fn list(&mut self, &[open, close]: &[u8; 2], depth: usize) -> Result<(), JsonFault> {
        self.eat(open)?;
        self.out.push(open);
        let empty_len = self.out.len();
        while !self.eat(close)? {
            if self.out.len() > empty_len {
                self.out.push(b',');
            }
            if open == b'{' {
                let is_quoted = matches!(self.peek()?, b'"' | b'\'');
                let key = if is_quoted { self.text()? } else { self.word()?.into() };
                if !self.eat(b':')? {
                    return Err(JsonFault::Bad("a colon is missing"));
                } else if depth == 0 && self.stop_keys.contains(&key.as_str()) {
                    return Err(JsonFault::StopKey);
                }
                json::string(&mut self.out, &key);
                self.out.push(b':');
            }
            self.value(depth + 1)?;
            if !self.eat(b',')? && self.peek()? != close {
                return Err(JsonFault::Bad("a comma or a closing bracket is missing"));
            }
        }
        self.out.push(close);
        Ok(())
    }

    fn word(&mut self) -> Result<&'a str, JsonFault> {
        let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-._#()$".contains(byte);
        let len = self.rest.iter().position(|byte| !is_part(byte)).ok_or(JsonFault::Cut)?;
        let word = self.rest.split_off(..len).and_then(|word| str::from_utf8(word).ok());
        word.filter(|word| !word.is_empty()).ok_or(JsonFault::Bad("a key or a value is missing"))
    }

    fn text(&mut self) -> Result<String, JsonFault> {
        let quote = self.rest[0];
        let body = &self.rest[1..];
        let mut len = 0;
        loop {
            len += match body[len..] {
                [] | [b'\\'] => return Err(JsonFault::Cut),
                [byte, ..] if byte == quote => break,
                [b'\\', next, ..] if next == quote && self.ends_text(&body[len + 2..]) => 1,
                [b'\\', ..] => 2,
                _ => 1,
            };
        }
        self.rest = &body[len + 1..];
        let text = String::from_utf8_lossy(&body[..len]).into_owned();
        let unescaped = if self.is_literal { None } else { unescape(&text) };
        self.is_literal = unescaped.is_none();
        Ok(unescaped.unwrap_or(text))
    }

    fn ends_text(&self, after: &[u8]) -> bool {
        let next = after.trim_ascii_start().first();
        self.backslash_may_end_text && matches!(next, Some(b',' | b'}' | b']'))
    }
}

/// Gives nothing if an escape is not JSON's. Half a surrogate pair becomes U+FFFD.
pub(super) fn unescape(mut text: &str) -> Option<String> {
    let mut out = String::with_capacity(text.len());
    while let Some(at) = text.find('\\') {
        out.push_str(&text[..at]);
        text = &text[at..];
        let mut units = Vec::new();
        while let Some(rest) = text.strip_prefix("\\u") {
            let digits = rest
                .get(..4)
                .filter(|digits| digits.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
            units.push(u16::from_str_radix(digits, 16).ok()?);
            text = &rest[4..];
        }
        if units.is_empty() {
            let index = r#""'\/bfnrt"#.find(char::from(*text.as_bytes().get(1)?))?;
            out.push(b"\"'\\/\x08\x0c\n\r\t"[index].into());
            text = &text[2..];
        }
        out.push_str(&String::from_utf16_lossy(&units));
    }
    Some(out + text)
}

/// A bare word as JSON. The numbers that JSON lacks become the strings that Chromium has for them.
pub(super) fn scalar(word: &str) -> Option<Cow<'static, str>> {
    let word = word.to_ascii_lowercase();
    let (sign, unsigned) = match word.strip_prefix('-') {
        Some(rest) => ("-", rest),
        None => ("", word.strip_prefix('+').unwrap_or(&word)),
    };
    let begins = |prefixes: &[&str]| prefixes.iter().any(|prefix| unsigned.starts_with(prefix));
    Some(match word.as_str() {
        "true" => "true".into(),
        "false" => "false".into(),
        "null" | "none" | "nil" | "undefined" | "(null)" | "(nil)" => "null".into(),
        _ if unsigned == "nan" || begins(&["nan(", "1.#qnan", "1.#snan", "1.#ind"]) => {
            "\"NaN\"".into()
        }
        _ if matches!(unsigned, "inf" | "infinity") || begins(&["1.#inf"]) => {
            format!("\"{sign}Infinity\"").into()
        }
        _ if let Some(hex) = unsigned.strip_prefix("0x") => {
            format!("{sign}{}", u128::from_str_radix(hex, 16).ok()?).into()
        }
        _ => {
            let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
            let (mantissa, exponent) =
                unsigned.split_at(unsigned.find('e').unwrap_or(unsigned.len()));
            let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
            if unsigned.parse::<f64>().is_err() || !is_digits(whole) || !is_digits(fraction) {
                return None;
            }
            let whole = Some(whole.trim_start_matches('0')).filter(|digits| !digits.is_empty());
            let point = if fraction.is_empty() { "" } else { "." };
            format!("{sign}{}{point}{fraction}{exponent}", whole.unwrap_or("0")).into()
        }
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn read(input: &[u8]) -> Result<Value, JsonFault> {
        repair(input).map(|repaired| serde_json::from_str(&repaired.json).unwrap())
    }

    #[test]
    fn what_was_meant_comes_out() {
        let cases: [(&[u8], Value); 6] = [
            (b"[+1, .5, 5., 007, 0x1F, -1E+2,]", json!([1, 0.5, 5, 7, 31, -100.0])),
            (b"[nan, -nan(ind), 1.#INF00, -inf]", json!(["NaN", "NaN", "Infinity", "-Infinity"])),
            (br"{'a': True, b: None, 'it\'s': 1}", json!({ "a": true, "b": null, "it's": 1 })),
            (
                br#"["C:\temp\new", "C:\src\new", "C:\users\"]"#,
                json!([r"C:\temp\new", r"C:\src\new", r"C:\users\"]),
            ),
            (br#"["\ud83e\udd80", "\ud83e!"]"#, json!(["🦀", "\u{fffd}!"])),
            ("[\"café\t\x1b\"]".as_bytes(), json!(["café\t\x1b"])),
        ];
        for (input, meant) in cases {
            assert_eq!(read(input), Ok(meant), "{}", input.escape_ascii());
        }
    }

    #[test]
    fn what_is_unclear_is_refused() {
        for input in [r#"{"ts":1,5,"a":1}"#, r#"{"a":1 "b":2}"#, r#"{"a":word}"#, "[1..2]", "[0x]"]
        {
            assert!(matches!(read(input.as_bytes()), Err(JsonFault::Bad(_))), "{input}");
        }
    }

    proptest! {
        #[test]
        fn the_result_is_always_json(input in r#"[\[{]([\[\]{}",:'\\ .e+-]|[0-9]|nan|u00|é){0,30}"#) {
            if let Ok(Repaired { json, len, .. }) = repair(input.as_bytes()) {
                prop_assert!(serde_json::from_str::<serde::de::IgnoredAny>(&json).is_ok());
                prop_assert!(len <= input.len());
            }
        }
    }
}
