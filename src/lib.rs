//! flumen runs Apache Flume configurations, and shows where data is stuck and why.
//!
//! The product is the binary; this library only gives it an entry point. `docs/architecture.md`
//! describes the modules, whose imports point down the list below, as `.ci/imports` checks.

mod cli;

mod console;
mod control;
mod lab;

mod agent;
mod estate;

mod alert;
mod sink;
mod source;

mod channel;
mod intercept;

mod jvm;
mod kafka_consumer;

mod cdc;
mod checkpoint;

mod wire;

mod dirty;

mod format;

mod status;

mod config;

mod java;
mod journal;

mod event;
mod fault;
mod file_clocks;
mod file_metadata;
mod files;
mod permissions;
mod program;
mod retry;
mod server;
mod sys;
mod task;

mod text;

mod secrets;

#[cfg(test)]
mod testing;

pub use cli::run;
