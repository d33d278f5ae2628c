//! Child processes that cannot outlive the agent, and waiting outside the agent's runtime.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};

const TIME_LIMIT: Duration = Duration::from_secs(30);
const MAX_OUTPUT_BYTES: u64 = 1 << 20;

/// The group's leader waits on a pipe that only we hold, and kills the group when it closes. That
/// covers `kill -9` of the agent and the command's own children, which no signal handler could.
const WATCHDOG: &str = "trap '' TERM INT HUP; read -r _; kill -s KILL 0";

/// Dropping it kills the group.
pub struct ProcessGroup {
    id: Pid,
    /// Until it is reaped, the group's id cannot pass to another process.
    _watchdog: Child,
}

impl ProcessGroup {
    /// Starts the command in a new group, with no standard input and its standard output piped.
    pub fn spawn(command: &mut Command) -> io::Result<(Self, Child)> {
        Self::spawn_as_it_is(command.stdin(Stdio::null()).stdout(Stdio::piped()))
    }

    /// The same, with the streams that the command has been given.
    pub fn spawn_as_it_is(command: &mut Command) -> io::Result<(Self, Child)> {
        let watchdog = (Command::new("/bin/sh").args(["-c", WATCHDOG]).process_group(0))
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let id = watchdog.id().and_then(|id| Pid::from_raw(id as i32)).ok_or(io::ErrorKind::NotFound)?;
        let group = Self { id, _watchdog: watchdog };
        let child = command.process_group(id.as_raw_pid()).spawn()?;
        Ok((group, child))
    }

    pub fn signal(&self, signal: Signal) {
        // It fails only if nobody is left in the group.
        let _ = kill_process_group(self.id, signal);
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

/// Blocks on `work`, so it must not be called on an async thread.
pub fn block_on<T>(work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(work);
    // A name look-up that hangs must not hold up the caller.
    runtime.shutdown_background();
    result
}

/// The first MiB that a command prints, if it succeeds in time. Its standard error may hold
/// secrets, and is discarded. Blocks.
pub fn output_of(command: &mut Command) -> io::Result<Vec<u8>> {
    let run = async {
        let (_group, mut child) = ProcessGroup::spawn(command.stderr(Stdio::null()))?;
        let mut output = Vec::new();
        if let Some(stdout) = child.stdout.take() {
            stdout.take(MAX_OUTPUT_BYTES).read_to_end(&mut output).await?;
        }
        let status = child.wait().await?;
        if status.success() { Ok(output) } else { Err(io::Error::other(status.to_string())) }
    };
    block_on(async {
        let late =
            |_| io::Error::other(format!("it did not end within {}", crate::text::duration(TIME_LIMIT)));
        tokio::time::timeout(TIME_LIMIT, run).await.map_err(late)?
    })
}
