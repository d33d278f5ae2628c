//! Where a source's batches go.

use std::future::ready;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::maybe_done;
use tokio::sync::watch;

use super::route::{Route, RunningRoute, Shares};
use crate::channel::{Channel, Receipt, Reservation, reserve_all};
use crate::dirty::DirtyLog;
use crate::event::Batch;
use crate::intercept::{Arrival, Chain, Filtered, Intercepted, RunningChain};
use crate::status::{FilterTally, Probe};
use crate::text::counted;

/// How long a source that stops waits for the dirty log, so that the other events of a forced put still get in.
const FORCED_DIRTY_TIMEOUT: Duration = Duration::from_millis(500);

pub struct Outlet {
    interceptors: RunningChain,
    arrival: Arrival,
    /// For the events that an interceptor or the selector rejects.
    dirty: Arc<DirtyLog>,
    route: RunningRoute,
    channels: Vec<Arc<Channel>>,
    /// The agent's sinks, which a reload may change.
    sinks: watch::Receiver<Vec<Arc<Probe>>>,
    probe: Arc<Probe>,
}

/// A batch with its room reserved. Dropping it frees the room and puts nothing.
pub struct Admitted<'a> {
    probe: &'a Probe,
    events: u64,
    filtered: u64,
    /// Events that reached the selector.
    to_route: u64,
    filters: Vec<Filtered>,
    /// The selector's header, and how many events reached the selector.
    selected: Option<(&'a str, u64)>,
    /// Rejected events that the dirty log did not take in time.
    unkept: u64,
    reservations: Vec<Reservation>,
    shares: Shares,
}

pub struct RoutedReplay {
    pub shares: Shares,
    /// How many events have a channel.
    pub routed: u64,
}

impl Outlet {
    pub fn new(
        interceptors: Chain,
        arrival: Arrival,
        route: Box<dyn Route>,
        channels: Vec<Arc<Channel>>,
        sinks: watch::Receiver<Vec<Arc<Probe>>>,
        dirty: Arc<DirtyLog>,
        probe: Arc<Probe>,
    ) -> Self {
        // After a reload, the filters may be others under the same names.
        probe.count(|counters| counters.filters.clear());
        Self {
            interceptors: RunningChain::new(interceptors, probe.clone()),
            arrival,
            dirty,
            route: RunningRoute::new(route, probe.clone()),
            channels,
            sinks,
            probe,
        }
    }

    /// For a source that tells its sender why a delivery is late.
    pub fn sinks(&self) -> Vec<Arc<Probe>> {
        self.sinks.borrow().clone()
    }

    /// Resolves once the interceptors and the selector have started, and shows their faults meanwhile.
    pub async fn start(&self) {
        self.interceptors.start().await;
        self.route.start().await;
    }

    /// Closes the interceptors, after the source's last put. What they still hold back goes to the dirty log.
    pub async fn close(&self) {
        let held = self.interceptors.take_held();
        let count = held.len() as u64;
        let keep = self.dirty.keep_until_stored(&self.probe, held);
        if count > 0 && tokio::time::timeout(FORCED_DIRTY_TIMEOUT, keep).await.is_err() {
            self.probe.count(|counters| counters.lost += count);
            warn_of_unkept(&self.probe, count);
        }
        self.interceptors.close().await;
    }

    pub fn channels(&self) -> &[Arc<Channel>] {
        &self.channels
    }

    /// How long a peer that waits for an answer is kept waiting for room.
    pub fn keep_alive(&self) -> Duration {
        self.channels.iter().map(|channel| channel.keep_alive()).min().unwrap_or_default()
    }

    /// Sends events from the dirty log through the selector and the interceptors that they have not passed. It puts
    /// nothing, and rejects the events at a fault.
    pub async fn route_replayed(&self, batch: Batch, passed: &[String]) -> RoutedReplay {
        let interceptors = self.interceptors.after(passed);
        let Intercepted { passed, rejected, .. } = interceptors.apply(batch, self.arrival, ready(())).await;
        let mut shares = self.route.for_replay().split(&passed, &interceptors, ready(())).await;
        let unrouted = shares.unrouted.as_ref().map_or(0, |(count, _)| *count);
        let routed = (passed.len() - shares.rejected.len()) as u64 - unrouted;
        shares.rejected.splice(..0, rejected);
        RoutedReplay { shares, routed }
    }

