//! The handlers that need no Java: Flume's JSON, and blobs.

use std::io;

use hyper::header::CONTENT_TYPE;
use hyper::{Request, StatusCode};

use super::json;
use super::server::{HttpLimits, Refusal};
use crate::config::{Count, Section, Value, key, settings};
use crate::event::{Batch, BatchView, Headers};
use crate::java::{Charset, OnBadBytes};
use crate::source::{SampleInput, TakeCut};
use crate::text::excerpt;

settings! {
    pub struct BuiltIn {
        /// `JSONHandler` takes an array of `{"headers": {...}, "body": "..."}`. `BlobHandler` and `BLOBHandler` take the body as one event, with the query's parameters as headers; the first adds `Content-Type`. Their full class names work too. Any other class runs in Java, and gets the keys under `handler.`.
        format: Format = key("handler").default("JSONHandler"),
        /// The charset of JSON whose `Content-Type` neither names one nor is `application/json`.
        default_charset: Charset = key("handler.defaultCharset").default("UTF-8"),
        /// The largest body for `BlobHandler`, in place of `maxRequestBytes`.
        max_blob_bytes: Count<{ 1 << 30 }> = key("handler.maxBlobLength").default("100000000"),
        /// A comma list of parameters without which a blob is refused.
        mandatory: String = key("handler.mandatoryParameters").default(""),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Format {
    Json,
    Blob { keeps_content_type: bool },
}

impl Value for Format {
    /// Two of the names differ only in their letter case.
    fn parse(text: &str) -> Result<Self, String> {
        const UNKNOWN: &str =
            "is not a handler that flumen has; `JSONHandler` takes Flume's JSON, and `BlobHandler` any body";
        let blob = |keeps_content_type| Ok(Self::Blob { keeps_content_type });
        match text {
            "JSONHandler" | "org.apache.flume.source.http.JSONHandler" => Ok(Self::Json),
            "BLOBHandler" | "org.apache.flume.source.http.BLOBHandler" => blob(false),
            "BlobHandler" | "org.apache.flume.sink.solr.morphline.BlobHandler" => blob(true),
            _ => Err(UNKNOWN.into()),
        }
    }
}

impl BuiltIn {
    pub fn has(name: &str) -> bool {
        Format::parse(name).is_ok()
    }

    pub fn check(&self, section: &mut Section, limits: &mut HttpLimits) {
        if self.format == (Format::Blob { keeps_content_type: true }) {
            limits.max_request_bytes = self.max_blob_bytes;
        } else {
            section.warn_if_set("handler.maxBlobLength", "has no effect unless the handler is BlobHandler");
        }
        if self.format != Format::Json {
            section.warn_if_set("handler.defaultCharset", "has no effect unless the handler is JSONHandler");
        }
        if self.format == Format::Json && !self.mandatory.is_empty() {
            section.warn("handler.mandatoryParameters", "has no effect on JSONHandler");
        }
    }

    pub fn read_sample(&self, input: SampleInput, take: TakeCut) -> io::Result<()> {
        input.read_whole_lines(take, |line, cuts| {
            let is_request =
                line.trim_ascii().strip_prefix(b"[").is_some_and(|rest| rest.trim_ascii().starts_with(b"{"));
            if self.format != Format::Json || !is_request {
                return cuts.batch.push(&Headers::default(), line);
            }
            match json_events(Request::new(line.to_vec()), self.default_charset) {
                Ok(batch) => {
                    for event in batch.iter() {
                        cuts.batch.push(event.headers, event.body);
                    }
                }
                Err(Refusal(status, why)) => {
                    cuts.refuse(line, format!("its sender would get {status}: {why}"))
                }
            }
        })
    }

    pub fn events(&self, request: Request<Vec<u8>>) -> Result<Batch, Refusal> {
        match self.format {
            Format::Json => json_events(request, self.default_charset),
            Format::Blob { keeps_content_type } => self.blob(request, keeps_content_type),
        }
    }

    fn blob(&self, request: Request<Vec<u8>>, keeps_content_type: bool) -> Result<Batch, Refusal> {
        let query = request.uri().query().unwrap_or_default();
        if percent_encoding::percent_decode_str(query).decode_utf8().is_err() {
            return Err(Refusal(StatusCode::BAD_REQUEST, "a parameter of the query is not UTF-8".into()));
        }
        let mut pairs: Vec<_> = form_urlencoded::parse(query.as_bytes()).collect();
        if keeps_content_type && let Some(value) = content_type(&request) {
            pairs.push(("Content-Type".into(), value.into()));
        }
        // Of several values the first counts.
        let headers: Headers = pairs.into_iter().rev().collect();
        let mut mandatory = self.mandatory.split(',').map(str::trim).filter(|name| !name.is_empty());
        if let Some(name) = mandatory.find(|name| headers.get(name).is_none()) {
            return Err(Refusal(
                StatusCode::BAD_REQUEST,
                format!("the parameter `{name}` is missing").into(),
            ));
        }
        let mut view = BatchView::default();
        view.push(&headers, 0..request.body().len());
        Ok(view.finish(request.into_body()))
    }
}

fn content_type(request: &Request<Vec<u8>>) -> Option<&str> {
    str::from_utf8(request.headers().get(CONTENT_TYPE)?.as_bytes()).ok()
}

/// Takes the request, so that its body is not held while the events wait.
fn json_events(request: Request<Vec<u8>>, default_charset: Charset) -> Result<Batch, Refusal> {
    let content_type = content_type(&request).unwrap_or_default().to_ascii_lowercase();
    let named = content_type.split(';').find_map(|part| part.trim().strip_prefix("charset="));
    let (read_as, stored_as) = match named.map(|name| name.trim_matches('"')) {
        Some(name) => {
            let Some(charset) = Charset::named(name) else {
                let cause = format!("the charset `{}` is not supported", excerpt(name));
                return Err(Refusal(StatusCode::UNSUPPORTED_MEDIA_TYPE, cause.into()));
            };
            (charset, if charset == Charset::Utf16 { charset } else { Charset::UTF_8 })
        }
        None if content_type.starts_with("application/json") => (Charset::UTF_8, Charset::UTF_8),
        None => (default_charset, Charset::UTF_8),
    };
    let bad = |cause: String| Refusal(StatusCode::BAD_REQUEST, cause.into());
    let text = read_as.decode(request.body(), OnBadBytes::Fail).map_err(|offset| {
        let advice = "name its charset, as in `Content-Type: application/json; charset=GBK`";
        bad(format!("byte {offset} of the body is not valid {}; {advice}", read_as.name()))
    })?;
    json::parse(&text, stored_as).map_err(bad)
}
