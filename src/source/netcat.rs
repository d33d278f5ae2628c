use std::borrow::Cow;
use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::io::AsyncWriteExt;
use tokio::sync::oneshot;

use super::lines::{self, Connection, LineReader, Port};
use super::listener::Listener;
use super::loss::InHand;
use super::{Context, SampleInput, Source, TakeCut};
use crate::checkpoint::{Receipt, Rejections, Stage};
use crate::config::{Checked, Count, Section, Settings, Type, key, nested, settings};
use crate::dirty::DirtyEvent;
use crate::event::{BatchBuilder, Event, Headers};
use crate::fault::Fault;
use crate::intercept::Arrival;
use crate::java::{Charset, OnBadBytes};
use crate::status::Probe;

pub const TYPE: Type<dyn Source> = Type {
    name: "netcat",
    classes: &["org.apache.flume.source.NetcatSource"],
    about: "Takes each line from a TCP connection as an event. A full channel makes the sender wait.",
    settings: Netcat::SPECS,
    check,
};

/// No supported charset needs more bytes than this for one of Java's characters.
const MAX_BYTES_PER_CHAR: usize = 4;
/// How long a stop waits for the last lines to be stored and answered.
const LAST_ANSWERS_TIMEOUT: Duration = Duration::from_millis(500);

settings! {
    struct Netcat {
        listener: Listener = nested(),
        /// Most characters in a line, its line feed included. A longer one goes to the dirty log.
        max_line_length: Count<{ 1 << 28 }> = key("max-line-length").default("262144"),
        /// Answers `OK` for each line once it is stored, and `FAILED` for one that went to the dirty log.
        acknowledge: bool = key("ack-every-event").default("true"),
        /// The charset of the lines. They are then converted to UTF-8, and one with a bad byte goes to the dirty log. Without it, bytes pass unchanged.
        encoding: Option<Charset> = key("encoding").more_in_java(),
    }
}

fn check(section: &mut Section) -> Checked<Arc<dyn Source>> {
    let netcat: Netcat = section.read()?;
    netcat.listener.claim(section)?;
    if let Some(charset) = netcat.encoding {
        super::require_single_byte_newline(section, "encoding", charset)?;
    }
    Ok(Arc::new(netcat))
}

#[async_trait]
impl Source for Netcat {
    fn target(&self) -> String {
        self.listener.endpoint().to_string()
    }

    fn arrival(&self) -> Arrival {
        Arrival::OneByOne
    }

    fn read_sample(&self, input: SampleInput, take: TakeCut) -> io::Result<()> {
        input.read_whole_lines(take, |line, cuts| match self.body(line) {
            Ok(body) => cuts.batch.push(&Headers::default(), &body),
            Err(cause) => cuts.refuse(line, cause),
        })
    }

    async fn run(self: Arc<Self>, context: Context) -> Result<(), Fault> {
        lines::run(&[Port { listener: self.listener.clone(), tls: None, reader: self }], &context).await
    }
}

impl LineReader for Netcat {
    type Memory = Dialogue;

    async fn serve(
        &self,
        connection: &mut Connection,
        dialogue: &mut Dialogue,
        context: &Context,
    ) -> io::Result<()> {
        loop {
            // At a stop, reading comes first.
            context.stop.run_until_cancelled(dialogue.answer(connection)).await.transpose()?;
            if !connection.read().await? {
                let give_up = async {
                    context.stop.cancelled().await;
                    tokio::time::sleep(LAST_ANSWERS_TIMEOUT).await;
                };
                return tokio::select! {
                    answered = dialogue.answer(connection) => answered,
                    () = give_up => Ok(()),
                };
            }
            let Lines { batch, refused, answers } = self.collect(connection, dialogue, &context.probe);
            connection.note_events(batch.len());
            let in_hand = InHand::new(&context.probe, batch.len());
            context.set_aside_all(refused).await;
            in_hand.pass_on();
            let (receipt, stored) =
                (self.acknowledge && batch.len() > 0).then(|| Receipt::awaited(Stage::Stored)).unzip();
            if batch.len() > 0 {
                context.put_or_overdraw(batch.finish(), receipt).await;
            }
            if self.acknowledge {
                dialogue.owed.push_back(Owed { stored, answers });
            }
        }
    }
}

