//! Finds the DataNodes that made a pipeline fail, and leaves them out.
//!
//! A node reports the next one only after a minute of silence. We do not wait for that, but try each alone.

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use futures_util::future::join_all;

use super::connection::within;
use super::health::Wait;
use super::packet::{Kind, Packet};
use super::pipeline::{Failure, Pipeline, Setup, Stage, Target};

const MAX_PATIENCE: Duration = Duration::from_secs(600);

/// The attempts at setting up one pipeline.
pub struct Inquiry {
    /// It grows while no node can be blamed, since all may be merely slow.
    pub patience: Duration,
    has_cleared_all: bool,
    /// When it began, or last blamed a node.
    since: Instant,
}

pub enum Verdict {
    AllAnswered,
    /// None is taken out, since the block would be lost without a replica.
    NoneAnsweredYet,
    /// Some were taken out, the last of them for this.
    Dropped(io::Error),
}

impl Inquiry {
    pub fn new(patience: Duration) -> Self {
        Self { patience, has_cleared_all: false, since: Instant::now() }
    }

    /// Takes the nodes that are to blame out of `targets`, if any are, and gives the cause.
    pub async fn drop_failed(
        &mut self,
        setup: &Setup<'_>,
        targets: &mut Vec<Target>,
        failure: Failure,
    ) -> io::Error {
        if let Some(place) = failure.culprit {
            return self.exclude(setup, &targets.remove(place), &failure.error);
        }
        match self.try_each(setup, targets).await {
            Verdict::Dropped(cause) => return cause,
            // Each works alone and they have failed together twice, so a link between two is broken.
            Verdict::AllAnswered if self.has_cleared_all && targets.len() > 1 => {
                return self.exclude(setup, &targets.remove(1), &failure.error);
            }
            Verdict::AllAnswered => {
                self.has_cleared_all = true;
                if failure.error.kind() == ErrorKind::TimedOut {
                    self.wait_longer();
                }
            }
            Verdict::NoneAnsweredYet => {}
        }
        failure.error
    }

    /// Sets up a pipeline on each node alone, and keeps those that do their part.
    pub async fn try_each(&mut self, setup: &Setup<'_>, targets: &mut Vec<Target>) -> Verdict {
        let results =
            join_all(targets.iter().map(|target| within(self.patience, self.probe(setup, target)))).await;
        let errors = Vec::from_iter(results.iter().filter_map(|result| result.as_ref().err()));
        let is_any_silent = errors.iter().any(|error| error.kind() == ErrorKind::TimedOut);
        // A new block can go elsewhere.
        if setup.stage != Stage::Create && errors.len() == targets.len() && is_any_silent {
            self.wait_longer();
            return Verdict::NoneAnsweredYet;
        }
        let mut verdict = Verdict::AllAnswered;
        for (target, result) in std::mem::take(targets).into_iter().zip(results) {
            match result {
                Ok(()) => targets.push(target),
                Err(error) => verdict = Verdict::Dropped(self.exclude(setup, &target, &error)),
            }
        }
        verdict
    }

    async fn probe(&self, setup: &Setup<'_>, target: &Target) -> io::Result<()> {
        let mut pipeline = match Pipeline::open(setup, std::slice::from_ref(target), self.patience).await {
            // A node that has the new block already turns it down, and that is an answer.
            Err(Failure { error, .. })
                if setup.stage == Stage::Create && error.kind() == ErrorKind::Other =>
            {
                return Ok(());
            }
            opened => opened.map_err(|failure| failure.error)?,
        };
        if setup.stage == Stage::Resume {
            // This shows a disk that hangs.
            let packet = Packet::new(0, setup.block.length, &[], Kind::Sync, setup.checksum);
            pipeline.send(&packet).await.map_err(|failure| failure.error)?;
            pipeline.confirm(&packet).await.map_err(|failure| failure.error)?;
        }
        Ok(())
    }

    fn wait_longer(&mut self) {
        self.patience = MAX_PATIENCE.min(2 * self.patience);
    }

    fn exclude(&mut self, Setup { client, .. }: &Setup<'_>, target: &Target, error: &io::Error) -> io::Error {
        let is_silence = error.kind() == ErrorKind::TimedOut;
        let wait = Wait { length: if is_silence { self.patience } else { self.since.elapsed() }, is_silence };
        self.since = Instant::now();
        client.health.exclude(&target.node, &error.to_string(), wait, client.settings.exclusion);
        io::Error::other(format!("the DataNode {}: {error}", target.node.id.address()))
    }
}
