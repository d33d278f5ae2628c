//! One run of the JVM, from its command to the cause of its end.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};
use tokio::process::Child;

use super::installation::Installation;
use super::link::Link;
use super::message::Encoder;
use crate::fault::{Fault, FaultContext};
use crate::program::ProcessGroup;
use crate::task::blocking;

const HOST_JAR: &[u8] = include_bytes!("host/host.jar");
const MAIN_CLASS: &str = "flumen.host.Main";

/// How long a JVM that has closed its socket gets to show its exit status.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

/// Resolves once the host answers. Ending the link ends the JVM, and the other way round.
pub async fn start(installation: &Installation) -> Result<Arc<Link>, Fault> {
    // The JVM keeps the jar open, so the directory can go as soon as the host has answered.
    let directory = blocking(unpack_host).await.context("unpack", "the Java host")?;
    let mut command = installation.command(&directory.path().join("host.jar")).await?;
    let java = command.as_std().get_program().display().to_string();
    let (ours, theirs) = UnixStream::pair().context("start", &java)?;
    ours.set_nonblocking(true).context("start", &java)?;
    let socket = tokio::net::UnixStream::from_std(ours).context("start", &java)?;
    command.arg(MAIN_CLASS).stdin(OwnedFd::from(theirs)).stdout(Stdio::piped()).stderr(Stdio::piped());
    let (group, child) = ProcessGroup::spawn_as_it_is(&mut command).context("start", &java)?;
    // It holds the JVM's end of the socket.
    drop(command);

    let (link, frames) = Link::new();
    let run = Run { link: link.clone(), child, _group: group };
    tokio::spawn(run.watch(socket, frames));
    let hello = link.call(0, "hello", Encoder::default()).await;
    hello.map_err(|error| Fault::new("start", &java, error.with_messages()))?;
    Ok(link)
}

fn unpack_host() -> io::Result<tempfile::TempDir> {
    let directory = tempfile::Builder::new().prefix("flumen-java-").tempdir()?;
    std::fs::write(directory.path().join("host.jar"), HOST_JAR)?;
    Ok(directory)
}

struct Run {
    link: Arc<Link>,
    child: Child,
    _group: ProcessGroup,
}

impl Run {
    async fn watch(
        mut self,
        mut socket: tokio::net::UnixStream,
        frames: tokio::sync::mpsc::Receiver<super::link::Frame>,
    ) {
        tokio::spawn(log_lines(self.child.stdout.take()));
        tokio::spawn(log_lines(self.child.stderr.take()));
        let (reader, writer) = socket.split();
        let served = tokio::select! {
            served = self.link.serve(reader, writer, frames) => served,
            _ = self.child.wait() => Ok(()),
            _ = self.link.ended() => return,
        };
        self.link.end(match (tokio::time::timeout(EXIT_TIMEOUT, self.child.wait()).await, served) {
            (Ok(Ok(status)), _) => format!("the JVM ended with {status}"),
            (_, Err(error)) => error.to_string(),
            (_, Ok(())) => "the JVM closed its socket".to_owned(),
        });
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.link.end("the JVM was stopped".to_owned());
    }
}

async fn log_lines(stream: Option<impl AsyncRead + Unpin>) {
    let Some(stream) = stream else { return };
    let mut lines = BufReader::new(stream).split(b'\n');
    while let Ok(Some(line)) = lines.next_segment().await {
        tracing::info!("java: {}", String::from_utf8_lossy(&line));
    }
}
