//! Carries out the commands that change the topology, one at a time, and at last the stop.

use std::sync::Arc;

use tokio::sync::{mpsc, watch};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::plan::Plan;
use super::router::TopologyRequest;
use super::shared::{ACTOR, Shared, action};
use super::topology::Topology;
use super::{FileWatch, preview};
use crate::status::{Reply, TopologyCommand};

pub struct Supervisor {
    pub shared: Arc<Shared>,
    pub topology: Topology,
    pub file_watch: Option<FileWatch>,
    /// Has one receiver for each open console that can act.
    pub operators: watch::Sender<()>,
    /// Of the files as the last reload read them.
    pub last_checksum: Option<u32>,
}

impl Supervisor {
    pub async fn run(mut self, requests: mpsc::Receiver<TopologyRequest>) {
        let shared = self.shared.clone();
        // The time for the drain runs from the stop, even if a reload has yet to wind up.
        let deadline = async {
            shared.stop.cancelled().await;
            Instant::now() + shared.options.drain_timeout
        };
        let (deadline, ()) = tokio::join!(deadline, self.serve_until_stop(requests));
        self.topology.shut_down(deadline).await;
        shared.stop_now.run_until_cancelled(crate::jvm::shut_down()).await;
    }

    async fn serve_until_stop(&mut self, mut requests: mpsc::Receiver<TopologyRequest>) {
        let (notify, mut changes) = mpsc::channel(1);
        let _watching =
            self.file_watch.take().map(|watch| AbortOnDropHandle::new(tokio::spawn(watch.run(notify))));
        loop {
            let is_pending = self.shared.running.lock().change_pending;
            tokio::select! {
                biased;
                () = self.shared.stop.cancelled() => return,
                // Whoever asked may have stopped waiting.
                Some((command, actor, reply)) = requests.recv() => {
                    drop(reply.send(ACTOR.scope(actor, self.answer(command)).await))
                }
                Some(()) = changes.recv() => self.notice_change().await,
                () = self.operators.closed(), if is_pending => self.reload_unasked().await,
            }
        }
    }

    async fn answer(&mut self, command: TopologyCommand) -> Reply {
        let (subject, done) = match command {
            TopologyCommand::Reload { previewed } => return self.reload(previewed).await,
            TopologyCommand::Drain => return self.topology.drain.begin(),
            TopologyCommand::EndDrain => return self.topology.drain.end(),
            TopologyCommand::Pause(subject) => {
                self.topology.set_paused(&subject, true)?;
                (subject, "was paused")
            }
            TopologyCommand::Resume(subject) => {
                self.topology.set_paused(&subject, false)?;
                (subject, "was resumed")
            }
            TopologyCommand::Retry(subject) => {
                self.topology.end_back_off(&subject)?;
                (subject, "was told to retry now")
            }
        };
        Ok(self.shared.note(&subject.name, done))
    }

    /// A change waits for an open console. It is none if an operator has reloaded before the watch saw it, or if
    /// the files are as they were.
    async fn notice_change(&mut self) {
        if self.operators.is_closed() {
            return self.reload_unasked().await;
        }
        let known = self.last_checksum.unwrap_or(self.shared.running().plan.findings.checksum);
        let is_known = self.shared.load_plan().await.is_ok_and(|plan| plan.findings.checksum == known);
        self.shared.running.lock().change_pending = !is_known;
    }

    async fn reload_unasked(&mut self) {
        let _ = ACTOR.scope(Some("the file watch".into()), self.reload(None)).await;
    }

    async fn reload(&mut self, previewed: Option<u32>) -> Reply {
        let reloaded = match self.shared.load_plan().await {
            Ok(plan) if previewed.is_some_and(|previewed| previewed != plan.findings.checksum) => {
                return Err("the files have changed since the preview, and nothing was reloaded".into());
            }
            Ok(plan) => self.apply(plan).await,
            Err(why) => Err(why),
        };
        let Shared { agent, timeline, running, .. } = &*self.shared;
        running.lock().change_pending = false;
        running.lock().reload_refused = reloaded.as_ref().err().cloned();
        match reloaded {
            Ok(started) if started.is_empty() => {
                Ok(self.shared.note(agent, "reloaded; nothing had to start"))
            }
            Ok(started) => {
                let done = format!("reloaded, and applied the change to {}", started.join(", "));
                Ok(self.shared.note(agent, &done))
            }
            Err(why) => {
                let refusal = format!("reload refused: {why}");
                tracing::error!("{agent} {refusal}");
                timeline.add(action(agent, &refusal));
                Err(refusal)
            }
        }
    }

    /// Does what a preview would show. Tells what was started.
    async fn apply(&mut self, plan: Plan) -> Result<Vec<String>, String> {
        self.last_checksum = Some(plan.findings.checksum);
        let running = self.shared.running();
        let preview = preview::preview(&running.plan, &plan, &running.roster);
        if let Some(refusal) = preview.refusal {
            return Err(refusal);
        }
        for warning in &preview.warnings {
            tracing::warn!("{warning}");
        }
        let deadline = Instant::now() + self.shared.options.drain_timeout;
        self.topology.keep_sockets_for(&plan);
        if let Err(refusal) = self.topology.stop_changed(&preview.changes, deadline).await {
            self.topology.start(running.plan);
            return Err(refusal);
        }
        Ok(self.topology.start(Arc::new(plan)))
    }
}
