//! The replicas of the block that is being written, and their repair after a failure.
//!
//! Each has at least what all have acknowledged. A repair gives those that are left a new generation, by
//! which the NameNode tells them from the one that fell behind.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::blame::{Inquiry, Verdict};
use super::pipeline::{Failure, Pipeline, Setup, Stage, Target};
use super::placement::OpenFile;
use super::proto::name_node::{BlockReply, NextGeneration, UpdatePipeline};
use super::proto::{Block, Empty};

/// In one repair.
const MAX_REPLACEMENTS: usize = 3;
/// In one repair, beyond one for each node that it may meet.
const SPARE_ATTEMPTS: usize = 5;

pub struct Replicas {
    file: Arc<OpenFile>,
    /// Its length is what has been acknowledged.
    pub block: Block,
    targets: Vec<Target>,
    set_up_at: Instant,
    patience: Duration,
}

impl Replicas {
    pub fn new(file: Arc<OpenFile>, block: Block, targets: Vec<Target>) -> Self {
        let patience = file.client.settings.patience;
        Self { file, block: Block { length: 0, ..block }, targets, set_up_at: Instant::now(), patience }
    }

    pub fn count(&self) -> usize {
        self.targets.len()
    }

    /// Whether another file has found one of the nodes silent, and this block can do without it.
    pub fn has_silent_node(&self) -> bool {
        let silent = self.targets.iter().filter(|target| self.is_silent(target)).count();
        (1..self.count()).contains(&silent)
    }

    fn is_silent(&self, target: &Target) -> bool {
        self.file.client.health.fell_silent(&target.node, self.set_up_at)
    }

    /// Tells whether there were any.
    fn drop_silent_nodes(&mut self) -> bool {
        let others = Vec::from_iter(self.targets.iter().filter(|target| !self.is_silent(target)).cloned());
        let can_drop = (1..self.count()).contains(&others.len());
        if can_drop {
            self.targets = others;
        }
        can_drop
    }

    /// Gives a pipeline that takes the packets after the acknowledged ones. No node has more than `sent`.
    pub async fn repair(&mut self, sent: u64, failure: Failure) -> io::Result<Pipeline> {
        let (file, block, started) = (self.file.clone(), self.block.clone(), Instant::now());
        let mut inquiry = Inquiry::new(self.patience);
        let mut failure = (!self.drop_silent_nodes()).then_some(failure);
        let mut replacements = if file.client.settings.replaces_nodes { MAX_REPLACEMENTS } else { 0 };
        for _ in 0..self.count() + MAX_REPLACEMENTS + SPARE_ATTEMPTS {
            if let Some(failure) = failure {
                // This comes first, so that no node is blamed for a file that was deleted or taken from us.
                let setup = next_generation(&file, &block, Stage::Resume, sent).await?;
                let cause = inquiry.drop_failed(&setup, &mut self.targets, failure).await;
                if self.targets.is_empty() {
                    return Err(cause);
                }
            }
            while replacements > 0
                && self.count() < file.replication
                && file.add_replica(&block, &mut self.targets, started).await?
            {
                replacements -= 1;
            }
            let setup = next_generation(&file, &block, Stage::Resume, sent).await?;
            let attempted = Instant::now();
            match Pipeline::open(&setup, &self.targets, inquiry.patience).await {
                Ok(pipeline) => {
                    self.announce(setup.generation).await?;
                    file.readmit(&self.targets, attempted);
                    self.set_up_at = attempted;
                    self.patience = inquiry.patience;
                    return Ok(pipeline);
                }
                Err(again) => failure = Some(again),
            }
        }
        Err(io::Error::other("the DataNodes keep failing; their logs have the reason"))
    }

    /// For when only the last packet is not acknowledged. No data is to follow, so each node is asked alone.
    pub async fn finish(&mut self, failure: Failure) -> io::Result<()> {
        let (file, block) = (self.file.clone(), self.block.clone());
        let mut inquiry = Inquiry::new(self.patience);
        let mut failure = (!self.drop_silent_nodes() && self.count() > 1).then_some(failure);
        loop {
            let setup = next_generation(&file, &block, Stage::Finish, block.length).await?;
            if let Some(failure) = failure.take().filter(|failure| failure.culprit.is_some()) {
                inquiry.drop_failed(&setup, &mut self.targets, failure).await;
            }
            match inquiry.try_each(&setup, &mut self.targets).await {
                Verdict::NoneAnsweredYet => {}
                Verdict::Dropped(cause) if self.targets.is_empty() => return Err(cause),
                _ => return self.announce(setup.generation).await,
            }
        }
    }

    /// Tells the NameNode which nodes have the new generation.
    async fn announce(&mut self, generation: u64) -> io::Result<()> {
        let client = &self.file.client;
        let request = UpdatePipeline {
            client: client.name.clone(),
            old: self.block.clone(),
            new: Block { generation, ..self.block.clone() },
            nodes: self.targets.iter().map(|target| target.node.id.clone()).collect(),
            storage_ids: self.targets.iter().map(|target| target.storage_id.clone()).collect(),
        };
        client.name_nodes.call::<Empty>("updatePipeline", request).await?;
        self.block.generation = generation;
        Ok(())
    }
}

async fn next_generation<'a>(
    file: &'a OpenFile,
    block: &'a Block,
    stage: Stage,
    sent: u64,
) -> io::Result<Setup<'a>> {
    let client = &*file.client;
    client.encryption_key().await?;
    let request = NextGeneration { block: block.clone(), client: client.name.clone() };
    let BlockReply { located } = client.name_nodes.call("updateBlockForPipeline", request).await?;
    let generation = located.block.generation;
    Ok(Setup { client, block, token: located.token, stage, sent, generation, checksum: &file.checksum })
}
