//! An HTTP/1.1 client for one host, which keeps its connections for the next request.

mod proxy;
mod tunnel;
mod url;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Body, Incoming};
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{AUTHORIZATION, CONNECTION, HOST, HeaderValue, PROXY_AUTHORIZATION, USER_AGENT};
use hyper::{HeaderMap, Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use self::proxy::Kind;
pub use self::proxy::Proxy;
pub use self::url::Url;
use super::malformed;
use super::stream::{Stream, within};
use super::tls::Tls;
use crate::config::SystemProperties;
use crate::fault::Reason;
use crate::text;

pub const MAX_REPLY_BYTES: usize = 32 << 20;
/// A connection that was idle for longer may have been forgotten by a firewall.
const MAX_IDLE: Duration = Duration::from_secs(30);
const MAX_IDLE_CONNECTIONS: usize = 8;
const KEEP_ALIVE: &str = "keep-alive";

struct Connection {
    sender: SendRequest<Full<Bytes>>,
    _driver: AbortOnDropHandle<hyper::Result<()>>,
}

pub struct Client {
    url: Url,
    tls: Arc<Tls>,
    proxy: Option<Proxy>,
    idle: Mutex<Vec<(Connection, Instant)>>,
}

impl Client {
    /// `tls` is used if the address is `https`.
    pub fn new(url: Url, tls: Arc<Tls>, proxy: Option<Proxy>) -> Self {
        Self { url, tls, proxy, idle: Mutex::default() }
    }

    /// As Java's `URLConnection`, with the trust store and the proxy that the system properties name.
    pub fn as_java(url: &Url, system: &SystemProperties) -> Self {
        Self::new(url.clone(), Tls::for_java_https(system), Proxy::for_url(url, system))
    }

    /// Makes sure that there is a connection for the next request.
    pub async fn connect(&self, limit: Duration) -> io::Result<()> {
        self.keep(self.within(limit, self.connection()).await?);
        Ok(())
    }

    /// Gives the reply, whatever its status. One past [`MAX_REPLY_BYTES`] is an error of the kind `FileTooLarge`.
    pub async fn send(
        &self,
        method: Method,
        path: &str,
        mut headers: HeaderMap,
        body: Bytes,
        limit: Duration,
    ) -> io::Result<Response<Bytes>> {
        headers.insert(HOST, self.url.authority.clone());
        headers.insert(USER_AGENT, HeaderValue::from_static(concat!("flumen/", env!("CARGO_PKG_VERSION"))));
        if let Some(value) = &self.url.authorization {
            headers.insert(AUTHORIZATION, value.clone());
        }
        let mut uri = path.to_owned();
        if let Some(proxy) = self.forwarder() {
            uri = format!("http://{}{path}", self.url.authority.to_str().map_err(io::Error::other)?);
            headers.insert(CONNECTION, HeaderValue::from_static(KEEP_ALIVE));
            headers.extend(proxy.authorization().map(|value| (PROXY_AUTHORIZATION, value)));
        }
        let mut request =
            Request::builder().method(method).uri(uri).body(body.into()).map_err(io::Error::other)?;
        *request.headers_mut() = headers;
        self.within(limit, self.exchange(request)).await
    }

    /// A proxy that is sent the requests themselves. Any other only carries the connection.
    pub fn forwarder(&self) -> Option<&Proxy> {
        self.proxy.as_ref().filter(|proxy| proxy.kind == Kind::Http && !self.url.is_https)
    }

    /// An error names the proxy, since that is who was asked.
    async fn within<T>(&self, limit: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        match (within(limit, work).await.flatten(), &self.proxy) {
            (Err(error), Some(proxy)) => {
                let reason = Reason::from(&error).map(|cause| format!("through {proxy}: {cause}"));
                Err(io::Error::new(error.kind(), reason))
            }
            (result, _) => result,
        }
    }

    async fn exchange(&self, request: Request<Full<Bytes>>) -> io::Result<Response<Bytes>> {
        let mut connection = self.connection().await?;
        let (head, body) = connection.sender.send_request(request).await.map_err(broken)?.into_parts();
        // This is no answer to the request, so no caller may judge an event by it.
        if let (Some(proxy), StatusCode::PROXY_AUTHENTICATION_REQUIRED) = (self.forwarder(), head.status) {
            return Err(tunnel::login_refused(proxy));
        }
        let body = read_whole(body).await?;
        if self.forwarder().is_none() || promises_to_stay_open(&head.headers) {
            self.keep(connection);
        }
        Ok(Response::from_parts(head, body))
    }

    fn keep(&self, connection: Connection) {
        let mut idle = self.idle.lock();
        if idle.len() < MAX_IDLE_CONNECTIONS {
            idle.push((connection, Instant::now()));
        }
    }

    async fn connection(&self) -> io::Result<Connection> {
        let reusable = || self.idle.lock().pop();
        while let Some((mut connection, since)) = reusable() {
            if since.elapsed() < MAX_IDLE && connection.sender.ready().await.is_ok() {
                return Ok(connection);
            }
        }
        let endpoint = &self.url.endpoint;
        let mut stream: Stream = match &self.proxy {
            None => Box::new(endpoint.connect().await?),
            Some(proxy) if self.forwarder().is_some() => Box::new(proxy.endpoint.connect().await?),
            Some(proxy) => tunnel::open(proxy, endpoint).await?,
        };
        if self.url.is_https {
            let context = self.tls.context().await.map_err(io::Error::other)?;
            stream = self.tls.connect(&context, &endpoint.host, stream).await?;
        }
        let mut builder = http1::Builder::new();
        let (sender, driver) =
            builder.title_case_headers(true).handshake(TokioIo::new(stream)).await.map_err(broken)?;
        Ok(Connection { sender, _driver: AbortOnDropHandle::new(tokio::spawn(driver)) })
    }
}

async fn read_whole(body: Incoming) -> io::Result<Bytes> {
    let too_large = || {
        let cause = format!("the reply is larger than {}", text::bytes(MAX_REPLY_BYTES as u64));
        io::Error::new(io::ErrorKind::FileTooLarge, cause)
    };
    if body.size_hint().lower() > MAX_REPLY_BYTES as u64 {
        return Err(too_large());
    }
    match Limited::new(body, MAX_REPLY_BYTES).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) => Err(error.downcast().map_or_else(|_limit| too_large(), |error| broken(*error))),
    }
}

/// Some proxies hang up after each reply without saying so, and the next request would fail if it raced with that.
fn promises_to_stay_open(reply: &HeaderMap) -> bool {
    let values = ["connection", "proxy-connection"].into_iter().filter_map(|name| reply.get(name));
    values.map(HeaderValue::as_bytes).any(|value| value.eq_ignore_ascii_case(KEEP_ALIVE.as_bytes()))
}

fn broken(error: hyper::Error) -> io::Error {
    if error.is_parse() {
        return malformed("the reply is not HTTP; check the scheme and the port of the address");
    }
    let source = std::error::Error::source(&error);
    // Any other kind, such as `InvalidData` from TLS, would make a caller blame what it asked for.
    let kind = match source.and_then(|source| source.downcast_ref()).map(io::Error::kind) {
        Some(io::ErrorKind::TimedOut) => io::ErrorKind::TimedOut,
        _ => io::ErrorKind::ConnectionAborted,
    };
    io::Error::new(kind, source.map_or_else(|| "it closed the connection".into(), ToString::to_string))
}
