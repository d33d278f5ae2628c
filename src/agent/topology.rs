//! The running components, and how to get from one plan to the next.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{join, join_all};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::drain::Drain;
use super::group::GroupMember;
use super::handle::SinkHandle;
use super::plan::{Component, GroupPlan, Member, Plan, SourcePlan};
use super::preview::{refusal_to_drop, stops};
use super::roster::{Roster, WatchedSink, WatchedSource, ambiguous};
use super::shared::Shared;
use super::sink_runner::{LineContexts, RunnerCommand, SinkRunner};
use super::source_runner;
use crate::channel::{Channel, ChannelContext, ChannelPlan};
use crate::source::{Context, Handover, Outlet, PortClaim, Sockets};
use crate::status::{Change, Kind, Probe, Subject};
use crate::task::blocking;

/// Even with no time to drain, a component gets this long to hand over what it has.
const GRACE: Duration = Duration::from_secs(1);

/// Longer than the time that an exec command has to end, after which its pipe is read.
const SOURCE_SILENCE: Duration = Duration::from_secs(3);

/// Whoever stops the agent may kill it before the drain is over, as Docker does after ten seconds.
const SAVE_INTERVAL: Duration = Duration::from_secs(2);

pub struct Topology {
    pub drain: Drain,
    shared: Arc<Shared>,
    channels: Vec<RunningChannel>,
    sources: Vec<RunningSource>,
    groups: Vec<RunningGroup>,
    handover: Arc<Handover>,
    line_contexts: LineContexts,
    sink_probes: watch::Sender<Vec<Arc<Probe>>>,
    /// A component that a reload restarts keeps its counters, and stays paused.
    probes: BTreeMap<(Kind, String, &'static str), Arc<Probe>>,
}

struct RunningChannel {
    component: Component<dyn ChannelPlan>,
    channel: Arc<Channel>,
}

struct RunningSource {
    probe: Arc<Probe>,
    outlet: Arc<Outlet>,
    stop: CancellationToken,
    task: JoinHandle<()>,
    /// Counts the clones of the source's context.
    contexts: TaskTracker,
}

struct RunningGroup {
    plan: GroupPlan,
    sinks: Vec<RunningSink>,
}

struct RunningSink {
    watched: WatchedSink,
    commands: watch::Sender<RunnerCommand>,
    abandon: CancellationToken,
    task: JoinHandle<()>,
}

impl Topology {
    pub fn new(shared: Arc<Shared>) -> Self {
        // A run that lasts for one input has no later lines.
        let line_contexts = match shared.options.saved {
            Some(_) => LineContexts::saved_in(&shared.options.state_dir),
            None => LineContexts::default(),
        };
        Self {
            drain: Drain::new(shared.clone()),
            line_contexts,
            shared,
            channels: Vec::new(),
            sources: Vec::new(),
            groups: Vec::new(),
            handover: Arc::default(),
            sink_probes: watch::Sender::default(),
            probes: BTreeMap::new(),
        }
    }

    fn roster(&self) -> Roster {
        Roster {
            sources: self
                .sources
                .iter()
                .map(|source| WatchedSource { probe: source.probe.clone(), outlet: source.outlet.clone() })
                .collect(),
            channels: self.channels.iter().map(|running| running.channel.clone()).collect(),
            sinks: self.sinks().map(|sink| sink.watched.clone()).collect(),
        }
    }

    /// Pauses or resumes a source, a sink or every member of a group. Resuming a source ends a drain.
    pub fn set_paused(&mut self, subject: &Subject, paused: bool) -> Result<(), String> {
        let sinks = self.sinks_named(subject);
        match self.sources.iter().find(|source| subject.is(Kind::Source, source.probe.name())) {
            Some(source) if sinks.is_empty() => source.probe.set_paused(paused),
            Some(_) => return Err(ambiguous(subject, Kind::Source, Kind::Sink)),
            None if sinks.is_empty() => return Err(format!("there is no source or sink named {subject}")),
            None => {}
        }
        for sink in &sinks {
            sink.watched.probe.set_paused(paused);
            sink.commands.send_replace(command_for(&sink.watched.probe));
        }
        if sinks.is_empty() && !paused {
            self.drain.forget();
        }
        Ok(())
    }

    pub fn end_back_off(&self, subject: &Subject) -> Result<(), String> {
        let sinks = self.sinks_named(subject);
        for sink in &sinks {
            sink.commands.send_replace(command_for(&sink.watched.probe));
        }
        if sinks.is_empty() { Err(format!("there is no sink named {subject}")) } else { Ok(()) }
    }

