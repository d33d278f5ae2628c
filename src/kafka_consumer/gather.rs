//! Gathers records into batches, and accounts for the offsets between them.
//!
//! librdkafka goes to the beginning of a partition when its offset is out of range. A gap in the offsets
//! is a loss as far as it lies before that beginning. The rest of it is compaction or transactions.

use std::collections::BTreeMap;

use rdkafka::Message;
use rdkafka::consumer::Consumer;
use rdkafka::message::BorrowedMessage;

use super::client::{Client, Key, offsets_in};
use super::shared::{Fetched, Shared};
use crate::dirty::DirtyEvent;
use crate::event::{BatchBuilder, Event};
use crate::sys::kafka::fetched_offsets;
use crate::wire::kafka::Decoder;

const BATCH_BYTES: usize = 1 << 20;

/// How far an assigned partition has been gathered.
struct Cursor {
    /// Unknown for one that is read from its beginning, wherever that is.
    next: Option<i64>,
    /// librdkafka's position at the last look. It goes stale when librdkafka moves to the beginning.
    position: Option<i64>,
}

/// The batch that is being gathered.
#[derive(Default)]
struct Gathered {
    events: BatchBuilder,
    bytes: usize,
    unreadable: Vec<DirtyEvent>,
    /// Searched from the back, because records come in runs of one partition.
    ends: Vec<(Key, i64)>,
    expired: Vec<(Key, u64)>,
    has_gone_back: bool,
}

pub struct Gatherer<'a> {
    shared: &'a Shared,
    decoder: &'a Decoder,
    cluster_id: &'a str,
    cursors: BTreeMap<Key, Cursor>,
    gathered: Gathered,
    /// librdkafka has found some offset out of range since the last assignment.
    pub has_left_range: bool,
}

impl<'a> Gatherer<'a> {
    pub fn new(shared: &'a Shared, decoder: &'a Decoder, cluster_id: &'a str) -> Self {
        Self {
            shared,
            decoder,
            cluster_id,
            cursors: BTreeMap::new(),
            gathered: Gathered::default(),
            has_left_range: false,
        }
    }

    pub fn assign(&mut self, key: Key, next: Option<i64>) {
        self.has_left_range = false;
        self.cursors.insert(key, Cursor { next, position: None });
    }

    pub fn revoke(&mut self, key: &Key) {
        self.cursors.remove(key);
    }

    pub fn is_full(&self, batch_size: usize) -> bool {
        let Gathered { events, unreadable, bytes, .. } = &self.gathered;
        events.len() + unreadable.len() >= batch_size || *bytes >= BATCH_BYTES
    }

    /// Whether a partition of this batch has begun again at a lower offset.
    pub fn has_gone_back(&self) -> bool {
        self.gathered.has_gone_back
    }

    pub fn add(&mut self, client: &Client, record: &BorrowedMessage) {
        let topic = record.topic();
        let partition = record.partition();
        let offset = record.offset();
        match self.gathered.ends.iter_mut().rfind(|(key, _)| key.partition == partition && key.topic == topic)
        {
            Some((_, end)) if *end == offset => *end += 1,
            _ => *self.move_to(client, Key::new(topic, partition), offset) += 1,
        }
        let gathered = &mut self.gathered;
        let value = record.payload().unwrap_or_default();
        gathered.bytes += value.len();
        match self.decoder.decode(record, self.cluster_id, topic) {
            Ok((headers, body)) => gathered.events.push(&headers, body),
            Err((headers, reason)) => {
                let event = Event { headers: &headers, body: value };
                gathered.unreadable.push(DirtyEvent::new(&self.shared.probe, event, reason));
            }
        }
    }

    /// Makes the batch end at `offset` in a partition, and returns that end.
    fn move_to(&mut self, client: &Client, key: Key, offset: i64) -> &mut i64 {
        let gathered = &mut self.gathered;
        let index = gathered.ends.iter().rposition(|(other, _)| *other == key);
        let next = index.map(|index| gathered.ends[index].1).or_else(|| self.cursors.get(&key)?.next);
        if let Some(next) = next {
            gathered.has_gone_back |= offset < next;
            if offset > next
                && let Some(kept) = fetched_offsets(client.client(), &key.topic, key.partition)
                && kept.start > next
            {
                gathered.expired.push((key.clone(), (kept.start.min(offset) - next) as u64));
            }
        }
        let index = index.unwrap_or_else(|| {
            gathered.ends.push((key, offset));
            gathered.ends.len() - 1
        });
        gathered.ends[index].1 = offset;
        &mut gathered.ends[index].1
    }

    /// Follows the moves that no record shows: past the markers of transactions, and to the beginning of
    /// a partition that has no record left. The batch must be empty, and nothing must wait in librdkafka.
    pub fn follow_silent_moves(&mut self, client: &Client) {
        let positions = client.position().map(|list| offsets_in(&list)).unwrap_or_default();
        let mut moves = Vec::new();
        for (key, cursor) in &mut self.cursors {
            let position = positions.get(key).copied();
            let has_advanced = std::mem::replace(&mut cursor.position, position) != position;
            let kept = fetched_offsets(client.client(), &key.topic, key.partition);
            let emptied_at = kept.filter(|kept| kept.is_empty()).map(|kept| kept.start);
            if has_advanced && position > cursor.next {
                moves.extend(position.map(|offset| (key.clone(), offset)));
            } else if emptied_at > cursor.next || (emptied_at < cursor.next && self.has_left_range) {
                moves.extend(emptied_at.map(|offset| (key.clone(), offset)));
            }
        }
        for (key, offset) in moves {
            self.move_to(client, key, offset);
        }
    }

    /// Returns `None` if no partition has moved.
    pub fn finish(&mut self) -> Option<Fetched> {
        let Gathered { events, unreadable, ends, expired, .. } = std::mem::take(&mut self.gathered);
        if ends.is_empty() {
            return None;
        }
        for (key, end) in &ends {
            if let Some(cursor) = self.cursors.get_mut(key) {
                cursor.next = Some(*end);
            }
        }
        let ends = ends.into_iter().filter_map(|(key, end)| Some((self.shared.partitions.get(&key)?, end)));
        Some(Fetched { batch: events.finish(), unreadable: unreadable.into(), ends: ends.collect(), expired })
    }
}
