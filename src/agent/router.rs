//! Takes every command. Those that change the topology go to the supervisor, one at a time; the rest
//! are answered here, side by side, so that a slow one keeps no other waiting.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use super::ConsoleOptions;
use super::monitor::Watched;
use super::recorder::Recorder;
use super::roster::Roster;
use crate::dirty::DirtyLog;
use crate::source::Trackers;
use crate::status::{Answer, Command, Kind, Link, Reply, Request, ResetTarget, Subject, Timeline};

/// More than so many at once are refused, or if they are for the supervisor, wait.
pub const MAX_REQUESTS: usize = 64;

pub struct CommandRouter {
    pub watched: watch::Receiver<Watched>,
    pub supervisor: mpsc::Sender<Request>,
    /// For the lab, whose drills are made of commands.
    pub link: Link,
    pub timeline: Arc<Timeline>,
    pub trackers: Arc<Trackers>,
    pub recorder: Arc<Mutex<Recorder>>,
    pub dirty: Arc<DirtyLog>,
    /// Held by whatever takes events out of the dirty log.
    pub dirty_turn: tokio::sync::Mutex<()>,
    pub console: ConsoleOptions,
}

impl CommandRouter {
    pub async fn serve(self, mut requests: mpsc::Receiver<Request>) {
        let (router, mut answering) = (Arc::new(self), JoinSet::new());
        while let Some(Request { command, reply }) = requests.recv().await {
            while answering.try_join_next().is_some() {}
            if is_for_supervisor(&command) {
                // It answers directly, since after a stop this task may not run again.
                let _ = router.supervisor.send(Request { command, reply }).await;
            } else if answering.len() >= MAX_REQUESTS {
                let _ = reply.send(Err("the agent is busy with other commands".into()));
            } else {
                let router = router.clone();
                // Whoever asked may have stopped waiting.
                answering.spawn(async move { drop(reply.send(router.answer(command).await)) });
            }
        }
    }

    pub fn roster(&self) -> Arc<Roster> {
        self.watched.borrow().roster.clone()
    }

    async fn answer(&self, command: Command) -> Reply {
        match command {
            Command::History(subject) => {
                let roster = self.roster();
                let probe = subject.map(|subject| roster.find(&subject)).transpose()?;
                let subject = probe.map(|probe| Subject::new(probe.kind(), probe.name()));
                Ok(Answer::History(self.recorder.lock().history(subject)))
            }
            Command::Log => Ok(Answer::Log(self.console.recent_log.lines())),
            Command::Tap(subject) => {
                Ok(Answer::Tap(self.roster().find(&subject)?.tap().read(Instant::now())))
            }
            Command::Head { channel } => self.head(&channel).map(Answer::Head),
            Command::Dirty { group, back } => self
                .on_dirty_log("read", move |log| log.page(group.as_deref(), back))
                .await
                .map(Answer::Dirty),
            Command::Skip { channel, checksum } => self.skip(&channel, checksum).await,
            Command::Replay(selection) => self.replay(selection).await,
            Command::Discard(selection) => self.discard(selection).await,
            Command::Export(selection, path) => self.export(selection, path).await,
            Command::PreviewReset(source, target) => self.reset(source, target, false).await,
            Command::Reset(source, target) => self.reset(source, target, true).await,
            Command::Drill { name, inject } => {
                let drills = self.console.drills.as_ref().ok_or("only `flumen demo` has a lab")?;
                let done = drills.set(&name, inject, &self.link).await?;
                Ok(note(&self.timeline, "lab", &done))
            }
            _ => Err("that command is the supervisor's".into()),
        }
    }

    async fn reset(&self, source: Subject, target: ResetTarget, apply: bool) -> Reply {
        let roster = self.roster();
        let as_source = roster.find(&Subject { kind: source.kind.or(Some(Kind::Source)), ..source.clone() });
        let probe = as_source.or_else(|missing| roster.find(&source).map_err(|_| missing))?;
        let channel = roster.channels.iter().find(|channel| Arc::ptr_eq(channel.probe(), probe));
        let reset = self.trackers.reset(probe).or_else(|| channel?.reset());
        let reset = reset.ok_or_else(|| format!("{probe} has no subscription to reset"))?;
        if apply {
            let done = reset.apply(target).await.map_err(|fault| fault.to_string())?;
            return Ok(note(&self.timeline, probe.name(), &format!("was reset: {done}")));
        }
        let preview = reset.preview(target).await.map_err(|fault| fault.to_string())?;
        let fed =
            roster.sources.iter().filter(|(other, _)| Arc::ptr_eq(other, probe)).flat_map(|(_, fed)| fed);
        let queued = fed
            .filter_map(|name| roster.channel(name).ok())
            .chain(channel)
            .map(|one| one.status().accounts.held())
            .sum();
        Ok(Answer::ResetPreview { preview, queued })
    }
}

fn is_for_supervisor(command: &Command) -> bool {
    use Command::*;
    matches!(command, Pause(_) | Resume(_) | Retry(_) | Reload { .. } | PreviewReload | Stop | StopNow)
}

/// Logs what an operator did, and puts it on the timeline. Returns it as a sentence.
pub fn note(timeline: &Timeline, subject: &str, text: &str) -> Answer {
    timeline.record(subject, text);
    let sentence = format!("{subject} {text}");
    tracing::info!("{sentence}");
    Answer::Done(sentence)
}