    /// Until the next start, sources that stop leave their sockets open for those of this plan.
    pub fn keep_sockets_for(&self, plan: &Plan) {
        let mut wanted = Vec::new();
        for SourcePlan { component: Component { type_name, resources, .. }, .. } in &plan.sources {
            wanted.extend(resources.iter().map(|port| PortClaim { type_name, port: port.clone() }));
        }
        self.handover.begin(wanted);
    }

    /// Stops what the changes stop or restart. If that would drop a channel that holds events, it
    /// fails, having stopped only sources.
    pub async fn stop_changed(&mut self, changes: &[Change], deadline: Instant) -> Result<(), String> {
        let Shared { stop, stop_now, .. } = &*self.shared;
        let is_stale = |source: &mut RunningSource| stops(changes, Kind::Source, source.probe.name());
        let sources = self.sources.extract_if(.., is_stale);
        join_all(sources.map(|source| source.stop(timeout_at(deadline, stop_now.cancelled())))).await;

        // Written events must be synced first, and those sources may have put more as they stopped.
        let is_dropped = |channel: &Channel| stops(changes, Kind::Channel, channel.name());
        let mut dropped = self.roster().channels;
        dropped.retain(|channel| is_dropped(channel));
        for channel in &dropped {
            channel.serve(false);
        }
        let emptied = join_all(dropped.iter().map(|channel| channel.emptied()));
        stop.run_until_cancelled(timeout_at(deadline, emptied)).await;
        if let Some(refusal) = dropped.iter().find_map(|channel| refusal_to_drop(channel, channel.contents()))
        {
            return Err(refusal);
        }

        // At a stop, a sink that hangs must leave the time for the drain to its successor.
        let out_of_time = || timeout_at(deadline, stop.cancelled().then(|()| sleep(GRACE)));
        let is_stale = |group: &mut RunningGroup| {
            group.sinks.iter().any(|sink| stops(changes, Kind::Sink, sink.watched.probe.name()))
        };
        let sinks = self.groups.extract_if(.., is_stale).flat_map(|group| group.sinks);
        join_all(sinks.map(|sink| sink.stop(out_of_time()))).await;
        self.channels.retain(|running| !is_dropped(&running.channel));
        join_all(dropped.into_iter().map(close)).await;
        Ok(())
    }

    /// Starts the parts of the plan that are not running, from the sinks' end, and names them. Once a
    /// stop has begun, a source starts only to read the sockets that it inherits.
    pub fn start(&mut self, plan: Arc<Plan>) -> Vec<String> {
        let mut started = Vec::new();
        let checkpoints = self.shared.checkpoints.clone();
        let claims =
            |SourcePlan { component, .. }: &SourcePlan| (component.name.clone(), component.resources.clone());
        checkpoints.owners.set_planned(plan.sources.iter().map(claims).collect());
        let context = ChannelContext {
            dirty: self.shared.options.dirty.clone(),
            checkpoints,
            saved: self.shared.options.saved.clone(),
        };
        for component in &plan.channels {
            let probe = self.probe(Kind::Channel, component, String::new());
            match self.channels.iter_mut().find(|running| running.component.name == component.name) {
                Some(running) if running.component == *component => continue,
                Some(running) => {
                    running.channel.reconfigure(&*component.plan);
                    running.component = component.clone();
                }
                None => self.channels.push(RunningChannel {
                    component: component.clone(),
                    channel: Channel::open(&*component.plan, probe, &context),
                }),
            }
            started.push(component.name.clone());
        }
        for RunningChannel { channel, .. } in &self.channels {
            channel.serve(plan.members().any(|sink| sink.channel == channel.name()));
        }
        // What runs on is shown as it is written now.
        for Member { component, .. } in plan.members() {
            self.probe(Kind::Sink, component, component.plan.target());
        }
        for group in &plan.groups {
            if self.groups.iter().all(|running| running.plan != *group) {
                self.start_group(group, &plan);
                started.extend(group.members.iter().map(|member| member.component.name.clone()));
            }
        }
        self.sink_probes.send_replace(self.sinks().map(|sink| sink.watched.probe.clone()).collect());
        for source in &plan.sources {
            let probe = self.probe(Kind::Source, &source.component, source.component.plan.target());
            self.drain.cover(&probe);
            let is_running = self.sources.iter().any(|running| Arc::ptr_eq(&running.probe, &probe));
            let sockets = self.handover.inherit(source.component.type_name, &source.component.resources);
            if !is_running && (sockets.are_waiting() || !self.shared.stop.is_cancelled()) {
                self.start_source(source, probe, sockets);
                started.push(source.component.name.clone());
            }
        }
        self.handover.end();
        self.channels
            .sort_by_key(|running| plan.channels.iter().position(|planned| *planned == running.component));
        self.sources.sort_by_key(|running| {
            plan.sources.iter().position(|one| one.component.name == running.probe.name())
        });
        self.groups.sort_by_key(|running| plan.groups.iter().position(|planned| *planned == running.plan));
        let roster = Arc::new(self.roster());
        let is_live = |probe: &Arc<Probe>| roster.probes().any(|other| Arc::ptr_eq(other, probe));
        for probe in self.probes.values().filter(|probe| !is_live(probe)) {
            probe.set_paused(false);
        }
        // A source that comes back while its events are still queued needs its probe to find its checkpoint.
        self.probes.retain(|_, probe| is_live(probe) || self.shared.checkpoints.is_open_for(probe));
        self.shared.checkpoints.retire(|probe| !is_live(probe));
        let mut running = self.shared.running.lock();
        running.plan = plan;
        running.roster = roster;
        drop(running);
        self.drain.renew();
        started
    }

