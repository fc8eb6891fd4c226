//! The route of a span: the one that it names, or else its URL's path with the ids taken out.

use std::borrow::Cow;

use crate::{
    model::OTEL_KIND_KEY,
    table::{
        Row, RowKind, Table,
        http_keys::{PATH_KEYS, method_and_url_in, path_of},
    },
};

/// A word of so many hex digits is an id, and so is any much longer word that has a digit.
const MIN_HEX_ID_LENGTH: usize = 8;
const MIN_OTHER_ID_LENGTH: usize = 20;

/// Gives nothing if the row has its parent's route. `is_inside_route` says whether there is such.
pub(super) fn own<'a>(table: &'a Table, row: &Row, is_inside_route: bool) -> Option<Cow<'a, str>> {
    if !matches!(row.kind, RowKind::SPAN | RowKind::READING) {
        return None;
    }
    let (mut route, mut path, mut is_server) = (None, None, false);
    for (key, value) in table.arguments(row) {
        match (key, value.as_str()) {
            (_, None | Some("")) => {}
            ("http.route", Some(text)) => return Some(text.into()),
            ("route", text) => route = text,
            (OTEL_KIND_KEY, text) => is_server = text == Some("server"),
            (_, Some(url)) if PATH_KEYS.contains(&key) => path = path.or(path_of(url)),
            _ => {}
        }
    }
    if let Some(route) = route {
        return Some(route.into());
    }
    // A request's own calls and files have URLs and paths too, but are part of its route.
    let is_client_request = |row: &Row| table.site(row).role.is_client_request();
    let is_served =
        is_server || row.parent().is_some_and(|parent| is_client_request(&table.rows()[parent]));
    if is_inside_route && !is_served && !is_client_request(row) {
        return None;
    }
    let path = path.or_else(|| path_of(method_and_url_in(table.name(row))?.1))?;
    Some(without_ids(path))
}

pub(crate) fn without_ids(path: &str) -> Cow<'_, str> {
    if !path.split('/').any(is_id) {
        return path.into();
    }
    let segments: Vec<_> = path.split('/').map(|it| if is_id(it) { "{id}" } else { it }).collect();
    segments.join("/").into()
}

fn is_id(segment: &str) -> bool {
    let has_only = |is_allowed: fn(&u8) -> bool| {
        segment.bytes().all(|byte| is_allowed(&byte) || matches!(byte, b'-' | b'_'))
    };
    // A title such as `top-10-tips-for-a-long-life` has many short words.
    let has_long_word = || {
        segment.split(['-', '_']).any(|word| {
            word.len() >= MIN_OTHER_ID_LENGTH / 2 && word.bytes().any(|byte| byte.is_ascii_digit())
        })
    };
    segment.bytes().any(|byte| byte.is_ascii_digit())
        && (has_only(u8::is_ascii_digit)
            || segment.len() >= MIN_HEX_ID_LENGTH && has_only(u8::is_ascii_hexdigit)
            || segment.len() >= MIN_OTHER_ID_LENGTH
                && has_only(u8::is_ascii_alphanumeric)
                && has_long_word())
}
