//! What librdkafka reports about its connections, as faults.

use std::net::SocketAddr;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::client::{Client, ClientContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use regex::Regex;
use tokio::sync::watch;

use crate::fault::{Fault, FaultKind};
use crate::text;

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const POLL_TIMEOUT: Duration = Duration::from_millis(20);
const REFUSED: &str = "Connection refused";
const UNTRUSTED: &str = "the broker's TLS certificate is not trusted, has expired or names another host; \
                         see `ssl.truststore.location`";

pub struct BrokerHealth {
    pub brokers: String,
    /// Why a connection last failed.
    reason: Mutex<Option<String>>,
    /// Sent each time that no broker is left to try, or the client is beyond use.
    outage: watch::Sender<()>,
    is_down: AtomicBool,
}

impl BrokerHealth {
    pub fn new(brokers: &str) -> Self {
        Self {
            brokers: brokers.to_owned(),
            reason: Mutex::default(),
            outage: watch::Sender::default(),
            is_down: false.into(),
        }
    }

    /// For `ClientContext::error`.
    pub fn record_error(&self, error: &KafkaError, reason: &str) {
        let code = error.rdkafka_error_code();
        if code == Some(Code::AllBrokersDown) {
            self.is_down.store(true, Ordering::Relaxed);
        } else {
            *self.reason.lock() = Some(plain(reason));
        }
        if matches!(code, Some(Code::AllBrokersDown | Code::Fatal)) {
            self.outage.send_replace(());
        }
    }

    pub fn record_answer(&self) {
        self.is_down.store(false, Ordering::Relaxed);
    }

    /// Whether every broker has failed since an answer was last recorded.
    pub fn is_down(&self) -> bool {
        self.is_down.load(Ordering::Relaxed)
    }

    /// Changes at each outage from now on.
    pub fn outages(&self) -> watch::Receiver<()> {
        self.outage.subscribe()
    }

    /// Takes the reason for the last failure, which is over or is being reported.
    pub fn forget(&self) -> Option<String> {
        self.reason.lock().take()
    }

    /// Gives the reason for the last failed connection as the cause, or else `otherwise`.
    pub fn fault(&self, operation: &str, otherwise: &str) -> Fault {
        let (cause, kind) = match self.reason.lock().clone() {
            Some(reason) if reason.ends_with(REFUSED) => (reason, FaultKind::Refused),
            Some(reason) => (reason, FaultKind::Other),
            None => (otherwise.to_owned(), FaultKind::NoReply),
        };
        let own_name = format!("{}: ", self.brokers);
        Fault::new(operation, &self.brokers, cause.strip_prefix(&own_name).unwrap_or(&cause)).of_kind(kind)
    }

    /// Blocks until a broker has described the cluster, or each has failed. `serve` handles the
    /// client's events, and says whether to go on waiting.
    pub fn connect<C: ClientContext>(
        &self,
        client: &Client<C>,
        mut serve: impl FnMut() -> bool,
    ) -> Result<(), Fault> {
        let started = Instant::now();
        loop {
            let asked = Instant::now();
            if client.fetch_cluster_id(POLL_TIMEOUT).is_some() || !serve() {
                break;
            }
            // Not everything that speaks Kafka's protocol names its cluster, and then the call does not wait.
            let seems_nameless =
                asked.elapsed() < POLL_TIMEOUT / 2 || started.elapsed() > CONNECT_TIMEOUT / 2;
            if seems_nameless && client.fetch_metadata(None, CONNECT_TIMEOUT / 2).is_ok() {
                break;
            }
            if started.elapsed() >= self.time_limit() {
                let silence = format!("no reply within {}", text::duration(CONNECT_TIMEOUT));
                return Err(self.fault("connect to", &silence));
            }
        }
        self.forget();
        Ok(())
    }

    /// How long connecting may take, given what has failed so far. The count of outages is no guide
    /// here: the first may have come before anyone listened.
    fn time_limit(&self) -> Duration {
        let Some(reason) = &*self.reason.lock() else { return CONNECT_TIMEOUT };
        // A name may have several addresses, as `localhost` has, and a broker at only one of them.
        let is_name = self.brokers.parse::<SocketAddr>().is_err();
        let has_more_to_try = self.brokers.contains(',') || (is_name && reason.ends_with(REFUSED));
        if has_more_to_try { CONNECT_TIMEOUT / 4 } else { Duration::ZERO }
    }
}

/// One of librdkafka's reasons without its timings, which would make each repeat look new, and with
/// Java's names for the settings that it advises on.
fn plain(reason: &str) -> String {
    static NOISE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^\w+://|/(bootstrap|\d+)\b|Connect to ipv[46]#\S+ failed: | \(after \d+ms in state .*$")
            .expect("a valid pattern")
    });
    static KERBEROS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"SASL handshake failed .*GSSAPI Error: [^(]*\((.+)\)").expect("a valid pattern")
    });
    let reason = NOISE.replace_all(reason, "").replace("Failed to initialize SASL authentication: ", "");
    let reason = KERBEROS.replace(&reason, "Kerberos: $1");
    match reason.split_once("SSL handshake failed") {
        Some((broker, detail)) if detail.contains("certificate verify failed") => {
            format!("{broker}{UNTRUSTED}")
        }
        _ => reason.into_owned(),
    }
}

/// An error in words, without the names of its enum variants.
pub fn describe(error: &KafkaError) -> String {
    let Some(code) = error.rdkafka_error_code() else { return error.to_string() };
    let text = code.to_string();
    let words = text.split_once(" (").and_then(|(_, rest)| rest.strip_suffix(')')).unwrap_or(&text);
    words.trim_start_matches("Local: ").trim_start_matches("Broker: ").to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn connecting_goes_on_while_another_address_may_answer() {
        let cases = [
            ("127.0.0.1:9092", REFUSED, false),
            ("localhost:9092", REFUSED, true),
            ("localhost:9092", "SASL authentication error", false),
            ("127.0.0.1:9092,127.0.0.1:9093", "SASL authentication error", true),
        ];
        for (brokers, reason, goes_on) in cases {
            let broker_health = BrokerHealth::new(brokers);
            assert_eq!(broker_health.time_limit(), CONNECT_TIMEOUT);
            broker_health.record_error(&KafkaError::Global(Code::BrokerTransportFailure), reason);
            assert_eq!(!broker_health.time_limit().is_zero(), goes_on, "{brokers}: {reason}");
        }
    }
}
