//! Why records have no answer, once they have waited too long.

use std::collections::BTreeSet;
use std::time::Duration;

use super::refusal::topic_fault;
use super::topics::{Place, Topics};
use crate::fault::Fault;
use crate::wire::kafka::broker_health::BrokerHealth;

/// An election, and a connection that is made again, take less.
const LEADERLESS_WAIT: Duration = Duration::from_secs(3);

/// The oldest batch has had no report for `waited`, and records are awaited at `places`. A cause that is
/// known counts before the `timeout`.
pub fn diagnose(
    waited: Duration,
    timeout: Duration,
    places: &BTreeSet<Place>,
    topics: &Topics,
    health: &BrokerHealth,
) -> Option<Fault> {
    let fault_at = |place: &Place, cause: &str| {
        let topic = &topics.all[place.topic];
        let cause = format!("partition {} {cause}", place.partition);
        topic_fault(&health.brokers, &topic.name, topic.is_fixed, &cause)
    };
    if health.is_down() {
        return Some(health.fault("write to", "the connection was lost"));
    }
    let leaderless =
        places.iter().find(|place| topics.is_leaderless(**place) && !topics.is_stranded(**place));
    if let Some(place) = leaderless.filter(|_| waited >= LEADERLESS_WAIT.min(timeout)) {
        return Some(fault_at(place, "has no leader"));
    }
    if waited < timeout {
        return None;
    }
    for place in places {
        // librdkafka keeps it to itself when a broker answers that too few replicas are in sync.
        if let Some(layout) = topics.layout_of(*place).filter(|layout| layout.in_sync < layout.replicas) {
            let cause = format!(
                "gives no acknowledgement, with {} of {} replicas in sync; see its `min.insync.replicas`",
                layout.in_sync, layout.replicas
            );
            return Some(fault_at(place, &cause));
        }
    }
    Some(health.fault("write to", "no acknowledgement within `delivery.timeout.ms`"))
}
