//! How an agent is watched and steered from outside its process.

pub mod client;
mod flume_metrics;
pub mod http;
mod prometheus;
mod protocol;
pub mod socket;

pub use protocol::SOCKET_NAME;
