//! Runs a command, and takes each line of its output as an event.

mod output;

use std::io;
use std::process::ExitStatus;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rustix::process::Signal;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use self::output::{Format, Output};
use super::{Context, SampleInput, Source, TakeCut};
use crate::config::{BatchSize, Checked, Count, Millis, NoEffect, Section, Settings, Type, key, settings};
use crate::event::Headers;
use crate::fault::{Fault, FaultContext, Reason};
use crate::format::{Line, LineSplitter};
use crate::java::{Charset, OnBadBytes};
use crate::program::ProcessGroup;
use crate::secrets;
use crate::status::Phase;
use crate::text::printable;

pub const TYPE: Type<dyn Source> = Type {
    name: "exec",
    classes: &["org.apache.flume.source.ExecSource"],
    about: "Runs a command and takes each line that it prints as an event. A full channel makes the command wait.",
    settings: Exec::SPECS,
    check,
};

/// How long a command has to end after SIGTERM.
const GRACE: Duration = Duration::from_secs(2);
/// A command that has run this long after a failure has recovered.
const STEADY: Duration = Duration::from_secs(2);

settings! {
    struct Exec {
        /// What to run. Without `shell` it is split at blanks, and quotes mean nothing.
        command: String = key("command").command_line(),
        /// A shell and its options, such as `/bin/sh -c`, that gets `command` as one argument.
        shell: Option<String> = key("shell"),
        /// Runs the command again when it ends, whatever its status.
        restart: bool = key("restart").default("false"),
        /// Milliseconds to wait before that.
        restart_throttle: Millis = key("restartThrottle").default("10000"),
        /// Logs what the command prints to standard error.
        log_stderr: bool = key("logStdErr").default("false"),
        /// Most lines in one put.
        batch_size: BatchSize = key("batchSize").default("20"),
        /// Lines are put as soon as they are read.
        _batch_timeout: NoEffect = key("batchTimeout"),
        /// The charset of the output. Lines are not converted, so it matters only to standard error and to the next.
        charset: Charset = key("charset").default("UTF-8").more_in_java(),
        /// For bytes that the charset does not allow: `FAIL` sends their line to the dirty log, `REPLACE` replaces them as Flume does, and `IGNORE` leaves them out. Without it they stay.
        on_bad_bytes: Option<OnBadBytes> = key("decodeErrorPolicy"),
        /// A longer line goes to the dirty log, in pieces.
        max_line_bytes: Count<{ 1 << 30 }> = key("maxLineBytes").default("33554432"),
    }
}

fn check(section: &mut Section) -> Checked<Arc<dyn Source>> {
    let exec: Exec = section.read()?;
    super::require_single_byte_newline(section, "charset", exec.charset)?;
    if let (None, Some(c)) = (&exec.shell, exec.command.chars().find(|c| "*|'\"`<>;&".contains(*c))) {
        let advice = "set `shell = /bin/sh -c`";
        section.warn("command", format!("holds `{c}`, which means nothing without a shell; {advice}"));
    }
    Ok(Arc::new(exec))
}

#[async_trait]
impl Source for Exec {
    /// Arguments and variables can hold a password, so only the program is ever shown.
    fn target(&self) -> String {
        let program = self.command.split_whitespace().next().filter(|word| !word.contains('='));
        program.unwrap_or("the command").to_owned()
    }

    fn read_sample(&self, input: SampleInput, take: TakeCut) -> io::Result<()> {
        let format = self.format();
        input.read_lines(format.max_line_bytes, take, |line, cuts| {
            let (Line::Whole(bytes) | Line::Overlong(bytes)) = line;
            match format.body(line) {
                Ok(body) => cuts.batch.push(&Headers::default(), &body),
                Err(reason) => cuts.refuse(bytes, reason),
            }
        })
    }

    async fn run(self: Arc<Self>, context: Context) -> Result<(), Fault> {
        loop {
            let failure = self.run_once(&context).await?;
            if context.stop.is_cancelled() {
                return Ok(());
            }
            // If the command is not restarted, this is what tells a failed source from a finished one.
            context.probe.run_fault().set(failure.map_or(Ok(()), Err));
            if !self.restart {
                return Ok(());
            }
            let Millis(throttle) = self.restart_throttle;
            context.probe.enter(Phase::BackingOff { until: jiff::Timestamp::now() + throttle });
            if context.stop.run_until_cancelled(tokio::time::sleep(throttle)).await.is_none() {
                return Ok(());
            }
        }
    }
}

