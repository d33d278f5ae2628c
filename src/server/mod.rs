//! What every TCP server needs: the loop that accepts connections, and HTTP/1.1 on one of them.

mod connections;
mod handles;

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};

pub use self::connections::{BACKLOG, Limit, OpenConnections, accept_now};
use crate::fault::Fault;

/// The request line and the headers together.
pub const MAX_HEAD_BYTES: usize = 64 << 10;

pub type Response = hyper::Response<Full<Bytes>>;

/// Serves each connection on a task of its own. At `stop` it closes the port and waits for those
/// tasks; dropping it ends them. `report` gets each connection that could not be taken.
pub async fn accept<F: Future + Send + 'static>(
    listener: TcpListener,
    limit: Limit,
    stop: impl Future<Output = ()>,
    report: impl Fn(Fault),
    serve: impl Fn(TcpStream, SocketAddr) -> F,
) {
    let mut connections = OpenConnections::default();
    connections.accept_until(&listener, limit, stop, report, serve).await;
    drop(listener);
    connections.closed().await;
}

pub struct HttpOptions {
    /// For the head of a request, so it also ends a connection that is kept open and not used.
    pub head_timeout: Duration,
    /// Whether a connection may carry more than one request.
    pub keep_alive: bool,
}

/// Answers the requests of one connection. An error from `respond` closes it without an answer.
/// After `stop`, only a request that has begun is still answered.
pub async fn serve_http<F: Future<Output = io::Result<Response>>>(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    options: HttpOptions,
    stop: impl Future<Output = ()>,
    respond: impl Fn(Request<Incoming>) -> F,
) -> hyper::Result<()> {
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(options.head_timeout).max_buf_size(MAX_HEAD_BYTES);
    // A client may shut its sending side and still wait for the answer.
    builder.half_close(true).keep_alive(options.keep_alive);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service_fn(respond)));
    tokio::select! {
        served = connection.as_mut() => return served,
        () = stop => connection.as_mut().graceful_shutdown(),
    }
    connection.await
}

pub fn response(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::sync::oneshot;

    use super::*;

    /// Answers each connection with how many were open, and keeps it until the client leaves.
    async fn counting_server(limit: Limit) -> SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let token = std::sync::Arc::new(());
        let serve = move |mut socket: TcpStream, _| {
            let held = token.clone();
            async move {
                socket.write_u8(std::sync::Arc::strong_count(&held) as u8 - 1).await?;
                socket.read_u8().await
            }
        };
        tokio::spawn(accept(listener, limit, pending(), drop, serve));
        address
    }

    #[tokio::test]
    async fn a_connection_past_the_limit_waits_or_is_closed() {
        let address = counting_server(Limit::Queue(1)).await;
        let mut first = TcpStream::connect(address).await.unwrap();
        let mut second = TcpStream::connect(address).await.unwrap();
        assert_eq!(first.read_u8().await.unwrap(), 1);
        drop(first);
        assert_eq!(second.read_u8().await.unwrap(), 1);

        let address = counting_server(Limit::Close(1)).await;
        let mut first = TcpStream::connect(address).await.unwrap();
        let mut second = TcpStream::connect(address).await.unwrap();
        assert_eq!(first.read_u8().await.unwrap(), 1);
        assert_eq!(second.read_u8().await.unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_that_has_begun_is_answered_after_the_stop_and_is_the_last() {
        let (mut client, stream) = tokio::io::duplex(1024);
        client.write_all("GET / HTTP/1.1\r\n\r\n".repeat(2).as_bytes()).await.unwrap();
        let (stop, stopped) = oneshot::channel::<()>();
        let stop = parking_lot::Mutex::new(Some(stop));
        let respond = |_| async {
            stop.lock().take();
            tokio::time::sleep(Duration::from_secs(1)).await;
            Ok(response(StatusCode::OK, "text/plain", "late"))
        };
        let options = HttpOptions { head_timeout: Duration::from_secs(30), keep_alive: true };
        serve_http(stream, options, async { _ = stopped.await }, respond).await.unwrap();
        let mut answers = String::new();
        client.read_to_string(&mut answers).await.unwrap();
        assert_eq!(answers.matches("\r\n\r\nlate").count(), 1, "{answers}");
    }
}
