use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::listener::Listener;
use super::{Context, Source};
use crate::channel::{Receipt, Stage};
use crate::config::{Checked, Count, Section, Settings, Type, key, nested, settings};
use crate::event::{BatchBuilder, Headers};
use crate::fault::Fault;
use crate::format::{Line, LineSplitter};
use crate::java::{Charset, OnBadBytes};

pub const TYPE: Type<dyn Source> = Type {
    name: "netcat",
    classes: &["org.apache.flume.source.NetcatSource"],
    about: "Takes each line from a TCP connection as an event. A full channel makes the sender wait.",
    settings: Netcat::SPECS,
    check,
};

/// No supported charset needs more bytes than this for one of Java's characters.
const MAX_BYTES_PER_CHAR: usize = 4;
/// Closing with bytes unread would reset the connection, and the peer might never see our answer.
const FINAL_REPLY_TIMEOUT: Duration = Duration::from_secs(1);

settings! {
    struct Netcat {
        listener: Listener = nested(),
        /// Most characters in a line, its line feed included. A longer one is refused and ends the connection.
        max_line_length: Count<{ 1 << 28 }> = key("max-line-length").default("512"),
        /// Answers `OK` for each line once it is stored.
        acknowledge: bool = key("ack-every-event").default("true"),
        /// The charset of the lines. Bodies are always UTF-8.
        encoding: Charset = key("encoding").default("UTF-8"),
    }
}

fn check(section: &mut Section) -> Checked<Arc<dyn Source>> {
    let netcat: Netcat = section.read()?;
    netcat.listener.claim(section)?;
    super::require_single_byte_newline(section, "encoding", netcat.encoding)?;
    Ok(Arc::new(netcat))
}

#[async_trait]
impl Source for Netcat {
    fn target(&self) -> String {
        self.listener.endpoint().to_string()
    }

    async fn run(self: Arc<Self>, context: Context) -> Result<(), Fault> {
        let serve = |socket, _| {
            let netcat = self.clone();
            let context = context.clone();
            async move { netcat.serve(socket, &context).await }
        };
        self.listener.run(&context, serve).await
    }
}

impl Netcat {
    async fn serve(&self, mut socket: TcpStream, context: &Context) -> io::Result<()> {
        let mut lines = LineSplitter::at_lf(self.max_line_length.0 * MAX_BYTES_PER_CHAR);
        let mut buffer = vec![0; 8192];
        // A sender that never reads our answers may be gone while its lines are still to be read.
        let mut acknowledge = self.acknowledge;
        loop {
            let Some(read) = context.stop.run_until_cancelled(socket.read(&mut buffer)).await else {
                return Ok(());
            };
            let length = match read {
                Err(error) if error.kind() == io::ErrorKind::ConnectionReset => return Ok(()),
                read => read?,
            };
            lines.feed(&buffer[..length]);
            let mut batch = BatchBuilder::default();
            let refusal = self.collect(&mut lines, &mut batch).err();
            let count = batch.len();
            let batch = batch.finish();
            if count > 0 {
                let (receipt, stored) = Receipt::awaited(Stage::Stored);
                context.put_or_overdraw(batch, Some(receipt)).await;
                stored
                    .await
                    .map_err(|_| io::Error::other("the channel closed before the lines were stored"))?;
                if acknowledge {
                    let answers = "OK\n".repeat(count);
                    let written =
                        context.stop.run_until_cancelled(socket.write_all(answers.as_bytes())).await;
                    acknowledge = matches!(written, Some(Ok(())));
                }
            }
            if let Some(cause) = refusal {
                let _ = tokio::time::timeout(FINAL_REPLY_TIMEOUT, send_final_reply(socket, &cause)).await;
                return Err(io::Error::other(cause));
            }
            if length == 0 {
                return Ok(());
            }
        }
    }

    /// Takes the lines up to the first that must be refused. The causes are worded as Flume's.
    fn collect(&self, lines: &mut LineSplitter, batch: &mut BatchBuilder) -> Result<(), String> {
        let limit = self.max_line_length.0;
        let too_long = || format!("Event exceeds the maximum length ({limit} chars, including newline)");
        while let Some(line) = lines.next_line() {
            let Line::Whole(bytes) = line else { return Err(too_long()) };
            let text = (self.encoding.decode(bytes, OnBadBytes::Fail)).map_err(|offset| {
                format!("Byte {offset} of the line is not valid {}", self.encoding.name())
            })?;
            if text.len() >= limit && text.encode_utf16().count() >= limit {
                return Err(too_long());
            }
            batch.push(&Headers::default(), text.as_bytes());
        }
        Ok(())
    }
}

async fn send_final_reply(mut socket: TcpStream, cause: &str) -> io::Result<u64> {
    socket.write_all(format!("FAILED: {cause}\n").as_bytes()).await?;
    socket.shutdown().await?;
    tokio::io::copy(&mut socket, &mut tokio::io::sink()).await
}
