//! Kafka, through librdkafka.
//!
//! `properties` turns the Java client's settings into librdkafka's. The `producer` sends batches as the
//! `encoder` lays them out, and the `decoder` turns records back into events.

pub mod broker_health;
mod decoder;
mod encoder;
mod jaas;
mod producer;
mod properties;
mod sasl;
mod settings;
mod zookeeper;

#[cfg(test)]
pub mod mock;

pub use decoder::Decoder;
pub use encoder::{Address, Encoder, Partitioning, TopicName, TopicRule};
pub use producer::{Identity, News, Producer, Sent, Window};
pub use properties::{ClientSettings, Role};
pub use settings::{Brokers, Group};
pub use zookeeper::OldOffsets;
