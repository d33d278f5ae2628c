//! The benchmark: each job runs in flumen and in its peer from the same configuration, in the same
//! run, and the medians are printed with their ratios. `docs/performance.md` has the method.

#[path = "../tests/support/mod.rs"]
mod support;

mod at_rest;
mod backlog;
mod connections;
mod datahub;
mod estate;
mod hdfs;
mod java;
mod kafka;
mod measure;
mod oceanbase;
mod origins;
mod parsing;
mod replicat;
mod scale;
mod shipping;
mod watching;

const JOBS: &[(&str, fn())] = &[
    ("tail", shipping::tail),
    ("hop", shipping::hop),
    ("rest", at_rest::beside_flume),
    ("rest-rsyslog", at_rest::beside_rsyslog),
    ("console", watching::console),
    ("hop-tapped", watching::tapped_hop),
    ("origins", origins::cost),
    ("top", estate::top),
    ("history", watching::history),
    ("durable", shipping::durable),
    ("durable-avro", shipping::durable_avro),
    ("backlog", backlog::run),
    ("thrift", shipping::thrift),
    ("tls", shipping::tls),
    ("connections", connections::run),
    ("scale", scale::tenfold),
    ("release", scale::release),
    ("datahub", datahub::run),
    ("hdfs", hdfs::plain),
    ("hdfs-gzip", hdfs::gzip),
    ("syslog", parsing::syslog),
    ("regex", parsing::regex),
    ("java-interceptor", java::interceptor),
    ("java-netcat", java::netcat),
    ("java-source", java::source),
    ("java-sink", java::sink),
    ("kafka-sink", kafka::sink),
    ("kafka-source", kafka::source),
    ("oceanbase", oceanbase::run),
    ("replicat", replicat::load),
    ("transaction", replicat::transaction),
];

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    // `cargo test --all-targets` runs this too, without the flag.
    if !arguments.iter().any(|argument| argument == "--bench") {
        return;
    }
    let wanted: Vec<_> = arguments.iter().filter(|argument| !argument.starts_with('-')).collect();
    let names: Vec<_> = JOBS.iter().map(|(name, _)| *name).collect();
    assert!(wanted.iter().all(|name| names.contains(&name.as_str())), "the jobs are: {}", names.join(" "));
    for (name, job) in
        JOBS.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|wanted| wanted == name))
    {
        println!("\n{name}");
        job();
    }
}
