//! A client for HDFS. `hadoop-native` carries the calls to a NameNode, and the DataNode protocol is ours.
//!
//! A `file_writer` fills one `block_writer` after another, each on the DataNodes that `placement` gets for it.
//! A block goes as `packet`s down a `pipeline`. When that fails, `blame` finds the node, and the `replicas`
//! that are left carry on. What is learnt about the nodes goes in the cluster's `health`.
//!
//! No call here limits its whole time: the caller does, and then drops the file.

mod blame;
mod block_writer;
mod client;
mod connection;
mod error;
mod file_writer;
mod health;
mod name_node;
mod packet;
mod pipeline;
mod placement;
mod proto;
mod reader;
mod replicas;
mod sasl;
mod settings;
mod stream;
mod stripes;

pub use client::Client;
pub use file_writer::{FileWriter, Replication};
pub use health::Health;
pub use reader::read;
pub use settings::{DEFAULT_PORT, Login, Settings};
