use std::fmt::{self, Display};
use std::sync::{Arc, OnceLock};

use futures_util::future::BoxFuture;

use super::{Outcome, Sink, SinkContext, SinkPlan};
use crate::channel::BatchLimits;
use crate::config::{Settings, Type, key, settings};
use crate::event::{Batch, Event};
use crate::fault::Fault;
use crate::task::blocking;
use crate::text::printable;

static EVENT_LOG: OnceLock<Box<dyn EventLog>> = OnceLock::new();

/// The way into the log for events. Other lines are dropped if the log cannot take them, and nobody is told.
pub trait EventLog: Send + Sync {
    /// Blocks until all are written.
    fn write(&self, dumps: &[String]) -> Result<(), Fault>;
}

/// A process has one log, so the first call counts.
pub fn set_event_log(log: impl EventLog + 'static) {
    EVENT_LOG.get_or_init(|| Box::new(log));
}

pub const TYPE: Type<dyn SinkPlan> = Type {
    name: "logger",
    classes: &["org.apache.flume.sink.LoggerSink"],
    about: "Writes each event to the agent's log, as an INFO line, whatever the log's level.",
    settings: Logger::SPECS,
    check: |section| Ok(Arc::new(section.read::<Logger>()?)),
};

settings! {
    struct Logger {
        /// How much of each body is shown.
        max_bytes: u32 = key("maxBytesToLog").default("16").lenient(),
    }
}

impl SinkPlan for Logger {
    fn target(&self) -> String {
        "the log".into()
    }

    fn batch_limits(&self) -> BatchLimits {
        BatchLimits::up_to(100)
    }

    fn build(&self, _: SinkContext) -> Box<dyn Sink> {
        Box::new(LoggerSink { max_bytes: self.max_bytes as usize, turn: Arc::default() })
    }
}

struct LoggerSink {
    max_bytes: usize,
    /// Held by the write that is under way, so that a blocked log takes one thread and not one for each try.
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl Sink for LoggerSink {
    fn deliver(&mut self, batch: Batch) -> BoxFuture<'static, Outcome> {
        let max_bytes = self.max_bytes;
        let turn = self.turn.clone();
        Box::pin(async move {
            let turn = turn.lock_owned().await;
            let write = move || {
                let _turn = turn;
                let log =
                    EVENT_LOG.get().ok_or_else(|| Fault::new("write to", "the log", "there is none"))?;
                log.write(&Vec::from_iter(batch.iter().map(|event| Dump { event, max_bytes }.to_string())))
            };
            blocking(write).await.into()
        })
    }
}

/// An event in the layout of Flume's logger sink, which people's scripts search for.
struct Dump<'a> {
    event: Event<'a>,
    max_bytes: usize,
}

impl Display for Dump<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const ROW: usize = 16;
        let Event { headers, body } = self.event;
        write!(f, "Event: {{ headers:{} body:", printable(&headers.to_string()))?;
        for (index, row) in body[..body.len().min(self.max_bytes)].chunks(ROW).enumerate() {
            if index > 0 {
                write!(f, "\n{:08X}", index * ROW)?;
            }
            row.iter().try_for_each(|byte| write!(f, " {byte:02X}"))?;
            let text: String =
                row.iter().map(|&byte| if matches!(byte, 0x20..0x7f) { byte.into() } else { '.' }).collect();
            write!(f, "{:1$} {text}", "", 3 * (ROW - row.len()))?;
        }
        f.write_str(" }")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Headers;

    #[test]
    fn events_look_as_they_do_in_flume() {
        let dump = |body, max_bytes| {
            Dump { event: Event { headers: &Headers::default(), body }, max_bytes }.to_string()
        };
        let hello =
            "Event: { headers:{} body: 48 65 6C 6C 6F 20 77 6F 72 6C 64 21 0D          Hello world!. }";
        assert_eq!(dump(b"Hello world!\r", 16), hello);
        assert_eq!(dump(b"", 16), "Event: { headers:{} body: }");
        assert!(
            dump(&[b'x'; 40], 17)
                .ends_with(&format!(" xxxxxxxxxxxxxxxx\n00000010 78{} x }}", " ".repeat(45)))
        );
    }
}
