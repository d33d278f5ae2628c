//! Turns probes into snapshots, with rates and the verdict, and logs the verdict when it changes.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;

use super::findings_log;
use super::host::{self, HostFigures};
use super::plan::{Observed, Plan};
use super::recorder;
use super::roster::{Roster, WatchedSource};
use super::shared::{Running, Shared};
use crate::checkpoint::Checkpoints;
use crate::status::{
    DirtyStatus, DiskStatus, Health, Kind, PlanStatus, ProcessStatus, SinkStatus, Snapshot, SourceStatus,
    Timeline, Verdict, verdict,
};

const TICK: Duration = Duration::from_millis(500);
/// Watchers that ask for fresh snapshots share one if they ask more often than this.
const MIN_TICK: Duration = Duration::from_millis(10);
const RATE_WINDOW: Duration = Duration::from_secs(5);
/// Once channels have held this much and drained, freed memory is handed back to the system.
const BACKLOG_BYTES: u64 = 4 << 20;

/// Recent readings of a component's totals in and out.
type Samples = VecDeque<(Instant, [u64; 2])>;

pub struct Monitor {
    shared: Arc<Shared>,
    started_at: Timestamp,
    host: Arc<Mutex<HostFigures>>,
    samples: HashMap<(Kind, String), Samples>,
    verdict: Verdict,
    peak_bytes: u64,
    lost_before_stop: u64,
    zone: TimeZone,
}

impl Monitor {
    pub fn new(shared: Arc<Shared>) -> Self {
        let now = Timestamp::now();
        let process = ProcessStatus { pid: std::process::id(), ..ProcessStatus::default() };
        Self {
            started_at: now,
            host: Arc::new(Mutex::new(HostFigures { process, ..HostFigures::default() })),
            samples: HashMap::new(),
            verdict: Verdict { since: now, ..Verdict::default() },
            peak_bytes: 0,
            lost_before_stop: 0,
            zone: shared
                .options
                .configuration
                .as_ref()
                .map_or(TimeZone::UTC, |files| files.system.time_zone()),
            shared,
        }
    }

    /// Publishes snapshots until `end` resolves, and returns the last.
    pub async fn publish_until(
        mut self,
        end: impl Future,
        snapshots: watch::Sender<Arc<Snapshot>>,
        refresh: &Notify,
    ) -> Arc<Snapshot> {
        let _sampling = AbortOnDropHandle::new(tokio::spawn(host::keep_sampling(self.host.clone())));
        let _listing = AbortOnDropHandle::new(tokio::spawn(host::keep_listing_addresses(self.host.clone())));
        let counting = host::keep_counting(self.shared.options.dirty.clone());
        let _counting = AbortOnDropHandle::new(tokio::spawn(counting));
        let publishing = async {
            loop {
                let _ = tokio::time::timeout(TICK, refresh.notified()).await;
                snapshots.send_replace(Arc::new(self.observe()));
                tokio::time::sleep(MIN_TICK).await;
            }
        };
        tokio::select! {
            _ = end => {}
            () = publishing => {}
        }
        for probe in self.shared.running().roster.probes() {
            probe.log_repeats(true);
        }
        self.shared.options.dirty.recount().await;
        let mut last = self.observe();
        last.plan.has_stopped = true;
        let last = Arc::new(last);
        snapshots.send_replace(last.clone());
        last
    }