    /// Waits for the interceptors, for the end of a pause, and for room in every required channel.
    /// Cancelling it puts nothing.
    pub async fn admit(&self, batch: Batch) -> Admitted<'_> {
        self.admit_or_overdraw(batch, std::future::pending()).await
    }

    /// As [`Self::admit`], but once `force_after` resolves it goes past the channels' limits, and
    /// what an interceptor or the selector fails on goes to the dirty log.
    pub async fn admit_or_overdraw(
        &self,
        batch: Batch,
        force_after: impl Future<Output = ()>,
    ) -> Admitted<'_> {
        self.admit_with(batch, self.arrival, force_after, |_| {}).await
    }

    /// `on_wait` is given each channel in which the batch has to wait for room.
    pub(super) async fn admit_with(
        &self,
        batch: Batch,
        arrival: Arrival,
        force_after: impl Future<Output = ()>,
        on_wait: impl Fn(&Channel),
    ) -> Admitted<'_> {
        let mut force_after = pin!(maybe_done(force_after));
        let events = batch.len() as u64;
        self.probe.count(|counters| {
            counters.received += events;
            counters.batches_received += 1;
        });
        self.probe.tap().offer(&batch);
        self.probe.tap().recent.offer(&batch);
        // Interceptors and selectors build batches anew.
        let stamps = Vec::from_iter(batch.stamps());
        let Intercepted { passed, mut rejected, filtered: filters } =
            self.interceptors.apply(batch, arrival, &mut force_after).await;
        let filtered = events.saturating_sub((passed.len() + rejected.len()) as u64);
        let mut shares = self.route.split(&passed, &self.interceptors, &mut force_after).await;
        let to_route = (passed.len() - shares.rejected.len()) as u64;
        let selected = self.route.header().map(|header| (header, to_route));
        rejected.append(&mut shares.rejected);
        // The shares have the events now, and may wait for long.
        drop(passed);
        for (channel, batch) in shares.required.iter_mut().chain(&mut shares.optional) {
            batch.set_stamps(&stamps);
            // Copies in two channels are meant, even if they come together again.
            batch.branch_origins(channel.name());
        }
        let reserve = async {
            self.probe.unpaused().await;
            let wait = |channel: &Channel| {
                on_wait(channel);
                self.probe.wait_for_room(channel.name())
            };
            reserve_all(&shares.required, wait).await
        };
        let reservations = tokio::select! {
            biased;
            reservations = reserve => reservations,
            () = &mut force_after => shares.required.iter().map(|(channel, batch)| channel.overdraw(batch)).collect(),
        };
        // Only now, or a peer that is refused for want of room would add them again with each try.
        let mut unkept = rejected.len() as u64;
        if unkept > 0 {
            tokio::select! {
                () = self.dirty.keep_until_stored(&self.probe, rejected) => unkept = 0,
                () = async { force_after.await; tokio::time::sleep(FORCED_DIRTY_TIMEOUT).await } => {}
            }
        }
        Admitted {
            probe: &self.probe,
            events,
            filtered,
            to_route,
            filters,
            selected,
            unkept,
            reservations,
            shares,
        }
    }
}

impl Admitted<'_> {
    /// Hands the events to the channels. Optional ones take no part in the receipt.
    pub fn commit(self, receipt: Option<Receipt>) {
        for (channel, batch) in self.shares.required.iter() {
            channel.probe().tap().offer(batch);
        }
        for reservation in self.reservations {
            reservation.commit(receipt.clone());
        }
        if self.unkept > 0 {
            warn_of_unkept(self.probe, self.unkept);
        } else if let Some(receipt) = receipt {
            receipt.resolve();
        }
        let mut dropped = 0;
        for (channel, batch) in &self.shares.optional {
            match channel.try_reserve(batch) {
                Some(reservation) => {
                    channel.probe().tap().offer(batch);
                    reservation.commit(None);
                }
                None => {
                    dropped += batch.len() as u64;
                    self.probe.warn(&format!(
                        "drops events for the optional channel {}, which is full",
                        channel.name()
                    ));
                }
            }
        }
        let shares = self.shares.required.iter().chain(&self.shares.optional);
        let placed = shares.map(|(_, batch)| batch.len() as u64).sum::<u64>() - dropped;
        let (unrouted, why) = self.shares.unrouted.unwrap_or_default();
        let routed = placed.min(self.to_route.saturating_sub(unrouted));
        let mut is_first_unrouted = false;
        self.probe.succeeded(|counters| {
            is_first_unrouted = counters.unrouted == 0 && unrouted > 0;
            counters.accepted += self.events;
            counters.batches_accepted += 1;
            counters.filtered += self.filtered;
            counters.dropped += dropped;
            counters.lost += self.unkept;
            counters.unrouted += unrouted;
            counters.routed += routed;
            counters.copies += placed - routed;
            for Filtered { interceptor, passed, left_out } in &self.filters {
                FilterTally::count(&mut counters.filters, interceptor, None, *passed, *left_out);
            }
            if let Some((header, events)) = self.selected {
                FilterTally::count(
                    &mut counters.filters,
                    "selector",
                    Some(header),
                    events - unrouted,
                    unrouted,
                );
            }
        });
        if is_first_unrouted {
            self.probe.warn(&format!(
                "drops an event that matches no mapping: {why}. Further ones are only counted"
            ));
        }
    }
}