/// What one read has brought.
#[derive(Default)]
struct Lines {
    batch: BatchBuilder,
    refused: Vec<DirtyEvent>,
    answers: String,
}

impl Netcat {
    /// Takes the lines that have ended, and as much as there is of one that is too long.
    fn collect(&self, connection: &mut Connection, dialogue: &mut Dialogue, probe: &Probe) -> Lines {
        let mut lines = Lines::default();
        let mut rest = &connection.unparsed[..];
        while !rest.is_empty() {
            let end = memchr::memchr(b'\n', &rest[dialogue.searched..]).map(|at| dialogue.searched + at);
            let line = &rest[..end.unwrap_or(rest.len())];
            let has_ended = end.is_some() || connection.has_ended();
            if !has_ended && line.len() <= self.max_line_length.0 * MAX_BYTES_PER_CHAR {
                break;
            }
            let is_rest_of_long_line = std::mem::replace(&mut dialogue.is_in_long_line, !has_ended);
            let headers = &Headers::default();
            match if has_ended && !is_rest_of_long_line { self.body(line) } else { Err(self.too_long()) } {
                Ok(body) => {
                    lines.batch.push(headers, &body);
                    lines.answers += "OK\n";
                }
                Err(cause) => {
                    if !is_rest_of_long_line {
                        lines.answers += &format!("FAILED: {cause}\n");
                    }
                    let refused = DirtyEvent::new(probe, Event { headers, body: line }, cause);
                    lines.refused.push(refused.part(!has_ended || is_rest_of_long_line));
                }
            }
            rest = rest.get(line.len() + 1..).unwrap_or_default();
            dialogue.searched = 0;
        }
        dialogue.searched = rest.len();
        connection.unparsed.drain(..connection.unparsed.len() - dialogue.searched);
        lines
    }

    fn body<'a>(&self, line: &'a [u8]) -> Result<Cow<'a, [u8]>, String> {
        let body: Cow<[u8]> = match self.encoding {
            None => line.into(),
            Some(charset) => match charset.decode(line, OnBadBytes::Fail) {
                Ok(Cow::Borrowed(text)) => text.as_bytes().into(),
                Ok(Cow::Owned(text)) => text.into_bytes().into(),
                Err(offset) => {
                    return Err(format!("Byte {offset} of the line is not valid {}", charset.name()));
                }
            },
        };
        let limit = self.max_line_length.0;
        if body.len() >= limit && String::from_utf8_lossy(&body).encode_utf16().count() >= limit {
            Err(self.too_long())
        } else {
            Ok(body)
        }
    }

    /// In Flume's words.
    fn too_long(&self) -> String {
        format!("Event exceeds the maximum length ({} chars, including newline)", self.max_line_length.0)
    }
}

/// Where the exchange with one sender stands.
#[derive(Default)]
struct Dialogue {
    /// No line ends within this many bytes of what is unparsed.
    searched: usize,
    /// What is unparsed belongs to a line that has been refused.
    is_in_long_line: bool,
    owed: VecDeque<Owed>,
    unsent: VecDeque<u8>,
}

/// Answers that may be sent once their lines are stored.
struct Owed {
    stored: Option<oneshot::Receiver<Rejections>>,
    answers: String,
}

impl Dialogue {
    /// Waits until all lines are stored and answered. After a cancel, the next call goes on from there.
    async fn answer(&mut self, connection: &mut Connection) -> io::Result<()> {
        while let Some(owed) = self.owed.front_mut() {
            if let Some(stored) = &mut owed.stored
                && stored.await.is_err()
            {
                self.owed.clear();
                return Err(io::Error::other("the channel closed before the lines were stored"));
            }
            self.unsent.extend(owed.answers.as_bytes());
            self.owed.pop_front();
        }
        // A sender that never reads our answers may be gone while its lines are still to be read.
        if connection.writer().write_all_buf(&mut self.unsent).await.is_err() {
            self.unsent.clear();
        }
        Ok(())
    }
}
