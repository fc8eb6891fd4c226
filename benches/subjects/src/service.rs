//! An axum service that makes ten spans for each request, and a client that keeps it busy.

use std::{
    hint::black_box,
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
    thread,
};

use axum::{Router, routing::get};
use tracing::{Instrument, info_span};

pub const SPANS_PER_REQUEST: u64 = 10;
const CONNECTIONS: usize = 16;
const REQUEST: &[u8] = b"GET /order HTTP/1.1\r\nHost: shop\r\n\r\n";
const BODY: &str = "done";

pub struct Client {
    connections: Vec<TcpStream>,
}

impl Client {
    /// Starts the service on another thread, and connects to it.
    pub fn of_new_service() -> Self {
        let address = start_service();
        let connect = |_| TcpStream::connect(address).expect("a connection");
        Self { connections: (0..CONNECTIONS).map(connect).collect() }
    }

    /// In a round, every connection has one request under way. Returns how many were answered.
    pub fn send_rounds(&mut self, rounds: u64) -> u64 {
        for _ in 0..rounds {
            for connection in &mut self.connections {
                connection.write_all(REQUEST).expect("a request");
            }
            for connection in &mut self.connections {
                read_response(connection);
            }
        }
        rounds * CONNECTIONS as u64
    }
}

fn read_response(connection: &mut TcpStream) {
    let mut response = [0; 256];
    let mut len = 0;
    while !response[..len].ends_with(BODY.as_bytes()) {
        let read = connection.read(&mut response[len..]).expect("a response");
        assert!(read > 0, "the service has closed a connection");
        len += read;
    }
}

fn start_service() -> SocketAddr {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_io().build().expect("a runtime");
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).expect("a port");
    let address = listener.local_addr().expect("an address");
    let handler = || order().instrument(info_span!(target: "bench", "request", path = "/order"));
    let router = Router::new().route("/order", get(handler));
    thread::spawn(move || runtime.block_on(axum::serve(listener, router).into_future()));
    address
}

async fn order() -> &'static str {
    for item in 0..3u64 {
        fetch(item).instrument(info_span!(target: "bench", "fetch", item)).await;
    }
    BODY
}

/// It waits once, as a call to a database would.
async fn fetch(item: u64) {
    info_span!(target: "bench", "encode").in_scope(|| black_box(item));
    tokio::task::yield_now().await;
    info_span!(target: "bench", "decode").in_scope(|| black_box(item));
}
