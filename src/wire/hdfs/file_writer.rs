//! A file that is open for writing: one block after another, and heartbeats while it is idle.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::block_writer::BlockWriter;
use super::client::Client;
use super::error::Exception;
use super::packet::CRC32;
use super::placement::OpenFile;
use super::proto::data_node::Checksum;
use super::proto::name_node::{self as calls, AppendReply, DoneReply, Permission, StatusReply};
use super::proto::{Block, Empty, FileStatus};
use crate::retry::Backoff;
use crate::wire::malformed;

/// After an error, or a call that was dropped, it is of no more use. Dropping it leaves the file open.
pub struct FileWriter {
    file: Arc<OpenFile>,
    block_bytes: u64,
    /// The last block that is finished.
    previous: Option<Block>,
    current: Arc<Mutex<Current>>,
    most_replicas: usize,
    replicas: usize,
    _heartbeats: AbortOnDropHandle<()>,
}

/// Counts of the DataNodes that a file is written to.
#[derive(Clone, Copy)]
pub struct Replication {
    pub wanted: usize,
    /// The most that any of its blocks has had.
    pub most: usize,
    pub present: usize,
}

struct Current {
    /// A block is begun by its first byte.
    block: Option<BlockWriter>,
    /// Of a heartbeat.
    failure: Option<io::Error>,
}

impl Drop for FileWriter {
    fn drop(&mut self) {
        self.file.client.open_files.fetch_sub(1, Ordering::Relaxed);
    }
}

impl FileWriter {
    /// Makes the parents too. Fails with `AlreadyExists` if the name is taken, and with `ConnectionAborted`
    /// if an empty file may be left behind.
    pub async fn create(client: &Arc<Client>, path: &str) -> io::Result<Self> {
        // Under this name the NameNode would let plain bytes into a zone.
        if path.starts_with("/.reserved/raw/") {
            return Err(in_encryption_zone());
        }
        let (settings, defaults) = (&client.settings, client.defaults().await?);
        let request = calls::Create {
            path: path.into(),
            masked: Permission { bits: 0o666 & !settings.umask },
            client: client.name.clone(),
            // An erasure-coded file cannot be synced.
            flags: calls::CREATE | calls::SHOULD_REPLICATE,
            makes_parents: true,
            replication: settings.replication.unwrap_or(defaults.replication),
            block_bytes: settings.block_bytes.unwrap_or(defaults.block_bytes),
            unmasked: Permission { bits: 0o666 },
        };
        if !request.block_bytes.is_multiple_of(defaults.chunk_bytes.into()) {
            let chunk = defaults.chunk_bytes;
            return Err(io::Error::other(format!("Hadoop's dfs.blocksize is not a multiple of {chunk}")));
        }
        let outcome = client.name_nodes.call_with_doubt::<StatusReply>("create", request).await;
        let status = match outcome.reply {
            Ok(reply) => reply.status,
            Err(error) => match Exception::behind(&error) {
                Some(refusal) if refusal.class == "UnknownCryptoProtocolVersionException" => {
                    return Err(in_encryption_zone());
                }
                _ if !outcome.is_in_doubt => return Err(error),
                // The attempt that gave no reply has made it.
                Some(refusal) if refusal.text.contains("already the current lease holder") => None,
                _ if error.kind() == ErrorKind::AlreadyExists => return Err(error),
                _ => return Err(left_behind(error)),
            },
        };
        Self::open(client, path, status, None).await.map_err(left_behind)
    }

    /// Goes on after the end of a closed file, in a new block.
    pub async fn append(client: &Arc<Client>, path: &str) -> io::Result<Self> {
        let locate = calls::Locate { path: path.into(), offset: 0, length: i64::MAX as u64 };
        let located: calls::LocateReply = client.name_nodes.call("getBlockLocations", locate).await?;
        let last = located.file.and_then(|mut file| file.blocks.pop()).map(|located| located.block);
        let flags = calls::APPEND | calls::NEW_BLOCK;
        let request = calls::Append { path: path.into(), client: client.name.clone(), flags };
        let reply: AppendReply = client.name_nodes.call("append", request).await?;
        Self::open(client, path, reply.status, last).await
    }

