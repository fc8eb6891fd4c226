//! Starting a server, and its HTTP side.

use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
};

use cdp_trace::ServeError;
use serde_json::{Value, json};

use crate::client::{Client, TestServer};

/// Returns the status and the body.
pub fn request(address: SocketAddr, line: &str, headers: &str) -> (u16, String) {
    exchange(address, format!("{line} HTTP/1.1\r\n{headers}\r\n\r\n").as_bytes())
}

pub fn post(address: SocketAddr, path: &str, headers: &str, body: &[u8]) -> (u16, String) {
    let head =
        format!("POST {path} HTTP/1.1\r\n{headers}\r\nContent-Length: {}\r\n\r\n", body.len());
    exchange(address, &[head.as_bytes(), body].concat())
}

fn exchange(address: SocketAddr, request: &[u8]) -> (u16, String) {
    let mut socket = TcpStream::connect(address).unwrap();
    socket.write_all(request).unwrap();
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        let mut byte = [0];
        socket.read_exact(&mut byte).unwrap();
        head.push(byte[0].into());
    }
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
    let mut body = String::new();
    socket
        .take(length.map_or(0, |length| length.parse().unwrap()))
        .read_to_string(&mut body)
        .unwrap();
    (head[9..12].parse().unwrap(), body)
}

#[test]
fn a_bad_address_says_what_to_do() {
    let server = TestServer::start();
    let taken = server.server.local_addr();
    let error = cdp_trace::serve(taken).unwrap_err();
    assert!(matches!(error, ServeError::PortInUse(port) if port == taken.port()));
    assert!(format!("{error:?}").contains("choose another"));
    assert!(matches!(cdp_trace::serve("9222"), Err(ServeError::InvalidAddress(_))));
    assert!(matches!(cdp_trace::serve("0.0.0.0:0"), Err(ServeError::NotLoopback(_))));
}

#[test]
fn a_server_starts_and_stops_inside_a_runtime() {
    let _turn = TestServer::start();
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let server = cdp_trace::serve("localhost:0").unwrap();
        let mut client = Client::connect(&server.websocket_url());
        client.call("Browser.getVersion", json!({}));
        let address = server.local_addr();
        drop(server);
        assert_eq!(client.close_code(), 1001);
        assert!(cdp_trace::serve(address).is_ok());
    });
}

#[test]
fn the_list_gives_urls_that_work() {
    let server = TestServer::start();
    let address = server.server.local_addr();
    cdp_trace::set_process_name("a name/with ?");
    let (_, body) =
        request(address, "GET /json/list/?x=1", &format!("Host: localhost:{}", address.port()));
    let targets: Vec<Value> = serde_json::from_str(&body).unwrap();
    assert_eq!(
        targets.iter().map(|target| &target["title"]).collect::<Vec<_>>(),
        ["all", "a name/with ?"]
    );
    assert_eq!(targets[0]["devtoolsFrontendUrl"], server.server.devtools_url());
    for target in targets {
        let mut client = Client::connect(target["webSocketDebuggerUrl"].as_str().unwrap());
        client.call("Tracing.start", json!({}));
        cdp_trace::instant!("test", "event");
        assert_eq!(client.end().names(), ["event"]);
    }
}

#[test]
fn requests_are_guarded() {
    let server = TestServer::start();
    let status = |line, headers: &str| request(server.server.local_addr(), line, headers).0;
    let upgrade = |headers| {
        let key = "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13";
        format!("Connection: Upgrade\r\nUpgrade: WebSocket\r\n{key}\r\n{headers}")
    };
    let page = "GET /devtools/page/all";
    assert_eq!(status(page, &upgrade("Host: localhost\r\nOrigin: devtools://devtools")), 101);
    assert_eq!(status(page, &upgrade("Host: localhost\r\nOrigin: null")), 403);
    assert_eq!(status(page, &upgrade("Host: example.test\r\nOrigin: http://example.test")), 403);
    assert_eq!(status("GET /devtools/page/nope", &upgrade("Host: localhost")), 404);
    assert_eq!(status("GET /devtools/browser/nope", &upgrade("Host: localhost")), 404);
    assert_eq!(status(page, "Host: localhost"), 400);
    assert_eq!(status("DELETE /json/version", "Host: localhost"), 405);
}
