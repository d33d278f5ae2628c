//! The monitoring port. It only ever reads.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use super::{flume_metrics, prometheus};
use crate::fault::FaultContext;
use crate::status::{Grade, Link};

const MAX_CONNECTIONS: usize = 64;
/// For the one request of a connection and its answer, so that clients which stop reading cannot hold every place.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// A port that is taken is tried again for ever.
pub async fn serve(address: SocketAddr, link: Link) {
    let mut has_complained = false;
    let place = match address.ip() {
        ip if ip.is_unspecified() => address.port().to_string(),
        ip => format!("{} of {ip}", address.port()),
    };
    let listener = loop {
        match TcpListener::bind(address).await.context("serve metrics on port", &place) {
            Ok(listener) => break listener,
            Err(fault) if !std::mem::replace(&mut has_complained, true) => {
                tracing::error!("{fault}; trying again")
            }
            Err(_) => {}
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    };
    match listener.local_addr().unwrap_or(address) {
        bound if bound.ip() == Ipv4Addr::UNSPECIFIED => {
            tracing::info!(
                "metrics are at http://127.0.0.1:{}/metrics, and on every other interface",
                bound.port()
            )
        }
        bound => tracing::info!("metrics are at http://{bound}/metrics"),
    }
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(permit) = room.clone().acquire_owned().await {
        let Ok((socket, _)) = listener.accept().await else {
            tokio::time::sleep(RETRY_PAUSE).await;
            continue;
        };
        let link = link.clone();
        tokio::spawn(async move {
            let service = service_fn(|request| respond(request, link.clone()));
            let served =
                http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(socket), service);
            // A client that hangs up or talks nonsense concerns nobody but itself.
            let _ = tokio::time::timeout(REQUEST_TIMEOUT, served).await;
            drop(permit);
        });
    }
}

async fn respond(request: Request<Incoming>, mut link: Link) -> Result<Response<Full<Bytes>>, Infallible> {
    let (status, content_type, body) = match request.uri().path().to_ascii_lowercase().as_str() {
        _ if matches!(*request.method(), Method::TRACE | Method::OPTIONS) => {
            (StatusCode::FORBIDDEN, "text/plain", String::new())
        }
        "/metrics" => {
            (StatusCode::OK, "application/json;charset=utf-8", flume_metrics::render(&*link.fresh().await))
        }
        "/prometheus" => (
            StatusCode::OK,
            "text/plain; version=0.0.4; charset=utf-8",
            prometheus::render(&*link.fresh().await),
        ),
        "/health" => {
            let verdict = &link.fresh().await.verdict;
            let is_bad = verdict.health.grade() == Grade::Bad;
            let status = if is_bad { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK };
            (status, "application/json", serde_json::json!(verdict).to_string())
        }
        "/" => (
            StatusCode::OK,
            "text/html;charset=utf-8",
            "The metrics are <a href=\"./metrics\">here</a>.\n".into(),
        ),
        _ => (StatusCode::NOT_FOUND, "text/plain", "Try /metrics, /prometheus or /health.\n".into()),
    };
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    Ok(response)
}
