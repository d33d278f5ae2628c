//! A chain of DataNodes, each of which stores the packets of a block and passes them on.

use std::io::{self, ErrorKind};
use std::time::Duration;

use super::client::Client;
use super::connection::{self, Operation, error_of, require_success, within};
use super::packet::Packet;
use super::proto::data_node::{Ack, Checksum, SUCCESS, WriteBlock};
use super::proto::{Block, LocatedBlock, Node, Token};
use super::stream::Stream;
use crate::wire::malformed;

const DISK: i32 = 1;

/// A node, and the place on it for a replica.
#[derive(Clone)]
pub struct Target {
    pub node: Node,
    pub storage_type: i32,
    pub storage_id: String,
}

impl Target {
    pub fn all_of(located: &LocatedBlock) -> Vec<Self> {
        let target = |(index, node): (usize, &Node)| Self {
            node: node.clone(),
            storage_type: located.storage_types.get(index).copied().unwrap_or(DISK),
            storage_id: located.storage_ids.get(index).cloned().unwrap_or_default(),
        };
        located.nodes.iter().enumerate().map(target).collect()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// Goes on with replicas that are partly written.
    Resume = 3,
    /// Finishes replicas that have all their data.
    Finish = 5,
    Create = 6,
}

/// What a pipeline is set up for.
pub struct Setup<'a> {
    pub client: &'a Client,
    /// Its length is what has been acknowledged.
    pub block: &'a Block,
    pub token: Token,
    pub stage: Stage,
    pub sent: u64,
    /// The replicas get this, unless they are new.
    pub generation: u64,
    pub checksum: &'a Checksum,
}

pub struct Failure {
    /// The place of the node that is to blame, if that is known. Silence may come from any of them.
    pub culprit: Option<usize>,
    pub error: io::Error,
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self { culprit: None, error }
    }
}

pub struct Pipeline {
    stream: Stream,
    size: usize,
    patience: Duration,
}

impl Pipeline {
    /// There is at least one target.
    pub async fn open(setup: &Setup<'_>, targets: &[Target], patience: Duration) -> Result<Self, Failure> {
        let (first, downstream) = (&targets[0], &targets[1..]);
        let request = WriteBlock {
            header: connection::header(setup.client, setup.block, &setup.token),
            downstream: downstream.iter().map(|target| target.node.clone()).collect(),
            stage: setup.stage as i32,
            pipeline_size: targets.len() as u32,
            least_received: setup.block.length,
            most_received: setup.sent,
            new_generation: setup.generation,
            checksum: setup.checksum.clone(),
            storage_type: Some(first.storage_type),
            downstream_storage_types: downstream.iter().map(|target| target.storage_type).collect(),
            storage_id: Some(first.storage_id.clone()),
            downstream_storage_ids: downstream.iter().map(|target| target.storage_id.clone()).collect(),
        };
        let access = &request.header.access;
        let begun = connection::begin(setup.client, &first.node.id, access, Operation::Write, &request);
        let (stream, reply) = within(patience, begun).await.map_err(|error| Failure {
            culprit: (error.kind() != ErrorKind::TimedOut).then_some(0),
            error,
        })?;
        if let Err(error) = require_success(&reply) {
            let is_named = |target: &Target| {
                let id = &target.node.id;
                [id.address(), format!("{}:{}", id.host, id.port)]
                    .iter()
                    .any(|name| name == reply.first_bad_link())
            };
            return Err(Failure { culprit: targets.iter().position(is_named).or(Some(0)), error });
        }
        Ok(Self { stream, size: targets.len(), patience })
    }

    pub async fn send(&mut self, packet: &Packet) -> Result<(), Failure> {
        Ok(within(self.patience, self.stream.send(&packet.bytes)).await?)
    }

    /// Waits until every node has the packet, which is the oldest that is not acknowledged.
    pub async fn confirm(&mut self, packet: &Packet) -> Result<(), Failure> {
        let ack = within(self.patience, self.stream.receive_message::<Ack>()).await?;
        if let Some(place) = ack.statuses.iter().take(self.size).position(|status| *status != SUCCESS) {
            return Err(Failure { culprit: Some(place), error: error_of(ack.statuses[place]) });
        }
        if ack.sequence != packet.sequence || ack.statuses.len() != self.size {
            return Err(malformed("an acknowledgement does not fit its packet").into());
        }
        Ok(())
    }
}
