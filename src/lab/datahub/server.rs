//! HTTP for the emulator: signatures, compression and the form of errors.

use std::future::pending;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::header::{ACCEPT_ENCODING, AUTHORIZATION, CONTENT_TYPE, DATE};
use hyper::http::request::Parts;
use hyper::{HeaderMap, Request, StatusCode};
use jiff::{SignedDuration, Timestamp};
use tokio::net::TcpListener;

use super::resource::invalid;
use super::routes::{self, Call, LAB_PATH, Reply};
use super::service::{InjectedFault, Service};
use crate::server::{self, HttpOptions, Limit, Response};
use crate::wire::datahub::signature::{authorization, date_of, header, http_date};
use crate::wire::datahub::{ACTION_HEADER, Compression, JSON, PROTOBUF, REQUEST_ID_HEADER, Refusal, code};

const CONNECTIONS: Limit = Limit::Queue(256);
/// The lenient reading of the service's "4 MB".
const MAX_BODY_BYTES: usize = 4 << 20;
const MAX_SKEW: SignedDuration = SignedDuration::from_mins(15);
/// Also ends a connection that is kept open and not used.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);

pub async fn serve(listener: TcpListener, service: Arc<Service>) {
    server::accept(listener, CONNECTIONS, pending(), drop, |socket, _| {
        let service = service.clone();
        let _ = socket.set_nodelay(true);
        let options = HttpOptions { head_timeout: REQUEST_TIMEOUT, keep_alive: true };
        server::serve_http(socket, options, pending(), move |request| respond(service.clone(), request))
    })
    .await;
}

/// An error closes the connection.
async fn respond(service: Arc<Service>, request: Request<Incoming>) -> io::Result<Response> {
    let (head, body) = request.into_parts();
    // The way to heal must stay open.
    let has = |fault| service.has(fault) && !head.uri.path().ends_with(LAB_PATH);
    let body = tokio::time::timeout(REQUEST_TIMEOUT, Limited::new(body, MAX_BODY_BYTES).collect()).await?;
    if has(InjectedFault::Outage) {
        return Err(io::ErrorKind::ConnectionAborted.into());
    }
    let now = Timestamp::now() + SignedDuration::from_hours(has(InjectedFault::SkewedClock).into());
    let answer = async {
        authenticate(&service, &head, now)?;
        let body =
            body.map_err(|_| Refusal::new(code::LIMIT_EXCEEDED, "The request body is larger than 4 MB."))?;
        let body =
            Compression::unpack(body.to_bytes(), &head.headers, MAX_BODY_BYTES).await.map_err(invalid)?;
        let is_protobuf =
            header(&head.headers, CONTENT_TYPE.as_str()).is_some_and(|kind| kind.starts_with(PROTOBUF));
        let protobuf_action = header(&head.headers, ACTION_HEADER).filter(|_| is_protobuf);
        let call = Call { method: head.method.as_str(), path: head.uri.path(), protobuf_action, body };
        routes::answer(&service, call)
    };
    let (status, content_type, body) = match answer.await {
        Ok(Reply::Empty) => (StatusCode::OK, JSON, Bytes::new()),
        Ok(Reply::Json(value)) => (StatusCode::OK, JSON, value.to_string().into()),
        Ok(Reply::Frame(frame)) => (StatusCode::OK, PROTOBUF, frame),
        Err(refusal) => (status_of(&refusal), JSON, serde_json::to_vec(&refusal)?.into()),
    };
    let wanted = header(&head.headers, ACCEPT_ENCODING.as_str()).and_then(Compression::of_encoding);
    let compression = wanted.filter(|_| status.is_success()).unwrap_or(Compression::None);
    let mut headers = HeaderMap::new();
    let mut response = server::response(status, content_type, compression.pack(body, &mut headers).await?);
    headers.insert(REQUEST_ID_HEADER, fastrand::u64(..).into());
    headers.insert(DATE, http_date(now).try_into().map_err(io::Error::other)?);
    response.headers_mut().extend(headers);
    Ok(response)
}

fn authenticate(service: &Service, head: &Parts, now: Timestamp) -> Result<(), Refusal> {
    let options = &service.options;
    let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
    let expected =
        authorization(&options.access_id, &options.access_key, head.method.as_str(), path, &head.headers);
    if !expected.is_ok_and(|expected| header(&head.headers, AUTHORIZATION.as_str()) == Some(&expected)) {
        return Err(Refusal::new(code::UNAUTHORIZED, "The signature does not match."));
    }
    if options.checks_clock
        && date_of(&head.headers).is_none_or(|date| date.duration_since(now).abs() > MAX_SKEW)
    {
        return Err(Refusal::new(code::UNAUTHORIZED, "The date of the request is too far from the present."));
    }
    Ok(())
}

fn status_of(refusal: &Refusal) -> StatusCode {
    match refusal.code.as_str() {
        code::UNAUTHORIZED => StatusCode::FORBIDDEN,
        code::LIMIT_EXCEEDED => StatusCode::TOO_MANY_REQUESTS,
        other if other.starts_with("NoSuch") => StatusCode::NOT_FOUND,
        _ => StatusCode::BAD_REQUEST,
    }
}
