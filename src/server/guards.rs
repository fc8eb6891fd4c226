//! Keeps away web pages, and whoever lacks the token.

use std::net::{Ipv4Addr, Ipv6Addr};

use hyper::{
    Method, StatusCode,
    header::{self, HeaderValue},
};

use super::{
    http::{self, Request, Response},
    token::Token,
};

pub(super) fn refusal(request: &Request, host: &str, token: Option<&Token>) -> Option<Response> {
    if token.is_some_and(|token| !token.is_shown_by(request)) {
        let reason = "This server needs its token: as ?token=, as Authorization: Bearer, or in a path that begins /token/TOKEN";
        let mut response = http::text(StatusCode::UNAUTHORIZED, reason);
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        return Some(response);
    }
    // A page that has taken over a name does not know the token.
    if token.is_none() && !is_safe_host(host) {
        let reason = "Host header is specified and is not an IP address or localhost.";
        return Some(http::text(StatusCode::FORBIDDEN, reason));
    }
    let what = match *request.method() {
        _ if request.headers().contains_key(header::UPGRADE) => "WebSocket connection",
        // The browser itself keeps the answer from the page.
        Method::GET | Method::HEAD => return None,
        _ => "request",
    };
    let origin =
        http::header(request, header::ORIGIN).filter(|origin| !is_safe_origin(origin, host))?;
    let reason = format!(
        "Rejected an incoming {what} from the {origin} origin. \
         Web pages may not connect; use a devtools:// URL or a client that sends no Origin."
    );
    Some(http::text(StatusCode::FORBIDDEN, reason))
}

/// Whether a `Host` header is an IP address or localhost. Any other name could be a web site's,
/// made to resolve to this machine.
fn is_safe_host(host: &str) -> bool {
    let name = without_port(host).to_ascii_lowercase();
    if let Some(address) = name.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        return address.parse::<Ipv6Addr>().is_ok();
    }
    let name = name.strip_suffix('.').unwrap_or(&name);
    let is_label_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    name.parse::<Ipv4Addr>().is_ok()
        || name == "localhost"
        || name.ends_with(".localhost") && name.bytes().all(is_label_byte)
}

/// Whether this `Origin` may connect or post: that of DevTools, or the server's
/// own, which some client libraries send.
fn is_safe_origin(origin: &str, host: &str) -> bool {
    origin == "devtools://devtools"
        || origin.strip_prefix("http://").is_some_and(|origin| origin.eq_ignore_ascii_case(host))
}

pub(super) fn without_port(host: &str) -> &str {
    match host.rsplit_once(':') {
        Some((name, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => name,
        _ => host,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts() {
        let safe =
            "127.0.0.1 10.0.0.1:80 [::1] [::1]:9222 localhost LOCALHOST:1 localhost. a.localhost";
        for host in safe.split(' ') {
            assert!(is_safe_host(host), "{host} was refused");
        }
        let unsafe_ = " example.test 127.0.0.1.example.test localhost.example.test notlocalhost \
                       localhost:x [x] ::1 example.test/.localhost a@localhost";
        for host in unsafe_.split(' ') {
            assert!(!is_safe_host(host), "{host} was accepted");
        }
    }

    #[test]
    fn origins() {
        let is_safe = |origin| is_safe_origin(origin, "127.0.0.1:9222");
        assert!(is_safe("devtools://devtools") && is_safe("http://127.0.0.1:9222"));
        for origin in ["", "null", "http://localhost", "http://127.0.0.1:80", "devtools://other"] {
            assert!(!is_safe(origin), "{origin} was accepted");
        }
    }
}
