//! The real binary, as its users run it. These need nothing but the toolchain.

#[path = "../support/mod.rs"]
mod support;

mod avro_client;
mod channel_files;
mod command_line;
mod config_sources;
mod console;
mod control;
mod crowds;
mod datahub_sink;
mod datahub_source;
mod dirty_log;
mod examples;
mod exec_sink;
mod file_channel;
mod file_roll;
mod gone_files;
mod groups;
mod hdfs;
mod host_names;
mod http;
mod kafka;
mod kills;
mod large_headers;
mod leaks;
mod position_files;
mod reload;
mod replicat;
mod rereading;
mod rotation;
mod rows;
mod rpc;
mod running;
mod saved_events;
mod schema_urls;
mod selectors;
mod spooldir;
mod state_directory;
mod stops;
mod streams;
mod syslog;
mod taildir;
mod tls;
mod unacknowledged;
mod verdict;
