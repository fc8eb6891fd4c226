//! The one rule for what is a secret, and the mask that takes those out of text.
//!
//! It is applied to what we gather ourselves as that enters a trace, and to what a program has put in
//! its own spans as that enters a report. A secret is any of these:
//!
//! - a URL's user information, or a value whose key or flag [names a secret](named);
//! - a value that the environment has under such a name;
//! - a value that is [long and opaque](opaque).

mod keys;
mod named;
mod opaque;
#[cfg(all(test, feature = "cli"))]
mod tests;

use std::{borrow::Cow, env, ops::Range, sync::Arc};

use twox_hash::XxHash64;

/// OpenTelemetry's word for the same.
pub(crate) const REDACTED: &str = "REDACTED";
/// A shorter value in the environment would match too much else.
const MIN_KNOWN_BYTES: usize = 6;
/// A shorter one is masked only where it is a whole word.
const DISTINCTIVE_BYTES: usize = 12;

/// The default one knows no environment.
#[derive(Clone, Default)]
pub(crate) struct Mask {
    keeps_secrets: bool,
    /// The secrets of the environment.
    known: Arc<[String]>,
}

impl Mask {
    /// With `keeps_secrets` it changes nothing.
    pub fn new(keeps_secrets: bool) -> Self {
        let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        let variables = env::vars_os().map(|(name, value)| (lossy(name), lossy(value)));
        Self { keeps_secrets, ..Self::default() }.with_environment(variables)
    }

    pub fn keeps_secrets(&self) -> bool {
        self.keeps_secrets
    }

    /// Also masks the secrets of these variables.
    pub fn with_environment(
        &self,
        variables: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Self {
        let mut known = self.known.to_vec();
        for (name, value) in variables {
            let secrets = secrets_of_variable(name.as_ref(), value.as_ref()).into_iter();
            known
                .extend(secrets.filter(|secret| secret.len() >= MIN_KNOWN_BYTES).map(String::from));
        }
        known.sort_unstable();
        known.dedup();
        Self { keeps_secrets: self.keeps_secrets, known: known.into() }
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.keeps_secrets {
            return text.into();
        }
        let masked = self.without_named_secrets(text);
        // Most such values are ids, so different ones stay different. They are too random for a short
        // digest to give them away.
        let opaque = opaque::find(&masked);
        replace(masked, opaque, |value| {
            format!("{REDACTED}-{:08x}", XxHash64::oneshot(0, value.as_bytes()) as u32)
        })
    }

    /// For the text that a span has under this key.
    pub fn value<'a>(&self, key: &str, text: &'a str) -> Cow<'a, str> {
        match text {
            _ if self.keeps_secrets => text.into(),
            _ if keys::secrecy(key).is_some() => REDACTED.into(),
            // An id is opaque, and is what a reader looks up elsewhere.
            _ if keys::names_id(key) => self.without_named_secrets(text),
            _ => self.text(text),
        }
    }

    fn without_named_secrets<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut secrets = named::find(text);
        secrets.extend(self.find_known(text));
        replace(text.into(), secrets, |_| REDACTED.into())
    }

    pub fn apply(&self, text: &mut String) {
        if let Cow::Owned(masked) = self.text(text) {
            *text = masked;
        }
    }

    /// A word of a command line may have spaces and quotes of its own, so a secret in it goes on to
    /// its end.
    pub fn command(&self, words: &[impl AsRef<str>]) -> Vec<String> {
        let mut previous = "";
        let mut password_flag: Option<&str> = None;
        let masked = words.iter().map(AsRef::as_ref).map(|word| {
            let flag = std::mem::replace(&mut previous, word);
            let after_flag =
                password_flag.take_if(|it| flag == *it || word.starts_with(*it) && word != *it);
            password_flag = word.rsplit('/').next().and_then(keys::password_flag).or(password_flag);
            match word.split_once('=') {
                _ if self.keeps_secrets => word.into(),
                _ if after_flag == Some(flag) => REDACTED.into(),
                _ if after_flag.is_some() => format!("{}{REDACTED}", &word[..2]),
                _ if named::is_secret_of_flag(flag, word) => REDACTED.into(),
                _ if let Some(flag) = named::joined_user_flag(word) => format!("{flag}{REDACTED}"),
                Some((key, _)) if keys::is_key(key) && keys::secrecy(key).is_some() => {
                    format!("{key}={REDACTED}")
                }
                _ => self.text(word).into(),
            }
        });
        masked.collect()
    }

    /// For an argument of a span, with all that is inside it.
    #[cfg(feature = "cli")]
    pub fn argument(&self, key: &str, value: &mut serde_json::Value) {
        use serde_json::Value;

        match value {
            _ if self.keeps_secrets => {}
            Value::String(text) => *text = self.value(key, text).into(),
            Value::Number(_) | Value::Object(_)
                if keys::secrecy(key) == Some(keys::Secrecy::Certain) =>
            {
                *value = REDACTED.into();
            }
            Value::Array(items) => {
                // They may be the words of a command line.
                let words: Option<Vec<_>> = items.iter().map(Value::as_str).collect();
                if let Some(words) = words {
                    *items = self.command(&words).into_iter().map(Value::from).collect();
                }
                for item in items {
                    self.argument(key, item);
                }
            }
            Value::Object(members) => {
                for (key, member) in members {
                    self.argument(key, member);
                }
            }
            _ => {}
        }
    }

    fn find_known(&self, text: &str) -> Vec<Range<usize>> {
        let occurrences = self.known.iter().flat_map(|secret| text.match_indices(secret.as_str()));
        let is_secret = |range: &Range<usize>| {
            let is_whole_word = !text[..range.start].ends_with(char::is_alphanumeric)
                && !text[range.end..].starts_with(char::is_alphanumeric);
            // `mysql -pSECRET` has its value straight after the flag.
            is_whole_word || range.len() >= DISTINCTIVE_BYTES || text[..range.start].ends_with("-p")
        };
        occurrences.map(|(start, secret)| start..start + secret.len()).filter(is_secret).collect()
    }
}

/// The whole value if the name says that it is one, or else those inside it, as in `DATABASE_URL`.
fn secrets_of_variable<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    // `PWD` and `DESKTOP_SESSION` are no secrets, and neither is the path of a key's file.
    let is_secret = keys::secrecy(name).is_some()
        && !name.ends_with("_SESSION")
        && !(value.starts_with('/') && std::path::Path::new(value).exists());
    if is_secret {
        return vec![value];
    }
    let inner = named::find(value).into_iter().map(|range| &value[range]);
    inner.map(|secret| secret.split_once(':').map_or(secret, |(_, password)| password)).collect()
}

/// Ranges that overlap are replaced as one.
fn replace(
    text: Cow<'_, str>,
    mut ranges: Vec<Range<usize>>,
    substitute: impl Fn(&str) -> String,
) -> Cow<'_, str> {
    if ranges.is_empty() {
        return text;
    }
    ranges.sort_by_key(|range| range.start);
    let mut replaced = String::new();
    let mut done = 0;
    for range in ranges {
        if range.start >= done {
            replaced += &text[done..range.start];
            replaced += &substitute(&text[range.clone()]);
        }
        done = done.max(range.end);
    }
    (replaced + &text[done..]).into()
}
