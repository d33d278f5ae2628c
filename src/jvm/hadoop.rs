//! Asks the `hadoop` and `hbase` commands for their class paths and native libraries, as `flume-ng` does.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::process::Command;

use super::home::{directory_in, on_path};
use crate::fault::{Fault, FaultContext};

const PRINT_CLASS_PATH: &[&str] = &["classpath"];
const PRINT_LIBRARY_PATH: &[&str] = &["org.apache.flume.tools.GetJavaProperty", "java.library.path"];

/// For so long a command that has failed, perhaps by hanging, is not run again.
const REST_AFTER_FAILURE: Duration = Duration::from_secs(60);

/// Each command takes up to seconds, so neither a reload nor a new JVM asks again.
static ANSWERS: Mutex<BTreeMap<Question, Answer>> = Mutex::new(BTreeMap::new());

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Question {
    program: PathBuf,
    arguments: &'static [&'static str],
}

struct Answer {
    printed: Result<String, Fault>,
    given_at: Instant,
}

/// One of the two commands.
pub struct Launcher {
    program: PathBuf,
    /// Where it takes more entries for its class path from.
    class_path_variable: &'static str,
    conf_directory: Option<PathBuf>,
}

impl Launcher {
    /// Those that are installed, in the order of their class paths.
    pub fn find_all() -> Vec<Self> {
        let hadoop_home = directory_in("HADOOP_HOME").or_else(|| directory_in("HADOOP_PREFIX"));
        let hadoop = on_path("hadoop", hadoop_home.as_deref()).map(|program| Self {
            program,
            class_path_variable: "HADOOP_CLASSPATH",
            conf_directory: None,
        });
        let hbase_home = directory_in("HBASE_HOME");
        let hbase = on_path("hbase", hbase_home.as_deref()).map(|program| Self {
            program,
            class_path_variable: "HBASE_CLASSPATH",
            conf_directory: hbase_home.map(|home| home.join("conf")),
        });
        hadoop.into_iter().chain(hbase).collect()
    }

    /// The command that prints its class path.
    pub fn class_path_command(&self) -> String {
        format!("`{} classpath`", self.program.display())
    }

    /// Blocks.
    pub fn class_path(&self) -> Result<Vec<PathBuf>, Fault> {
        let printed = self.ask(PRINT_CLASS_PATH, OsStr::new(""))?;
        // Notices come first.
        let list = printed.lines().map(str::trim).rfind(|line| !line.is_empty()).unwrap_or_default();
        let entries = list.split(':').filter(|entry| !entry.is_empty()).map(PathBuf::from);
        Ok(entries.chain(self.conf_directory.clone()).collect())
    }

    /// Blocks, while the command runs a class of Flume's in a JVM of its own.
    pub fn library_path(&self, flumes_class_path: &OsStr) -> Result<Vec<PathBuf>, Fault> {
        let printed = self.ask(PRINT_LIBRARY_PATH, flumes_class_path)?;
        let list =
            printed.lines().find_map(|line| line.strip_prefix("java.library.path=")).unwrap_or_default();
        Ok(list.split(':').filter(|entry| !entry.is_empty()).map(PathBuf::from).collect())
    }

    fn ask(&self, arguments: &'static [&'static str], class_path: &OsStr) -> Result<String, Fault> {
        let run = || {
            let mut command = Command::new(&self.program);
            command.args(arguments).env(self.class_path_variable, class_path);
            let printed = crate::program::output_of(&mut command)
                .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
                .context("run", format!("`{} {}`", self.program.display(), arguments.join(" ")));
            Answer { printed, given_at: Instant::now() }
        };
        let mut answers = ANSWERS.lock();
        answers.retain(|_, answer| answer.printed.is_ok() || answer.given_at.elapsed() < REST_AFTER_FAILURE);
        answers
            .entry(Question { program: self.program.clone(), arguments })
            .or_insert_with(run)
            .printed
            .clone()
    }
}
