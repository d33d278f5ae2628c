//! The operator's work on events themselves: the head of a channel, and the dirty log.
//!
//! An event leaves one place only after it is safe in the next, so a crash can repeat it but not lose it.

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::Instant;

use super::roster::{Roster, WatchedSink};
use super::router::CommandRouter;
use crate::channel::{BatchLimits, Fate};
use crate::dirty::{DirtyEvent, DirtyLog, Selected};
use crate::event::{Batch, Event, Extent};
use crate::fault::FaultContext;
use crate::status::{DirtySelection, Head, Reply, Sample};
use crate::task::blocking;
use crate::text::counted;

const HEAD_BYTES: usize = 64 << 10;
/// How long a skip waits for a sink to give the event back between two tries.
const SKIP_TIMEOUT: Duration = Duration::from_secs(3);
const SKIP_POLL: Duration = Duration::from_millis(20);
/// How much of the log a replay holds in memory.
const REPLAY_BYTES: usize = 1 << 20;

impl CommandRouter {
    pub fn head(&self, channel: &str) -> Result<Option<Head>, String> {
        let roster = self.roster();
        let channel = roster.channel(channel)?;
        let out = roster.sinks_of(channel).filter_map(|sink| Some((sink.handle.oldest_in_flight()?, sink)));
        let (batch, at, out_with) =
            match (out.min_by_key(|(sent_batch, _)| sent_batch.sent_at), channel.first_ready()) {
                (Some((sent_batch, sink)), _) => {
                    let at = channel.status().oldest_event_at.unwrap_or_else(jiff::Timestamp::now);
                    (sent_batch.batch.clone(), at, Some(sink.probe.name().to_owned()))
                }
                (None, Some((batch, at))) => (batch, at, None),
                (None, None) => return Ok(None),
            };
        let describe =
            |event| Head { event: Sample::of(event, at, HEAD_BYTES), out_with, checksum: checksum(event) };
        Ok(batch.iter().next().map(describe))
    }

    pub async fn skip(&self, name: &str, seen: u32) -> Reply {
        let roster = self.roster();
        let deadline = Instant::now() + SKIP_TIMEOUT;
        let channel = roster.channel(name)?;
        let moved_on = || format!("that event is no longer at the head of {name}");
        while let Some(sink) =
            self.head(name)?.filter(|head| head.checksum == seen).ok_or_else(moved_on)?.out_with
        {
            if Instant::now() >= deadline {
                return Err(format!(
                    "{sink} is still trying that event; pause it, and skip once it has paused"
                ));
            }
            tokio::time::sleep(SKIP_POLL).await;
        }
        let lease = channel.take(&BatchLimits::up_to(1)).now_or_never().ok_or_else(moved_on)?;
        let batch = lease.batch();
        let event = batch.iter().next().filter(|event| checksum(*event) == seen).ok_or_else(moved_on)?;
        // Under the name of the sink that it blocked, which is where a replay will send it.
        let blocked = roster.sinks_of(channel).min_by_key(|sink| sink.probe.read().faults.is_empty());
        let probe = blocked.map_or(channel.probe(), |sink| &sink.probe);
        let dirty = DirtyEvent::new(probe, event, format!("an operator moved it from the head of {name}"));
        self.shared.options.dirty.keep(probe, vec![dirty]).await.map_err(|fault| fault.to_string())?;
        lease.settle(Fate::Dirty);
        Ok(self.shared.note(name, "had its first event moved to the dirty log"))
    }

    pub async fn export(&self, selection: DirtySelection, path: PathBuf) -> Reply {
        let _turn = self.dirty_turn.lock().await;
        let shown = path.display().to_string();
        let operation = format!("export to {shown} from");
        let count = self.on_dirty_log(&operation, move |log| log.export(&selection, &path)).await?;
        Ok(self.shared.note("dirty log", &format!("had {} exported to {shown}", counted(count, "event"))))
    }

