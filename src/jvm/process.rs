//! One JVM as a process, from its command to the cause of its end.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::Signal;
use tokio::process::{Child, Command};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::directory::Directory;
use super::ending::Ending;
use super::host_options::{self, EXIT_ON_OUT_OF_MEMORY};
use super::installation::Installation;
use super::link::{Link, THE_HOST};
use super::message::{Decoder, Encoder};
use super::output::Pipes;
use crate::fault::{Fault, FaultContext};
use crate::program::ProcessGroup;
use crate::task::blocking;
use crate::text;

const HELLO_TIMEOUT: Duration = Duration::from_mins(1);
/// For the last instances to stop, and for the shutdown hooks.
pub const EXIT_TIMEOUT: Duration = Duration::from_secs(10);
/// For a JVM that has closed its socket to show its exit status, and then for its last words.
const STATUS_TIMEOUT: Duration = Duration::from_secs(2);

/// Dropping it kills the JVM.
pub struct Process {
    pub link: Arc<Link>,
    child: Child,
    group: ProcessGroup,
    pipes: Pipes,
    /// These two end with the socket and with the pipes.
    carrying: AbortOnDropHandle<std::io::Result<()>>,
    reading: AbortOnDropHandle<()>,
    directory: Directory,
}

enum StartError {
    LacksOption,
    Failed(Fault),
}

impl Process {
    /// Resolves once the host answers, with its answer.
    pub async fn start(installation: &Installation) -> Result<(Self, Decoder), Fault> {
        let mut can_exit_on_out_of_memory = true;
        loop {
            match Self::try_to_start(installation, can_exit_on_out_of_memory).await {
                Ok(started) => return Ok(started),
                Err(StartError::LacksOption) => can_exit_on_out_of_memory = false,
                Err(StartError::Failed(fault)) => return Err(fault),
            }
        }
    }

    async fn try_to_start(
        installation: &Installation,
        can_exit_on_out_of_memory: bool,
    ) -> Result<(Self, Decoder), StartError> {
        let prepared = prepare(installation, can_exit_on_out_of_memory).await;
        let (command, directory) = prepared.map_err(StartError::Failed)?;
        let java = command.as_std().get_program().display().to_string();
        let mut process =
            Self::spawn(command, directory).context("start", &java).map_err(StartError::Failed)?;
        let hello = process.link.call(THE_HOST, "hello", Encoder::default());
        let cause = tokio::select! {
            ending = process.ended() => match ending {
                Ok(ending) if can_exit_on_out_of_memory && ending.has_said(&format!("{EXIT_ON_OUT_OF_MEMORY}'")) => None,
                Ok(ending) => Some(ending.cause_of_failed_start()),
                Err(cause) => Some(cause),
            },
            hello = timeout(HELLO_TIMEOUT, hello) => match hello {
                Ok(Ok(hello)) => {
                    process.pipes.begin_logging();
                    return Ok((process, hello));
                }
                Ok(Err(error)) => Some(error.with_messages()),
                Err(_) => Some(format!("it did not answer within {}", text::duration(HELLO_TIMEOUT))),
            },
        };
        process.kill().await;
        Err(cause
            .map_or(StartError::LacksOption, |cause| StartError::Failed(Fault::new("start", &java, cause))))
    }

    fn spawn(mut command: Command, directory: Directory) -> std::io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let (reader, writer) = tokio::net::UnixStream::from_std(ours)?.into_split();
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::piped()).stderr(Stdio::piped());
        // In a group of its own, it gets no signal from the terminal.
        let (group, mut child) = ProcessGroup::spawn_as_it_is(&mut command)?;
        // It holds the JVM's end of the socket.
        drop(command);

        let (link, frames) = Link::new();
        let carrier = link.clone();
        let carrying = tokio::spawn(async move { carrier.serve(reader, writer, frames).await });
        let pipes = Pipes::default();
        let (out, err) = (pipes.clone().read(child.stdout.take()), pipes.clone().read(child.stderr.take()));
        let reading = tokio::spawn(async move {
            tokio::join!(out, err);
        });
        let (carrying, reading) = (AbortOnDropHandle::new(carrying), AbortOnDropHandle::new(reading));
        Ok(Self { link, child, group, pipes, carrying, reading, directory })
    }

    pub fn id(&self) -> u32 {
        self.child.id().unwrap_or_default()
    }

    /// Resolves once the JVM has ended, or fails once it cannot be reached. It is for one call only.
    pub async fn ended(&mut self) -> Result<Ending, String> {
        let carried = tokio::select! {
            carried = &mut self.carrying => carried.ok().and_then(Result::err),
            _ = self.child.wait() => None,
        };
        let Ok(Ok(status)) = timeout(STATUS_TIMEOUT, self.child.wait()).await else {
            let broken = carried.filter(|error| error.kind() == std::io::ErrorKind::InvalidData);
            return Err(broken.map_or("the JVM closed its socket".to_owned(), |error| error.to_string()));
        };
        // Processes that it has started may hold the pipes open.
        self.group.signal(Signal::KILL);
        let _ = timeout(STATUS_TIMEOUT, &mut self.reading).await;
        self.read_last_frames().await;
        Ok(Ending { status, last_lines: self.pipes.last_lines() })
    }

    /// Gives a JVM that is shutting down the time for that.
    pub async fn await_exit(&mut self) {
        if timeout(EXIT_TIMEOUT, self.child.wait()).await.is_err() {
            let limit = text::duration(EXIT_TIMEOUT);
            tracing::warn!("the JVM is killed, since its shutdown hooks have not ended within {limit}");
        }
    }

    /// Resolves once the process is gone, and what it has logged is read.
    pub async fn kill(mut self) {
        self.group.signal(Signal::KILL);
        let _ = self.child.wait().await;
        self.read_last_frames().await;
        blocking(move || drop(self.directory)).await;
    }

    async fn read_last_frames(&mut self) {
        if !self.carrying.is_finished() {
            let _ = timeout(STATUS_TIMEOUT, &mut self.carrying).await;
        }
    }
}

async fn prepare(
    installation: &Installation,
    can_exit_on_out_of_memory: bool,
) -> Result<(Command, Directory), Fault> {
    let parent = std::env::temp_dir();
    let place = parent.display().to_string();
    let directory =
        blocking(move || Directory::create(&parent)).await.context("unpack the Java host in", &place)?;
    let command = installation.command(&directory.host_jar()).await;
    blocking(move || {
        let mut command = command?;
        let added = host_options::add(command.as_std_mut(), directory.path(), can_exit_on_out_of_memory);
        added.context("write log4j's settings in", &place)?;
        Ok((command, directory))
    })
    .await
}
