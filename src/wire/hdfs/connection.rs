//! Begins one operation on a DataNode.

use std::io::{self, ErrorKind};
use std::time::Duration;

use prost::Message;
use tokio::net::TcpStream;

use super::client::Client;
use super::error::first_line;
use super::proto::data_node::{BlockAccess, Header, Reply, SUCCESS};
use super::proto::{Block, NodeId, Token};
use super::sasl::{Credentials, STALE_KEY, handshake};
use super::stream::Stream;
use crate::text;

const VERSION: u16 = 28;

#[derive(Clone, Copy)]
pub enum Operation {
    Write = 80,
    Read = 81,
    Transfer = 86,
}

pub fn header(client: &Client, block: &Block, token: &Token) -> Header {
    Header { access: BlockAccess { block: block.clone(), token: token.clone() }, client: client.name.clone() }
}

/// Fails with `TimedOut` if the work takes longer.
pub async fn within<T>(limit: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let silence =
        |_| io::Error::new(ErrorKind::TimedOut, format!("no reply within {}", text::duration(limit)));
    tokio::time::timeout(limit, work).await.map_err(silence)?
}

/// Gives the first reply, which may be a refusal.
pub async fn begin(
    client: &Client,
    node: &NodeId,
    access: &BlockAccess,
    operation: Operation,
    request: &impl Message,
) -> io::Result<(Stream, Reply)> {
    let mut stream = match connect(client, node, access).await {
        Err(error) if error.kind() == STALE_KEY => {
            client.forget_encryption_key();
            connect(client, node, access).await?
        }
        stream => stream?,
    };
    let request = request.encode_length_delimited_to_vec();
    stream.send(&[&VERSION.to_be_bytes()[..], &[operation as u8], &request].concat()).await?;
    let reply = stream.receive_message().await?;
    Ok((stream, reply))
}

async fn connect(client: &Client, node: &NodeId, access: &BlockAccess) -> io::Result<Stream> {
    let credentials = match (client.encryption_key().await?, client.settings.transfer_protection) {
        (Some(key), _) => Some(Credentials::of_key(&key)),
        // A privileged port is Hadoop's older proof that a DataNode is genuine.
        (None, Some(weakest)) if node.port >= 1024 && !access.token.identifier.is_empty() => {
            Some(Credentials::of_token(access, weakest))
        }
        _ => None,
    };
    let host = if client.settings.uses_host_names { &node.host } else { &node.ip };
    let socket = TcpStream::connect((host.trim_matches(['[', ']']), node.port as u16)).await?;
    socket.set_nodelay(true)?;
    let mut stream = Stream::new(socket);
    if let Some(credentials) = credentials {
        handshake(&mut stream, credentials).await?;
    }
    Ok(stream)
}

pub fn require_success(reply: &Reply) -> io::Result<()> {
    match (reply.status, first_line(reply.message())) {
        (SUCCESS, _) => Ok(()),
        (status, message) if message.is_empty() => Err(error_of(status)),
        (_, message) => Err(io::Error::other(message)),
    }
}

pub fn error_of(status: i32) -> io::Error {
    io::Error::other(match status {
        2 => "it found a wrong checksum",
        5 => "it refused the block's token",
        8 => "it is restarting",
        _ => "it has failed, or is out of reach of the node before it",
    })
}
