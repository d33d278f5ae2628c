//! Has the NameNode choose DataNodes for a block, other than those that have failed.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::blame::Inquiry;
use super::client::Client;
use super::connection::{self, Operation, require_success, within};
use super::error::Exception;
use super::health::Exclude;
use super::pipeline::{Pipeline, Setup, Stage, Target};
use super::proto::data_node::{Checksum, TransferBlock};
use super::proto::name_node::{AbandonBlock, AddBlock, AddNode, BlockReply};
use super::proto::{Block, Empty, LocatedBlock, Node};
use crate::retry::Backoff;

/// Below this many replicas, nodes that failed a while ago are worth another try.
const SAFE_REPLICAS: usize = 2;

/// What the blocks of an open file have in common.
pub struct OpenFile {
    pub client: Arc<Client>,
    pub path: String,
    pub id: u64,
    pub replication: usize,
    pub checksum: Checksum,
}

impl OpenFile {
    /// Adds a block to the file, and abandons each one whose nodes do not all take it.
    pub async fn place_block(&self, previous: Option<&Block>) -> io::Result<(Block, Vec<Target>, Pipeline)> {
        self.client.encryption_key().await?;
        let started = Instant::now();
        let mut inquiry = Inquiry::new(self.client.settings.patience);
        let mut last_cause = None;
        loop {
            let located = match (self.allocate(previous, started).await, last_cause) {
                (Err(error), Some(cause)) if is_out_of_nodes(&error) => return Err(cause),
                (located, _) => located?,
            };
            let mut targets = Target::all_of(&located);
            let setup = Setup {
                client: &self.client,
                block: &located.block,
                token: located.token.clone(),
                stage: Stage::Create,
                sent: 0,
                generation: 0,
                checksum: &self.checksum,
            };
            let attempted = Instant::now();
            match Pipeline::open(&setup, &targets, inquiry.patience).await {
                Ok(pipeline) => {
                    self.readmit(&targets, attempted);
                    return Ok((located.block, targets, pipeline));
                }
                Err(failure) => {
                    last_cause = Some(inquiry.drop_failed(&setup, &mut targets, failure).await);
                    self.abandon(located.block).await?;
                }
            }
        }
    }

    /// Leaves out all nodes that have failed if it can, and else as many as it can.
    async fn allocate(&self, previous: Option<&Block>, started: Instant) -> io::Result<LocatedBlock> {
        let health = &self.client.health;
        let mut excluded = health.excluded(Exclude::All, started);
        let steps = [(Exclude::Resting, SAFE_REPLICAS.min(self.replication)), (Exclude::NoOthers, 1)];
        let mut added = self.add_block(previous, &excluded).await;
        for (fewer, wanted) in steps {
            let fewer = health.excluded(fewer, started);
            match &added {
                _ if fewer.len() >= excluded.len() => continue,
                Ok(located) if located.nodes.len() < wanted => self.abandon(located.block.clone()).await?,
                Err(error) if is_out_of_nodes(error) => {}
                _ => break,
            }
            excluded = fewer;
            added = self.add_block(previous, &excluded).await;
        }
        added
    }

    async fn add_block(&self, previous: Option<&Block>, excluded: &[Node]) -> io::Result<LocatedBlock> {
        let mut backoff = Backoff::new(Duration::from_millis(5), Duration::from_secs(1));
        loop {
            let request = AddBlock {
                path: self.path.clone(),
                client: self.client.name.clone(),
                previous: previous.cloned(),
                excluded: excluded.to_vec(),
                file_id: self.id,
            };
            match self.client.name_nodes.call::<BlockReply>("addBlock", request).await {
                // The DataNodes have yet to report an earlier block.
                Err(error)
                    if Exception::behind(&error)
                        .is_some_and(|it| it.class == "NotReplicatedYetException") =>
                {
                    tokio::time::sleep(backoff.next_delay()).await;
                }
                // A NameNode that has just taken over may not know where an unused block was to go.
                Ok(BlockReply { located }) if located.nodes.is_empty() => self.abandon(located.block).await?,
                reply => return Ok(reply?.located),
            }
        }
    }

    async fn abandon(&self, block: Block) -> io::Result<()> {
        let request = AbandonBlock {
            block,
            path: self.path.clone(),
            client: self.client.name.clone(),
            file_id: self.id,
        };
        self.client.name_nodes.call::<Empty>("abandonBlock", request).await.map(drop)
    }

    pub fn readmit(&self, targets: &[Target], since: Instant) {
        for target in targets {
            self.client.health.readmit(&target.node, since);
        }
    }

    /// Has the first of `targets` copy the block to one more node, and tells whether there is one.
    pub async fn add_replica(
        &self,
        block: &Block,
        targets: &mut Vec<Target>,
        started: Instant,
    ) -> io::Result<bool> {
        let Client { name, settings, health, name_nodes, .. } = &*self.client;
        let which = if targets.len() < SAFE_REPLICAS { Exclude::Resting } else { Exclude::All };
        let request = AddNode {
            path: self.path.clone(),
            block: block.clone(),
            present: targets.iter().map(|target| target.node.clone()).collect(),
            excluded: health.excluded(which, started),
            count: 1,
            client: name.clone(),
            storage_ids: targets.iter().map(|target| target.storage_id.clone()).collect(),
            file_id: self.id,
        };
        let located = name_nodes.call::<BlockReply>("getAdditionalDatanode", request).await?.located;
        let is_new = |new: &Target| targets.iter().all(|target| target.node.id.uuid != new.node.id.uuid);
        let Some(new) = Target::all_of(&located).into_iter().find(is_new) else { return Ok(false) };
        let request = TransferBlock {
            header: connection::header(&self.client, block, &located.token),
            targets: vec![new.node.clone()],
            storage_types: vec![new.storage_type],
            storage_ids: vec![new.storage_id.clone()],
        };
        let (source, access) = (&targets[0].node.id, &request.header.access);
        let transfer = connection::begin(&self.client, source, access, Operation::Transfer, &request);
        // A copy that failed may be reported as done. The next pipeline finds that out.
        let copied = within(settings.patience, transfer).await.and_then(|(_, reply)| require_success(&reply));
        targets.extend(copied.is_ok().then_some(new));
        Ok(copied.is_ok())
    }
}

fn is_out_of_nodes(error: &io::Error) -> bool {
    Exception::behind(error).is_some_and(|exception| exception.text.contains("could only be"))
}
