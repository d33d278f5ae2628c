//! The user's Flume installation, and the command that runs a JVM on it. Both follow `bin/flume-ng`.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::process::Command;

use super::hadoop::Launcher;
use super::home::{self, directory_in, on_path};
use super::options;
use crate::config::{JavaOptions, SystemProperties};
use crate::fault::Fault;
use crate::task::blocking;

#[derive(Clone)]
pub struct Installation {
    options: Arc<JavaOptions>,
    /// Or where it was looked for. Without it, `-C` may still have Flume's jars.
    pub(super) home: Result<PathBuf, String>,
    /// What comes before the plug-ins on the class path.
    pub(super) libraries: Vec<PathBuf>,
    /// Each has a directory for each plug-in.
    pub(super) plugin_directories: Vec<PathBuf>,
    /// Hive's and HCatalog's jars, which come last.
    pub(super) hive: Vec<PathBuf>,
}

impl Installation {
    /// Reads directories, and starts nothing.
    pub fn find(system: &SystemProperties) -> Self {
        let options = system.java.clone();
        let home = home::find(&options);
        let mut libraries = Vec::from_iter(options.conf_directory.clone());
        libraries.extend(home.iter().map(|home| home.join("lib/*")));
        for list in options.class_paths.last().into_iter().chain([&options.script_class_path]) {
            libraries.extend(class_path_entries(list));
        }
        let plugin_directories = match &options.plugins_path {
            Some(list) => directories(list),
            None => home.iter().map(|home| home.join("plugins.d")).collect(),
        };
        let hive = [("HIVE_HOME", "lib"), ("HCAT_HOME", "share/hcatalog")]
            .into_iter()
            .filter_map(|(variable, jars)| Some(directory_in(variable)?.join(jars).join("*")))
            .collect();
        Self { options, home, libraries, plugin_directories, hive }
    }

    /// The class path as far as Hadoop's.
    pub(super) fn own_class_path(&self) -> Vec<PathBuf> {
        let plugins = [self.in_each_plugin("lib"), self.in_each_plugin("libext")].concat();
        self.libraries.iter().cloned().chain(plugins.iter().map(|jars| jars.join("*"))).collect()
    }

    fn in_each_plugin(&self, name: &str) -> Vec<PathBuf> {
        let mut found = Vec::new();
        for directory in &self.plugin_directories {
            let entries = fs::read_dir(directory).into_iter().flatten().flatten();
            // As a shell lists them.
            let shown = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
            let mut plugins: Vec<_> = shown.map(|entry| entry.path()).collect();
            plugins.sort();
            found.extend(plugins.iter().map(|plugin| plugin.join(name)).filter(|path| path.is_dir()));
        }
        found
    }

    /// Java with its options and its class path. The caller adds the main class.
    pub async fn command(&self, host_jar: &Path) -> Result<Command, Fault> {
        let installation = self.clone();
        let host_jar = host_jar.to_owned();
        blocking(move || installation.build_command(host_jar)).await
    }

    fn build_command(&self, host_jar: PathBuf) -> Result<Command, Fault> {
        let java = find_java().map_err(|cause| Fault::new("find", "Java", cause))?;
        let mut class_path = self.own_class_path();
        let mut library_path =
            [directories(&self.options.script_library_path), self.in_each_plugin("native")].concat();
        for launcher in Launcher::find_all() {
            // Flume starts all the same, and most classes need neither Hadoop nor HBase.
            let pass_over = |fault| {
                tracing::warn!("{fault}; the JVM starts without what it would have added");
                Vec::new()
            };
            library_path.extend(launcher.library_path(&joined(&class_path)).unwrap_or_else(pass_over));
            class_path.extend(launcher.class_path().unwrap_or_else(pass_over));
        }
        class_path.extend(self.hive.iter().cloned().chain([host_jar]));

        let mut command = Command::new(java);
        command.args(options::of(&self.options)).arg("-cp").arg(joined(&class_path));
        if !library_path.is_empty() {
            let mut option = OsString::from("-Djava.library.path=");
            option.push(joined(&library_path));
            let inherited = directory_in("LD_LIBRARY_PATH");
            let for_linker = Vec::from_iter(inherited.into_iter().chain(library_path));
            command.arg(option).env("LD_LIBRARY_PATH", joined(&for_linker));
        }
        Ok(command)
    }
}

/// The error says where it looked.
pub fn find_java() -> Result<PathBuf, String> {
    match directory_in("JAVA_HOME") {
        Some(home) if home.join("bin/java").is_file() => Ok(home.join("bin/java")),
        Some(home) => Err(format!("JAVA_HOME is {}, which has no bin/java", home.display())),
        None => {
            on_path("java", None).ok_or_else(|| "JAVA_HOME is not set, and the PATH has no java".to_owned())
        }
    }
}

/// An empty entry is the working directory, as it is for a JVM.
fn class_path_entries(list: &str) -> Vec<PathBuf> {
    if list.is_empty() {
        return Vec::new();
    }
    list.split(':').map(|entry| if entry.is_empty() { "." } else { entry }).map(PathBuf::from).collect()
}

fn directories(list: &str) -> Vec<PathBuf> {
    list.split(':').filter(|entry| !entry.is_empty()).map(PathBuf::from).collect()
}

fn joined(paths: &[PathBuf]) -> OsString {
    Vec::from_iter(paths.iter().map(|path| path.as_os_str())).join(":".as_ref())
}
