//! Carries out the commands that change the topology, one at a time, and at last the stop.

use std::sync::Arc;

use tokio::sync::{mpsc, watch};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::monitor::Watched;
use super::plan::{Configuration, Plan};
use super::router::{TopologyRequest, note};
use super::topology::Topology;
use super::{Options, preview};
use crate::status::{Reply, Subject, TopologyCommand};

pub struct Supervisor {
    pub topology: Topology,
    pub plan: Arc<Plan>,
    pub options: Options,
    pub watched: watch::Sender<Watched>,
    pub operators: watch::Sender<()>,
    /// Of the files as the last reload read them.
    pub last_checksum: Option<u32>,
}

impl Supervisor {
    pub async fn run(mut self, requests: mpsc::Receiver<TopologyRequest>) {
        let stop = self.topology.shutdown.begun.clone();
        let watched = self.watched.clone();
        let drain_timeout = self.options.drain_timeout;
        // The time for the drain runs from the stop, even if a reload has yet to wind up.
        let deadline = async {
            stop.cancelled().await;
            watched.send_modify(|watched| watched.plan.stopping = true);
            Instant::now() + drain_timeout
        };
        let (deadline, ()) = tokio::join!(deadline, self.serve_until_stop(requests));
        self.topology.shut_down(deadline).await;
    }

    async fn serve_until_stop(&mut self, mut requests: mpsc::Receiver<TopologyRequest>) {
        let (notify, mut changes) = mpsc::channel(1);
        let _watching = self
            .options
            .file_watch
            .take()
            .map(|watch| AbortOnDropHandle::new(tokio::spawn(watch.run(notify))));
        loop {
            let is_pending = self.watched.borrow().plan.change_pending;
            tokio::select! {
                biased;
                () = self.topology.shutdown.begun.cancelled() => return,
                // Whoever asked may have stopped waiting.
                Some((command, reply)) = requests.recv() => drop(reply.send(self.answer(command).await)),
                Some(()) = changes.recv() => self.notice_change().await,
                () = self.operators.closed(), if is_pending => drop(self.reload(None).await),
            }
        }
    }

    async fn answer(&mut self, command: TopologyCommand) -> Reply {
        match command {
            TopologyCommand::Pause(subject) => self.set_paused_or_retry(&subject, Some(true), "was paused"),
            TopologyCommand::Resume(subject) => {
                self.set_paused_or_retry(&subject, Some(false), "was resumed")
            }
            TopologyCommand::Retry(subject) => {
                self.set_paused_or_retry(&subject, None, "was told to retry now")
            }
            TopologyCommand::Reload { previewed } => self.reload(previewed).await,
        }
    }

    fn set_paused_or_retry(&self, subject: &Subject, paused: Option<bool>, done: &str) -> Reply {
        self.topology.set_paused_or_retry(subject, paused)?;
        Ok(note(&self.topology.timeline, &subject.name, done))
    }

    /// An operator can reload before the watch has seen the change, which then is no longer pending.
    async fn notice_change(&mut self) {
        let is_known = !self.operators.is_closed()
            && self.load().await.is_ok_and(|plan| Some(plan.findings.checksum) == self.last_checksum);
        self.watched.send_modify(|watched| watched.plan.change_pending = !is_known);
    }

    async fn reload(&mut self, previewed: Option<u32>) -> Reply {
        let reloaded = match self.load().await {
            Ok(plan) if previewed.is_some_and(|previewed| previewed != plan.findings.checksum) => {
                return Err("the files have changed since the preview, and nothing was reloaded".into());
            }
            Ok(plan) => self.apply(plan).await,
            Err(why) => Err(why),
        };
        let mut watched = Watched::new(&self.topology, &self.plan);
        watched.plan.reload_refused = reloaded.as_ref().err().cloned();
        self.watched.send_replace(watched);
        let (timeline, agent) = (&self.topology.timeline, &self.plan.agent);
        match reloaded {
            Ok(started) if started.is_empty() => Ok(note(timeline, agent, "reloaded; nothing had to start")),
            Ok(started) => Ok(note(
                timeline,
                agent,
                &format!("reloaded, and applied the change to {}", started.join(", ")),
            )),
            Err(why) => {
                let refusal = format!("reload refused: {why}");
                tracing::error!("{agent} {refusal}");
                timeline.record(agent, &refusal);
                Err(refusal)
            }
        }
    }

    /// The plan that the files hold now. A stop does not wait for a config filter or a server that hangs.
    async fn load(&self) -> Result<Plan, String> {
        let loading = Configuration::load_again(self.options.configuration.clone());
        self.topology.shutdown.begun.run_until_cancelled(loading).await.ok_or("the agent is stopping")?
    }

    /// Does what a preview would show. Tells what was started.
    async fn apply(&mut self, plan: Plan) -> Result<Vec<String>, String> {
        self.last_checksum = Some(plan.findings.checksum);
        let preview = preview::preview(&self.plan, &plan, &self.topology.roster());
        if let Some(refusal) = preview.refusal {
            return Err(refusal);
        }
        for warning in &preview.warnings {
            tracing::warn!("{warning}");
        }
        let deadline = Instant::now() + self.options.drain_timeout;
        if let Err(refusal) = self.topology.stop_changed(&preview.changes, deadline).await {
            self.topology.start(&self.plan);
            return Err(refusal);
        }
        self.plan = Arc::new(plan);
        Ok(self.topology.start(&self.plan))
    }
}
