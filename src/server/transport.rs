//! Serves one connection, and closes it once it has been idle for too long.

use std::{convert::Infallible, future::ready, pin::pin, sync::Arc, time::Duration};

use http_body_util::BodyExt;
use hyper::{Method, StatusCode, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::watch,
    time::{sleep, timeout},
};

use super::{
    Context,
    access::{Access, Peer},
    http::{self, Request, Trailers},
    routes,
};

/// For a request's head, and for the next request's on a connection that is kept open.
pub(crate) const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// For a connection that has brought events. Go's clients reuse one for 90 s, and an export is lost
/// if we close it just as they do.
const PRODUCER_IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(1);
/// The time for an HTTP/2 client to hear that the connection is closing.
const GOODBYE_TIMEOUT: Duration = Duration::from_millis(100);
/// Each connection may keep a buffer of this size, and a request's head must fit in it.
const READ_BUFFER_BYTES: u32 = 64 << 10;

#[derive(Clone, Copy)]
struct ConnectionActivity {
    request_count: usize,
    idle_timeout: Duration,
}

/// The connection is not idle while one of these lives.
struct OpenRequest(watch::Sender<ConnectionActivity>);

impl OpenRequest {
    fn new(activity: &watch::Sender<ConnectionActivity>) -> Self {
        activity.send_modify(|activity| activity.request_count += 1);
        Self(activity.clone())
    }

    fn finish(self, is_post: bool, status: StatusCode) {
        let idle_timeout = match status {
            // Or else a client without the token could keep its place among the connections.
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Duration::ZERO,
            StatusCode::OK if is_post => PRODUCER_IDLE_TIMEOUT,
            _ => return,
        };
        self.0.send_modify(|activity| activity.idle_timeout = idle_timeout);
    }
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        self.0.send_modify(|activity| activity.request_count -= 1);
    }
}

pub(crate) async fn serve(
    socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    context: Arc<Context>,
    peer: Peer,
) {
    let is_stranger = peer.access == Access::Stranger;
    let quota = if is_stranger { &context.quotas.strangers } else { &context.quotas.connections };
    let permit = quota.take(usize::from(!peer.access.is_owner())).map(Arc::new);
    if is_stranger && permit.is_err() {
        return;
    }
    let is_admitted = permit.is_ok() && !is_stranger;
    let idle_timeout = if is_admitted { HANDSHAKE_TIMEOUT } else { REFUSAL_TIMEOUT };
    let (activity, watched_activity) =
        watch::channel(ConnectionActivity { request_count: 0, idle_timeout });
    let service = service_fn(move |mut request: Request| {
        let admission = permit.as_ref().cloned().map_err(ToString::to_string);
        let open_request = is_admitted.then(|| OpenRequest::new(&activity));
        let context = context.clone();
        async move {
            let is_post = request.method() == Method::POST;
            let mut response = match admission {
                Ok(permit) => {
                    request.extensions_mut().insert(permit);
                    request.extensions_mut().insert(peer);
                    routes::respond(request, context, peer).await
                }
                Err(reason) => http::text(StatusCode::SERVICE_UNAVAILABLE, reason),
            };
            if let Some(open_request) = open_request {
                open_request.finish(is_post, response.status());
            }
            let trailers = response.extensions_mut().remove().map(|Trailers(map)| Ok(map));
            Ok::<_, Infallible>(response.map(|body| body.with_trailers(ready(trailers))))
        }
    });

    let builder = connection_builder(is_admitted);
    let socket = TokioIo::new(socket);
    #[cfg(ingest)]
    let connection = builder.serve_connection_with_upgrades(socket, service);
    #[cfg(not(ingest))]
    let connection = builder.serve_connection(socket, service).with_upgrades();
    let mut connection = pin!(connection);
    tokio::select! {
        biased;
        _ = &mut connection => {}
        () = wait_until_idle(watched_activity) => {
            connection.as_mut().graceful_shutdown();
            _ = timeout(GOODBYE_TIMEOUT, connection).await;
        }
    }
}

/// gRPC needs HTTP/2, so the connection speaks whichever version its client does.
#[cfg(ingest)]
fn connection_builder(
    keep_alive: bool,
) -> hyper_util::server::conn::auto::Builder<hyper_util::rt::TokioExecutor> {
    // With these, an HTTP/2 connection buffers twice `READ_BUFFER_BYTES` at most. Its window has
    // room for all its streams, so that one which waits for memory cannot hold up another.
    const MAX_STREAMS: u32 = 4;
    const STREAM_WINDOW_BYTES: u32 = READ_BUFFER_BYTES / 2;

    let mut builder = hyper_util::server::conn::auto::Builder::new(Default::default());
    builder.http1().keep_alive(keep_alive).max_buf_size(READ_BUFFER_BYTES as usize);
    builder
        .http2()
        .max_concurrent_streams(MAX_STREAMS)
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(MAX_STREAMS * STREAM_WINDOW_BYTES);
    builder
}

#[cfg(not(ingest))]
fn connection_builder(keep_alive: bool) -> hyper::server::conn::http1::Builder {
    let mut builder = hyper::server::conn::http1::Builder::new();
    builder.keep_alive(keep_alive).max_buf_size(READ_BUFFER_BYTES as usize);
    builder
}

async fn wait_until_idle(mut activity: watch::Receiver<ConnectionActivity>) {
    loop {
        let ConnectionActivity { request_count, idle_timeout } = *activity.borrow_and_update();
        tokio::select! {
            () = sleep(idle_timeout), if request_count == 0 => return,
            Ok(()) = activity.changed() => {}
            else => return,
        }
    }
}