    pub fn observe(&mut self) -> Snapshot {
        let shared = self.shared.clone();
        let Running { plan, roster, change_pending, reload_refused, drain } = shared.running();
        let errors = plan.findings.errors().cloned().collect();
        let channels = roster.channels.iter().map(|channel| channel.name());
        let stranded =
            shared.options.saved.as_ref().map(|saved| saved.stranded(channels)).unwrap_or_default();
        for probe in roster.probes() {
            probe.log_repeats(false);
            probe.tap().close_if_unread(Instant::now());
        }
        let sources = roster.sources.iter().map(|WatchedSource { probe, outlet }| SourceStatus {
            reading: probe.read(),
            channels: outlet.channels().iter().map(|channel| channel.name().to_owned()).collect(),
            positions: shared.checkpoints.positions(probe),
            tables: probe.busiest_tables(),
            senders: Vec::new(),
            expectations: plan.source(probe.name()).map(|source| source.expectations).unwrap_or_default(),
            sender_counts: None,
            lag: shared.checkpoints.of(probe).and_then(|checkpoint| checkpoint.total_lag()),
            resettable: shared.checkpoints.of(probe).is_some(),
        });
        let sinks = roster.sinks.iter().map(|sink| {
            let reading = sink.probe.read();
            SinkStatus {
                topic: reading.written_topic(),
                reading,
                channel: sink.channel.name().to_owned(),
                group: sink.group_member.membership(),
                peer: sink.probe.peers().downstream.agent(),
                peer_keeps_origins: sink.probe.peers().downstream.keeps_origins(),
                hold_up: sink.probe.peers().downstream.hold_up(),
                linger_millis: sink.handle.batch_limits.linger.as_millis() as u64,
            }
        });
        let mut snapshot = Snapshot {
            agent: shared.agent.clone(),
            host: shared.identity.host.clone(),
            id: shared.identity.id.clone(),
            started_at: self.started_at,
            sources: sources.collect(),
            channels: roster.channels.iter().map(|channel| channel.status()).collect(),
            sinks: sinks.collect(),
            taken_at: Timestamp::now(),
            utc_offset_seconds: self.zone.to_offset(Timestamp::now()).seconds(),
            plan: PlanStatus {
                errors,
                change_pending,
                reload_refused,
                stranded,
                stopping: shared.stop.is_cancelled(),
                lost_in_stop: 0,
                has_stopped: false,
                drain,
            },
            state_dir_fault: shared.options.console.state_dir_fault.lock().clone(),
            alert_faults: shared.options.console.alerts.iter().flat_map(|alerts| alerts.faults()).collect(),
            credentials: shared.credentials.lock().clone(),
            last_crash: shared.options.console.past.crashed_at.get().copied(),
            timeline: shared.timeline.latest(),
            ..Snapshot::default()
        };
        add_guarantees(&plan, &roster, &shared.checkpoints, &mut snapshot);
        let lost = snapshot.totals().lost;
        if snapshot.plan.stopping {
            snapshot.plan.lost_in_stop = lost.saturating_sub(self.lost_before_stop);
        } else {
            self.lost_before_stop = lost;
        }
        self.add_rates(&mut snapshot);
        self.add_host_figures(&mut snapshot);
        crate::jvm::add_status(&mut snapshot);
        snapshot.mask_secrets();
        super::peers::review(&roster, &mut snapshot);
        recorder::record(&mut shared.options.console.past.charts.lock(), &mut snapshot);
        if let Some(drills) = &shared.options.console.drills {
            snapshot.drills = drills.list(&snapshot);
        }
        snapshot.verdict = verdict::judge(&snapshot, &self.verdict);
        let before = std::mem::replace(&mut self.verdict, snapshot.verdict.clone());
        announce_change(&shared.agent, &shared.timeline, &before, &snapshot.verdict);
        findings_log::log_new(&shared.timeline, &before, &snapshot.verdict);
        snapshot
    }

    fn add_rates(&mut self, snapshot: &mut Snapshot) {
        let now = Instant::now();
        let mut earlier = std::mem::take(&mut self.samples);
        let mut rates = |kind, name: &String, totals: [u64; 2]| {
            let key = (kind, name.clone());
            let mut samples = earlier.remove(&key).unwrap_or_default();
            while samples.get(1).is_some_and(|(at, _)| now.duration_since(*at) >= RATE_WINDOW) {
                samples.pop_front();
            }
            if samples.back().is_none_or(|(at, _)| now.duration_since(*at) >= TICK / 2) {
                samples.push_back((now, totals));
            }
            let (then, before) = samples[0];
            self.samples.insert(key, samples);
            [0, 1].map(|side| {
                totals[side].saturating_sub(before[side]) as f64 / (now - then).max(TICK).as_secs_f64()
            })
        };
        for SourceStatus { reading, .. } in &mut snapshot.sources {
            [reading.rate, _] = rates(Kind::Source, &reading.name, [reading.counters.accepted, 0]);
        }
        for channel in &mut snapshot.channels {
            let totals = [channel.accounts.accepted, channel.accounts.taken()];
            [channel.reading.rate, channel.out_rate] = rates(Kind::Channel, &channel.reading.name, totals);
        }
        for SinkStatus { reading, .. } in &mut snapshot.sinks {
            [_, reading.rate] = rates(Kind::Sink, &reading.name, [0, reading.counters.delivered]);
        }
    }

