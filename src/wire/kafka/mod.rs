//! Kafka, through librdkafka.
//!
//! `properties` turns the Java client's settings into librdkafka's. The `producer` sends batches as the
//! `encoder` lays them out, and the `consumer` reads in a group through the `decoder`.

mod broker_health;
mod consumer;
mod decoder;
mod encoder;
mod jaas;
mod producer;
mod properties;
mod settings;

#[cfg(test)]
pub mod mock;

use std::time::Duration;

pub use consumer::{Consumer, Subscription, Topics};
pub use decoder::Decoder;
pub use encoder::{Encoder, Partitioning, TopicName, TopicRule};
pub use producer::{Producer, Sent};
pub use properties::{ClientSettings, Role};
pub use settings::{Brokers, Group, TopicHeader};

/// For those that retry by themselves, having no runner to do it.
pub fn retry_pause(failures: u32) -> Duration {
    Duration::from_millis(250 << failures.min(4))
}
