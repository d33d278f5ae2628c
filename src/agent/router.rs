//! Takes every command. Those that change the topology go to the supervisor, one at a time; the rest
//! are answered here, side by side, so that a slow one keeps no other waiting.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use super::backlog_previews::Previews;
use super::preview::preview_with_events;
use super::roster::Roster;
use super::shared::{ACTOR, Shared};
use crate::status::{
    Answer, Command, DataCommand, FileReset, Kind, Link, Query, Reply, Request, ResetTarget, Span, Subject,
    TopologyCommand,
};
use crate::task::blocking;

/// More than so many at once are refused.
pub const MAX_REQUESTS: usize = 64;
const BUSY: &str = "the agent is busy with other commands";

pub type TopologyRequest = (TopologyCommand, Option<Arc<str>>, oneshot::Sender<Reply>);

pub struct CommandRouter {
    pub shared: Arc<Shared>,
    pub supervisor: mpsc::Sender<TopologyRequest>,
    /// For the lab, whose drills are made of commands.
    pub link: Link,
    /// Held by whatever takes events out of the dirty log.
    pub dirty_turn: tokio::sync::Mutex<()>,
    pub backlog_previews: parking_lot::Mutex<Previews>,
}

impl CommandRouter {
    /// It waits for nothing but the next request, so a stop is always heard. Whoever asked may have
    /// stopped waiting for the reply.
    pub async fn serve(self, mut requests: mpsc::Receiver<Request>) {
        let router = Arc::new(self);
        let mut answering = JoinSet::new();
        while let Some(Request { command, actor, reply }) = requests.recv().await {
            while answering.try_join_next().is_some() {}
            let router = router.clone();
            let Shared { agent, stop, stop_now, .. } = &*router.shared;
            // A stop is answered before it is acted on, since after that this task may not run again.
            match command {
                // The link reports a dropped request as "the agent is stopping".
                Command::Stop if stop.is_cancelled() => {}
                Command::Stop => {
                    let _ =
                        reply.send(Ok(ACTOR.sync_scope(actor, || router.shared.note(agent, "is stopping"))));
                    stop.cancel();
                }
                Command::StopNow if stop.is_cancelled() => {
                    ACTOR.sync_scope(actor, || router.shared.note(agent, "had its drain cut short"));
                    let _ = reply.send(Ok(Answer::Done("stopping without a drain".into())));
                    stop_now.cancel();
                }
                Command::StopNow => _ = reply.send(Err("the agent is not stopping".into())),
                Command::Topology(command) => {
                    if let Err(TrySendError::Full((.., reply))) =
                        router.supervisor.try_send((command, actor, reply))
                    {
                        let _ = reply.send(Err(BUSY.into()));
                    }
                }
                Command::Data(_) | Command::Query(_) if answering.len() >= MAX_REQUESTS => {
                    let _ = reply.send(Err(BUSY.into()));
                }
                Command::Data(command) => {
                    _ = answering.spawn(async move {
                        let outcome = ACTOR.scope(actor, router.act(command)).await;
                        router.shared.options.dirty.recount().await;
                        drop(reply.send(outcome));
                    })
                }
                Command::Query(query) => {
                    _ = answering.spawn(async move { drop(reply.send(router.look(query).await)) })
                }
            }
        }
    }

    pub fn roster(&self) -> Arc<Roster> {
        self.shared.running.lock().roster.clone()
    }

