//! What is done a few times a second while records are awaited.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::Instant;

use super::{Dispatcher, HELD_UP, News};
use crate::fault::Fault;
use crate::wire::kafka::producer::stall;
use crate::wire::kafka::producer::topics::Place;

const STALL_REMINDER: Duration = Duration::from_secs(5);

impl Dispatcher {
    pub(super) async fn watch(&mut self) {
        self.read_reports();
        self.watch_transaction().await;
        let waited = self.progress_at.elapsed();
        let places = if waited >= HELD_UP { self.backlog.awaited_places() } else { BTreeSet::new() };
        self.renew_layout(&places);
        let Some(client) = self.busy_client() else { return };
        // librdkafka empties its queue at a fatal error, but puts back the requests that fail after that.
        if client.fatal_error().is_some() {
            client.purge_queue();
        }
        if places.is_empty() {
            return;
        }
        let stranded = places.iter().filter(|place| self.is_stranded(**place)).count();
        let timeout = Duration::from_millis(self.settings.number("message.timeout.ms"));
        if stranded == places.len() {
            // Records cannot be taken from one partition's queue, so this waits until the others have their reports.
            self.disconnect();
            self.end_stall();
        } else if let Some(fault) = stall::diagnose(waited, timeout, &places, &self.topics, client.health()) {
            self.stall(fault).await;
        }
        self.round.is_ending |= stranded > 0;
    }

    /// Whether the records that wait there would do better with another client.
    fn is_stranded(&self, place: Place) -> bool {
        self.topics.is_stranded(place) || self.round.remade.contains(&self.topics.all[place.topic].name)
    }

    fn renew_layout(&mut self, held_up: &BTreeSet<Place>) {
        let max_age = Duration::from_millis(self.settings.number("topic.metadata.refresh.interval.ms"));
        if self.lookup.is_none()
            && let Some(client) = &self.client
            && let Some(topic) =
                self.topics.most_outdated(max_age, |topic| held_up.iter().any(|place| place.topic == topic))
        {
            let name = topic.name.clone();
            let lookup = client.look_up(name.clone());
            self.lookup = Some(Box::pin(async move { (name, lookup.await.ok()) }));
        }
    }

    pub(super) fn end_stall(&mut self) {
        if self.stall_told_at.take().is_some() {
            (self.tell)(News::Resumed);
        }
    }

    pub(super) async fn stall(&mut self, fault: Fault) {
        let is_due = self.stall_told_at.is_none_or(|at| at.elapsed() >= STALL_REMINDER);
        if !self.is_patient.load(Ordering::Relaxed) || (is_due && self.needs_new_credentials().await) {
            self.fault = Some(fault);
            self.disconnect();
        } else if is_due {
            self.stall_told_at = Some(Instant::now());
            (self.tell)(News::Stalled(fault));
        }
    }

    /// A client keeps those that it was made with, and would be locked out for ever.
    fn needs_new_credentials(&self) -> impl Future<Output = bool> + use<> {
        let is_secured = !matches!(&*self.settings.get("security.protocol").to_lowercase(), "" | "plaintext");
        let client = self.busy_client().filter(|client| is_secured && client.health().is_down());
        let check = client.map(|client| client.has_old_credentials(self.settings.clone()));
        async move {
            match check {
                Some(check) => check.await,
                None => false,
            }
        }
    }
}
