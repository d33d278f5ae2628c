//! The running components, and how to get from one plan to the next.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tokio_util::sync::CancellationToken;

use super::group::GroupMember;
use super::handle::SinkHandle;
use super::plan::{Component, GroupPlan, Member, Plan, SourcePlan};
use super::preview::{refusal_to_drop, stops};
use super::roster::{Roster, WatchedSink, ambiguous};
use super::selector::ChannelRouter;
use super::sink_runner::{RunnerCommand, SinkRunner};
use super::source_runner;
use crate::channel::{Channel, ChannelContext, ChannelPlan};
use crate::checkpoint::Checkpoints;
use crate::dirty::DirtyLog;
use crate::source::{Context, Outlet};
use crate::status::{Change, Kind, Probe, Subject, Timeline};
use crate::task::blocking;

/// Even with no time to drain, a component gets this long to hand over what it has.
const GRACE: Duration = Duration::from_secs(1);

/// How far a stop has come.
#[derive(Clone, Default)]
pub struct Shutdown {
    pub begun: CancellationToken,
    /// The drain is to be cut short.
    pub hurried: CancellationToken,
}

pub struct Topology {
    pub shutdown: Shutdown,
    pub timeline: Arc<Timeline>,
    pub checkpoints: Arc<Checkpoints>,
    channel_context: ChannelContext,
    channels: Vec<RunningChannel>,
    sources: Vec<RunningSource>,
    groups: Vec<RunningGroup>,
    sink_probes: watch::Sender<Vec<Arc<Probe>>>,
    /// A component that a reload restarts keeps its counters, and stays paused.
    probes: BTreeMap<(Kind, String, &'static str), Arc<Probe>>,
}

struct RunningChannel {
    component: Component<dyn ChannelPlan>,
    channel: Arc<Channel>,
}

struct RunningSource {
    plan: SourcePlan,
    probe: Arc<Probe>,
    stop: CancellationToken,
    task: JoinHandle<()>,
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
    pub fn new(dirty: Arc<DirtyLog>, checkpoints: Arc<Checkpoints>) -> Self {
        Self {
            shutdown: Shutdown::default(),
            timeline: Arc::default(),
            checkpoints: checkpoints.clone(),
            channel_context: ChannelContext { dirty, checkpoints },
            channels: Vec::new(),
            sources: Vec::new(),
            groups: Vec::new(),
            sink_probes: watch::Sender::default(),
            probes: BTreeMap::new(),
        }
    }

    pub fn roster(&self) -> Roster {
        Roster {
            sources: self
                .sources
                .iter()
                .map(|source| (source.probe.clone(), source.plan.channels.clone()))
                .collect(),
            channels: self.channels.iter().map(|running| running.channel.clone()).collect(),
            sinks: self.sinks().map(|sink| sink.watched.clone()).collect(),
        }
    }

    /// Pauses or resumes a source, a sink or every member of a group. Without `paused`, it only ends
    /// the back-off of sinks.
    pub fn set_paused_or_retry(&self, subject: &Subject, paused: Option<bool>) -> Result<(), String> {
        let named = self.groups.iter().flat_map(|group| {
            let is_named = |sink: &&RunningSink| {
                [&group.plan.name, sink.watched.probe.name()].iter().any(|name| subject.is(Kind::Sink, name))
            };
            group.sinks.iter().filter(is_named)
        });
        let sinks: Vec<_> = named.collect();
        let source = self.sources.iter().find(|source| subject.is(Kind::Source, source.probe.name()));
        match (source.zip(paused), sinks.is_empty()) {
            (Some(_), false) => return Err(ambiguous(subject, Kind::Source, Kind::Sink)),
            (Some((source, paused)), true) => source.probe.set_paused(paused),
            (None, true) if paused.is_some() => {
                return Err(format!("there is no source or sink named {subject}"));
            }
            (None, true) => return Err(format!("there is no sink named {subject}")),
            (None, false) => {}
        }
        for RunningSink { watched, commands, .. } in sinks {
            if let Some(paused) = paused {
                watched.probe.set_paused(paused);
            }
            commands.send_replace(command_for(&watched.probe));
        }
        Ok(())
    }

    /// Stops what the changes stop or restart. If that would drop a channel that holds events, it
    /// fails, having stopped only sources.
    pub async fn stop_changed(&mut self, changes: &[Change], deadline: Instant) -> Result<(), String> {
        let is_stale = |source: &mut RunningSource| stops(changes, Kind::Source, source.probe.name());
        join_all(self.sources.extract_if(.., is_stale).map(|source| source.stop(deadline))).await;

        // Those sources may have put more since the changes were accepted.
        let is_dropped = |channel: &Channel| stops(changes, Kind::Channel, channel.name());
        let mut dropped = self.roster().channels;
        dropped.retain(|channel| is_dropped(channel));
        let stop = &self.shutdown.begun;
        let emptied = join_all(dropped.iter().map(|channel| channel.emptied()));
        stop.run_until_cancelled(timeout_at(deadline, emptied)).await;
        if let Some(refusal) = dropped.iter().find_map(refusal_to_drop) {
            return Err(refusal);
        }

        // At a stop, a sink that hangs must leave the time for the drain to its successor.
        let out_of_time = || async {
            let _ = timeout_at(deadline, stop.cancelled().then(|()| sleep(GRACE))).await;
        };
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
    /// stop has begun, no source starts.
    pub fn start(&mut self, plan: &Plan) -> Vec<String> {
        let mut started = Vec::new();
        let sources = plan.sources.iter().map(|source| &source.component);
        self.checkpoints
            .owners
            .set_planned(sources.map(|source| (source.name.clone(), source.resources.clone())).collect());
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
                    channel: Channel::open(&*component.plan, probe, &self.channel_context),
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
                self.start_group(group);
                started.extend(group.members.iter().map(|member| member.component.name.clone()));
            }
        }
        self.sink_probes.send_replace(self.sinks().map(|sink| sink.watched.probe.clone()).collect());
        for source in &plan.sources {
            self.probe(Kind::Source, &source.component, source.component.plan.target());
            if !self.shutdown.begun.is_cancelled()
                && self.sources.iter().all(|running| running.plan != *source)
            {
                self.start_source(source);
                started.push(source.component.name.clone());
            }
        }
        self.channels
            .sort_by_key(|running| plan.channels.iter().position(|planned| *planned == running.component));
        self.sources.sort_by_key(|running| plan.sources.iter().position(|planned| *planned == running.plan));
        self.groups.sort_by_key(|running| plan.groups.iter().position(|planned| *planned == running.plan));
        let roster = self.roster();
        let live: Vec<_> = roster.probes().collect();
        let is_live = |probe: &Arc<Probe>| live.iter().any(|other| Arc::ptr_eq(other, probe));
        self.probes.retain(|_, probe| is_live(probe));
        self.checkpoints.retire(|probe| !is_live(probe));
        started
    }

