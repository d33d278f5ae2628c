//! Serves HTTP for a source, within limits. A [`Handler`] gets each request whole.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::header::EXPECT;
use hyper::{HeaderMap, Request, StatusCode};
use tokio::net::TcpStream;

use super::connection::HeadRecorder;
use crate::config::{Count, Millis, key, settings};
use crate::fault::{Fault, Reason};
use crate::server::{self, HttpOptions, Response};
use crate::source::Context;
use crate::source::listener::{self, Listener};
use crate::text;
use crate::wire::budget::{Budget, Share};
use crate::wire::stream::Stream;
use crate::wire::tls::{Peer, Tls};

/// How long the rest of a refused body is read, and how long a pause in it may last.
const DISCARD_TIMEOUT: Duration = Duration::from_secs(60);
const DISCARD_PAUSE: Duration = Duration::from_secs(5);

settings! {
    pub struct HttpLimits {
        /// The largest request body. A larger one gets 413.
        pub max_request_bytes: Count<{ 1 << 30 }> = key("maxRequestBytes").default("134217728"),
        /// Most bytes held for unanswered requests, over all connections. The one that goes past it gets 503.
        pub max_unfinished_bytes: Count<{ 1 << 40 }> = key("maxUnfinishedBytes").default("536870912"),
        /// Milliseconds after which a connection that is idle, or stalls in a request, is closed.
        pub stall_timeout: Millis = key("stallTimeout").also(&["ServerConnector.idleTimeout"]).default("30000"),
    }
}

/// An answer other than 200, and the cause, which goes to the client and the log. The client gets its detail
/// too, if the request is at fault.
#[derive(Debug)]
pub struct Refusal(pub StatusCode, pub Reason);

#[async_trait]
pub trait Handler: Send + Sync + 'static {
    /// A limit on the body of a request with these headers, where it is below `maxRequestBytes`.
    fn max_bytes(&self, _headers: &HeaderMap) -> usize {
        usize::MAX
    }

    /// Whether each request is to have a [`super::connection::Connection`].
    fn wants_connection(&self) -> bool {
        false
    }

    /// It runs on if the client leaves, so it needs a deadline, and must end soon after `context.stop`.
    /// `share` covers the body.
    async fn handle(
        &self,
        request: Request<Vec<u8>>,
        client: SocketAddr,
        share: &mut Share,
        context: &Context,
    ) -> Result<(), Refusal>;
}

pub async fn serve(
    listener: &Listener,
    tls: Option<Arc<Tls>>,
    limits: HttpLimits,
    handler: Arc<dyn Handler>,
    context: Context,
) -> Result<(), Fault> {
    if let Some(tls) = &tls {
        tls.context().await?;
    }
    let room = Budget::new(limits.max_unfinished_bytes.0);
    let server = Arc::new(Server { tls, limits, room, handler, context });
    listener.run(&server.context, |socket, peer| server.clone().serve(socket, peer)).await
}

struct Server {
    tls: Option<Arc<Tls>>,
    limits: HttpLimits,
    room: Arc<Budget>,
    handler: Arc<dyn Handler>,
    context: Context,
}

impl Server {
    async fn serve(self: Arc<Self>, socket: TcpStream, peer: SocketAddr) -> io::Result<()> {
        let (stall, stop) = (self.limits.stall_timeout.0, &self.context.stop);
        let recorder = match self.handler.wants_connection() {
            true => Some(HeadRecorder::new(socket.local_addr()?, self.tls.is_some())),
            false => None,
        };
        let mut stream: Stream = match &self.tls {
            None => Box::new(socket),
            Some(tls) => {
                match listener::accept_tls(socket, tls, Peer::ReadsAnswers, stall, stop.cancelled()).await? {
                    Some(stream) => Box::new(stream),
                    None => return Ok(()),
                }
            }
        };
        if let Some(recorder) = &recorder {
            stream = recorder.record(stream);
        }
        let options = HttpOptions { head_timeout: stall, keep_alive: true };
        let respond = |request| self.respond(request, peer, recorder.as_deref());
        let serving = server::serve_http(stream, options, stop.cancelled(), respond);
        let mut serving = std::pin::pin!(serving);
        let Some(served) = stop.run_until_cancelled(serving.as_mut()).await else {
            // A request that is being stored gets its answer.
            let _ = tokio::time::timeout(self.context.outlet.keep_alive(), serving).await;
            return Ok(());
        };
        match served {
            Err(error) if error.is_parse() => {
                Err(io::Error::other(format!("it does not speak HTTP/1.1: {error}")))
            }
            // A client that idles or hangs up concerns nobody but itself.
            _ => Ok(()),
        }
    }

