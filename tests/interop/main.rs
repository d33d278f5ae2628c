//! flumen against other people's programs and data. `run`, beside this file, installs them.

#[path = "../support/mod.rs"]
mod support;

mod alert_rules;
mod changeover;
mod clocks;
mod configurations;
mod datahub_guide;
mod datahub_sdks;
mod differential;
mod estate;
mod full_disk;
mod goldengate_guides;
mod goldengate_samples;
mod goldengate_values;
mod hdfs;
mod java;
mod kafka;
mod kerberos;
mod keytabs;
mod kills;
mod logrotate;
mod mounts;
mod nifi;
mod nifi_processors;
mod oceanbase;
mod other_user;
mod packages;
mod positions;
mod power_cut;
mod proxies;
mod shared;
mod soak;
mod syslog;
mod text_clients;
mod tiers;
mod tls;
mod topology;
mod transports;