    /// Stops the sources, drains until the deadline or until it is hurried, and closes everything.
    pub async fn shut_down(&mut self, deadline: Instant) {
        join_all(self.sources.drain(..).map(|source| source.stop(deadline))).await;
        for running in self.channels.iter() {
            running.channel.serve(false);
        }
        let draining = self.sinks().filter(|sink| *sink.commands.borrow() == RunnerCommand::Run);
        let drained = join_all(draining.map(|sink| sink.watched.channel.drained()));
        tokio::select! {
            _ = timeout_at(deadline, drained) => {}
            () = self.shutdown.hurried.cancelled() => {
                for sink in self.sinks() {
                    sink.abandon.cancel();
                }
            }
        }
        join_all(
            self.groups.drain(..).flat_map(|group| group.sinks).map(|sink| sink.stop(sleep_until(deadline))),
        )
        .await;
        join_all(self.channels.drain(..).map(|running| close(running.channel))).await;
        self.checkpoints.close().await;
    }

    fn sinks(&self) -> impl Iterator<Item = &RunningSink> {
        self.groups.iter().flat_map(|group| &group.sinks)
    }

    fn channel(&self, name: &str) -> Arc<Channel> {
        let running = self.channels.iter().find(|running| running.component.name == name);
        running.expect("a plan has every channel that it names").channel.clone()
    }

    fn probe<P: ?Sized>(&mut self, kind: Kind, component: &Component<P>, target: String) -> Arc<Probe> {
        let Component { name, type_name, shown, .. } = component;
        // Under another type it gets a new probe, which must not undo a pause.
        let is_paused =
            self.probes.values().any(|old| old.kind() == kind && old.name() == name && old.is_paused());
        let new = || Probe::new(kind, name, type_name, self.timeline.clone());
        let probe = self.probes.entry((kind, name.clone(), type_name)).or_insert_with(new).clone();
        probe.set_paused(is_paused);
        probe.describe(target, shown.clone());
        probe
    }

    fn start_group(&mut self, plan: &GroupPlan) {
        let group_members = GroupMember::all(plan, self.timeline.clone());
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
                channel,
                group_member,
                dirty: self.channel_context.dirty.clone(),
                state_dir: self.checkpoints.state_dir().to_owned(),
                commands: commands.subscribe(),
                handle,
                replays,
            };
            RunningSink { watched, commands, task: tokio::spawn(runner.run(abandon.clone())), abandon }
        });
        let group = RunningGroup { plan: plan.clone(), sinks: sinks.collect() };
        self.groups.push(group);
    }

    fn start_source(&mut self, plan: &SourcePlan) {
        let source = plan.component.plan.clone();
        let probe = self.probe(Kind::Source, &plan.component, source.target());
        let channels: Vec<_> = plan.channels.iter().map(|name| self.channel(name)).collect();
        let router = Box::new(ChannelRouter::new(plan.selector.clone(), channels.clone()));
        let sinks = self.sink_probes.subscribe();
        let dirty = self.channel_context.dirty.clone();
        let outlet = Outlet::new(plan.interceptors.clone(), router, channels, sinks, dirty, probe.clone());
        let context = Context {
            outlet: Arc::new(outlet),
            probe: probe.clone(),
            stop: CancellationToken::new(),
            dirty: self.channel_context.dirty.clone(),
            checkpoints: self.checkpoints.clone(),
        };
        let stop = context.stop.clone();
        self.sources.push(RunningSource {
            plan: plan.clone(),
            probe,
            stop,
            task: tokio::spawn(source_runner::run(source, context)),
        });
    }
}

impl RunningSource {
    async fn stop(mut self, deadline: Instant) {
        self.stop.cancel();
        if timeout_at(deadline.max(Instant::now() + GRACE), &mut self.task).await.is_err() {
            self.task.abort();
        }
    }
}

impl RunningSink {
    async fn stop(mut self, out_of_time: impl Future<Output = ()>) {
        self.commands.send_replace(RunnerCommand::Stop);
        tokio::select! {
            biased;
            _ = &mut self.task => return,
            () = out_of_time => self.abandon.cancel(),
        }
        let _ = self.task.await;
    }
}

fn command_for(sink: &Probe) -> RunnerCommand {
    if sink.is_paused() { RunnerCommand::Pause } else { RunnerCommand::Run }
}

async fn close(channel: Arc<Channel>) {
    blocking(move || channel.close()).await;
}
