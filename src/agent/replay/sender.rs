//! Takes each replayed event to where it was rejected: into a sink, into a channel, or through a source's
//! interceptors and selector.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use crate::agent::handle::{REPLAY_DEADLINE, hindrance};
use crate::agent::roster::Roster;
use crate::agent::shared::Shared;
use crate::channel::{BatchLimits, Channel, reserve_all};
use crate::dirty::{Destination, ReplayOrigin, Replayed};
use crate::event::{Batch, Event, Extent};
use crate::source::RoutedReplay;
use crate::status::{Kind, Probe, Subject};
use crate::text;

/// How much of a file a replay holds in memory.
pub const CHUNK_BYTES: usize = 1 << 20;
/// What the smallest usual channel has room for.
const PUT_LIMITS: BatchLimits = BatchLimits::up_to(100);

/// The events that are `sent` and in no other count were delivered.
#[derive(Default)]
pub struct Tally {
    pub sent: u64,
    /// Safe in a file or Kafka channel.
    pub queued: u64,
    pub left_out: u64,
    pub rejected: u64,
    /// In detail, if the destination itself rejected an event.
    pub first_reason: Option<String>,
}

pub struct Sender<'a> {
    shared: &'a Shared,
    origin: ReplayOrigin,
    /// The sinks that have had a batch.
    begun: HashSet<String>,
    pub tally: Tally,
}

impl<'a> Sender<'a> {
    pub fn new(shared: &'a Shared, origin: ReplayOrigin) -> Self {
        Self { shared, origin, begun: HashSet::new(), tally: Tally::default() }
    }

    /// After a failure, the events that the tally has as sent are the first ones.
    pub async fn send(&mut self, events: &[Replayed]) -> Result<(), String> {
        let running = self.shared.running();
        let roster = &running.roster;
        for run in events.chunk_by(|one, other| one.to == other.to) {
            let to = &run[0].to;
            let probe = find_destination(roster, to).ok_or_else(|| {
                format!("{} is not running; export its events, and replay that file with --to", to.component)
            })?;
            let sink = roster.sinks.iter().find(|sink| Arc::ptr_eq(&sink.probe, probe));
            let BatchLimits { events, bytes, .. } = sink.map_or(PUT_LIMITS, |sink| sink.handle.batch_limits);
            let mut rest: Batch =
                run.iter().map(|one| Event { headers: &one.headers, body: &one.body }).collect();
            while !rest.is_empty() {
                let batch = rest.split_within(Extent { events, bytes });
                let count = batch.len() as u64;
                if let Some(sink) = sink {
                    let is_first = self.begun.insert(to.component.clone());
                    let rejections = sink.handle.replay(probe, batch, is_first, self.origin).await?;
                    self.tally.reject(rejections.count, rejections.first_reason);
                } else if probe.kind() == Kind::Source {
                    self.send_through_source(roster, probe, &to.passed, batch).await?;
                } else {
                    self.put(roster, &[(roster.channel(&to.component)?.clone(), batch)], count).await?;
                }
                self.tally.sent += count;
            }
        }
        Ok(())
    }

