//! Keeps web pages away from a server that anything on this machine can reach.

use std::net::{Ipv4Addr, Ipv6Addr};

/// Whether a `Host` header is an IP address or localhost. Any other name could be a web site's,
/// made to resolve to this machine.
pub(super) fn is_safe_host(host: &str) -> bool {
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

/// Whether a WebSocket with this `Origin` header may connect: that of DevTools, or the server's
/// own, which some client libraries send.
pub(super) fn is_safe_origin(origin: &str, host: &str) -> bool {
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
