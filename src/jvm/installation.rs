//! The user's Flume installation, and the command that runs a JVM on it.

use std::path::{Path, PathBuf};

use tokio::process::Command;

use crate::config::SystemProperties;
use crate::fault::Fault;

pub struct Installation {
    home: PathBuf,
}

impl Installation {
    /// Starts nothing.
    pub fn find(_system: &SystemProperties) -> Option<Self> {
        Some(Self { home: std::env::var_os("FLUME_HOME")?.into() })
    }

    /// Java with its options and its class path. The caller adds the main class.
    pub async fn command(&self, host_jar: &Path) -> Result<Command, Fault> {
        let mut class_path = vec![self.home.join("lib/*")];
        for plugin in std::fs::read_dir(self.home.join("plugins.d")).into_iter().flatten().flatten() {
            class_path.extend([plugin.path().join("lib/*"), plugin.path().join("libext/*")]);
        }
        class_path.push(host_jar.to_owned());
        let java =
            std::env::var_os("JAVA_HOME").map_or("java".into(), |home| Path::new(&home).join("bin/java"));
        let mut command = Command::new(java);
        command.args(["-XX:+UseSerialGC", "-Xms16m", "-Xmx512m", "-cp"]);
        command.arg(std::env::join_paths(class_path).unwrap_or_default());
        Ok(command)
    }
}