    async fn look(&self, query: Query) -> Reply {
        match query {
            Query::PreviewReload => {
                let plan = self.shared.load_plan().await?;
                let running = self.shared.running();
                Ok(Answer::ReloadPreview(
                    blocking(move || preview_with_events(&running.plan, &plan, &running.roster)).await,
                ))
            }
            Query::PreviewReset(source, target) => self.reset(source, None, target, false).await,
            Query::PreviewFileReset(FileReset { source, file, target }) => {
                self.reset(source, Some(file), target, false).await
            }
            Query::PreviewBacklog(backlog) => self.preview_backlog(backlog).await,
            Query::WholeDirtyEvent(choice) => self.whole_dirty_event(choice).await,
            Query::History(subject) => self.history(subject, None),
            Query::Chart(subject, span) => self.history(subject, Some(span)),
            Query::Timeline { since } => Ok(Answer::Timeline(self.shared.timeline.since(since))),
            Query::Log => Ok(Answer::Log(self.shared.options.console.past.log.lines())),
            Query::LogAfter(seen) => Ok(Answer::Log(self.shared.options.console.past.log.lines_after(seen))),
            Query::Tap(subject) => Ok(Answer::Tap(self.roster().find(&subject)?.tap().read(Instant::now()))),
            Query::Search(request) => {
                let probe = self.roster().find(&request.subject)?.clone();
                blocking(move || probe.tap().search(&request, Instant::now())).await.map(Answer::Matches)
            }
            Query::Head { channel } => self.head(&channel).map(Answer::Head),
            Query::Dirty(choice) => {
                self.on_dirty_log("read", move |log| log.page(&choice)).await.map(Answer::Dirty)
            }
        }
    }

    fn history(&self, subject: Option<Subject>, span: Option<Span>) -> Reply {
        let roster = self.roster();
        let probe = subject.map(|subject| roster.find(&subject)).transpose()?;
        let subject = probe.map(|probe| Subject::new(probe.kind(), probe.name()));
        Ok(Answer::History(self.shared.options.console.past.charts.lock().history(subject.as_ref(), span)))
    }

    async fn act(&self, command: DataCommand) -> Reply {
        match command {
            DataCommand::Skip { channel, checksum } => self.skip(&channel, checksum).await,
            DataCommand::Replay(selection) => self.replay(selection).await,
            DataCommand::Discard(selection) => self.discard(selection).await,
            DataCommand::Export(selection, path) => self.export(selection, path).await,
            DataCommand::Reset(source, target) => self.reset(source, None, target, true).await,
            DataCommand::ResetFile(FileReset { source, file, target }) => {
                self.reset(source, Some(file), target, true).await
            }
            DataCommand::SkipBacklog { backlog, previewed } => self.skip_backlog(backlog, previewed).await,
            DataCommand::ReplayEdit { id, edit } => self.replay_edit(id, edit).await,
            DataCommand::ReplayFile(replay) => self.replay_file(replay).await,
            DataCommand::Drill { name, inject } => {
                let drills =
                    self.shared.options.console.drills.as_ref().ok_or("only `flumen demo` has a lab")?;
                let done = drills.set(&name, inject, &self.link).await?;
                Ok(self.shared.note("lab", &done))
            }
        }
    }

    async fn reset(&self, source: Subject, file: Option<PathBuf>, target: ResetTarget, apply: bool) -> Reply {
        let roster = self.roster();
        let as_source = roster.find(&Subject { kind: source.kind.or(Some(Kind::Source)), ..source.clone() });
        let probe = as_source.or_else(|missing| roster.find(&source).map_err(|_| missing))?;
        let channel = roster.channels.iter().find(|channel| Arc::ptr_eq(channel.probe(), probe));
        let checkpoint =
            self.shared.checkpoints.of(probe).ok_or_else(|| format!("{probe} has no positions to reset"))?;
        let preview = blocking(move || checkpoint.reset_some(file.as_deref(), target, apply))
            .await
            .map_err(|fault| fault.to_string())?;
        if apply {
            return Ok(self.shared.note(probe.name(), &format!("was reset: {preview}")));
        }
        let fed = roster.source(probe).into_iter().flat_map(|source| source.outlet.channels());
        let queued = fed.chain(channel).map(|one| one.status().accounts.held()).sum();
        Ok(Answer::ResetPreview { preview, queued })
    }
}
