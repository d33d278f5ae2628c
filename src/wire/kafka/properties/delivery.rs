//! What a producer promises. As in Java, it is idempotent unless a property stands against that.

use super::translation::Translation;

/// The broker's own wait for its replicas must be able to end first.
const ANSWER_MARGIN_MILLIS: u64 = 5000;
const MOST_SOCKET_MILLIS: u64 = 300_000;
const MOST_IDLE_MILLIS: u64 = 20_000;

impl Translation<'_> {
    pub fn settle_delivery(&mut self) {
        let acks = self.settings.get("acks").to_ascii_lowercase();
        let is_retrying = self.settings.get("retries") != "0";
        let in_flight = self.settings.number("max.in.flight.requests.per.connection");
        let conflict = if !matches!(&*acks, "all" | "-1") {
            Some("needs `acks = all`")
        } else if !is_retrying {
            Some("needs `retries` above 0")
        } else {
            (in_flight > 5).then_some("allows 5 requests in flight at most")
        };
        let choice = self.settings.get("enable.idempotence");
        let is_idempotent = choice != "false" && conflict.is_none();
        self.settings.requires_idempotence = choice == "true";
        let is_transactional = self.settings.transactional_id.is_some();
        if is_transactional && !is_idempotent {
            let conflict = conflict.unwrap_or("needs `enable.idempotence = true`");
            return self.refuse("transactional.id", format!("asks for transactions, and that {conflict}"));
        }
        if let Some(conflict) = conflict.filter(|_| self.settings.requires_idempotence) {
            self.refuse("enable.idempotence", format!("is true, which {conflict}"));
        }
        self.put("enable.idempotence", is_idempotent);
        if is_idempotent {
            // A record is tried for ever anyway, and only the client can do that without a repeat.
            self.put("retries", i32::MAX);
        }
        let loss = match &*acks {
            "0" => Some("whenever a broker fails or refuses them"),
            "1" => Some("when a partition's leader changes, even as planned"),
            _ => None,
        };
        if let Some(loss) = loss {
            self.warn(
                "acks",
                format!("is {acks}, so records can be lost {loss}; without it, all replicas must have them"),
            );
        }
        let answer_millis = self.settings.number("request.timeout.ms") + ANSWER_MARGIN_MILLIS;
        // librdkafka lets no request outlast its transaction.
        let most = if is_transactional { self.settings.number("transaction.timeout.ms") } else { u64::MAX };
        self.put("socket.timeout.ms", answer_millis.min(most).min(MOST_SOCKET_MILLIS));
        if is_transactional {
            self.limit_idle_connections();
        }
    }

    /// A commit that has lost its coordinator looks for it again only when a connection closes.
    /// See [`add_note`](crate::sys::kafka_groups::add_note).
    fn limit_idle_connections(&mut self) {
        const KEY: &str = "connections.max.idle.ms";
        if (1..=MOST_IDLE_MILLIS).contains(&self.settings.number(KEY)) {
            return;
        }
        if !self.settings.get(KEY).is_empty() {
            self.warn(KEY, format!("has no effect with transactions, which need {MOST_IDLE_MILLIS} at most"));
        }
        self.put(KEY, MOST_IDLE_MILLIS);
    }
}
