//! Where a debugging port is, and the WebSocket that leads to it.

use std::{
    fmt, io,
    net::{IpAddr, TcpStream, ToSocketAddrs},
    str::FromStr,
    time::Duration,
};

use crate::os::tcp::is_loopback_host;
use http_body_util::{BodyExt, Empty, Limited};
use hyper::{Request, Uri, body::Bytes, client::conn::http1, header};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::time::timeout;

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_DOCUMENT_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DebuggingAddress {
    host: String,
    pub port: u16,
    /// Without one it is looked up for each trace, since it changes when the program restarts.
    path: Option<String>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0:?} is not a debugging port, such as http://127.0.0.1:9229 or a ws:// URL")]
pub(crate) struct NotAnAddress(String);

impl FromStr for DebuggingAddress {
    type Err = NotAnAddress;

    fn from_str(text: &str) -> Result<Self, NotAnAddress> {
        let whole = text.parse::<u16>().map_or(text.into(), |port| format!("127.0.0.1:{port}"));
        let parse = || {
            let uri = whole.parse::<Uri>().ok()?;
            let path = match uri.scheme_str() {
                Some("ws") if uri.path() != "/" => {
                    uri.path_and_query().map(|path| path.as_str().into())
                }
                Some("ws" | "http") | None => None,
                Some(_) => return None,
            };
            Some(Self { host: uri.host()?.into(), port: uri.port_u16()?, path })
        };
        parse().ok_or_else(|| NotAnAddress(text.into()))
    }
}

impl fmt::Display for DebuggingAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", self.host, self.port)
    }
}

impl DebuggingAddress {
    pub fn is_local(&self) -> bool {
        is_loopback_host(&self.host)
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

    /// A browser is traced through its own endpoint, since a tab's leaves out every other tab. Only
    /// the path is taken from an answer, so that it cannot send us elsewhere.
    pub(super) fn websocket_url(&self) -> io::Result<String> {
        let path_in = |document: &Value| {
            let url = document["webSocketDebuggerUrl"].as_str()?.parse::<Uri>().ok()?;
            Some(url.path().to_owned())
        };
        let mut path = self.path.clone();
        if path.is_none() {
            path = path_in(&self.get("/json/version")?);
        }
        // Node lists its endpoint as a target.
        if path.is_none() {
            path = path_in(&self.get("/json/list")?[0]);
        }
        let path = path.ok_or_else(|| io::Error::other("it is not a debugging port"))?;
        // Both Chromium and Node refuse any other name.
        let is_ip = self.host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
        Ok(format!("ws://{}:{}{path}", if is_ip { &self.host } else { "localhost" }, self.port))
    }

    /// Null if the answer is not JSON. It runs a runtime of its own, so a task must not call it.
    fn get(&self, route: &str) -> io::Result<Value> {
        let stream = self.connect()?;
        stream.set_nonblocking(true)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let body = runtime.block_on(fetch(stream, route))?;
        Ok(body.and_then(|body| serde_json::from_slice(&body).ok()).unwrap_or_default())
    }
}

/// Returns the answer's body, or `None` if the answer is not HTTP, is cut short or is too large.
async fn fetch(stream: TcpStream, route: &str) -> io::Result<Option<Bytes>> {
    let stream = TokioIo::new(tokio::net::TcpStream::from_std(stream)?);
    let (mut sender, connection) = http1::handshake(stream).await.map_err(io::Error::other)?;
    tokio::spawn(connection);
    let request = Request::get(route)
        .header(header::HOST, "localhost")
        .header(header::CONNECTION, "close")
        .body(Empty::<Bytes>::new())
        .map_err(io::Error::other)?;
    let Ok(response) = timeout(CONNECT_TIMEOUT, sender.send_request(request)).await? else {
        return Ok(None);
    };
    let body = Limited::new(response.into_body(), MAX_DOCUMENT_BYTES);
    Ok(timeout(CONNECT_TIMEOUT, body.collect()).await?.ok().map(|body| body.to_bytes()))
}

#[cfg(test)]
mod tests {
    use std::{
        io::{BufRead, BufReader, Write},
        net::TcpListener,
        thread,
    };

    use super::*;

    /// Asks a server that sends `answer` and then keeps the connection open, as Chromium does.
    fn get_from_server(answer: String) -> io::Result<Value> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address: DebuggingAddress = listener.local_addr().unwrap().to_string().parse().unwrap();
        let server = thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            _ = stream.write_all(answer.as_bytes());
            stream
        });
        let document = address.get("/json/list");
        server.join().unwrap();
        document
    }

    fn with_length(body: &str) -> String {
        format!("HTTP/1.1 200 OK\r\nContent-Length:{}\r\n\r\n{body}", body.len())
    }

    #[test]
    fn a_document_is_read_without_waiting_for_the_connection_to_close() {
        let chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\n[7]\r\n0\r\n\r\n";
        for answer in [with_length("[7]"), chunked.into()] {
            assert_eq!(get_from_server(answer).unwrap()[0], 7);
        }
    }

    #[test]
    fn an_answer_that_is_not_a_small_json_document_is_null() {
        let too_large = format!("[7{}]", " ".repeat(MAX_DOCUMENT_BYTES));
        for answer in [with_length("<html>"), with_length(&too_large), "SSH-2.0\r\n".into()] {
            assert_eq!(get_from_server(answer).unwrap(), Value::Null);
        }
    }

    #[test]
    fn a_silent_server_times_out() {
        assert_eq!(get_from_server(String::new()).unwrap_err().kind(), io::ErrorKind::TimedOut);
    }

    #[test]
    fn addresses_are_taken_as_people_have_them() {
        let parse = |text: &str| {
            text.parse::<DebuggingAddress>().map(|address| (address.to_string(), address.path))
        };
        for text in ["9229", "127.0.0.1:9229", "http://127.0.0.1:9229/json", "ws://127.0.0.1:9229"]
        {
            assert_eq!(parse(text), Ok(("127.0.0.1:9229".into(), None)));
        }
        assert_eq!(parse("ws://[::1]:1/a?b"), Ok(("[::1]:1".into(), Some("/a?b".into()))));
        assert!(
            ["", "localhost", "https://localhost:1", "a b:1"]
                .iter()
                .all(|text| parse(text).is_err())
        );
    }
}
