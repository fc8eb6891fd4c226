//! Finds secrets by what precedes them: a key, a flag, a header or a scheme.

use std::ops::Range;

use percent_encoding::percent_decode_str;

use super::keys::{self, Secrecy, is_key_character};

const QUOTES: [char; 3] = ['"', '\'', '`'];
/// Their value may be `USER:PASSWORD`.
const USER_FLAGS: [&str; 3] = ["-u", "--user", "--proxy-user"];
const JOINED_USER_FLAGS: [&str; 3] = ["-u", "--user=", "--proxy-user="];
/// How many times a URL inside a URL's query is decoded.
const MAX_DEPTH: usize = 3;

pub(super) fn find(text: &str) -> Vec<Range<usize>> {
    find_at_depth(text, 0)
}

pub(super) fn is_secret_of_flag(flag: &str, value: &str) -> bool {
    let names_secret = keys::is_key(flag) && keys::secrecy(flag).is_some();
    flag.starts_with('-')
        && !value.starts_with('-')
        && (names_secret || USER_FLAGS.contains(&flag) && value.contains(':'))
}

/// The flag, if the word is such as `--user=USER:PASSWORD` or `-uUSER:PASSWORD`.
pub(super) fn joined_user_flag(word: &str) -> Option<&'static str> {
    JOINED_USER_FLAGS.into_iter().find(|flag| word.strip_prefix(flag).is_some_and(has_password))
}

fn find_at_depth(text: &str, depth: usize) -> Vec<Range<usize>> {
    let mut secrets = Vec::new();
    let mut position = 0;
    // A value is decoded once, however many keys it seems to have inside it.
    let mut decoded_until = 0;
    let mut password_flag = None;
    while let Some(offset) = text[position..].find(is_key_character) {
        let start = position + offset;
        position = end_of(text, start, |character| !is_key_character(character));
        let key = FoundKey { text, range: start..position };
        let after_flag = password_flag.take_if(|flag: &mut &str| key.name().starts_with(*flag));
        password_flag = keys::password_flag(key.name()).or(password_flag);
        let mut secret = after_flag
            .map(|flag| key.value_at(text[start + flag.len()..].trim_start_matches(' ')))
            .or_else(|| key.user_information())
            .or_else(|| key.joined_user())
            .or_else(|| key.secret_value());
        if secret.is_none() && depth < MAX_DEPTH && position >= decoded_until {
            let value = key.assigned_value().unwrap_or(0..0);
            decoded_until = value.end;
            let has_secret = |encoded: &str| {
                let decoded = percent_decode_str(encoded).decode_utf8_lossy();
                encoded.contains('%') && !find_at_depth(&decoded, depth + 1).is_empty()
            };
            secret = has_secret(&text[value.clone()]).then_some(value);
        }
        if let Some(secret) = secret.filter(|range| !is_placeholder(&text[range.clone()])) {
            position = position.max(secret.end);
            secrets.push(secret);
        }
    }
    secrets
}

/// A word that may be a key, in its text.
struct FoundKey<'a> {
    text: &'a str,
    range: Range<usize>,
}

