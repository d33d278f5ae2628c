//! Flume's checkpoint: a ring of pointers, and the transactions that were open.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::Path;

use bytes::Buf;
use openssl::hash::{MessageDigest, hash};
use prost::Message;

use super::proto::{self, Pointer};
use crate::files::read_at;

const HEADER_SLOTS: u64 = 1029;
const VERSION: i64 = 3;

#[derive(Default)]
pub struct Checkpoint {
    /// Records up to this id are in it already.
    pub write_order: i64,
    pub queue: Vec<Pointer>,
    /// By transaction.
    pub puts: HashMap<i64, Vec<Pointer>>,
    pub takes: HashMap<i64, Vec<Pointer>>,
}

/// Nothing unless it is whole, by the tests that Flume applies. The logs alone will do then.
pub fn read(directory: &Path) -> Option<Checkpoint> {
    let meta =
        proto::CheckpointMeta::decode_length_delimited(&*fs::read(directory.join("checkpoint.meta")).ok()?)
            .ok()?;
    let file = File::open(directory.join("checkpoint")).ok()?;
    let slots = |from: u64, count: u64| {
        let bytes = read_at(&file, from * 8, count as usize * 8).ok()?;
        Some(bytes.chunks_exact(8).map(|mut slot| slot.get_u64()).collect::<Vec<_>>())
    };
    let [version, write_order, _, _, being_written] = slots(0, 5)?[..] else { return None };
    let capacity = (file.metadata().ok()?.len() / 8).checked_sub(HEADER_SLOTS)?;
    let head = u64::try_from(meta.queue_head).ok()?;
    let size = u64::try_from(meta.queue_size).ok()?;
    let is_whole = [version as i64, meta.version.into()] == [VERSION; 2]
        && being_written == 0
        && write_order as i64 == meta.write_order;
    if !is_whole || head > capacity || size > capacity {
        return None;
    }
    let before_wrap = size.min(capacity - head);
    let mut queue =
        [slots(HEADER_SLOTS + head, before_wrap)?, slots(HEADER_SLOTS, size - before_wrap)?].concat();
    queue.retain(|&pointer| pointer != 0);
    let puts = in_flight(&directory.join("inflightputs"))?;
    let takes = in_flight(&directory.join("inflighttakes"))?;
    Some(Checkpoint { write_order: meta.write_order, queue, puts, takes })
}

fn in_flight(path: &Path) -> Option<HashMap<i64, Vec<Pointer>>> {
    let bytes = fs::read(path).ok()?;
    let mut transactions = HashMap::new();
    let Some((digest, mut rest)) = bytes.split_at_checked(16) else {
        return bytes.is_empty().then_some(transactions);
    };
    if *hash(MessageDigest::md5(), rest).ok()? != *digest {
        return None;
    }
    while let Ok(id) = rest.try_get_i64() {
        let count = rest.try_get_u64().ok()?;
        let mut pointers = (0..count).map(|_| rest.try_get_u64().ok()).collect::<Option<Vec<_>>>()?;
        pointers.sort_unstable();
        transactions.insert(id, pointers);
    }
    Some(transactions)
}
