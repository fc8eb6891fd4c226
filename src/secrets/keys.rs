//! Which keys, flags, headers and variables name a secret.

/// A key that ends with one of these names a secret, even without a separator, as `PGPASSWORD` does.
const CERTAIN_ENDINGS: [&str; 15] = [
    "accesskey",
    "apikey",
    "authorization",
    "cookie",
    "cookies",
    "credential",
    "credentials",
    "jwt",
    "passphrase",
    "passwd",
    "password",
    "privatekey",
    "secret",
    "secretkey",
    "token",
];
/// These have other uses too, and count only as a key's last word.
const LIKELY_WORDS: [&str; 14] = [
    "auth",
    "csrf",
    "hmac",
    "key",
    "otp",
    "pass",
    "pin",
    "pw",
    "pwd",
    "session",
    "sid",
    "sig",
    "signature",
    "xsrf",
];
/// Before `key`, these say that it is not that kind of key.
const OTHER_KEYS: [&str; 8] =
    ["cache", "foreign", "partition", "primary", "public", "routing", "shard", "sort"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Secrecy {
    Likely,
    Certain,
}

pub(super) fn is_key_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_-.".contains(character)
}

pub(super) fn is_key(text: &str) -> bool {
    text.chars().all(is_key_character)
}

/// The short flag by which a program takes a password. Other programs give it other meanings.
pub(super) fn password_flag(program: &str) -> Option<&'static str> {
    match program {
        "login" | "mariadb" | "mongosh" | "mysql" | "mysqladmin" | "mysqldump" | "sshpass" => {
            Some("-p")
        }
        "redis-cli" => Some("-a"),
        "sqlcmd" => Some("-P"),
        _ => None,
    }
}

/// It goes by the key's end, so `access_token` is a secret and `token_count` is not.
pub(super) fn secrecy(key: &str) -> Option<Secrecy> {
    let words = words(key);
    let joined = words.concat();
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    match words[..] {
        // `--no-password` and `has_token` are switches.
        ["no" | "has" | "is" | "use", _, ..] => None,
        _ if CERTAIN_ENDINGS.iter().any(|ending| joined.ends_with(ending)) => {
            Some(Secrecy::Certain)
        }
        [.., kind, "key"] if OTHER_KEYS.contains(&kind) => None,
        [.., last] if LIKELY_WORDS.contains(&last) => Some(Secrecy::Likely),
        [.., "password" | "secret" | "token", "confirmation" | "hash" | "value"]
        | [.., "secret", "key", "base"] => Some(Secrecy::Certain),
        _ => {
            ["sessionid", "sessid"].iter().any(|it| joined.ends_with(it)).then_some(Secrecy::Likely)
        }
    }
}

pub(super) fn names_id(key: &str) -> bool {
    let is_id = |word: String| ["id", "uuid", "traceparent", "commit"].contains(&word.as_str());
    words(key).pop().is_some_and(is_id)
}

/// In lower case, and without digits. `X-Api-Key`, `x_api_key` and `xApiKey2` have the same three.
fn words(key: &str) -> Vec<String> {
    let is_same_word = |a: &u8, b: &u8| {
        a.is_ascii_alphabetic() == b.is_ascii_alphabetic()
            && !(a.is_ascii_lowercase() && b.is_ascii_uppercase())
    };
    let words = key.as_bytes().chunk_by(is_same_word).filter(|word| word[0].is_ascii_alphabetic());
    words.map(|word| String::from_utf8_lossy(word).to_ascii_lowercase()).collect()
}