    /// Stops the sources, drains until the deadline or until that is cut short, closes everything, and
    /// saves what is left in memory.
    pub async fn shut_down(mut self, deadline: Instant) {
        let out_of_time = || timeout_at(deadline, self.shared.stop_now.cancelled());
        self.shared.checkpoints.begin_stop();
        let channels = self.roster().channels;
        // The move of a backlog ends at a stop, and gives back the events that it has out.
        join_all(channels.iter().map(|channel| channel.unfenced())).await;
        let _saving = AbortOnDropHandle::new(tokio::spawn(keep_saving_at_risk(channels.clone())));
        join_all(self.sources.drain(..).map(|source| source.stop(out_of_time()))).await;
        for running in &self.channels {
            running.channel.serve(false);
        }
        // Waiting does not help a channel whose first event is rejected.
        let is_stalled = |channel: &Arc<Channel>| {
            let mut sinks = self.sinks().filter(|sink| Arc::ptr_eq(&sink.watched.channel, channel));
            sinks.any(|sink| sink.watched.probe.read().rejection().is_some())
        };
        let draining = (self.sinks()).filter(|sink| {
            *sink.commands.borrow() == RunnerCommand::Run && !is_stalled(&sink.watched.channel)
        });
        tokio::select! {
            _ = join_all(draining.map(|sink| sink.watched.channel.drained())) => {}
            _ = out_of_time() => {}
        }
        let sinks = self.groups.into_iter().flat_map(|group| group.sinks);
        join_all(sinks.map(|sink| sink.stop(out_of_time()))).await;
        join_all(channels.iter().cloned().map(close)).await;
        // Positions first, so that they do not pass events which only the state directory has.
        let checkpoints = self.shared.checkpoints.close().await;
        join_all(channels.into_iter().map(|channel| blocking(move || channel.save()))).await;
        checkpoints.note_saved_events().await;
    }

    fn sinks(&self) -> impl Iterator<Item = &RunningSink> {
        self.groups.iter().flat_map(|group| &group.sinks)
    }

    /// One sink, or the members of a group.
    fn sinks_named(&self, subject: &Subject) -> Vec<&RunningSink> {
        let is_named = |name: &str| subject.is(Kind::Sink, name);
        let named = self.groups.iter().flat_map(|group| {
            group
                .sinks
                .iter()
                .filter(move |sink| is_named(&group.plan.name) || is_named(sink.watched.probe.name()))
        });
        named.collect()
    }

    fn channel(&self, name: &str) -> Arc<Channel> {
        let running = self.channels.iter().find(|running| running.component.name == name);
        running.expect("a plan has every channel that it names").channel.clone()
    }

    /// Whether every channel that the source waits for holds back its repeats.
    fn keeps_origins(&self, source: &SourcePlan) -> bool {
        let keeps = |name: &String| {
            self.channels.iter().any(|RunningChannel { component, .. }| {
                component.name == *name && component.plan.keeps_origins()
            })
        };
        let mut channels = source.channels.iter().enumerate();
        !source.interceptors.has_java()
            && channels.all(|(place, name)| !source.selector.may_require(place) || keeps(name))
    }

    fn probe<P: ?Sized>(&mut self, kind: Kind, component: &Component<P>, target: String) -> Arc<Probe> {
        let Component { name, type_name, shown, .. } = component;
        // Under another type it gets a new probe, which must not undo a pause.
        let is_paused =
            self.probes.values().any(|old| old.kind() == kind && old.name() == name && old.is_paused());
        let new = || Probe::new(kind, name, type_name, self.shared.timeline.clone());
        let probe = self.probes.entry((kind, name.clone(), type_name)).or_insert_with(new).clone();
        probe.set_paused(is_paused);
        probe.peers().own.get_or_init(|| self.shared.identity.clone());
        probe.describe(target, shown.clone());
        probe
    }

