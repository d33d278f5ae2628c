//! Cleans up after the test binary, however it ends. `Drop` cannot: a static is never dropped, and
//! nothing is at a kill.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

/// Reads directories from a pipe that only we hold. When that closes, it kills the process group `$0`.
const SCRIPT: &str = r#"while read -r directory; do set -- "$@" "$directory"; done
    kill -s KILL -- "-$0"; sleep 1; rm -rf -- "$@""#;

struct Watchdog {
    /// Keeps the group alive, so that its id cannot pass to another process.
    leader: Child,
    shell: Child,
}

static WATCHDOG: LazyLock<Watchdog> = LazyLock::new(|| {
    let spawn = |command: &mut Command| {
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        command.spawn().unwrap()
    };
    let leader = spawn(Command::new("sleep").arg("infinity"));
    let shell = spawn(Command::new("/bin/sh").args(["-c", SCRIPT, &leader.id().to_string()]));
    Watchdog { leader, shell }
});

pub fn kill_at_exit(command: &mut Command) {
    command.process_group(WATCHDOG.leader.id() as i32);
}

pub fn remove_at_exit(directory: &Path) {
    // In one write, so that the lines of two threads cannot mix.
    let line = format!("{}\n", directory.display());
    WATCHDOG.shell.stdin.as_ref().unwrap().write_all(line.as_bytes()).unwrap();
}
