//! Cuts one block into packets, and keeps each until all DataNodes have acknowledged it. After a repair
//! it sends the rest again, so the file goes on with nothing lost or repeated.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use super::packet::{Kind, Packet};
use super::pipeline::{Failure, Pipeline};
use super::placement::OpenFile;
use super::proto::Block;
use super::replicas::Replicas;

const PACKET_BYTES: usize = 64 << 10;
/// Most packets that are not acknowledged.
const WINDOW: usize = 80;
/// For one packet.
const MAX_REPAIRS: usize = 5;

pub struct BlockWriter {
    file: Arc<OpenFile>,
    replicas: Replicas,
    /// `None` during a repair.
    pipeline: Option<Pipeline>,
    unconfirmed: VecDeque<Packet>,
    /// So many of those have gone down the present pipeline.
    in_flight: usize,
    next_sequence: i64,
    /// The end of the last packet.
    sent: u64,
    /// The bytes from `buffer_offset` on, which is the start of a chunk. A chunk that a sync has cut short
    /// stays here, and is sent again as it grows.
    buffer: Vec<u8>,
    buffer_offset: u64,
    synced: u64,
}

impl BlockWriter {
    pub async fn begin(file: Arc<OpenFile>, previous: Option<&Block>) -> io::Result<Self> {
        let (block, targets, pipeline) = file.place_block(previous).await?;
        Ok(Self {
            replicas: Replicas::new(file.clone(), block, targets),
            file,
            pipeline: Some(pipeline),
            unconfirmed: VecDeque::new(),
            in_flight: 0,
            next_sequence: 0,
            sent: 0,
            buffer: Vec::new(),
            buffer_offset: 0,
            synced: 0,
        })
    }

    pub fn length(&self) -> u64 {
        self.buffer_offset + self.buffer.len() as u64
    }

    pub fn replicas(&self) -> usize {
        self.replicas.count()
    }

    pub async fn write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        let chunk_bytes = self.file.checksum.chunk_bytes as usize;
        let packet_bytes = PACKET_BYTES.next_multiple_of(chunk_bytes);
        // A full packet waits for one more byte, so that a sync always has data to go with.
        while self.buffer.len() + bytes.len() > packet_bytes {
            let (head, rest) = bytes.split_at(packet_bytes - self.buffer.len());
            let packet = if self.buffer.is_empty() {
                self.packet(head, Kind::Plain)
            } else {
                self.buffer.extend_from_slice(head);
                self.packet(&self.buffer, Kind::Plain)
            };
            self.buffer.clear();
            self.buffer_offset = packet.end;
            bytes = rest;
            self.send(packet, WINDOW).await?;
        }
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }

    /// Waits until every node has all of it on its disk.
    pub async fn sync(&mut self) -> io::Result<()> {
        if self.synced == self.length() {
            return Ok(());
        }
        let packet = self.packet(&self.buffer, Kind::Sync);
        let whole_chunks = self.buffer.len() - self.buffer.len() % self.file.checksum.chunk_bytes as usize;
        // This frees the memory too, since thousands of files can be open.
        self.buffer = self.buffer[whole_chunks..].to_vec();
        self.buffer_offset += whole_chunks as u64;
        self.send(packet, 0).await?;
        self.synced = self.length();
        Ok(())
    }

    pub async fn heartbeat(&mut self) -> io::Result<()> {
        self.unconfirmed.push_back(Packet::heartbeat(&self.file.checksum));
        self.transmit(0).await
    }

    pub async fn finish(mut self) -> io::Result<Block> {
        self.sync().await?;
        let last = Packet::new(self.next_sequence, self.length(), &[], Kind::Last, &self.file.checksum);
        self.unconfirmed.push_back(last);
        if let Err(failure) = self.try_transmit(0).await {
            self.pipeline = None;
            self.replicas.finish(failure).await?;
        }
        Ok(self.replicas.block)
    }

    fn packet(&self, data: &[u8], kind: Kind) -> Packet {
        Packet::new(self.next_sequence, self.buffer_offset, data, kind, &self.file.checksum)
    }

    async fn send(&mut self, packet: Packet, window: usize) -> io::Result<()> {
        self.next_sequence += 1;
        self.sent = packet.end;
        self.unconfirmed.push_back(packet);
        self.transmit(window).await
    }

    /// Sends what is waiting, and returns once at most `window` packets are not acknowledged.
    async fn transmit(&mut self, window: usize) -> io::Result<()> {
        let mut repairs = 0;
        while let Err(failure) = self.try_transmit(window).await {
            if repairs == MAX_REPAIRS {
                return Err(io::Error::other(format!("the DataNodes keep failing: {}", failure.error)));
            }
            repairs += 1;
            self.pipeline = None;
            self.pipeline = Some(self.replicas.repair(self.sent, failure).await?);
            self.in_flight = 0;
        }
        Ok(())
    }

    async fn try_transmit(&mut self, window: usize) -> Result<(), Failure> {
        let Some(pipeline) = self.pipeline.as_mut().filter(|_| !self.replicas.has_silent_node()) else {
            return Err(io::Error::other("a DataNode is silent").into());
        };
        for packet in self.unconfirmed.range(self.in_flight..) {
            pipeline.send(packet).await?;
            self.in_flight += 1;
        }
        while self.unconfirmed.len() > window {
            pipeline.confirm(&self.unconfirmed[0]).await?;
            let block = &mut self.replicas.block;
            block.length = block.length.max(self.unconfirmed[0].end);
            self.unconfirmed.pop_front();
            self.in_flight -= 1;
        }
        Ok(())
    }
}
