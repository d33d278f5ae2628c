//! Builds our own plug-ins. Each directory in `plugins/` is one jar.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex, PoisonError};

use crate::support::*;

/// Holds what this run has built.
static BUILT: LazyLock<Mutex<Scratch>> = LazyLock::new(|| Mutex::new(Scratch::new()));

/// The jar of a plug-in, compiled for Java 8 against a release of Flume. A warning is an error.
pub fn plugin_jar(name: &str, release: &str) -> PathBuf {
    // One plug-in that does not compile leaves the others usable.
    let built = BUILT.lock().unwrap_or_else(PoisonError::into_inner);
    let jar = built.path(&format!("{release}/{name}.jar"));
    if jar.exists() {
        return jar;
    }
    let classes = built.path(&format!("{release}/{name}"));
    fs::create_dir_all(&classes).unwrap();

    let mut javac = jdk_tool("javac");
    javac.args(["-Xlint:all,-path,-classfile", "-Werror", "-proc:none", "-encoding", "UTF-8"]);
    javac.arg("-cp").arg(peer(release).join("*")).arg("-d").arg(&classes);
    succeed(javac.args(java_files(&interop_file("java/plugins").join(name))));
    succeed(jdk_tool("jar").arg("cf").arg(&jar).arg("-C").arg(&classes).arg("."));
    jar
}

fn jdk_tool(name: &str) -> Command {
    let mut tool = Command::new(peer("java8").join("bin").join(name));
    tool.args(SMALL_JVM.split(' ').map(|option| format!("-J{option}")));
    tool
}

fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

fn java_files(directory: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(directory).unwrap_or_else(|error| panic!("{}: {error}", directory.display())) {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(java_files(&path));
        } else if path.extension().is_some_and(|extension| extension == "java") {
            files.push(path);
        }
    }
    files
}
