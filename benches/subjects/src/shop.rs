//! A service as people write them: axum behind tower-http's `TraceLayer`, on four workers, with a pool of
//! connections to a database. A request makes nine queries, which comes to 11 spans and about 50 polls.
//!
//! The database only echoes. It shares the calling thread with the clients, so that neither counts as the service's CPU.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::{MatchedPath, Path, Request, State},
    response::Response,
    routing::get,
};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    runtime::{Builder, Runtime},
    sync::{Mutex, mpsc, oneshot},
    task::JoinSet,
};
use tower_http::trace::TraceLayer;
use tracing::{Span, field, info_span, instrument};

pub const SPANS_PER_REQUEST: u64 = 3 + ORDERS;
const ORDERS: u64 = 8;
const WORKERS: usize = 4;
const POOL_SIZE: usize = 8;
const CLIENTS: u64 = 16;
const BODY: &str = "done\n";

pub struct Shop {
    /// It runs the clients and the database, and only while requests are being sent.
    outside: Runtime,
    _service: Runtime,
    clients: Vec<BufReader<TcpStream>>,
}

impl Shop {
    pub fn start() -> Self {
        let outside = Builder::new_current_thread().enable_io().build().expect("a runtime");
        let service = Builder::new_multi_thread().worker_threads(WORKERS).enable_io().build();
        let service = service.expect("a runtime");
        let database = outside.block_on(start_database());
        let address = service.block_on(start_service(database));
        let clients = (0..CLIENTS).map(|_| outside.block_on(connect(address))).collect();
        Self { outside, _service: service, clients }
    }

    /// Each client sends so many requests, one after another. Returns how many were answered.
    pub fn send_rounds(&mut self, rounds: u64) -> u64 {
        self.clients = self.outside.block_on(async {
            let clients = self.clients.drain(..).map(|client| send_requests(client, rounds));
            clients.collect::<JoinSet<_>>().join_all().await
        });
        rounds * CLIENTS
    }
}

async fn send_requests(mut client: BufReader<TcpStream>, requests: u64) -> BufReader<TcpStream> {
    for user in 0..requests {
        let request = format!("GET /orders/{user} HTTP/1.1\r\nHost: shop\r\n\r\n");
        client.write_all(request.as_bytes()).await.expect("a request");
        while read_line(&mut client).await != BODY {}
    }
    client
}

async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.expect("a port");
    let address = listener.local_addr().expect("an address");
    (listener, address)
}

async fn connect(address: SocketAddr) -> BufReader<TcpStream> {
    BufReader::new(TcpStream::connect(address).await.expect("a connection"))
}

async fn read_line(stream: &mut BufReader<TcpStream>) -> String {
    let mut line = String::new();
    let read = stream.read_line(&mut line).await.expect("a line");
    assert!(read > 0, "the other side has closed a connection");
    line
}

async fn start_database() -> SocketAddr {
    let (listener, address) = listen().await;
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            tokio::spawn(async move {
                let (mut queries, mut rows) = stream.split();
                tokio::io::copy(&mut queries, &mut rows).await
            });
        }
    });
    address
}

/// As in tokio-postgres, a task of its own has the socket, and takes queries from a channel.
struct Connection(mpsc::UnboundedSender<(String, oneshot::Sender<String>)>);

impl Connection {
    async fn open(database: SocketAddr) -> Self {
        let mut stream = connect(database).await;
        let (sender, mut queries) = mpsc::unbounded_channel::<(String, oneshot::Sender<_>)>();
        tokio::spawn(async move {
            while let Some((query, reply)) = queries.recv().await {
                stream.write_all(query.as_bytes()).await.expect("a query");
                _ = reply.send(read_line(&mut stream).await);
            }
        });
        Self(sender)
    }
}

struct Pool {
    idle: Mutex<mpsc::UnboundedReceiver<Connection>>,
    give_back: mpsc::UnboundedSender<Connection>,
}

async fn start_service(database: SocketAddr) -> SocketAddr {
    let (give_back, idle) = mpsc::unbounded_channel();
    for _ in 0..POOL_SIZE {
        give_back.send(Connection::open(database).await).expect("a pool");
    }
    let tracing = TraceLayer::new_for_http()
        .make_span_with(|request: &Request| {
            let route = request.extensions().get::<MatchedPath>().map(MatchedPath::as_str);
            info_span!("request", route, uri = %request.uri(), status = field::Empty)
        })
        .on_response(|response: &Response, _: Duration, span: &Span| {
            span.record("status", response.status().as_u16());
        });
    let pool = Arc::new(Pool { idle: Mutex::new(idle), give_back });
    let router = Router::new().route("/orders/{id}", get(orders)).layer(tracing).with_state(pool);
    let (listener, address) = listen().await;
    tokio::spawn(axum::serve(listener, router).into_future());
    address
}

#[instrument(skip(pool))]
async fn orders(State(pool): State<Arc<Pool>>, Path(id): Path<u64>) -> &'static str {
    let connection = pool.idle.lock().await.recv().await.expect("a connection");
    query(&connection, "SELECT id FROM orders WHERE user_id = $1", id).await;
    for order in 0..ORDERS {
        query(&connection, "SELECT price FROM items WHERE order_id = $1", order).await;
    }
    pool.give_back.send(connection).expect("a pool");
    BODY
}

#[instrument(skip(connection))]
async fn query(connection: &Connection, sql: &str, id: u64) -> String {
    let (reply, rows) = oneshot::channel();
    connection.0.send((format!("{sql} {id}\n"), reply)).expect("an open connection");
    rows.await.expect("rows")
}
