//! `flume-env.sh`, in which sites keep `-D` options and variables for the agent.
//!
//! It is a shell script, so bash runs it and then becomes this program again, under the same process
//! id. That is what `flume-ng` does with Java.

use std::env;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, bail};

use crate::config::{Findings, Purpose, SystemProperties};

/// Holds the script's options, and shows that it has been run.
const OPTIONS_VARIABLE: &str = "FLUMEN_JAVA_OPTS";

/// Its arguments are the script, this program, and that one's arguments from its name on. As in `flume-ng`, the
/// script's variables count whether or not it exports them, and three of them start empty. Hadoop's XML files are
/// still looked for on an inherited `FLUME_CLASSPATH`.
const RESTART: &str = r#"
flumen_script=$1 flumen_line=(-a "$3" "$2" "${@:4}") flumen_inherited=$FLUME_CLASSPATH
JAVA_OPTS= FLUME_CLASSPATH= FLUME_JAVA_LIBRARY_PATH=
BASH_ARGV0=$(command -v -- "$3")
if [[ $FLUMEN_OWNS_STREAMS ]]; then source "$flumen_script" </dev/null >&2; else source "$flumen_script"; fi
set +u
export FLUMEN_JAVA_OPTS="$JAVA_OPTS $FLUME_JAVA_OPTS"
export FLUMEN_CLASSPATH="$FLUME_CLASSPATH" FLUMEN_JAVA_LIBRARY_PATH="$FLUME_JAVA_LIBRARY_PATH"
export FLUME_CLASSPATH="$flumen_inherited${flumen_inherited:+${FLUME_CLASSPATH:+:}}$FLUME_CLASSPATH"
export FLUME_HOME JAVA_HOME HADOOP_HOME HADOOP_PREFIX HBASE_HOME HIVE_HOME HCAT_HOME
exec "${flumen_line[@]}"
"#;

/// `JAVA_OPTS` and `FLUME_JAVA_OPTS`. Only the latter can be inherited.
pub fn options() -> String {
    env::var(OPTIONS_VARIABLE).or_else(|_| env::var("FLUME_JAVA_OPTS")).unwrap_or_default()
}

/// The script's `FLUME_CLASSPATH`.
pub fn class_path() -> String {
    env::var("FLUMEN_CLASSPATH").unwrap_or_default()
}

/// The script's `FLUME_JAVA_LIBRARY_PATH`.
pub fn library_path() -> String {
    env::var("FLUMEN_JAVA_LIBRARY_PATH").unwrap_or_default()
}

/// The directory's script, if there is one and it has not been run.
pub fn unrun_script(directory: &Path) -> Option<PathBuf> {
    Some(directory.join("flume-env.sh"))
        .filter(|script| env::var_os(OPTIONS_VARIABLE).is_none() && script.is_file())
}

/// Returns only if there is no script to run, or if that fails.
pub fn restart(system: &SystemProperties) -> anyhow::Result<()> {
    let Some(script) = system.unrun_script() else { return Ok(()) };
    let script = std::path::absolute(script)?;
    let mut bash = Command::new("bash");
    // The script must neither eat a command's input nor print into its result.
    bash.envs((system.java.purpose == Purpose::Trial).then_some(("FLUMEN_OWNS_STREAMS", "yes")));
    bash.args(["-c", RESTART])
        .arg(&system.java.called_as)
        .arg(&script)
        .arg(env::current_exe()?)
        .args(env::args_os());
    bash.envs(system.java.flume_home.iter().map(|home| ("FLUME_HOME", home)));
    Err(bash.exec()).with_context(|| format!("cannot run bash for {}", script.display()))
}

/// For the commands that run the script only for the sake of a Java class. Nothing must have been printed or
/// taken from standard input.
pub fn restart_for_java<'a>(
    findings: &Findings,
    files: impl IntoIterator<Item = &'a Path>,
    system: &SystemProperties,
) -> anyhow::Result<()> {
    let Some(script) = system.unrun_script().filter(|_| findings.needs_java()) else { return Ok(()) };
    if let Some(pipe) = files.into_iter().find(|file| file.exists() && !file.is_file()) {
        bail!("{} has to be read again once {script} has run; save it as a file", pipe.display());
    }
    restart(system)
}
