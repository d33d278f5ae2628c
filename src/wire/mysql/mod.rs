//! MySQL's protocol, which MariaDB and OceanBase speak too: connecting to one host, errors as faults,
//! and SQL text that means the same under every `sql_mode`.

mod engine;
mod error;
mod server;
mod sql;

#[cfg(test)]
pub mod mock;

pub use engine::Engine;
pub use error::{Blame, blame, fault, is_connection_lost};
pub use server::{Security, SecuritySettings, Server};
pub use sql::{TableName, put_hex, put_literal, quote};