    async fn open(
        client: &Arc<Client>,
        path: &str,
        status: Option<FileStatus>,
        previous: Option<Block>,
    ) -> io::Result<Self> {
        let status = match status {
            Some(status) => status,
            None => client.status(path).await?,
        };
        if status.encryption.is_some() {
            return Err(in_encryption_zone());
        }
        if status.erasure_coding.is_some() {
            return Err(io::Error::other("the NameNode insists on erasure coding, which cannot be synced"));
        }
        let defaults = client.defaults().await?;
        if status.block_bytes == 0 || defaults.chunk_bytes == 0 {
            return Err(malformed("the NameNode gives no size for blocks or checksums"));
        }
        let file = OpenFile {
            client: client.clone(),
            path: path.into(),
            id: status.id,
            replication: status.replication as usize,
            checksum: Checksum {
                kind: defaults.checksum_type.unwrap_or(CRC32),
                chunk_bytes: defaults.chunk_bytes,
            },
        };
        let current = Arc::new(Mutex::new(Current { block: None, failure: None }));
        let heartbeats = tokio::spawn(keep_alive(current.clone(), client.settings.heartbeat));
        client.open_files.fetch_add(1, Ordering::Relaxed);
        Ok(Self {
            file: Arc::new(file),
            block_bytes: status.block_bytes,
            previous,
            current,
            most_replicas: 0,
            replicas: 0,
            _heartbeats: AbortOnDropHandle::new(heartbeats),
        })
    }

    /// No other file of the cluster ever has it.
    pub fn id(&self) -> u64 {
        self.file.id
    }

    pub fn replication(&self) -> Replication {
        Replication { wanted: self.file.replication, most: self.most_replicas, present: self.replicas }
    }

    pub async fn write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        let mut current = self.current.lock().await;
        current.failure.take().map_or(Ok(()), Err)?;
        while !bytes.is_empty() {
            if let Some(full) = current.block.take_if(|block| block.length() == self.block_bytes) {
                self.previous = Some(full.finish().await?);
            }
            let block = match &mut current.block {
                Some(block) => block,
                none => none.insert(BlockWriter::begin(self.file.clone(), self.previous.as_ref()).await?),
            };
            self.most_replicas = self.most_replicas.max(block.replicas());
            let room = usize::try_from(self.block_bytes - block.length()).unwrap_or(usize::MAX);
            let (head, rest) = bytes.split_at(bytes.len().min(room));
            block.write(head).await?;
            self.replicas = block.replicas();
            bytes = rest;
        }
        Ok(())
    }

    /// Waits until all is on the disk of every DataNode in the pipeline, and the NameNode has the length.
    pub async fn sync(&mut self) -> io::Result<()> {
        let mut current = self.current.lock().await;
        current.failure.take().map_or(Ok(()), Err)?;
        let Some(block) = &mut current.block else { return Ok(()) };
        block.sync().await?;
        self.replicas = block.replicas();
        let OpenFile { client, path, id, .. } = &*self.file;
        let request = calls::Fsync {
            path: path.clone(),
            client: client.name.clone(),
            last_block_length: block.length() as i64,
            file_id: *id,
        };
        drop(current);
        // It also finds out if the file was deleted or taken from us, which DataNodes learn only later.
        client.name_nodes.call::<Empty>("fsync", request).await.map(drop)
    }

    pub async fn close(mut self) -> io::Result<()> {
        let mut current = self.current.lock().await;
        current.failure.take().map_or(Ok(()), Err)?;
        if let Some(block) = current.block.take() {
            self.previous = Some(block.finish().await?);
        }
        let OpenFile { client, path, id, .. } = &*self.file;
        let request = calls::Complete {
            path: path.clone(),
            client: client.name.clone(),
            last: self.previous.clone(),
            file_id: *id,
        };
        // It is not done until a DataNode has reported the last block.
        let mut backoff = Backoff::new(Duration::from_millis(2), Duration::from_secs(1));
        while !client.name_nodes.call::<DoneReply>("complete", request.clone()).await?.is_done {
            sleep(backoff.next_delay()).await;
        }
        Ok(())
    }
}

/// A busy file gets them too, which costs little.
async fn keep_alive(current: Arc<Mutex<Current>>, interval: Duration) {
    loop {
        sleep(interval).await;
        let mut current = current.lock().await;
        if let Some(block) = &mut current.block
            && let Err(error) = block.heartbeat().await
        {
            current.failure = Some(error);
            return;
        }
    }
}

fn left_behind(error: io::Error) -> io::Error {
    io::Error::new(ErrorKind::ConnectionAborted, error)
}

fn in_encryption_zone() -> io::Error {
    io::Error::other("it is in an encryption zone, which only a sink with `runtime = java` can write to")
}