    pub async fn discard(&self, selection: DirtySelection) -> Reply {
        let _turn = self.dirty_turn.lock().await;
        let count = self.on_dirty_log("rewrite", move |log| log.remove(&selection)).await?;
        Ok(self.shared.note("dirty log", &format!("had {} discarded", counted(count, "event"))))
    }

    /// Events that are rejected again are written anew, with their new reason.
    pub async fn replay(&self, selection: DirtySelection) -> Reply {
        let _turn = self.dirty_turn.lock().await;
        let wanted = selection.clone();
        let selected = self.on_dirty_log("read", move |log| log.select(&wanted)).await?;
        let generation = Some(selected.generation);
        let (mut sent, mut rejected) = (0, 0);
        let ended = self.send_again(selected, &mut sent, &mut rejected).await;
        if sent == 0 {
            return Err(ended.err().unwrap_or_else(|| "there is no such event in the dirty log".into()));
        }
        let done = DirtySelection { count: sent, generation, ..selection };
        let removed = self.on_dirty_log("rewrite", move |log| log.remove(&done)).await;
        let tally = format!(
            "had {} replayed: {} delivered, {rejected} rejected again",
            counted(sent, "event"),
            sent - rejected
        );
        let answer = self.shared.note("dirty log", &tally);
        if let Err(why) = removed {
            return Err(format!("dirty log {tally}; none was removed from the file that held them: {why}"));
        }
        match ended {
            Ok(()) if rejected == 0 => Ok(answer),
            Ok(()) => Err(format!("dirty log {tally}")),
            Err(why) => Err(format!("dirty log {tally}; the rest is kept, because {why}")),
        }
    }

    async fn send_again(
        &self,
        mut selected: Selected,
        sent: &mut u64,
        rejected: &mut u64,
    ) -> Result<(), String> {
        let mut begun = HashSet::new();
        loop {
            let events;
            (selected, events) = self.on_dirty_log("read", |_| read_some(selected)).await?;
            if events.is_empty() {
                return Ok(());
            }
            let roster = self.roster();
            for run in events.chunk_by(|one, other| one.component() == other.component()) {
                let sink = sink_named(&roster, run[0].component())?;
                let restored: io::Result<Vec<_>> = run.iter().map(DirtyEvent::restore).collect();
                let restored =
                    restored.map_err(|error| format!("an event in the log is damaged: {error}"))?;
                let mut rest: Batch =
                    restored.iter().map(|(headers, body)| Event { headers, body }).collect();
                let BatchLimits { events, bytes, .. } = sink.handle.batch_limits;
                while !rest.is_empty() {
                    let batch = rest.split_within(Extent { events, bytes });
                    let count = batch.len() as u64;
                    let is_first = begun.insert(sink.probe.name().to_owned());
                    *rejected += sink.handle.replay(&sink.probe, batch, is_first).await?;
                    *sent += count;
                }
            }
        }
    }

    pub async fn on_dirty_log<T: Send + 'static>(
        &self,
        operation: &str,
        work: impl FnOnce(&DirtyLog) -> io::Result<T> + Send + 'static,
    ) -> Result<T, String> {
        let log = self.shared.options.dirty.clone();
        let done = blocking(move || work(&log)).await;
        done.context(operation, "the dirty log").map_err(|fault| fault.to_string())
    }
}

fn read_some(mut selected: Selected) -> io::Result<(Selected, Vec<DirtyEvent>)> {
    let mut events = Vec::new();
    let mut bytes = 0;
    while bytes < REPLAY_BYTES
        && let Some((event, length)) = selected.next_event()?
    {
        events.push(event);
        bytes += length;
    }
    Ok((selected, events))
}

fn sink_named<'a>(roster: &'a Roster, name: &str) -> Result<&'a WatchedSink, String> {
    let sink = roster.sinks.iter().find(|sink| sink.probe.name() == name);
    sink.ok_or_else(|| {
        format!("{name} is not a running sink, so its events can only be exported or discarded")
    })
}

fn checksum(event: Event) -> u32 {
    crc32c::crc32c_append(crc32c::crc32c(event.body), event.headers.to_string().as_bytes())
}
