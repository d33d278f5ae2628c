//! A Flume installation in a scratch directory, on which either flumen or Flume runs.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::plugin_jars::plugin_jar;
use crate::support::*;

/// The names of the peers that have the jars of each release.
pub const FLUME_1_6: &str = "flume-1.6";
pub const FLUME_1_7: &str = "flume-1.7";
pub const FLUME_1_11: &str = "flume-1.11";

/// Inherited variables that would change what is on the class path, or how the JVM runs.
const INHERITED: &str = "JAVA_HOME JAVA_TOOL_OPTIONS FLUME_JAVA_OPTS HADOOP_HOME HADOOP_PREFIX HBASE_HOME \
    HIVE_HOME HCAT_HOME LC_CTYPE LC_ALL";

/// What to install, and how to run it. In a scratch directory, `flume/` is the home and `conf/` is given
/// as `-c`. The agent is `a1` in `a.conf`, and flumen's state is in `a.state`.
#[derive(Clone)]
pub struct Installation {
    release: &'static str,
    java_home: Option<PathBuf>,
    plugins: Vec<Plugin>,
    class_path: Vec<PathBuf>,
    options: String,
}

#[derive(Clone)]
struct Plugin {
    name: &'static str,
    built_on: &'static str,
}

type Start = fn(&Installation, &Scratch, &str) -> Process;

impl Installation {
    /// For a test that does the same with both programs, and has work to do before each starts.
    pub const PROGRAMS: [(&str, Start); 2] = [("flume", Self::flume), ("flumen", Self::flumen)];

    /// Flume 1.11 on the system's Java.
    pub fn new() -> Self {
        let options = SMALL_JVM.to_owned();
        Self { release: FLUME_1_11, java_home: None, plugins: Vec::new(), class_path: Vec::new(), options }
    }

    /// An older release, on Java 8.
    pub fn of(release: &'static str) -> Self {
        Self { release, ..Self::new() }.on_java_8()
    }

    pub fn on_java_8(self) -> Self {
        Self { java_home: Some(peer("java8")), ..self }
    }

    /// Adds the classes under `plugins/NAME`, built on this release, to `plugins.d`.
    pub fn plugin(self, name: &'static str) -> Self {
        let release = self.release;
        self.plugin_built_on(name, release)
    }

    pub fn plugin_built_on(mut self, name: &'static str, built_on: &'static str) -> Self {
        self.plugins.push(Plugin { name, built_on });
        self
    }

    /// Adds the jars of a peer, as `-C` does.
    pub fn jars(mut self, peer_name: &str) -> Self {
        self.class_path.push(peer(peer_name).join("*"));
        self
    }

    /// Adds `-D` and `-X` options to the command line of both programs. A later `-Xmx` wins.
    pub fn options(mut self, options: &str) -> Self {
        self.options += &format!(" {options}");
        self
    }

    /// As [`Self::options`], without those that keep the tests' JVMs small.
    #[allow(dead_code, reason = "for the benchmark")]
    pub fn only_options(self, options: &str) -> Self {
        Self { options: options.to_owned(), ..self }
    }

    /// A new scratch directory with this installation in it.
    pub fn scratch(&self) -> Scratch {
        let scratch = Scratch::new();
        for jar in fs::read_dir(peer(self.release)).unwrap() {
            let jar = jar.unwrap().path();
            if jar.extension().is_some_and(|extension| extension == "jar") {
                link_into(&scratch.path("flume/lib"), &jar);
            }
        }
        for Plugin { name, built_on } in &self.plugins {
            link_into(&scratch.path(&format!("flume/plugins.d/{name}/lib")), &plugin_jar(name, built_on));
        }
        let logging = if self.release == FLUME_1_11 { "log4j2.xml" } else { "log4j.properties" };
        let settings = fs::read(interop_file("java/conf").join(logging)).unwrap();
        scratch.write(&format!("conf/{logging}"), settings);
        scratch
    }

    /// A program with the environment that leads to this installation.
    pub fn command(&self, scratch: &Scratch, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = scratch.command(program);
        for variable in INHERITED.split_whitespace() {
            command.env_remove(variable);
        }
        command.env("FLUME_HOME", scratch.path("flume")).env("LANG", "C.UTF-8");
        if let Some(java_home) = &self.java_home {
            command.env("JAVA_HOME", java_home);
        }
        command
    }

    /// Runs flumen to its end, as `Scratch::run` does. Only the environment is added to the arguments.
    pub fn run(&self, scratch: &Scratch, arguments: &str) -> (i32, String) {
        let output = self.command(scratch, FLUMEN).args(arguments.split_whitespace()).output().unwrap();
        let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        (output.status.code().unwrap(), printed)
    }

    /// Starts flumen, and waits until `ctl` can reach it.
    pub fn flumen(&self, scratch: &Scratch, configuration: &str) -> Process {
        let agent = self.flumen_through(self.command(scratch, FLUMEN), scratch, configuration, "");
        agent.expect_log("flumen attach");
        agent
    }

    /// For a test that changes the environment, or has options for flumen alone. It does not wait.
    pub fn flumen_through(
        &self,
        command: Command,
        scratch: &Scratch,
        configuration: &str,
        options: &str,
    ) -> Process {
        let mut options = format!("-c conf {} {options}", self.options);
        if !self.class_path.is_empty() {
            options += &format!(" -C {}", std::env::join_paths(&self.class_path).unwrap().display());
        }
        scratch.agent_through(command, "a", configuration, &options)
    }

    /// Starts real Flume with the class path that its script would build. It logs to the console.
    pub fn flume(&self, scratch: &Scratch, configuration: &str) -> Process {
        let mut class_path = vec![scratch.path("conf"), scratch.path("flume/lib/*")];
        class_path.extend(self.class_path.iter().cloned());
        for directory in ["lib/*", "libext/*"] {
            class_path.extend(scratch.files("flume/plugins.d").iter().map(|plugin| plugin.join(directory)));
        }
        let program = self.java_home.as_ref().map_or("java".into(), |home| home.join("bin/java"));
        let mut java = self.command(scratch, program);
        java.args(self.options.split_whitespace());
        java.args(["-Dflume.root.logger=INFO,console", "-Dtest.appender=console"]);
        java.arg("-cp").arg(std::env::join_paths(class_path).unwrap());
        scratch.flume_through(java, "a", configuration)
    }

    /// Runs Flume and then flumen, each in a directory of its own. `exercise` feeds the agent and gives what
    /// came out, which must be the same for both.
    #[track_caller]
    pub fn same_on_both<T: PartialEq + std::fmt::Debug>(
        &self,
        configuration: &str,
        exercise: impl Fn(&Scratch, &Process) -> T,
    ) -> T {
        let [flume, ours] = Self::PROGRAMS.map(|(_, start)| {
            let scratch = self.scratch();
            let agent = start(self, &scratch, configuration);
            exercise(&scratch, &agent)
        });
        assert_eq!(flume, ours, "Flume is on the left");
        ours
    }
}

fn link_into(directory: &Path, file: &Path) {
    fs::create_dir_all(directory).unwrap();
    symlink(file, directory.join(file.file_name().unwrap())).unwrap();
}
