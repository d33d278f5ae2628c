//! The running components, and how to get from one plan to the next.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::join_all;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::group::GroupMember;
use super::handle::SinkHandle;
use super::plan::{Component, GroupPlan, Plan, SourcePlan};
use super::roster::{Roster, WatchedSink, ambiguous};
use super::selector::ChannelRouter;
use super::sink_runner::{RunnerCommand, SinkRunner};
use super::source_runner;
use crate::channel::{Channel, ChannelContext, ChannelPlan};
use crate::dirty::DirtyLog;
use crate::source::{Context, Outlet, Trackers};
use crate::status::{Kind, Phase, Probe, Subject, Timeline};
use crate::text::counted;

pub struct Topology {
    pub timeline: Arc<Timeline>,
    pub trackers: Arc<Trackers>,
    channel_context: ChannelContext,
    channels: Vec<RunningChannel>,
    sources: Vec<RunningSource>,
    groups: Vec<RunningGroup>,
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
    pub fn new(dirty: Arc<DirtyLog>, state_dir: PathBuf) -> Self {
        Self {
            timeline: Arc::default(),
            trackers: Arc::new(Trackers::new(state_dir.clone())),
            channel_context: ChannelContext { dirty, state_dir },
            channels: Vec::new(),
            sources: Vec::new(),
            groups: Vec::new(),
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
    pub fn order(&self, subject: &Subject, paused: Option<bool>) -> Result<(), String> {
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

    /// Why a change to `plan` would be refused right now, if it would.
    pub fn refusal(&self, plan: &Plan) -> Option<String> {
        refuse_to_drop_events(&self.dropped_by(plan)).err()
    }

    fn dropped_by(&self, plan: &Plan) -> Vec<Arc<Channel>> {
        let is_dropped = |running: &&RunningChannel| {
            plan.channel(&running.component.name).is_none_or(|new| !keeps_its_events(&running.component, new))
        };
        self.channels.iter().filter(is_dropped).map(|running| running.channel.clone()).collect()
    }

    /// Stops what differs from `plan` and starts what is missing. Fails, with everything still as
    /// `current` has it, if that would drop a channel that holds events. Tells what was started.
    pub async fn change(
        &mut self,
        current: &Plan,
        plan: &Plan,
        deadline: Instant,
    ) -> Result<Vec<String>, String> {
        let dropped = self.dropped_by(plan);
        let is_dropped = |name: &String| dropped.iter().any(|channel| channel.name() == name);
        refuse_to_drop_events(&dropped)?;

        let is_stale = |source: &mut RunningSource| {
            let has_failed = source.probe.read().phase == Phase::Failed;
            has_failed || !plan.sources.contains(&source.plan) || source.plan.channels.iter().any(is_dropped)
        };
        join_all(self.sources.extract_if(.., is_stale).map(|source| source.stop(deadline))).await;
        // Those sources may have put more since the look above.
        let _ = timeout_at(deadline, join_all(dropped.iter().map(|channel| channel.emptied()))).await;
        if let Err(refusal) = refuse_to_drop_events(&dropped) {
            self.start(current);
            return Err(refusal);
        }

        let is_stale = |group: &mut RunningGroup| {
            !plan.groups.contains(&group.plan)
                || group.plan.members.iter().any(|member| is_dropped(&member.channel))
        };
        join_all(
            self.groups
                .extract_if(.., is_stale)
                .flat_map(|group| group.sinks)
                .map(|sink| sink.stop(deadline)),
        )
        .await;
        self.channels.retain(|running| !is_dropped(&running.component.name));
        join_all(dropped.iter().cloned().map(close)).await;
        Ok(self.start(plan))
    }

    /// Starts the parts of the plan that are not running, from the sinks' end, and names them.
    pub fn start(&mut self, plan: &Plan) -> Vec<String> {
        let mut started = Vec::new();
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
        for group in &plan.groups {
            if self.groups.iter().all(|running| running.plan != *group) {
                self.start_group(group);
                started.extend(group.members.iter().map(|member| member.component.name.clone()));
            }
        }
        for source in &plan.sources {
            if self.sources.iter().all(|running| running.plan != *source) {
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
        self.probes.retain(|_, probe| live.iter().any(|other| Arc::ptr_eq(other, probe)));
        started
    }

    /// Stops the sources, drains until the deadline or until `hurry`, and closes everything.
    pub async fn shut_down(&mut self, deadline: Instant, hurry: impl Future<Output = ()>) {
        join_all(self.sources.drain(..).map(|source| source.stop(deadline))).await;
        for running in self.channels.iter() {
            running.channel.serve(false);
        }
        let draining = self.sinks().filter(|sink| *sink.commands.borrow() == RunnerCommand::Run);
        let drained = join_all(draining.map(|sink| sink.watched.channel.drained()));
        tokio::select! {
            _ = timeout_at(deadline, drained) => {}
            () = hurry => {
                for sink in self.sinks() {
                    sink.abandon.cancel();
                }
            }
        }
        join_all(self.groups.drain(..).flat_map(|group| group.sinks).map(|sink| sink.stop(deadline))).await;
        join_all(self.channels.drain(..).map(|running| close(running.channel))).await;
        self.trackers.close().await;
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
            let (commands, abandon) = (watch::Sender::new(command_for(&probe)), CancellationToken::new());
            let runner = SinkRunner {
                plan: sink,
                probe,
                channel,
                group_member,
                dirty: self.channel_context.dirty.clone(),
                state_dir: self.trackers.state_dir().to_owned(),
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
        let context = Context {
            outlet: Arc::new(Outlet::new(router, channels, probe.clone()).behind(plan.interceptors.clone())),
            probe: probe.clone(),
            stop: CancellationToken::new(),
            dirty: self.channel_context.dirty.clone(),
            trackers: self.trackers.clone(),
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
        // Even with no time to drain, a source gets a moment to hand over what it has read.
        if timeout_at(deadline.max(Instant::now() + std::time::Duration::from_secs(1)), &mut self.task)
            .await
            .is_err()
        {
            self.task.abort();
        }
    }
}

impl RunningSink {
    async fn stop(mut self, deadline: Instant) {
        self.commands.send_replace(RunnerCommand::Stop);
        if timeout_at(deadline, &mut self.task).await.is_err() {
            self.abandon.cancel();
            let _ = self.task.await;
        }
    }
}

/// Whether a channel that goes from one plan to the other is changed in place.
pub fn keeps_its_events(old: &Component<dyn ChannelPlan>, new: &Component<dyn ChannelPlan>) -> bool {
    new.type_name == old.type_name && new.plan.directories() == old.plan.directories()
}

fn command_for(sink: &Probe) -> RunnerCommand {
    if sink.is_paused() { RunnerCommand::Pause } else { RunnerCommand::Run }
}

fn refuse_to_drop_events(dropped: &[Arc<Channel>]) -> Result<(), String> {
    match dropped
        .iter()
        .map(|channel| (channel.name(), channel.status().accounts.held()))
        .find(|(_, held)| *held > 0)
    {
        Some((name, held)) => {
            Err(format!("it would drop the channel {name}, which holds {}", counted(held, "event")))
        }
        None => Ok(()),
    }
}

async fn close(channel: Arc<Channel>) {
    if let Err(error) = tokio::task::spawn_blocking(move || channel.close()).await {
        tracing::error!("a channel failed to close: {error}");
    }
}
