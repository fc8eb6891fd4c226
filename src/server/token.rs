//! The secret that clients must show when the server can be reached from other machines.

use std::str::FromStr;

use hyper::header;
use subtle::ConstantTimeEq;

use super::http::{self, Request};

pub(crate) const TOKEN_VARIABLE: &str = "CDP_TRACE_TOKEN";
/// For clients that are given a URL and append to it.
const PATH_PREFIX: &str = "/token/";

/// It has neither `Debug` nor `Display`, so that it cannot slip into a log.
#[derive(Clone)]
pub(crate) struct Token(String);

#[derive(Debug, thiserror::Error)]
#[error("a token must be ASCII, with no spaces, and not empty")]
pub(crate) struct BadToken;

impl FromStr for Token {
    type Err = BadToken;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_usable = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic());
        is_usable.then(|| Self(text.into())).ok_or(BadToken)
    }
}

impl Token {
    /// The start of every URL's path.
    pub fn path(&self) -> String {
        [PATH_PREFIX]
            .into_iter()
            .chain(form_urlencoded::byte_serialize(self.0.as_bytes()))
            .collect()
    }

    pub(super) fn is_shown_by(&self, request: &Request) -> bool {
        let equals = |given: &str, own: &str| bool::from(given.as_bytes().ct_eq(own.as_bytes()));
        let authorization = http::header(request, header::AUTHORIZATION).unwrap_or_default();
        let bearer = authorization
            .split_once(' ')
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        bearer.is_some_and(|(_, given)| equals(given.trim(), &self.0))
            | http::query(request, "token").is_some_and(|given| equals(&given, &self.0))
            | equals(split(request.uri().path()).0, &self.path())
    }
}

/// A path's token, if it begins with one, and the rest.
pub(super) fn split(path: &str) -> (&str, &str) {
    let rest =
        path.strip_prefix(PATH_PREFIX).map(|rest| rest.find('/').map_or("", |at| &rest[at..]));
    path.split_at(rest.map_or(0, |rest| path.len() - rest.len()))
}
