//! Finds long values that look random, such as keys, hashes and the parts of a JWT.
//!
//! Text is cut into parts of letters and digits. Those that only base64's punctuation divides make one
//! value, up to any part that is plainly a word. Such a value is opaque if it often changes between
//! digits, capitals and small letters, and little of it can be pronounced.

use std::ops::Range;

/// In letters and digits. The hash in the name of a file that Cargo builds has 16.
const MIN_LEN: usize = 20;
/// Random hex changes its kind of character at every second one, and camel case at every fifth.
const MAX_CHARACTERS_FOR_A_CHANGE: usize = 5;
/// One part of this length is no word, however seldom it changes.
const LONGEST_WORD: usize = 31;
/// They are a sixth of random letters, and a hundredth of English ones.
const RARE_LETTERS: &[u8] = b"jqxz";
const JOINERS: [&str; 4] = ["-", "_", "+", "/"];
const ESCAPED_JOINERS: [&str; 2] = ["2B", "2F"];

pub(super) fn find(text: &str) -> Vec<Range<usize>> {
    let bytes = text.as_bytes();
    let mut found = Vec::new();
    let mut value: Vec<Range<usize>> = Vec::new();
    let mut start = 0;
    for run in bytes.chunk_by(|a, b| a.is_ascii_alphanumeric() == b.is_ascii_alphanumeric()) {
        let part = start..start + run.len();
        start = part.end;
        if !run[0].is_ascii_alphanumeric() {
            let is_escape = ESCAPED_JOINERS.iter().any(|it| text[part.end..].starts_with(it));
            if !(JOINERS.contains(&&text[part]) || run == b"%" && is_escape) {
                found.extend(judge(text, &std::mem::take(&mut value)));
            }
        } else if run.len() > 4
            && is_plain(run)
            && run.len() <= LONGEST_WORD
            && readable_len(run) > 0
        {
            found.extend(judge(text, &std::mem::take(&mut value)));
        } else {
            value.push(part);
        }
    }
    found.extend(judge(text, &value));
    found
}

/// Gives the range of these parts if they are opaque, without the short words at either end.
fn judge(text: &str, parts: &[Range<usize>]) -> Option<Range<usize>> {
    let bytes_of = |part: &Range<usize>| &text.as_bytes()[part.clone()];
    let is_kept = |part: &Range<usize>| part.len() > 4 || !is_plain(bytes_of(part));
    let parts = &parts[parts.iter().position(is_kept)?..=parts.iter().rposition(is_kept)?];
    let sum = |count: fn(&[u8]) -> usize| parts.iter().map(bytes_of).map(count).sum::<usize>();
    let len = sum(<[u8]>::len);
    let range = parts.first()?.start..parts.last()?.end;

    let changes_often = sum(change_count) * MAX_CHARACTERS_FOR_A_CHANGE >= len;
    let is_unbroken =
        parts.iter().any(|part| part.len() > LONGEST_WORD && change_count(bytes_of(part)) > 0);
    let is_random = (changes_often || is_unbroken) && 2 * sum(readable_len) < len;
    (len >= MIN_LEN && is_random && !has_extension(&text[range.end..])).then_some(range)
}

/// Whether it is letters of one case, perhaps after a capital.
fn is_plain(part: &[u8]) -> bool {
    part.iter().all(u8::is_ascii_alphabetic) && change_count(part) == 0
}

/// A capital that begins a word of small letters is no change by itself.
fn change_count(part: &[u8]) -> usize {
    let is_change = |index: usize| {
        let (before, after) = (part[index - 1], part[index]);
        let follows_capitals = index >= 2 && part[index - 2].is_ascii_uppercase();
        before.is_ascii_digit() != after.is_ascii_digit()
            || before.is_ascii_lowercase() && after.is_ascii_uppercase()
            || before.is_ascii_uppercase() && after.is_ascii_lowercase() && follows_capitals
    };
    (1..part.len()).filter(|&index| is_change(index)).count()
}

/// How many of its letters are in words that could be spoken.
fn readable_len(part: &[u8]) -> usize {
    let has_small_letters = part.iter().any(u8::is_ascii_lowercase);
    let is_same_word = |before: &u8, after: &u8| {
        let may_continue =
            if has_small_letters { u8::is_ascii_lowercase } else { u8::is_ascii_uppercase };
        before.is_ascii_alphabetic() && may_continue(after)
    };
    part.chunk_by(is_same_word).filter(|word| is_readable(word)).map(<[u8]>::len).sum()
}

fn is_readable(word: &[u8]) -> bool {
    let is_vowel = |letter: &u8| b"aeiouy".contains(&letter.to_ascii_lowercase());
    let vowel_count = word.iter().filter(|letter| is_vowel(letter)).count();
    let is_speakable = word.len() >= 3
        && vowel_count > 0
        && word.split(is_vowel).all(|consonants| consonants.len() <= 3);
    // Chance seldom makes a word of camel case, so `Start` and `Fixed` need no further proof.
    let is_camel_case = matches!(word, [b'A'..=b'Z', b'a'..=b'z', _, _, ..]);
    let is_like_english = 10 * vowel_count + 2 >= 3 * word.len()
        && !word.iter().any(|letter| RARE_LETTERS.contains(&letter.to_ascii_lowercase()));
    is_speakable && (is_camel_case || is_like_english)
}

/// A bundler puts a hash in a file's name, and the name is needed to find its source.
fn has_extension(rest: &str) -> bool {
    let Some(rest) = rest.strip_prefix('.') else { return false };
    let extension =
        rest.split(|it: char| !it.is_ascii_alphanumeric() && it != '-' && it != '_').next();
    extension.is_some_and(|it| (1..=5).contains(&it.len()) && it.starts_with(char::is_lowercase))
}
