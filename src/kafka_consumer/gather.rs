//! Gathers records into batches, and accounts for the offsets between them.
//!
//! librdkafka goes to the beginning of a partition when its offset is out of range. A gap in the offsets
//! is a loss as far as it lies before that beginning. The rest of it is compaction or transactions.

use std::collections::BTreeMap;

use rdkafka::Message;
use rdkafka::consumer::Consumer;
use rdkafka::message::BorrowedMessage;

use super::client::{Client, Key, offsets_in};
use super::origins::RecordOffsets;
use super::shared::{Fetched, Shared};
use crate::dirty::DirtyEvent;
use crate::event::{BatchBuilder, Event, StreamId};
use crate::sys::kafka::{fetched_offsets, leader_epoch};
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
    records: RecordOffsets,
    bytes: usize,
    unreadable: Vec<DirtyEvent>,
    /// Searched from the back, because records come in runs of one partition.
    ends: Vec<(Key, i64)>,
    expired: Vec<(Key, u64)>,
    /// The partitions that have begun again at a lower offset.
    gone_back: Vec<Key>,
}

pub struct Gatherer<'a> {
    shared: &'a Shared,
    decoder: &'a Decoder,
    cluster_id: &'a str,
    cursors: BTreeMap<Key, Cursor>,
    gathered: Gathered,
    /// Tells this session from all others.
    session: StreamId,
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
            session: StreamId::random(),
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
        !self.gathered.gone_back.is_empty()
    }

    pub fn add(&mut self, client: &Client, record: &BorrowedMessage) {
        let topic = record.topic();
        let partition = record.partition();
        let offset = record.offset();
        let ends = &self.gathered.ends;
        let index = match ends.iter().rposition(|(key, _)| key.partition == partition && key.topic == topic) {
            Some(index) if ends[index].1 == offset => index,
            _ => self.move_to(client, Key::new(topic, partition), offset),
        };
        let gathered = &mut self.gathered;
        gathered.ends[index].1 += 1;
        let value = record.payload().unwrap_or_default();
        gathered.bytes += value.len();
        match self.decoder.decode(record, self.cluster_id, topic) {
            Ok((headers, body)) => {
                gathered.events.push(&headers, body);
                gathered.records.push(index, leader_epoch(record), offset as u64);
            }
            Err((headers, reason)) => {
                let event = Event { headers: &headers, body: value };
                gathered.unreadable.push(DirtyEvent::new(&self.shared.probe, event, reason));
            }
        }
    }

    /// Makes the batch end at `offset` in a partition, and returns the index of that end.
    fn move_to(&mut self, client: &Client, key: Key, offset: i64) -> usize {
        let gathered = &mut self.gathered;
        let index = gathered.ends.iter().rposition(|(other, _)| *other == key);
        let next = index.map(|index| gathered.ends[index].1).or_else(|| self.cursors.get(&key)?.next);
        if let Some(next) = next {
            if offset < next {
                gathered.gone_back.push(key.clone());
            }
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
        index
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

    /// Returns `None` if no partition has moved. Blocks.
    pub fn finish(&mut self) -> Option<Fetched> {
        let Gathered { events, records, unreadable, ends, expired, gone_back, .. } =
            std::mem::take(&mut self.gathered);
        if ends.is_empty() {
            return None;
        }
        for (key, end) in &ends {
            if let Some(cursor) = self.cursors.get_mut(key) {
                cursor.next = Some(*end);
            }
        }
        let inputs = &self.shared.partitions;
        // Their offsets may mean other records now, and this batch may have both kinds.
        for key in &gone_back {
            inputs.begin_epoch(key);
        }
        let partitions =
            Vec::from_iter(ends.iter().map(|(key, _)| inputs.get(key).filter(|_| !gone_back.contains(key))));
        let mut batch = events.finish();
        batch.set_origin_list(records.origins(inputs, &partitions, self.session));
        let ends = ends.into_iter().filter_map(|(key, end)| Some((inputs.get(&key)?, end)));
        Some(Fetched { batch, unreadable: unreadable.into(), ends: ends.collect(), expired })
    }
}