impl FoundKey<'_> {
    fn before(&self) -> &str {
        &self.text[..self.range.start]
    }

    /// A form writes a member as `user[pin]`, or as `user%5Bpin%5D`.
    fn name(&self) -> &str {
        let word = &self.text[self.range.clone()];
        if self.before().ends_with('%') { word.trim_start_matches("5B") } else { word }
    }

    fn rest(&self) -> &str {
        let closers = ["]", "%5D", "[]", "%5B%5D"];
        let rest = &self.text[self.range.end..];
        closers.iter().fold(rest, |rest, closer| rest.strip_prefix(closer).unwrap_or(rest))
    }

    fn offset_of(&self, tail: &str) -> usize {
        self.text.len() - tail.len()
    }

    /// For a key that is a URL's scheme, or the `tcp` of Go's `user:password@tcp(host)`.
    fn user_information(&self) -> Option<Range<usize>> {
        let is_after_url = |it: char| it.is_whitespace() || QUOTES.contains(&it);
        if self.name() == "tcp" && self.rest().starts_with('(') {
            let before = self.before().strip_suffix('@')?;
            let user = before.rsplit(|it| is_after_url(it) || "=(".contains(it)).next()?;
            return Some(before.len() - user.len()..before.len());
        }
        let start = self.offset_of(self.rest().strip_prefix("://")?);
        let host_end = end_of(self.text, start, |it| is_after_url(it) || "/?#".contains(it));
        let authority = &self.text[start..host_end];
        if let Some(len) = authority.rfind('@') {
            return Some(start..start + len);
        }
        // People leave a `/` or a `#` in a password unescaped. What follows the colon is then no port.
        let (_, port) = authority.rsplit_once(':')?;
        if port.parse::<u16>().is_ok() || port.is_empty() || port.ends_with(']') {
            return None;
        }
        let end = end_of(self.text, host_end, |it| is_after_url(it) || "@:".contains(it));
        self.text[end..].starts_with('@').then_some(start..end)
    }

    fn joined_user(&self) -> Option<Range<usize>> {
        let tail = &self.text[self.range.start..];
        let flag = JOINED_USER_FLAGS.into_iter().find(|flag| tail.starts_with(flag))?;
        let value = self.value_at(&tail[flag.len()..]);
        has_password(&self.text[value.clone()]).then_some(value)
    }

    fn assigned_value(&self) -> Option<Range<usize>> {
        Some(self.value_at(self.rest().strip_prefix('=')?))
    }

    fn secret_value(&self) -> Option<Range<usize>> {
        let name = self.name();
        let after_quote = self.rest().trim_start_matches('\\').strip_prefix(QUOTES);
        let separated = after_quote.unwrap_or(self.rest()).trim_start_matches([' ', ']']);
        // A command line may be written as a list.
        if let (Some(tail), Some(_)) = (separated.strip_prefix(','), after_quote) {
            return name.starts_with('-').then(|| self.next_word_if_secret(tail.trim_start()))?;
        }
        if self.rest().starts_with(' ') && !separated.starts_with(['=', ':']) {
            return self.next_word_if_secret(separated);
        }
        let secrecy = keys::secrecy(name)?;
        if let (Some(tail), true) = (separated.strip_prefix('>'), self.before().ends_with('<')) {
            let (content, _) = tail.split_once('<').filter(|(_, tag)| tag.starts_with('/'))?;
            return Some(self.offset_of(tail)..self.offset_of(tail) + content.len());
        }
        if let Some(tail) = separated.strip_prefix('=') {
            let tail = tail.strip_prefix(['=', '>']).unwrap_or(tail);
            // `KEY= command` gives the key no value.
            let is_spaced = !self.rest().starts_with('=');
            let value = if is_spaced { tail.trim_start() } else { tail };
            let is_sql = is_spaced && is_column_or_parameter(value);
            return (!is_sql).then(|| self.value_at(value));
        }
        let tail = separated.strip_prefix(':').filter(|tail| !tail.starts_with(':'))?;
        let value = tail.trim_start_matches(' ');
        let is_header = name.contains('-')
            || ["authorization", "cookie"].iter().any(|header| name.eq_ignore_ascii_case(header));
        if after_quote.is_some() || value.trim_start_matches('\\').starts_with(QUOTES) {
            Some(self.value_at(value))
        } else if is_header {
            let start = self.offset_of(value);
            Some(start..end_of(self.text, start, |it| it == '\n' || QUOTES.contains(&it)))
        } else {
            // `session: 3` and `auth:8080` are as likely to be something else.
            (secrecy == Secrecy::Certain && tail.starts_with(' ')).then(|| self.value_at(value))
        }
    }

    /// As in `--token X`, `Bearer X`, and SQL's `PASSWORD 'X'` and `IDENTIFIED BY 'X'`.
    fn next_word_if_secret(&self, tail: &str) -> Option<Range<usize>> {
        let name = self.name();
        let is_sql = tail.starts_with('\'') && keys::secrecy(name) == Some(Secrecy::Certain);
        if name.eq_ignore_ascii_case("identified") {
            let by = tail.get(..3).filter(|word| word.eq_ignore_ascii_case("by "))?;
            return Some(self.value_at(&tail[by.len()..]));
        }
        let is_prose = ["token", "tokens"].contains(&tail.split(' ').next()?);
        let may_be_secret = is_sql || name.eq_ignore_ascii_case("bearer") && !is_prose;
        let value = (may_be_secret || name.starts_with('-')).then(|| self.value_at(tail))?;
        (may_be_secret || is_secret_of_flag(name, &self.text[value.clone()])).then_some(value)
    }

    /// The value that this tail of the text begins with, without its quotes.
    fn value_at(&self, tail: &str) -> Range<usize> {
        let start = self.offset_of(tail);
        // Rust's `Debug` writes an optional one in this way.
        let inner = tail.strip_prefix("Some(").unwrap_or(tail);
        let is_escaped = inner.starts_with('\\');
        let quoted = inner.trim_start_matches('\\');
        if let Some(quote) = quoted.chars().next().filter(|first| QUOTES.contains(first)) {
            let start = self.offset_of(quoted) + 1;
            let mut follows_backslash = false;
            let end = end_of(self.text, start, |character| {
                let is_end = character == quote && follows_backslash == is_escaped;
                follows_backslash = character == '\\' && !follows_backslash;
                is_end
            });
            return start..start + self.text[start..end].trim_end_matches('\\').len();
        }
        // An authorisation's scheme is followed by a space.
        let scheme = ["Basic ", "Bearer ", "Token "].into_iter().find(|it| tail.starts_with(it));
        let is_form_member = self.offset_of(self.rest()) > self.range.end;
        let is_in_query = is_form_member || self.before().ends_with(['?', '&', '#']);
        let end = end_of(self.text, start + scheme.map_or(0, str::len), |it| {
            it.is_whitespace() || QUOTES.contains(&it) || is_in_query && "&#".contains(it)
        });
        start..start + self.text[start..end].trim_end_matches([',', ';', ')', '}', ']', '\\']).len()
    }
}

/// Whether it is `USER:PASSWORD`, unlike the rest of `-url=http://host`.
fn has_password(value: &str) -> bool {
    value.split_once(':').is_some_and(|(user, _)| !user.contains('='))
}

/// Nothing, a shell's variable, or a statement's parameter.
fn is_placeholder(value: &str) -> bool {
    let is_of_variable =
        |it: char| it.is_ascii_uppercase() || it.is_ascii_digit() || "_{}".contains(it);
    let is_variable = value.strip_prefix('$').is_some_and(|name| name.chars().all(is_of_variable));
    is_variable || ["", "?", "%s"].contains(&value)
}

/// Whether it begins as the right side of `a.key = b.key` or of `password = :password` does.
fn is_column_or_parameter(value: &str) -> bool {
    let name = value.strip_prefix(':').unwrap_or(value);
    let name = &name[..end_of(name, 0, |character| !is_key_character(character))];
    let is_column = name.split_once('.').is_some_and(|(_, column)| column == "key");
    is_column || value.starts_with(':') && keys::secrecy(name).is_some()
}

/// The offset of the first such character from `start` on, or else the text's end.
fn end_of(text: &str, start: usize, is_end: impl FnMut(char) -> bool) -> usize {
    text[start..].find(is_end).map_or(text.len(), |len| start + len)
}
