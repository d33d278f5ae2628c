//! Carries out the commands that change the topology, one at a time.

use std::collections::HashSet;
use std::sync::Arc;

use tokio::sync::{mpsc, watch};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::monitor::Watched;
use super::plan::Plan;
use super::router::note;
use super::topology::Topology;
use super::{Options, file_watch, preview};
use crate::config::{Finding, Level};
use crate::status::{Answer, Command, Phase, PlanStatus, ReloadPreview, Reply, Request, Subject};

pub struct Supervisor {
    pub topology: Topology,
    pub plan: Plan,
    pub options: Options,
    pub watched: watch::Sender<Watched>,
    pub operators: watch::Sender<()>,
    /// Of the files as the last reload read them.
    pub last_checksum: Option<u32>,
}

impl Supervisor {
    pub async fn run(mut self, mut requests: mpsc::Receiver<Request>) {
        let (notify, mut changes) = mpsc::channel(1);
        let watching = self.options.configuration.as_ref().zip(self.options.poll_interval);
        let _watching = watching.map(|(configuration, interval)| {
            AbortOnDropHandle::new(tokio::spawn(file_watch::watch(configuration.clone(), interval, notify)))
        });
        loop {
            let is_pending = self.watched.borrow().plan.change_pending;
            tokio::select! {
                request = requests.recv() => {
                    let Some(Request { command, reply }) = request else { break };
                    let is_stop = command == Command::Stop;
                    // Whoever asked may have stopped waiting.
                    let _ = reply.send(self.answer(command).await);
                    if is_stop {
                        break;
                    }
                }
                Some(()) = changes.recv() => self.notice_change().await,
                () = self.operators.closed(), if is_pending => drop(self.reload(None).await),
            }
        }
        self.set_status(|status| status.stopping = true);
        let deadline = Instant::now() + self.options.drain_timeout;
        self.topology.shut_down(deadline, stop_now(requests)).await;
    }

    async fn answer(&mut self, command: Command) -> Reply {
        match command {
            Command::Pause(subject) => self.order(&subject, Some(true), "was paused"),
            Command::Resume(subject) => self.order(&subject, Some(false), "was resumed"),
            Command::Retry(subject) => self.order(&subject, None, "was told to retry now"),
            Command::Reload { previewed } => self.reload(previewed).await,
            Command::PreviewReload => self.preview().await.map(Answer::ReloadPreview),
            Command::Stop => Ok(self.note("is stopping")),
            _ => Err("the agent is not stopping".into()),
        }
    }

    fn order(&self, subject: &Subject, paused: Option<bool>, done: &str) -> Reply {
        self.topology.order(subject, paused)?;
        Ok(note(&self.topology.timeline, &subject.name, done))
    }

    /// An operator can reload before the watch has seen the change, which then is no longer pending.
    async fn notice_change(&mut self) {
        let is_known = !self.operators.is_closed()
            && self.load().await.is_ok_and(|(_, checksum)| Some(checksum) == self.last_checksum);
        self.set_status(|status| status.change_pending = !is_known);
    }

    async fn preview(&self) -> Result<ReloadPreview, String> {
        let (plan, checksum) = self.load().await?;
        let roster = self.topology.roster();
        let failed =
            roster.sources.iter().map(|(probe, _)| probe.read()).filter(|one| one.phase == Phase::Failed);
        let changes = preview::changes(&self.plan, &plan, &failed.map(|one| one.name).collect::<Vec<_>>());
        let (warnings, refusal) = match self.new_warnings(&plan) {
            Ok(warnings) => (warnings, self.topology.refusal(&plan)),
            Err(error) => (Vec::new(), Some(error)),
        };
        Ok(ReloadPreview { checksum, changes, warnings, refusal })
    }

    async fn reload(&mut self, previewed: Option<u32>) -> Reply {
        let reloaded = match self.load().await {
            Ok((_, checksum)) if previewed.is_some_and(|previewed| previewed != checksum) => {
                return Err("the files have changed since the preview, and nothing was reloaded".into());
            }
            Ok((plan, checksum)) => {
                self.last_checksum = Some(checksum);
                self.apply(plan).await
            }
            Err(why) => Err(why),
        };
        self.watched.send_modify(|watched| {
            *watched = Watched::new(&self.topology, &self.plan);
            watched.plan.reload_refused = reloaded.as_ref().err().cloned();
        });
        match reloaded {
            Ok(started) if started.is_empty() => Ok(self.note("reloaded; nothing had to start")),
            Ok(started) => {
                Ok(self.note(&format!("reloaded, and applied the change to {}", started.join(", "))))
            }
            Err(why) => {
                let refusal = format!("reload refused: {why}");
                tracing::error!("{} {refusal}", self.plan.agent);
                self.topology.timeline.record(&self.plan.agent, &refusal);
                Err(refusal)
            }
        }
    }

    /// The plan that the files hold now, and their checksum.
    async fn load(&self) -> Result<(Plan, u32), String> {
        let configuration =
            self.options.configuration.clone().ok_or("this agent has no configuration file")?;
        let load = move || configuration.load_with_checksum();
        tokio::task::spawn_blocking(load).await.map_err(|error| error.to_string())
    }

    /// Fails with the first error that the running plan does not have.
    fn new_warnings(&self, plan: &Plan) -> Result<Vec<String>, String> {
        // By their words alone, since an edit moves the lines.
        let known: HashSet<_> = self.plan.findings.iter().map(|finding| &finding.message).collect();
        let (errors, warnings): (Vec<_>, Vec<_>) = plan
            .findings
            .iter()
            .filter(|finding| !known.contains(&finding.message))
            .partition(|finding| finding.level == Level::Error);
        let describe = |finding: &Finding| format!("{}: {}", finding.origin, finding.message);
        match errors.first().copied().or(plan.findings.errors().find(|_| plan.has_nothing_to_run())) {
            Some(error) => Err(describe(error)),
            None => Ok(warnings.into_iter().map(describe).collect()),
        }
    }

    async fn apply(&mut self, plan: Plan) -> Result<Vec<String>, String> {
        for warning in self.new_warnings(&plan)?.iter() {
            tracing::warn!("{warning}");
        }
        let deadline = Instant::now() + self.options.drain_timeout;
        let started = self.topology.change(&self.plan, &plan, deadline).await?;
        self.plan = plan;
        Ok(started)
    }

    fn note(&self, text: &str) -> Answer {
        note(&self.topology.timeline, &self.plan.agent, text)
    }

    fn set_status(&self, change: impl FnOnce(&mut PlanStatus)) {
        self.watched.send_modify(|watched| change(&mut watched.plan));
    }
}

impl Watched {
    pub fn new(topology: &Topology, plan: &Plan) -> Self {
        let plan = PlanStatus { errors: plan.findings.errors().cloned().collect(), ..PlanStatus::default() };
        Self { roster: Arc::new(topology.roster()), plan }
    }
}

/// Resolves if someone cuts the drain short. Other commands are dropped unanswered.
async fn stop_now(mut requests: mpsc::Receiver<Request>) {
    while let Some(Request { command, reply }) = requests.recv().await {
        if command == Command::StopNow {
            let _ = reply.send(Ok(Answer::Done("stopping without a drain".into())));
            return;
        }
    }
    std::future::pending().await
}
