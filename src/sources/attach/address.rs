//! Where a debugging port is, and the WebSocket that leads to it.

use std::{
    fmt,
    io::{self, Read, Write},
    net::{IpAddr, TcpStream, ToSocketAddrs},
    str::FromStr,
    time::Duration,
};

use hyper::Uri;
use serde_json::Value;

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_DOCUMENT_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Address {
    host: String,
    pub port: u16,
    /// Without one it is looked up for each trace, since it changes when the program restarts.
    path: Option<String>,
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let whole = text.parse::<u16>().map_or(text.into(), |port| format!("127.0.0.1:{port}"));
        let parse = || {
            let uri = whole.parse::<Uri>().ok()?;
            let path = match uri.scheme_str() {
                Some("ws") if uri.path() != "/" => {
                    uri.path_and_query().map(|it| it.as_str().into())
                }
                Some("ws" | "http") | None => None,
                Some(_) => return None,
            };
            Some(Self { host: uri.host()?.into(), port: uri.port_u16()?, path })
        };
        parse().ok_or_else(|| {
            format!(
                "{text:?} is not a debugging port, such as http://127.0.0.1:9229 or a ws:// URL"
            )
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", self.host, self.port)
    }
}

impl Address {
    pub fn is_local(&self) -> bool {
        let ip = self.host.trim_matches(['[', ']']).parse::<IpAddr>();
        self.host == "localhost" || ip.is_ok_and(|ip| ip.is_loopback())
    }

    pub(super) fn connect(&self) -> io::Result<TcpStream> {
        let mut stream = Err(io::ErrorKind::AddrNotAvailable.into());
        for address in self.to_string().to_socket_addrs()? {
            stream = stream.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
        }
        let stream = stream?;
        stream.set_read_timeout(Some(CONNECT_TIMEOUT))?;
        stream.set_write_timeout(Some(CONNECT_TIMEOUT))?;
        stream.set_nodelay(true).map(|()| stream)
    }

    /// A browser is traced through its foremost tab, without which its trace is not a page's. Only
    /// the path is taken from an answer, so that it cannot send us elsewhere.
    pub(super) fn websocket_url(&self) -> io::Result<String> {
        let path_in = |document: &Value| {
            let url = document["webSocketDebuggerUrl"].as_str()?.parse::<Uri>().ok()?;
            Some(url.path().to_owned())
        };
        let mut path = self.path.clone();
        if path.as_ref().is_none_or(|path| path.starts_with("/devtools/browser/")) {
            let list = self.get("/json/list")?;
            let mut targets = list.as_array().into_iter().flatten();
            let first = targets.find(|it| it["type"] == "page" || it["type"] == "node");
            path = first.and_then(path_in).or(path);
        }
        if path.is_none() {
            path = path_in(&self.get("/json/version")?);
        }
        let path = path.ok_or_else(|| io::Error::other("it is not a debugging port"))?;
        // Both Chromium and Node refuse any other name.
        let is_ip = self.host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
        Ok(format!("ws://{}:{}{path}", if is_ip { &self.host } else { "localhost" }, self.port))
    }

    /// Null if the answer is not JSON.
    fn get(&self, route: &str) -> io::Result<Value> {
        let (mut stream, mut reply, mut buffer) = (self.connect()?, Vec::new(), [0; 4096]);
        stream.write_all(
            format!("GET {route} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
                .as_bytes(),
        )?;
        // Chromium keeps the connection open, so its end cannot be waited for.
        for _ in 0..MAX_DOCUMENT_BYTES / buffer.len() {
            let len = stream.read(&mut buffer)?;
            reply.extend_from_slice(&buffer[..len]);
            let body = reply.windows(4).position(|it| it == b"\r\n\r\n").map(|at| &reply[at + 4..]);
            match serde_json::from_slice(body.unwrap_or_default()) {
                Err(error) if error.is_eof() && len > 0 => {}
                document => return Ok(document.unwrap_or_default()),
            }
        }
        Ok(Value::Null)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_taken_as_people_have_them() {
        let parse = |text: &str| text.parse::<Address>().map(|it| (it.to_string(), it.path));
        for text in ["9229", "127.0.0.1:9229", "http://127.0.0.1:9229/json", "ws://127.0.0.1:9229"]
        {
            assert_eq!(parse(text), Ok(("127.0.0.1:9229".into(), None)));
        }
        assert_eq!(parse("ws://[::1]:1/a?b"), Ok(("[::1]:1".into(), Some("/a?b".into()))));
        assert!(
            ["", "localhost", "https://localhost:1", "a b:1"].iter().all(|it| parse(it).is_err())
        );
    }
}
