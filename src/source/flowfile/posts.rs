//! Takes FlowFiles from NiFi's InvokeHTTP, which routes 5xx to Retry and 4xx to No Retry.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE};
use hyper::{HeaderMap, Method, Request, StatusCode};
use tokio::time::Instant;

use super::{Failure, FlowFileOptions};
use crate::config::{Count, Millis, Seconds};
use crate::event::Headers;
use crate::fault::Fault;
use crate::source::http::server::{self, Handler, HttpLimits, Refusal};
use crate::source::listener::{Connections, Listener};
use crate::source::senders::SenderWatch;
use crate::source::{Context, Source};
use crate::status::{Contact, Origin, Traffic};
use crate::text::excerpt;
use crate::wire::budget::Share;
use crate::wire::stream::Endpoint;

const STREAM_TYPE: &str = "application/flowfile-v3";
const MAX_CONNECTIONS: usize = 1000;
/// Longer than InvokeHTTP keeps a connection that it does not use.
const STALL_TIMEOUT: Duration = Duration::from_secs(330);

/// These describe the request and not the FlowFile, and some hold secrets.
const TRANSPORT_HEADERS: &str = "accept accept-charset accept-encoding accept-language authorization \
    cache-control connection content-encoding content-length content-type cookie date expect host \
    http2-settings keep-alive pragma proxy-authorization proxy-connection te trailer transfer-encoding \
    upgrade user-agent via";

pub struct Posts {
    pub endpoint: Endpoint,
    pub intake: FlowFileOptions,
    /// Names of headers that the sink's settings use. HTTP's names have no letter case, and get theirs.
    pub spellings: Vec<String>,
}

#[async_trait]
impl Source for Posts {
    fn target(&self) -> String {
        format!("http://{}", self.endpoint)
    }

    async fn run(self: Arc<Self>, context: Context) -> Result<(), Fault> {
        let listener = Listener::new(
            &self.endpoint.host,
            self.endpoint.port,
            &Connections {
                limit: Count(MAX_CONNECTIONS),
                senders: SenderWatch { silence: Seconds(Duration::ZERO) },
            },
        );
        let total = self.intake.max_total_bytes;
        let limits = HttpLimits {
            max_request_bytes: Count(total),
            max_unfinished_bytes: Count(total),
            stall_timeout: Millis(STALL_TIMEOUT),
        };
        server::serve(&listener, None, limits, self, context).await
    }
}

#[async_trait]
impl Handler for Posts {
    fn max_bytes(&self, headers: &HeaderMap) -> usize {
        if is_stream(headers) { usize::MAX } else { self.intake.max_flowfile_bytes }
    }

    async fn handle(
        &self,
        request: Request<Vec<u8>>,
        client: SocketAddr,
        _: &mut Share,
        context: &Context,
    ) -> Result<(), Refusal> {
        let (head, body) = request.into_parts();
        if ![Method::POST, Method::PUT].contains(&head.method) {
            return Err(Refusal(StatusCode::METHOD_NOT_ALLOWED, "send FlowFiles with POST or PUT".into()));
        }
        if head.headers.get(CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
            let cause = "the body is compressed; turn InvokeHTTP's Request Content-Encoding off";
            return Err(Refusal(StatusCode::UNSUPPORTED_MEDIA_TYPE, cause.into()));
        }
        let bytes = body.len();
        let batch = self.intake.events(body, is_stream(&head.headers), &self.attributes(&head.headers)?)?;
        context.note_sender(&Origin::new(client, None), Contact::Sent(Traffic::new(batch.len(), bytes)));
        Ok(self.intake.deliver(batch, Instant::now() + self.intake.timeout, context).await?)
    }
}

impl Posts {
    /// Whether a plain post can carry an attribute of this name.
    pub fn can_carry(name: &str) -> bool {
        !TRANSPORT_HEADERS.split(' ').any(|own| own.eq_ignore_ascii_case(name))
    }

    /// A stream carries its own, and the request's are then those of the bundle.
    fn attributes(&self, headers: &HeaderMap) -> Result<Headers, Refusal> {
        if is_stream(headers) {
            return Ok(Headers::default());
        }
        let mut pairs = Vec::new();
        for (name, value) in headers.iter().filter(|(name, _)| Self::can_carry(name.as_str())) {
            let Ok(value) = str::from_utf8(value.as_bytes()) else {
                let cause = format!("the header `{}` is not UTF-8", excerpt(name.as_str()));
                return Err(Refusal(StatusCode::BAD_REQUEST, cause.into()));
            };
            pairs.push((self.spelt(name.as_str()), value));
        }
        Ok(pairs.into_iter().collect())
    }

    fn spelt<'a>(&'a self, name: &'a str) -> &'a str {
        self.spellings
            .iter()
            .find(|spelling| spelling.eq_ignore_ascii_case(name))
            .map_or(name, String::as_str)
    }
}

fn is_stream(headers: &HeaderMap) -> bool {
    let media_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    media_type.is_some_and(|name| name.trim().eq_ignore_ascii_case(STREAM_TYPE))
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        let status = match failure {
            Failure::Malformed(_) => StatusCode::BAD_REQUEST,
            Failure::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Failure::Rejected { .. } => StatusCode::UNPROCESSABLE_ENTITY,
            Failure::Late { .. } => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self(status, failure.to_string().into())
    }
}
