//! A handler that is a Java class. It makes the events of each request. `HostedHandler.java` is the other side.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use hyper::{Request, StatusCode};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::connection::Connection;
use super::server::Refusal;
use crate::event::Batch;
use crate::fault::{Fault, FaultKind, Reason};
use crate::jvm::{CallError, Decoder, Encoder, Instance, JavaClass, Malformed, Renewed};
use crate::status::Probe;
use crate::text;

/// A request takes one slot, and one more for each [`SLOT_BYTES`] of its body, up to all. So at most 64 run side by
/// side, with 16 MiB between them, or one that is larger.
const SLOTS: usize = 64;
const SLOT_BYTES: usize = 256 << 10;
/// For a request's turn and the handler's work together.
const TIMEOUT: Duration = Duration::from_secs(30);
/// For a handler whose JVM is starting.
const START_TIMEOUT: Duration = Duration::from_millis(100);
const NOT_RUNNING: &str = "the handler is not running; nothing was stored";

/// The kinds of answer.
const EVENTS: usize = 0;
const BAD_REQUEST: usize = 1;

pub struct JavaHandler {
    class: JavaClass,
    probe: Arc<Probe>,
    instance: Renewed,
    slots: Arc<Semaphore>,
}

impl JavaHandler {
    pub async fn start(class: &JavaClass, probe: &Arc<Probe>) -> Result<Self, Fault> {
        let instance = Renewed::new(class, probe, Encoder::default);
        instance.get().await?;
        Ok(Self {
            class: class.clone(),
            probe: probe.clone(),
            instance,
            slots: Arc::new(Semaphore::new(SLOTS)),
        })
    }

    pub async fn events(&self, request: Request<Vec<u8>>, client: SocketAddr) -> Result<Batch, Refusal> {
        let Ok(Ok(instance)) = timeout(START_TIMEOUT, self.instance.get()).await else {
            return Err(self.unavailable(NOT_RUNNING));
        };
        let Ok(answer) = timeout(TIMEOUT, self.call(&instance, request, client)).await else {
            let cause = format!("no reply within {}", text::duration(TIMEOUT));
            let fault = Fault::new("handle a request with", self.class.name(), cause);
            self.probe.incident(fault.of_kind(FaultKind::NoReply));
            return Err(self.unavailable("the handler took too long; nothing was stored"));
        };
        match answer.and_then(|answer| Ok(decode(answer)?)) {
            Ok(decoded) => decoded,
            Err(CallError::Threw(thrown)) => {
                let cause = thrown.reason().map(|exception| format!("the handler threw {exception}"));
                Err(Refusal(StatusCode::INTERNAL_SERVER_ERROR, cause))
            }
            Err(_) => Err(self.unavailable(NOT_RUNNING)),
        }
    }

    async fn call(
        &self,
        instance: &Instance,
        request: Request<Vec<u8>>,
        client: SocketAddr,
    ) -> Result<Decoder, CallError> {
        let wanted = (1 + request.body().len() / SLOT_BYTES).min(SLOTS);
        let slots = self.slots.clone().acquire_many_owned(wanted as u32).await;
        let answer = instance.call("getEvents", encode(request, client));
        // The slots stay taken for as long as the handler works, even if nobody waits for it any more.
        let holding = tokio::spawn(async move {
            let _slots = slots;
            answer.await
        });
        holding.await.unwrap_or_else(|_| Err(CallError::Failed("the agent is stopping".into())))
    }

    fn unavailable(&self, cause: &str) -> Refusal {
        self.probe.count(|counters| counters.puts_refused += 1);
        Refusal(StatusCode::SERVICE_UNAVAILABLE, cause.into())
    }
}

/// Takes the request, so that its body is not held while the handler works.
fn encode(request: Request<Vec<u8>>, client: SocketAddr) -> Encoder {
    let connection: &Connection = request.extensions().get().expect("the handler asks for it");
    let mut message = Encoder::default().text(request.method().as_str());
    message = message.text(&format!("{:?}", request.version())).text(request.uri().path());
    message = match request.uri().query() {
        Some(query) => message.flag(true).text(query),
        None => message.flag(false),
    };
    message = message.flag(connection.is_secure);
    for address in [client, connection.local_address] {
        message = match address.ip().to_canonical() {
            IpAddr::V4(ip) => message.bytes(&ip.octets()),
            IpAddr::V6(ip) => message.bytes(&ip.octets()),
        };
        message = message.number(address.port().into());
    }
    message = message.number(request.headers().len());
    for (name, value) in request.headers() {
        message = message.text(&connection.spelling(name)).bytes(value.as_bytes());
    }
    message.bytes(request.body())
}

fn decode(mut answer: Decoder) -> Result<Result<Batch, Refusal>, Malformed> {
    Ok(match answer.number()? {
        EVENTS => Ok(answer.events()?),
        BAD_REQUEST => {
            let cause = Reason::quoting("the handler calls it a bad request", &answer.text()?);
            Err(Refusal(StatusCode::BAD_REQUEST, cause))
        }
        _ => {
            let cause = format!(
                "the handler calls HttpServletRequest.{}, which flumen does not have; set `runtime = java` on the source",
                answer.text()?
            );
            Err(Refusal(StatusCode::INTERNAL_SERVER_ERROR, cause.into()))
        }
    })
}