    /// The source's reader has no part in it, so the bodies are taken as they are.
    async fn send_through_source(
        &mut self,
        roster: &Roster,
        source: &Arc<Probe>,
        passed: &[String],
        batch: Batch,
    ) -> Result<(), String> {
        let name = source.name();
        if source.is_paused() {
            return Err(format!("{name} is paused"));
        }
        let running = roster.source(source).ok_or_else(|| format!("{name} is not running"))?;
        let count = batch.len();
        let RoutedReplay { mut shares, routed } = running.outlet.route_replayed(batch, passed).await;
        let rejected = std::mem::take(&mut shares.rejected);
        if routed > 0 {
            // Events whose channels are all optional must not be dropped for want of room, and then leave the log.
            if shares.required.iter().map(|(_, batch)| batch.len() as u64).sum::<u64>() < routed {
                for (channel, batch) in std::mem::take(&mut shares.optional) {
                    match shares.required.iter_mut().find(|(other, _)| Arc::ptr_eq(other, &channel)) {
                        Some((_, required)) => required.append(&batch),
                        None => shares.required.push((channel, batch)),
                    }
                }
            }
            self.put(roster, &shares.required, routed).await?;
            for (channel, batch) in &shares.optional {
                match channel.try_reserve(batch) {
                    Some(reservation) => reservation.commit(None),
                    None => source.count(|counters| counters.dropped += batch.len() as u64),
                }
            }
        }
        let (rejections, reason) =
            (rejected.len(), rejected.first().map(|one| one.reason_in_detail().to_owned()));
        let kept = self.shared.options.dirty.keep_replayed(source, rejected, self.origin).await;
        kept.map_err(|fault| format!("{name} {fault}"))?;
        self.tally.reject(rejections, reason);
        self.tally.left_out += ((count - rejections) as u64).saturating_sub(routed);
        source.count(|counters| counters.replayed += routed);
        Ok(())
    }

    /// Resolves once the events are safe. At a failure, those that still wait in memory are withdrawn.
    async fn put(
        &mut self,
        roster: &Roster,
        puts: &[(Arc<Channel>, Batch)],
        events: u64,
    ) -> Result<(), String> {
        let mut is_queued = false;
        for (channel, _) in puts {
            let status = channel.status();
            if status.synced || status.shared.is_some() {
                is_queued = true;
                continue;
            }
            let hindrances = roster.sinks_of(channel).map(|sink| hindrance(&sink.probe));
            if let Some(hindrances) = hindrances.collect::<Option<Vec<_>>>() {
                let no_sink = || format!("{} has no sink", channel.name());
                return Err(hindrances.into_iter().next().unwrap_or_else(no_sink));
            }
        }
        let delivery = async {
            let mut handles = Vec::new();
            for ((channel, _), reservation) in puts.iter().zip(reserve_all(puts, |_| ()).await) {
                let (receipt, handle) = channel.delivery_handle();
                reservation.commit(Some(receipt));
                handles.push(handle);
            }
            let mut rejected = 0;
            for handle in &mut handles {
                rejected += handle.rejection().await.map_or(0, |(count, _)| count as u64);
            }
            rejected.min(events)
        };
        let rejected = tokio::time::timeout(REPLAY_DEADLINE, delivery).await.map_err(|_| {
            let channels = Vec::from_iter(puts.iter().map(|(channel, _)| channel.name())).join(" and ");
            format!("{channels} did not pass a batch on within {}", text::duration(REPLAY_DEADLINE))
        })?;
        self.tally.rejected += rejected;
        if is_queued {
            self.tally.queued += events - rejected;
        }
        Ok(())
    }
}

/// A line without a kind is a sink's, unless the first release wrote it.
pub fn find_destination<'a>(roster: &'a Roster, to: &Destination) -> Option<&'a Arc<Probe>> {
    let kinds = [Kind::Sink, Kind::Source, Kind::Channel].into_iter();
    let mut kinds = kinds.filter(|kind| to.kind.is_none_or(|own| own == *kind));
    kinds.find_map(|kind| roster.find(&Subject::new(kind, &to.component)).ok())
}

impl Tally {
    fn reject(&mut self, count: usize, reason: Option<String>) {
        self.rejected += count as u64;
        self.first_reason = self.first_reason.take().or(reason);
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { sent, queued, left_out, rejected, .. } = *self;
        write!(f, "{} delivered, ", sent.saturating_sub(queued + left_out + rejected))?;
        if queued > 0 {
            write!(f, "{queued} safe in a channel, ")?;
        }
        if left_out > 0 {
            write!(f, "{left_out} left out by a filter or the selector, ")?;
        }
        write!(f, "{rejected} rejected again")
    }
}