fn warn_of_unkept(source: &Probe, events: u64) {
    source.warn(&format!("stops with {} that the dirty log did not take", counted(events, "rejected event")));
}

#[cfg(test)]
mod tests {
    use async_trait::async_trait;
    use parking_lot::Mutex;
    use tempfile::TempDir;
    use tokio::time::{Instant, sleep, timeout};

    use super::*;
    use crate::channel::{BatchLimits, Stage, in_memory};
    use crate::dirty::DirtyEvent;
    use crate::fault::Fault;
    use crate::intercept::{Interceptor, InterceptorPlan};
    use crate::status::Kind;
    use crate::testing::{channel_context, numbered, numbers, probe};

    const MINUTE: Duration = Duration::from_secs(60);

    /// Adds 100 to each number. It rejects 13, and leaves out 0.
    #[derive(Clone, Default)]
    struct Fake(Arc<Mutex<Script>>);

    #[derive(Default)]
    struct Script {
        failing_starts: u32,
        failing_calls: u32,
        delay: Duration,
        calls: Vec<&'static str>,
    }

    fn fail_while(left: &mut u32) -> Result<(), Fault> {
        if *left == 0 {
            return Ok(());
        }
        *left -= 1;
        Err(Fault::new("call", "the fake", "it is down"))
    }

    #[async_trait]
    impl InterceptorPlan for Fake {
        fn names(&self) -> Vec<String> {
            vec!["fake".to_owned()]
        }

        async fn start(&self, _: &Arc<Probe>) -> Result<Box<dyn Interceptor>, Fault> {
            let mut script = self.0.lock();
            script.calls.push("start");
            fail_while(&mut script.failing_starts)?;
            Ok(Box::new(self.clone()))
        }
    }

    #[async_trait]
    impl Interceptor for Fake {
        async fn intercept(
            &self,
            batch: &Batch,
            _: Arrival,
            source: &Arc<Probe>,
        ) -> Result<Intercepted, Fault> {
            self.0.lock().calls.push("intercept");
            let delay = self.0.lock().delay;
            sleep(delay).await;
            fail_while(&mut self.0.lock().failing_calls)?;
            let passed = numbers(batch).into_iter().filter(|number| ![0, 13].contains(number));
            let rejected = batch.iter().filter(|event| event.body == b"13");
            Ok(Intercepted {
                passed: numbered(passed.map(|number| number + 100)),
                rejected: rejected.map(|event| DirtyEvent::new(source, event, "unlucky")).collect(),
                filtered: Vec::new(),
            })
        }

        async fn close(&self) {
            self.0.lock().calls.push("close");
        }
    }

    #[async_trait]
    impl Route for Arc<Channel> {
        async fn split(&self, batch: &Batch) -> Result<Shares, Fault> {
            Ok(Shares { required: vec![(self.clone(), batch.clone())], ..Shares::default() })
        }
    }

    struct Fixture {
        outlet: Outlet,
        fakes: [Fake; 2],
        directory: TempDir,
    }

    impl Fixture {
        fn new(dirty_bytes: u64) -> Self {
            let channel = Channel::open(&*in_memory(4), probe(Kind::Channel), &channel_context());
            let fakes = <[Fake; 2]>::default();
            let directory = tempfile::tempdir().unwrap();
            let chain = Chain(fakes.iter().map(|fake| Arc::new(fake.clone()) as _).collect());
            let dirty = DirtyLog::new(directory.path().join("dirty"), dirty_bytes);
            let sinks = watch::Sender::default().subscribe();
            let outlet = Outlet::new(
                chain,
                Arrival::AsList,
                Box::new(channel.clone()),
                vec![channel],
                sinks,
                dirty,
                probe(Kind::Source),
            );
            Self { outlet, fakes, directory }
        }

        fn calls(&self) -> [String; 2] {
            self.fakes.each_ref().map(|fake| fake.0.lock().calls.join(" "))
        }

        async fn queued(&self) -> Vec<u64> {
            numbers(&self.outlet.channels[0].take(&BatchLimits::up_to(100)).await.batch())
        }

        fn dirty_bodies(&self) -> Vec<String> {
            let log = std::fs::read_to_string(self.directory.path().join("dirty")).unwrap_or_default();
            let restore = |line| serde_json::from_str::<DirtyEvent>(line).unwrap().restore().unwrap();
            log.lines().map(|line| String::from_utf8(restore(line).1).unwrap()).collect()
        }

