//! Reads the start of a file, from whichever DataNodes answer.

use std::io::{self, ErrorKind};
use std::time::Instant;

use super::client::Client;
use super::connection::{self, Operation, require_success, within};
use super::health::{Exclude, Wait};
use super::packet;
use super::proto::data_node::ReadBlock;
use super::proto::name_node::{Locate, LocateReply};
use super::proto::{Block, LocatedBlock, Node, Token};
use super::stripes::Layout;
use crate::wire::malformed;

/// At most `limit` bytes.
pub async fn read(client: &Client, path: &str, limit: usize) -> io::Result<Vec<u8>> {
    let request = Locate { path: path.into(), offset: 0, length: limit as u64 };
    let Some(file) = client.name_nodes.call::<LocateReply>("getBlockLocations", request).await?.file else {
        return Err(io::Error::new(ErrorKind::NotFound, format!("there is no {path}")));
    };
    if file.encryption.is_some() {
        return Err(io::Error::new(
            ErrorKind::InvalidInput,
            "it is in an encryption zone, which only a sink with `runtime = java` can read",
        ));
    }
    client.encryption_key().await?;
    let mut bytes = Vec::new();
    for located in &file.blocks {
        let count = located.block.length.min((limit - bytes.len()) as u64) as usize;
        bytes.extend(match &file.erasure_coding {
            Some(policy) => read_striped(client, located, &Layout::of(policy)?, count).await?,
            None => {
                let sources = located.nodes.iter().map(|node| (node, &located.token)).collect();
                read_any(client, &located.block, sources, count).await?
            }
        });
    }
    Ok(bytes)
}

async fn read_striped(
    client: &Client,
    located: &LocatedBlock,
    layout: &Layout,
    count: usize,
) -> io::Result<Vec<u8>> {
    let read_part = async |index: usize, count| {
        let sources = (located.stripe_indexes().iter().zip(located.nodes.iter().zip(&located.stripe_tokens)))
            .filter(|(held, _)| usize::from(**held) == index)
            .map(|(_, source)| source);
        let part = Block { id: located.block.id.wrapping_add(index as u64), ..located.block.clone() };
        read_any(client, &part, sources.collect(), count).await
    };
    // Whole stripes, since a missing part is worked out from all the others.
    let length = located.block.length.min(count.next_multiple_of(layout.stripe_bytes()) as u64) as usize;
    let (mut parts, mut missing) = (Vec::new(), None);
    for index in 0..layout.data_parts {
        parts.push(match read_part(index, layout.part_bytes(index, length)).await {
            Ok(part) => part,
            Err(_) if missing.is_none() && layout.can_rebuild() => {
                missing = Some(index);
                Vec::new()
            }
            Err(error) => return Err(error),
        });
    }
    if let Some(index) = missing {
        let parity = read_part(layout.data_parts, layout.part_bytes(0, length)).await?;
        parts[index] = layout.rebuild(index, &parts, parity);
    }
    Ok(layout.join(&parts, count))
}

async fn read_any(
    client: &Client,
    block: &Block,
    mut sources: Vec<(&Node, &Token)>,
    count: usize,
) -> io::Result<Vec<u8>> {
    if count == 0 {
        return Ok(Vec::new());
    }
    let excluded = client.health.excluded(Exclude::All, Instant::now());
    sources.sort_by_key(|(node, _)| excluded.iter().any(|other| other.id == node.id));
    let mut cause = "no DataNode has it".to_owned();
    for (node, token) in sources {
        match read_from(client, block, node, token, count).await {
            Ok(bytes) => return Ok(bytes),
            Err(error) => {
                if error.kind() == ErrorKind::TimedOut {
                    let wait = Wait { length: client.settings.patience, is_silence: true };
                    client.health.exclude(node, &error.to_string(), wait, client.settings.exclusion);
                }
                cause = format!("the DataNode {}: {error}", node.id.address());
            }
        }
    }
    Err(io::Error::other(cause))
}

async fn read_from(
    client: &Client,
    block: &Block,
    node: &Node,
    token: &Token,
    count: usize,
) -> io::Result<Vec<u8>> {
    let patience = client.settings.patience;
    let request =
        ReadBlock { header: connection::header(client, block, token), offset: 0, length: count as u64 };
    let begun = connection::begin(client, &node.id, &request.header.access, Operation::Read, &request);
    let (mut stream, reply) = within(patience, begun).await?;
    require_success(&reply)?;
    let checksum = reply.read.ok_or_else(|| malformed("its reply names no checksum"))?.checksum;
    let mut bytes = Vec::new();
    while bytes.len() < count {
        within(patience, packet::receive(&mut stream, &checksum, &mut bytes)).await?;
    }
    bytes.truncate(count);
    Ok(bytes)
}
