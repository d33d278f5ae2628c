//! Receives events over HTTP. One request is one put, answered once it is stored.

mod built_in;
mod connection;
mod java;
mod json;
mod refusal;
pub mod server;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use async_trait::async_trait;
use hyper::{Method, Request, StatusCode};

use self::built_in::BuiltIn;
use self::java::JavaHandler;
use self::server::{Handler, HttpLimits, Refusal};
use super::listener::{Connections, Listener};
use super::{AwaitedChannel, Context, SampleInput, Source, TakeCut};
use crate::channel::{Receipt, Stage};
use crate::config::{Checked, NoEffect, Section, Setting, Settings, Spec, Type, key, nested, settings};
use crate::fault::Fault;
use crate::intercept::Arrival;
use crate::jvm::{ExtensionPoint, JavaClass};
use crate::status::{Contact, Origin, Traffic};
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
        handler: NamedHandler = nested(),
        limits: HttpLimits = nested(),
        tls: ServerTls = nested(),
        /// There is no Jetty.
        _threads: NoEffect = key("QueuedThreadPool.*").also(&["HttpConfiguration.*", "ServerConnector.*", "SslContextFactory.*"]),
    }
}

#[derive(Clone)]
enum NamedHandler {
    BuiltIn(BuiltIn),
    Java(JavaClass),
}

impl std::fmt::Debug for NamedHandler {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::BuiltIn(handler) => handler.fmt(formatter),
            Self::Java(class) => class.name().fmt(formatter),
        }
    }
}

settings! {
    struct ClassName {
        /// The reference has the sentence of the same key in [`BuiltIn`].
        name: String = key("handler"),
    }
}

/// The keys under `handler.` mean to a class whatever it makes of them, so they are not read as ours.
impl Setting for NamedHandler {
    const NESTED: &'static [Spec] = BuiltIn::SPECS;

    fn read(section: &mut Section, spec: &Spec) -> Checked<Self> {
        let is_class =
            |name| !BuiltIn::has(name) && JavaClass::is_named_by(ExtensionPoint::HttpHandler, name);
        if !section.text("handler").is_some_and(is_class) {
            return BuiltIn::read(section, spec).map(Self::BuiltIn);
        }
        let ClassName { name } = ClassName::read(section, spec)?;
        JavaClass::check(section, ExtensionPoint::HttpHandler, "handler", &name).map(Self::Java)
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
    if let NamedHandler::BuiltIn(handler) = &settings.handler {
        handler.check(section, &mut settings.limits);
    }
    Ok(Arc::new(Plan { tls: settings.tls.check(section)?, listener, settings }))
}

#[async_trait]
impl Source for Plan {
    fn target(&self) -> String {
        self.listener.endpoint().to_string()
    }

    fn read_sample(&self, input: SampleInput, take: TakeCut) -> io::Result<()> {
        match &self.settings.handler {
            NamedHandler::BuiltIn(handler) => handler.read_sample(input, take),
            NamedHandler::Java(_) => input.read_bodies(take),
        }
    }

    fn sample_remark(&self) -> Option<&'static str> {
        matches!(self.settings.handler, NamedHandler::Java(_)).then_some(
            "has a Java handler, which is not run: each line is taken as the body of one of its events",
        )
    }

    async fn run(self: Arc<Self>, context: Context) -> Result<(), Fault> {
        let handler = match &self.settings.handler {
            NamedHandler::BuiltIn(handler) => RunningHandler::BuiltIn(handler.clone()),
            NamedHandler::Java(class) => {
                let starting = JavaHandler::start(class, &context.probe);
                let Some(started) = context.stop.run_until_cancelled(starting).await else { return Ok(()) };
                RunningHandler::Java(started?)
            }
        };
        let limits = self.settings.limits.clone();
        server::serve(&self.listener, self.tls.clone(), limits, Arc::new(handler), context).await
    }
}

enum RunningHandler {
    BuiltIn(BuiltIn),
    Java(JavaHandler),
}

#[async_trait]
impl Handler for RunningHandler {
    fn wants_connection(&self) -> bool {
        matches!(self, Self::Java(_))
    }

    async fn handle(
        &self,
        request: Request<Vec<u8>>,
        client: SocketAddr,
        share: &mut Share,
        context: &Context,
    ) -> Result<(), Refusal> {
        let tells_cause = refusal::may_know_the_cause(client.ip(), request.headers());
        let bytes = request.body().len();
        let batch = match (request.method(), self) {
            (&Method::POST | &Method::GET, Self::BuiltIn(handler)) => handler.events(request)?,
            (&Method::POST | &Method::GET, Self::Java(handler)) => handler.events(request, client).await?,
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