    fn add_host_figures(&mut self, snapshot: &mut Snapshot) {
        let mut host = self.host.lock();
        snapshot.process = host.process.clone();
        snapshot.addresses = host.addresses.clone();
        let known = std::mem::take(&mut host.free_space);
        let dirty = &self.shared.options.dirty;
        let size = dirty.last_size();
        let size = size.as_ref();
        let disk =
            DiskStatus { path: crate::files::parent(dirty.path()).to_owned(), ..DiskStatus::default() };
        snapshot.dirty = DirtyStatus {
            events: size.map(|size| size.events),
            bytes: size.map(|size| size.bytes),
            by_component: size.map(|size| size.by_component.clone()).unwrap_or_default(),
            unreadable: size.map(|size| size.unreadable).unwrap_or_default(),
            max_bytes: dirty.max_bytes(),
            disk,
        };
        let disks = snapshot.channels.iter_mut().flat_map(|channel| &mut channel.disks);
        for disk in disks.chain([&mut snapshot.dirty.disk]) {
            disk.free_bytes = known.iter().find(|(path, _)| *path == disk.path).and_then(|(_, free)| *free);
            host.free_space.push((disk.path.clone(), disk.free_bytes));
        }
        let held: u64 = snapshot.channels.iter().map(|channel| channel.memory_bytes).sum();
        self.peak_bytes = self.peak_bytes.max(held);
        if self.peak_bytes >= BACKLOG_BYTES && held <= self.peak_bytes / 16 {
            self.peak_bytes = 0;
            host.should_release_memory = true;
        }
    }
}

fn add_guarantees(plan: &Plan, roster: &Roster, checkpoints: &Checkpoints, snapshot: &mut Snapshot) {
    let mut observed = Observed::default();
    for WatchedSource { probe, .. } in &roster.sources {
        if checkpoints.of(probe).is_some_and(|checkpoint| checkpoint.is_journal_failing()) {
            observed.sources_without_journal.insert(probe.name());
        }
    }
    for probe in roster.sinks.iter().map(|sink| &sink.probe) {
        if let Some(keeps_origins) = probe.peers().downstream.keeps_origins() {
            observed.peer_keeps_origins.insert(probe.name(), keeps_origins);
        }
        if probe.is_journal_failing() {
            observed.sinks_without_journal.insert(probe.name());
        }
    }
    let mut guarantees = HashMap::<_, _>::from_iter(plan.guarantees(&observed));
    for channel in &mut snapshot.channels {
        channel.guarantee = guarantees.remove(channel.reading.name.as_str());
    }
}

/// Going between idle and flowing is no news, and nor is a count that has moved.
fn announce_change(agent: &str, timeline: &Timeline, before: &Verdict, now: &Verdict) {
    if before.has_gist_of(now) || now.health == Health::Stopping {
        return;
    }
    let culprit = now.diagnoses.first().map(|worst| format!(": {}", worst.cause));
    let text = format!("is {}{}", now.health.word(), culprit.unwrap_or_default());
    timeline.record_graded(agent, &text, Some(now.health.grade()));
    match now.diagnoses.first() {
        Some(worst) => tracing::warn!("{agent} {}: {}. {}", now.health.word(), worst.cause, worst.next_step),
        None => tracing::info!("{agent} {}: all is well again", now.health.word()),
    }
}