impl Exec {
    /// Fails if the command cannot be started. Gives a fault if it ran and failed.
    async fn run_once(&self, context: &Context) -> Result<Option<Fault>, Fault> {
        let arguments: Vec<&str> = match &self.shell {
            Some(shell) => shell.split_whitespace().chain([self.command.as_str()]).collect(),
            None => self.command.split_whitespace().collect(),
        };
        let mut command = Command::new(arguments.first().unwrap_or(&""));
        command.args(arguments.iter().skip(1)).stderr(Stdio::piped());
        let (group, mut child) = ProcessGroup::spawn(&mut command).context("run", self.target())?;
        context.probe.enter(Phase::Running);
        context.probe.inform(&format!("started, running {}", self.target()));
        let (stdout, stderr) = child.stdout.take().zip(child.stderr.take()).expect("both are piped");

        let mut last_error = String::new();
        let killed = CancellationToken::new();
        let read_output = async {
            let mut output = Output::new(stdout, self.format(), &killed, context);
            output.put_lines().await?;
            let status = child.wait().await?;
            // Whatever it left running would keep standard error open.
            group.signal(Signal::KILL);
            output.finish(context.stop.is_cancelled() || was_signalled(status)).await;
            Ok(status)
        };
        // Only a process that left the group can hold standard error after the kill.
        let read_errors = async {
            killed.run_until_cancelled(self.read_errors(stderr, context, &mut last_error)).await.transpose()
        };
        let supervise = async {
            if tokio::time::timeout(STEADY, context.stop.cancelled()).await.is_err() {
                context.probe.run_fault().clear();
                context.stop.cancelled().await;
            }
            group.signal(Signal::TERM);
            tokio::time::sleep(GRACE).await;
            group.signal(Signal::KILL);
            killed.cancel();
            tokio::time::sleep(GRACE).await;
        };
        let (status, _) = tokio::select! {
            ended = async { tokio::try_join!(read_output, read_errors) } => ended.context("read the output of", self.target())?,
            () = supervise => return Ok(None),
        };
        if status.success() {
            return Ok(None);
        }
        let cause = Reason::quoting(describe_ending(status), &last_error);
        // A command's complaint may quote its input. That of a shell which could not start it does not.
        let never_ran =
            matches!(status.code(), Some(126 | 127)) && context.probe.read().counters.received == 0;
        let cause = if never_ran { cause.in_detail().into() } else { cause };
        Ok(Some(Fault::because("run", self.target(), cause)))
    }

    fn format(&self) -> Format {
        Format {
            charset: self.charset,
            on_bad_bytes: self.on_bad_bytes,
            batch_size: self.batch_size.0,
            max_line_bytes: self.max_line_bytes.0,
            program: self.target(),
        }
    }

    async fn read_errors(
        &self,
        mut stderr: impl AsyncRead + Unpin,
        context: &Context,
        last: &mut String,
    ) -> io::Result<()> {
        let arguments = secrets::of_command(&self.command);
        let mut lines = LineSplitter::at_any_end(4096);
        let mut buffer = vec![0; 4096];
        loop {
            let length = stderr.read(&mut buffer).await?;
            lines.feed(&buffer[..length]);
            while let Some(Line::Whole(line) | Line::Overlong(line)) = lines.next_line() {
                let text = self.charset.decode_lossy(line);
                let text = arguments.mask(&text);
                if self.log_stderr {
                    tracing::info!("{} standard error: {}", context.probe, printable(&text));
                }
                if !text.trim().is_empty() {
                    *last = text.into_owned();
                }
            }
            if length == 0 {
                return Ok(());
            }
        }
    }
}

/// A shell reports a child that a signal ended with a status above 128.
fn was_signalled(status: ExitStatus) -> bool {
    status.code().is_none_or(|code| code > 128)
}

fn describe_ending(status: ExitStatus) -> String {
    match status.code() {
        Some(code) => format!("it exited with status {code}"),
        None => format!("it was ended by {status}"),
    }
}
