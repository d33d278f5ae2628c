//! The pieces in which a block travels: two lengths, a header, a checksum for each chunk, and the data.

use std::io;

use bytes::{Buf, BufMut};
use prost::Message;

use super::proto::data_node::{Checksum, PacketHeader};
use super::stream::Stream;
use crate::wire::malformed;

pub const CRC32: i32 = 1;
const CRC32C: i32 = 2;
const HEARTBEAT_SEQUENCE: i64 = -1;

pub struct Packet {
    pub sequence: i64,
    /// The block's length once this is stored.
    pub end: u64,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Plain,
    /// Is acknowledged once it is on the disks.
    Sync,
    /// Ends the block, and has no data.
    Last,
}

impl Checksum {
    /// `None` if the cluster keeps no checksums.
    fn function(&self) -> Option<fn(&[u8]) -> u32> {
        match self.kind {
            CRC32 => Some(crc32fast::hash),
            CRC32C => Some(crc32c::crc32c),
            _ => None,
        }
    }

    fn put(&self, data: &[u8], output: &mut Vec<u8>) {
        if let Some(function) = self.function() {
            for chunk in data.chunks(self.chunk_bytes.max(1) as usize) {
                output.put_u32(function(chunk));
            }
        }
    }
}

impl Packet {
    /// If there is data, `offset` is at the start of a chunk.
    pub fn new(sequence: i64, offset: u64, data: &[u8], kind: Kind, checksum: &Checksum) -> Self {
        let header = PacketHeader {
            offset: offset as i64,
            sequence,
            is_last: kind == Kind::Last,
            data_bytes: data.len() as i32,
            // On the last packet it syncs the move of the replica to its final place.
            syncs: (kind != Kind::Plain).then_some(true),
        };
        let header = header.encode_to_vec();
        let mut bytes = Vec::with_capacity(data.len() + data.len() / 128 + 64);
        bytes.put_u32(0);
        bytes.put_u16(header.len() as u16);
        bytes.put_slice(&header);
        checksum.put(data, &mut bytes);
        bytes.put_slice(data);
        // The first length counts itself, and neither the header nor the header's length.
        let length = (bytes.len() - header.len() - 2) as u32;
        bytes[..4].copy_from_slice(&length.to_be_bytes());
        Self { sequence, end: offset + data.len() as u64, bytes }
    }

    /// Keeps the DataNodes from giving up on an idle writer.
    pub fn heartbeat(checksum: &Checksum) -> Self {
        Self::new(HEARTBEAT_SEQUENCE, 0, &[], Kind::Plain, checksum)
    }
}

/// Adds the data of the next packet to `block`, which has all that came before it.
pub async fn receive(stream: &mut Stream, checksum: &Checksum, block: &mut Vec<u8>) -> io::Result<()> {
    let mut lengths = stream.receive(6).await?;
    let (length, header_length) = (lengths.get_u32() as usize, lengths.get_u16().into());
    let header = stream.receive(header_length).await?;
    let body = stream.receive(length.saturating_sub(4)).await?;
    block.extend_from_slice(checked_data(&header, &body, checksum, block.len())?);
    Ok(())
}

fn checked_data<'a>(
    header: &[u8],
    body: &'a [u8],
    checksum: &Checksum,
    offset: usize,
) -> io::Result<&'a [u8]> {
    let header = PacketHeader::decode(header)?;
    let data_start = usize::try_from(header.data_bytes).ok().and_then(|count| body.len().checked_sub(count));
    let Some(data_start) = data_start.filter(|start| *start < body.len() && header.offset == offset as i64)
    else {
        return Err(malformed("its replica is short, or out of order"));
    };
    let (sums, data) = body.split_at(data_start);
    let mut expected = Vec::new();
    checksum.put(data, &mut expected);
    if sums == expected { Ok(data) } else { Err(malformed("its replica has a wrong checksum")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_packet_is_read_back_and_no_flipped_bit_changes_its_data() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let checksum = Checksum { kind: random.i32(CRC32..=CRC32C), chunk_bytes: random.u32(1..600) };
            let data = Vec::from_iter((0..random.usize(1..2000)).map(|_| random.u8(..)));
            let mut bytes = Packet::new(7, 1024, &data, Kind::Plain, &checksum).bytes.split_off(6);
            let read =
                |bytes: &[u8]| checked_data(&bytes[..25], &bytes[25..], &checksum, 1024).map(Vec::from);
            assert_eq!(read(&bytes).unwrap(), data);
            let place = random.usize(..bytes.len());
            bytes[place] ^= 1 << random.u8(..8);
            assert!(read(&bytes).ok().is_none_or(|found| found == data && place < 25));
        }
    }
}
