//! Carries one signed call.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use hyper::header::{ACCEPT_ENCODING, AUTHORIZATION, CONTENT_TYPE, DATE, HeaderValue};
use hyper::{HeaderMap, Method};
use jiff::Timestamp;

use super::signature::{authorization, date_of, header, http_date};
use super::{ACTION_HEADER, Access, Compression, Error, JSON, PROTOBUF, REQUEST_ID_HEADER, Refusal};
use crate::fault::Reason;
use crate::wire::http::{self, MAX_REPLY_BYTES};
use crate::wire::malformed;
use crate::wire::tls::Tls;

pub const CALL_TIMEOUT: Duration = Duration::from_secs(30);

pub enum Body {
    None,
    Json(Bytes),
    Protobuf { action: &'static str, frame: Bytes },
}

pub struct Transport {
    pub access: Access,
    client: http::Client,
}

impl Transport {
    pub fn new(access: Access) -> Self {
        let tls = Tls::for_https(access.trust_all);
        Self { client: http::Client::new(access.url.0.clone(), tls, access.route.0.clone()), access }
    }

    /// Gives the body of a successful reply. `path` is below the topic's.
    pub async fn call(&self, method: Method, path: &str, body: Body) -> Result<Bytes, Error> {
        let path = &format!("/projects/{}/topics/{}{path}", self.access.project, self.access.topic);
        let (headers, body) = self.signed(&method, path, body).await?;
        let (head, body) = self.client.send(method, path, headers, body, CALL_TIMEOUT).await?.into_parts();
        let body = Compression::unpack(body, &head.headers, MAX_REPLY_BYTES).await?;
        if head.status.is_success() {
            return Ok(body);
        }
        let refusal: Refusal = serde_json::from_slice(&body).map_err(|_| {
            let cause = format!("the reply is not DataHub's: HTTP {}", head.status);
            io::Error::other(Reason::quoting(cause, &String::from_utf8_lossy(&body)))
        })?;
        Err(Error::Refused(Refusal {
            request_id: header(&head.headers, REQUEST_ID_HEADER).map(String::from),
            skew: date_of(&head.headers)
                .map(|date| date.duration_since(Timestamp::now()))
                .unwrap_or_default(),
            ..refusal
        }))
    }

    async fn signed(&self, method: &Method, path: &str, body: Body) -> io::Result<(HeaderMap, Bytes)> {
        let Access { access_id, access_key, security_token, compression, .. } = &self.access;
        let value = |text: &str| {
            HeaderValue::from_str(text)
                .map_err(|_| malformed("the access id or the token has a control character"))
        };
        let mut headers = HeaderMap::new();
        let (content_type, body) = match body {
            Body::None => (JSON, Bytes::new()),
            Body::Json(text) => (JSON, text),
            Body::Protobuf { action, frame } => {
                headers.insert(ACTION_HEADER, HeaderValue::from_static(action));
                (PROTOBUF, frame)
            }
        };
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        headers.insert("x-datahub-client-version", HeaderValue::from_static("1.1"));
        if let Some(name) = compression.encoding() {
            headers.insert(ACCEPT_ENCODING, name);
        }
        if let Some(token) = security_token {
            headers.insert("x-datahub-security-token", value(token.expose())?);
        }
        // The raw size is signed, so signing comes last.
        let body = compression.pack(body, &mut headers).await?;
        headers.insert(DATE, value(&http_date(Timestamp::now()))?);
        let signed = authorization(access_id, access_key, method.as_str(), path, &headers)?;
        headers.insert(AUTHORIZATION, value(&signed)?);
        Ok((headers, body))
    }
}
