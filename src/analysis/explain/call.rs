//! What a span asks of a database or another service, without the values that change from call to call.

use crate::{
    analysis::select::without_ids,
    model::OTEL_KIND_KEY,
    table::{
        Role, Row, Table,
        http_keys::{METHOD_KEYS, PATH_KEYS, method_and_url_in},
    },
};

const STATEMENT_KEYS: [&str; 3] = ["db.query.text", "db.statement", "sql"];
/// An argument of any other name is a statement if it begins with one of these.
const SQL_VERBS: [&str; 5] = ["SELECT ", "INSERT ", "UPDATE ", "DELETE ", "WITH "];

/// Gives nothing for a span that has neither a statement nor the URL of an outgoing request.
pub(super) fn of(table: &Table, row: &Row) -> Option<String> {
    // The URL of a page's other spans is the page's own.
    let role = table.site(row).role;
    if role != Role::Program && role != Role::PageUserTiming && !role.is_client_request() {
        return None;
    }
    let (mut method, mut url, mut is_client) = (None, None, false);
    for (key, value) in table.arguments(row) {
        let Some(text) = value.as_str() else { continue };
        match key {
            OTEL_KIND_KEY if matches!(text, "server" | "consumer") => return None,
            OTEL_KIND_KEY => is_client = text == "client",
            _ if STATEMENT_KEYS.contains(&key) || is_sql(text) => {
                return Some(without_values(text));
            }
            _ if METHOD_KEYS.contains(&key) => method = Some(text),
            _ if PATH_KEYS.contains(&key) && text.contains("://") => url = Some(text),
            _ => {}
        }
    }
    let name = table.name(row);
    let Some(url) = url else {
        let has_path = method_and_url_in(name).is_some();
        return is_client.then(|| if has_path { without_ids(name).into() } else { name.into() });
    };
    let url = without_ids(url.split(['?', '#']).next().unwrap_or_default());
    Some(method.map_or(url.to_string(), |method| format!("{method} {url}")))
}

fn is_sql(text: &str) -> bool {
    let text = text.trim_start_matches(['"', ' ', '\n']);
    let begins_with =
        |verb: &&str| text.get(..verb.len()).is_some_and(|it| it.eq_ignore_ascii_case(verb));
    let has_clause = |clause| text.contains(clause);
    SQL_VERBS.iter().any(|verb| text.starts_with(verb))
        || SQL_VERBS.iter().any(begins_with)
            && [" from ", " into ", " set "].into_iter().any(has_clause)
}

/// Each number and quoted text becomes `?`, and each run of white space one space.
fn without_values(statement: &str) -> String {
    let mut out = String::with_capacity(statement.len());
    let mut letters = statement.trim().chars().peekable();
    while let Some(letter) = letters.next() {
        let is_in_name =
            out.ends_with(|last: char| last.is_alphanumeric() || matches!(last, '_' | '$'));
        match letter {
            '\'' => {
                letters.find(|&next| next == '\'');
                // A doubled quote goes on with the same text.
                if letters.peek() != Some(&'\'') {
                    out.push('?');
                }
            }
            '0'..='9' if !is_in_name => {
                while letters
                    .next_if(|&next| next.is_ascii_hexdigit() || matches!(next, '.' | '-'))
                    .is_some()
                {}
                out.push('?');
            }
            _ if letter.is_whitespace() => {
                while letters.next_if(|next| next.is_whitespace()).is_some() {}
                out.push(' ');
            }
            _ => out.push(letter),
        }
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statements_that_differ_only_in_their_values_are_one() {
        for (statement, expected) in [
            ("SELECT a1 FROM t2\n  WHERE id = 17", "SELECT a1 FROM t2 WHERE id = ?"),
            ("UPDATE t SET name = 'O''Hara', x = 1.5", "UPDATE t SET name = ?, x = ?"),
            ("SELECT * FROM t WHERE id = $1", "SELECT * FROM t WHERE id = $1"),
            ("GET user:1234", "GET user:?"),
            ("SELECT 'cut", "SELECT ?"),
        ] {
            assert_eq!(without_values(statement), expected);
        }
    }
}
