//! Other people's programs, as `tests/interop/install` leaves them.

use std::path::PathBuf;
use std::process::Command;

use super::{Process, Scratch};

/// Starts fast and stays small, which is what tests want.
pub const SMALL_JVM: &str = "-Xmx256m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC";

/// The directory of an installed peer.
pub fn peer(name: &str) -> PathBuf {
    let cache = std::env::var_os("FLUMEN_CACHE")
        .map_or_else(|| std::env::home_dir().unwrap().join(".cache/flumen"), PathBuf::from);
    let directory = cache.join("peers").join(name);
    assert!(directory.is_dir(), "the peer {name} is missing; run tests/interop/install");
    directory
}

/// A file beside the interop tests.
pub fn interop_file(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/interop", name].iter().collect()
}

impl Scratch {
    /// A JVM with the jars of these peers, whose names are separated by blanks.
    pub fn java(&self, jars: &str, options: &str) -> Command {
        let mut java = self.command("java");
        java.args(options.split_whitespace()).arg(format!("-Duser.home={}", self.root().display()));
        java.arg("-cp").arg(std::env::join_paths(jars.split(' ').map(|name| peer(name).join("*"))).unwrap());
        java
    }

    /// Writes `NAME.conf` and runs the agent `a1` from it in real Flume.
    pub fn flume(&self, name: &str, configuration: &str) -> Process {
        self.flume_with(name, configuration, SMALL_JVM)
    }

    pub fn flume_with(&self, name: &str, configuration: &str, jvm_options: &str) -> Process {
        self.flume_from("flume flume-extras", name, configuration, jvm_options)
    }

    /// With the jars of another peer that has Flume among them.
    pub fn flume_from(&self, jars: &str, name: &str, configuration: &str, jvm_options: &str) -> Process {
        self.flume_through(self.java(jars, jvm_options), name, configuration)
    }

    /// `java` has its options and its class path.
    pub fn flume_through(&self, mut java: Command, name: &str, configuration: &str) -> Process {
        self.write(&format!("{name}.conf"), configuration);
        // Flume's file_roll does not make its directory.
        for line in configuration.lines() {
            if let Some((_, directory)) = line.split_once("sink.directory=") {
                std::fs::create_dir_all(self.path(directory)).unwrap();
            }
        }
        java.args(["org.apache.flume.node.Application", "-n", "a1", "-f", &format!("{name}.conf")]);
        Process::spawn(name, java)
    }
}