    fn start_group(&mut self, plan: &GroupPlan, agent: &Plan) {
        let group_members = GroupMember::all(plan, self.shared.timeline.clone());
        let sinks = plan.members.iter().zip(group_members).map(|(member, group_member)| {
            let sink = member.component.plan.clone();
            let probe = self.probe(Kind::Sink, &member.component, sink.target());
            let (handle, replays) = SinkHandle::new(sink.batch_limits());
            let watched = WatchedSink { probe, channel: self.channel(&member.channel), group_member, handle };
            let WatchedSink { probe, channel, group_member, handle } = watched.clone();
            let commands = watch::Sender::new(command_for(&probe));
            let abandon = CancellationToken::new();
            let runner = SinkRunner {
                plan: sink,
                probe,
                line_context: self.line_contexts.of(channel.name()),
                channel,
                group_member,
                is_only_sink: agent.members().filter(|other| other.channel == member.channel).count() == 1,
                on_rejection: plan.on_rejection,
                dirty: self.shared.options.dirty.clone(),
                state_dir: self.shared.options.state_dir.clone(),
                commands: commands.subscribe(),
                handle,
                replays,
            };
            RunningSink { watched, commands, task: tokio::spawn(runner.run(abandon.clone())), abandon }
        });
        let group = RunningGroup { plan: plan.clone(), sinks: sinks.collect() };
        self.groups.push(group);
    }

    fn start_source(&mut self, plan: &SourcePlan, probe: Arc<Probe>, sockets: Arc<Sockets>) {
        self.shared.checkpoints.suspend(&probe);
        let channels: Vec<_> = plan.channels.iter().map(|name| self.channel(name)).collect();
        let router = plan.selector.route(channels.clone(), &probe);
        probe.peers().keeps_origins.store(self.keeps_origins(plan), Ordering::Relaxed);
        let sinks = self.sink_probes.subscribe();
        let dirty = self.shared.options.dirty.clone();
        let arrival = plan.component.plan.arrival();
        let outlet =
            Outlet::new(plan.interceptors.clone(), arrival, router, channels, sinks, dirty, probe.clone());
        let contexts = TaskTracker::new();
        let context = Context {
            outlet: Arc::new(outlet),
            probe: probe.clone(),
            stop: CancellationToken::new(),
            dirty: self.shared.options.dirty.clone(),
            checkpoints: self.shared.checkpoints.clone(),
            sockets,
            _alive: contexts.token(),
        };
        let stop = context.stop.clone();
        let outlet = context.outlet.clone();
        let task = tokio::spawn(source_runner::run(plan.component.plan.clone(), context));
        self.sources.push(RunningSource { probe, outlet, stop, task, contexts });
    }
}

impl RunningSource {
    /// A source that is still reading what has reached it is waited for past `out_of_time`. There is a
    /// limit to that input, and nobody sends it again.
    async fn stop(mut self, out_of_time: impl Future) {
        self.stop.cancel();
        let is_stuck = async {
            let received = || self.probe.read().counters.received;
            let mut before = received();
            join(out_of_time, sleep(GRACE)).await;
            while received() > before {
                before = received();
                sleep(SOURCE_SILENCE).await;
            }
        };
        tokio::select! {
            _ = &mut self.task => return,
            () = is_stuck => self.task.abort(),
        }
        // Its other tasks end a moment later. They put or count what they hold before the channels save.
        self.contexts.close();
        let _ = timeout(GRACE, self.contexts.wait()).await;
    }
}

impl RunningSink {
    async fn stop(mut self, out_of_time: impl Future) {
        self.commands.send_replace(RunnerCommand::Stop);
        tokio::select! {
            biased;
            _ = &mut self.task => return,
            _ = out_of_time => self.abandon.cancel(),
        }
        let _ = self.task.await;
    }
}

fn command_for(sink: &Probe) -> RunnerCommand {
    if sink.is_paused() { RunnerCommand::Pause } else { RunnerCommand::Run }
}

async fn keep_saving_at_risk(channels: Vec<Arc<Channel>>) {
    loop {
        sleep(SAVE_INTERVAL).await;
        join_all(channels.iter().cloned().map(|channel| blocking(move || channel.save_at_risk()))).await;
    }
}

async fn close(channel: Arc<Channel>) {
    blocking(move || channel.close()).await;
}
