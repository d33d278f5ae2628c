//! Writes events to Kafka topics, with many batches in flight. With a `transactional.id` it does so exactly once.

mod plan;
mod writer;

pub use plan::{Plan, TYPE};
