//! Receives events over HTTP. One request is one put, answered once it is stored.

mod json;
mod refusal;
pub mod server;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use async_trait::async_trait;
use hyper::header::CONTENT_TYPE;
use hyper::{Method, Request, StatusCode};

use self::server::{Handler, HttpLimits, Refusal};
use super::listener::{Connections, Listener};
use super::{AwaitedChannel, Context, SampleInput, Source, TakeCut};
use crate::channel::{Receipt, Stage};
use crate::config::{Checked, Count, NoEffect, Section, Settings, Type, Value, key, nested, settings};
use crate::event::{Batch, BatchView, Headers};
use crate::fault::Fault;
use crate::intercept::Arrival;
use crate::java::{Charset, OnBadBytes};
use crate::status::{Contact, Origin, Traffic};
use crate::text::excerpt;
use crate::wire::budget::Share;
use crate::wire::tls::{ServerTls, Tls};

pub const TYPE: Type<dyn Source> = Type {
    name: "http",
    classes: &["org.apache.flume.source.http.HTTPSource"],
    about: "Receives events by POST on any path, and answers 200 once they are stored. A full channel is a 503.",
    settings: Http::SPECS,
    check,
};

settings! {
    struct Http {
        /// The address or name to listen on.
        bind: String = key("bind").default("0.0.0.0"),
        /// The port to listen on.
        port: u16 = key("port"),
        connections: Connections = nested(),
        /// `JSONHandler` takes an array of `{"headers": {...}, "body": "..."}`. `BlobHandler` and `BLOBHandler` take the body as one event, with the query's parameters as headers; the first adds `Content-Type`. Their full class names work too.
        format: Format = key("handler").default("JSONHandler"),
        /// The charset of JSON whose `Content-Type` neither names one nor is `application/json`.
        default_charset: Charset = key("handler.defaultCharset").default("UTF-8"),
        /// The largest body for `BlobHandler`, in place of `maxRequestBytes`.
        max_blob_bytes: Count<{ 1 << 30 }> = key("handler.maxBlobLength").default("100000000"),
        /// A comma list of parameters without which a blob is refused.
        mandatory: String = key("handler.mandatoryParameters").default(""),
        limits: HttpLimits = nested(),
        tls: ServerTls = nested(),
        /// There is no Jetty.
        _threads: NoEffect = key("QueuedThreadPool.*").also(&["HttpConfiguration.*", "ServerConnector.*", "SslContextFactory.*"]),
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

struct Plan {
    settings: Http,
    listener: Listener,
    tls: Option<Arc<Tls>>,
}

fn check(section: &mut Section) -> Checked<Arc<dyn Source>> {
    let mut settings: Http = section.read()?;
    let listener = Listener::new(&settings.bind, settings.port, &settings.connections);
    listener.claim(section)?;
    if settings.format == (Format::Blob { keeps_content_type: true }) {
        settings.limits.max_request_bytes = settings.max_blob_bytes;
    } else {
        section.warn_if_set("handler.maxBlobLength", "has no effect unless the handler is BlobHandler");
    }
    if settings.format != Format::Json {
        section.warn_if_set("handler.defaultCharset", "has no effect unless the handler is JSONHandler");
    }
    if settings.format == Format::Json && !settings.mandatory.is_empty() {
        section.warn("handler.mandatoryParameters", "has no effect on JSONHandler");
    }
    Ok(Arc::new(Plan { tls: settings.tls.check(section)?, listener, settings }))
}

#[async_trait]
impl Source for Plan {
    fn target(&self) -> String {
        self.listener.endpoint().to_string()
    }

    fn read_sample(&self, input: SampleInput, take: TakeCut) -> io::Result<()> {
        input.read_whole_lines(take, |line, cuts| {
            let is_request =
                line.trim_ascii().strip_prefix(b"[").is_some_and(|rest| rest.trim_ascii().starts_with(b"{"));
            if self.settings.format != Format::Json || !is_request {
                return cuts.batch.push(&Headers::default(), line);
            }
            match json_events(Request::new(line.to_vec()), self.settings.default_charset) {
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

    async fn run(self: Arc<Self>, context: Context) -> Result<(), Fault> {
        server::serve(&self.listener, self.tls.clone(), self.settings.limits.clone(), self.clone(), context)
            .await
    }
}

#[async_trait]
impl Handler for Plan {
    async fn handle(
        &self,
        request: Request<Vec<u8>>,
        client: SocketAddr,
        share: &mut Share,
        context: &Context,
    ) -> Result<(), Refusal> {
        let tells_cause = refusal::may_know_the_cause(client.ip(), request.headers());
        let bytes = request.body().len();
        let batch = match (request.method(), self.settings.format) {
            (&Method::POST | &Method::GET, Format::Json) => {
                json_events(request, self.settings.default_charset)?
            }
            (&Method::POST | &Method::GET, Format::Blob { keeps_content_type }) => {
                self.blob(request, keeps_content_type)?
            }
            (&Method::OPTIONS | &Method::TRACE, _) => {
                return Err(Refusal(StatusCode::FORBIDDEN, "use POST".into()));
            }
            _ => return Err(Refusal(StatusCode::METHOD_NOT_ALLOWED, "use POST".into())),
        };
        let unavailable = |cause: &str| Refusal(StatusCode::SERVICE_UNAVAILABLE, cause.into());
        let (origin, traffic) = (Origin::new(client, None), Traffic::new(batch.len(), bytes));
        let awaited = AwaitedChannel::default();
        let Some(admitted) = context.admit_within(batch, Arrival::AsList, share, &awaited).await else {
            context.probe.count(|counters| counters.puts_refused += 1);
            context.note_sender(&origin, Contact::Refused);
            return Err(unavailable(&refusal::sentence(context, &awaited, tells_cause)));
        };
        context.note_sender(&origin, Contact::Sent(traffic));
        let (receipt, stored) = Receipt::awaited(Stage::Stored);
        admitted.commit(Some(receipt));
        stored.await.map(drop).map_err(|_| unavailable("the channel closed before the events were stored"))
    }
}

impl Plan {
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
        let mut mandatory = self.settings.mandatory.split(',').map(str::trim).filter(|name| !name.is_empty());
        if let Some(name) = mandatory.find(|name| headers.get(name).is_none()) {
            return Err(Refusal(StatusCode::BAD_REQUEST, format!("the parameter `{name}` is missing")));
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
                return Err(Refusal(StatusCode::UNSUPPORTED_MEDIA_TYPE, cause));
            };
            (charset, if charset == Charset::Utf16 { charset } else { Charset::UTF_8 })
        }
        None if content_type.starts_with("application/json") => (Charset::UTF_8, Charset::UTF_8),
        None => (default_charset, Charset::UTF_8),
    };
    let bad = |cause| Refusal(StatusCode::BAD_REQUEST, cause);
    let text = read_as.decode(request.body(), OnBadBytes::Fail).map_err(|offset| {
        let advice = "name its charset, as in `Content-Type: application/json; charset=GBK`";
        bad(format!("byte {offset} of the body is not valid {}; {advice}", read_as.name()))
    })?;
    json::parse(&text, stored_as).map_err(bad)
}