    async fn respond(
        &self,
        request: Request<Incoming>,
        peer: SocketAddr,
        recorder: Option<&HeadRecorder>,
    ) -> io::Result<Response> {
        let (mut head, mut body) = request.into_parts();
        if let Some(recorder) = recorder {
            head.extensions.insert(recorder.begin_request());
        }
        let handled = async {
            let read = self.read(&mut body, self.handler.max_bytes(&head.headers)).await;
            // Reading would invite the body of a client that is waiting to be asked for it.
            if read.is_err() && !head.headers.contains_key(EXPECT) {
                tokio::spawn(tokio::time::timeout(DISCARD_TIMEOUT, discard(body)));
            }
            let (body, mut share) = read?;
            self.handler.handle(Request::from_parts(head, body), peer, &mut share, &self.context).await
        };
        let handled = handled.await;
        if let Some(recorder) = recorder {
            recorder.end_request();
        }
        let Err(Refusal(status, cause)) = handled else { return Ok(Response::default()) };
        let answer =
            format!("{}\n", if status.is_client_error() { cause.in_detail() } else { cause.as_str() });
        // A full channel is already in the verdict.
        if status != StatusCode::SERVICE_UNAVAILABLE {
            let fault = Fault::because("accept a request from", peer.ip().to_canonical(), cause);
            self.context.probe.incident(fault);
        }
        Ok(server::response(status, "text/plain; charset=utf-8", answer))
    }

    /// Room is taken as bytes arrive, so a client cannot hold more than it has sent.
    async fn read(&self, body: &mut Incoming, limit: usize) -> Result<(Vec<u8>, Share), Refusal> {
        let mut bytes = Vec::new();
        let mut share = self.room.empty_share();
        let limit = self.limits.max_request_bytes.0.min(limit);
        loop {
            if bytes.len() as u64 + body.size_hint().lower() > limit as u64 {
                let cause = format!("the body is past the limit of {}", text::bytes(limit as u64));
                return Err(Refusal(StatusCode::PAYLOAD_TOO_LARGE, cause.into()));
            }
            let frame = tokio::time::timeout(self.limits.stall_timeout.0, body.frame()).await;
            let frame = frame.map_err(|_| Refusal(StatusCode::REQUEST_TIMEOUT, "the body stalled".into()))?;
            let broken = |_| Refusal(StatusCode::BAD_REQUEST, "the body broke off".into());
            let Some(frame) = frame.transpose().map_err(broken)? else {
                // Growing leaves up to as much again unused, which would count against the share and the channel.
                bytes.shrink_to_fit();
                return Ok((bytes, share));
            };
            let Some(data) = frame.data_ref() else { continue };
            if !share.grow(data.len()) {
                self.context.probe.warn("refuses a request, since others hold all of maxUnfinishedBytes");
                return Err(Refusal(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "too much is being sent at once".into(),
                ));
            }
            share.reserve(&mut bytes, data.len());
            bytes.extend_from_slice(data);
        }
    }
}

/// Java's clients send all of a body before they look for an answer, and would see only a broken connection.
async fn discard(mut body: Incoming) {
    while let Ok(Some(Ok(_))) = tokio::time::timeout(DISCARD_PAUSE, body.frame()).await {}
}