        /// The fault that stands after a moment of `work`, and what that then returns.
        async fn fault_during<T>(&self, work: impl Future<Output = T>) -> (String, T) {
            let look = async {
                sleep(Duration::from_millis(100)).await;
                self.outlet.probe.read().faults.pop().unwrap().fault.cause
            };
            let seen = tokio::join!(look, work);
            assert!(self.outlet.probe.read().faults.is_empty());
            seen
        }
    }

    #[tokio::test(start_paused = true)]
    async fn instances_start_once_despite_faults_and_close_with_the_outlet() {
        let fixture = Fixture::new(0);
        fixture.fakes[1].0.lock().failing_starts = 2;
        assert_eq!(fixture.fault_during(fixture.outlet.start()).await.0, "it is down");
        fixture.outlet.admit(numbered([1])).await.commit(None);
        fixture.outlet.close().await;
        assert_eq!(fixture.calls(), ["start intercept close", "start start start intercept close"]);
    }

    #[tokio::test(start_paused = true)]
    async fn puts_wait_side_by_side_and_a_cancelled_one_puts_nothing() {
        let fixture = Fixture::new(0);
        let began = Instant::now();
        fixture.fakes[0].0.lock().delay = MINUTE;
        let put = async |number| fixture.outlet.admit(numbered([number])).await.commit(None);
        let (cancelled, (), ()) = tokio::join!(timeout(MINUTE / 2, put(1)), put(2), put(2));
        assert!(cancelled.is_err() && began.elapsed() < MINUTE * 2);
        assert_eq!(fixture.queued().await, [202, 202]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_fault_is_shown_and_retried_with_back_off_from_the_interceptor_that_failed() {
        let fixture = Fixture::new(u64::MAX);
        let began = Instant::now();
        fixture.fakes[1].0.lock().failing_calls = 3;
        let (fault, admitted) = fixture.fault_during(fixture.outlet.admit(numbered([1, 13, 2]))).await;
        admitted.commit(None);
        assert_eq!(fault, "it is down");
        assert!((1300..1800).contains(&began.elapsed().as_millis()), "{:?}", began.elapsed());
        assert_eq!(fixture.calls(), ["start intercept", "start intercept intercept intercept intercept"]);
        assert_eq!((fixture.queued().await, fixture.dirty_bodies()), (vec![201, 202], vec!["13".to_owned()]));
    }

    #[tokio::test(start_paused = true)]
    async fn a_rejected_event_is_kept_once_before_the_put_and_counted_apart_from_those_left_out() {
        let fixture = Fixture::new(u64::MAX);
        let full = fixture.outlet.admit(numbered(1..5)).await;
        assert!(timeout(MINUTE, fixture.outlet.admit(numbered([0, 13, 5]))).await.is_err());
        drop(full);
        let admitted = fixture.outlet.admit(numbered([0, 13, 5])).await;
        assert_eq!(fixture.dirty_bodies(), ["13"]);
        admitted.commit(None);
        let counters = fixture.outlet.probe.read().counters;
        assert_eq!((counters.dirty, counters.filtered, fixture.queued().await), (1, 1, vec![205]));
    }

    #[tokio::test(start_paused = true)]
    async fn a_full_dirty_log_stalls_a_put_and_fails_the_receipt_of_a_forced_one() {
        let fixture = Fixture::new(0);
        let (fault, put) =
            fixture.fault_during(timeout(MINUTE, fixture.outlet.admit(numbered([13, 1])))).await;
        assert!(put.is_err() && fault.contains("cap"), "{fault}");
        let (receipt, stored) = Receipt::awaited(Stage::Stored);
        fixture.outlet.admit_or_overdraw(numbered([13, 1]), async {}).await.commit(Some(receipt));
        assert!(stored.await.is_err());
        assert_eq!((fixture.outlet.probe.read().counters.lost, fixture.queued().await), (1, vec![201]));
    }

    #[tokio::test(start_paused = true)]
    async fn at_a_stop_what_an_interceptor_fails_on_goes_to_the_dirty_log() {
        let fixture = Fixture::new(u64::MAX);
        fixture.outlet.admit_or_overdraw(numbered([1]), async {}).await.commit(None);
        fixture.fakes[1].0.lock().failing_calls = u32::MAX;
        fixture.outlet.admit_or_overdraw(numbered([2]), sleep(MINUTE)).await.commit(None);
        assert_eq!((fixture.queued().await, fixture.dirty_bodies()), (vec![201], vec!["102".to_owned()]));
    }
}
