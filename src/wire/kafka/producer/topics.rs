//! The topics in use, as a broker last described them, and the partition for each record.
//!
//! librdkafka could choose too, but it gives some records without a key to partitions without a leader,
//! and does not say where a record waits.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

/// Records without a key stay with one partition for this long, or until they fill a request.
const STICKY_TIME: Duration = Duration::from_millis(10);
/// A partition forgets a client that has been silent, by default after a day.
const SILENCE: Duration = Duration::from_secs(600);
/// How soon a topic is looked up again while one of its partitions has no leader.
const LEADERLESS_AGE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct PartitionLayout {
    pub has_leader: bool,
    pub replicas: usize,
    pub in_sync: usize,
}

/// Has at least one partition.
pub struct Layout {
    /// Tells the topic from an earlier one of its name, if the broker has given it.
    pub id: Option<u128>,
    partitions: Vec<PartitionLayout>,
}

impl Layout {
    pub fn new(id: Option<u128>, partitions: Vec<PartitionLayout>) -> Option<Self> {
        (!partitions.is_empty()).then_some(Self { id, partitions })
    }
}

/// Where a record has been sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub topic: usize,
    pub partition: usize,
    /// Any other partition would do as well.
    pub is_free: bool,
}

/// What a client has sent to a partition.
#[derive(Clone, Copy, Default)]
struct Contact {
    last_sent: Option<Instant>,
    /// The round in which it sent the first record.
    first_round: u64,
}

pub struct Topic {
    pub name: String,
    /// Whether the name is from the settings, and so no part of an event.
    pub is_fixed: bool,
    pub partitions: Vec<PartitionLayout>,
    pub looked_up_at: Instant,
    /// It has been sent to, or waited for, since it was looked up.
    pub is_used: bool,
    contacts: Vec<Contact>,
    sticky: usize,
    sticky_since: Instant,
    sticky_bytes: usize,
}

impl Topic {
    pub fn has_any_leader(&self) -> bool {
        self.partitions.iter().any(|partition| partition.has_leader)
    }

    /// As Java's client places it.
    pub fn partition_of_key(&self, key: &[u8]) -> usize {
        (murmur2(key) & 0x7fff_ffff) as usize % self.partitions.len()
    }

    /// The partitions that have a leader take turns.
    pub fn any_partition(&mut self, bytes: usize, request_bytes: usize, now: Instant) -> usize {
        let count = self.partitions.len();
        let is_over = self.sticky_bytes >= request_bytes || now > self.sticky_since + STICKY_TIME;
        if is_over || !self.partitions[self.sticky].has_leader {
            let mut others = (1..=count).map(|step| (self.sticky + step) % count);
            self.sticky = others.find(|other| self.partitions[*other].has_leader).unwrap_or(self.sticky);
            self.sticky_since = now;
            self.sticky_bytes = 0;
        }
        self.sticky_bytes += bytes;
        self.sticky
    }

    /// Whether a record may go now. A partition takes any sequence number from a client that it does not know, so
    /// a second request could pass a first that failed. So the first record has a round to itself there.
    pub fn admit(&mut self, partition: usize, round: u64, now: Instant) -> bool {
        let contact = &mut self.contacts[partition];
        match contact.last_sent.replace(now) {
            Some(last) if now < last + SILENCE => contact.first_round != round,
            _ => {
                contact.first_round = round;
                true
            }
        }
    }

    /// For a record that was admitted, and then not sent.
    pub fn forget_first(&mut self, partition: usize, round: u64) {
        if self.contacts[partition].first_round == round {
            self.contacts[partition] = Contact::default();
        }
    }
}

#[derive(Default)]
pub struct Topics {
    pub all: Vec<Topic>,
    by_name: HashMap<String, usize>,
    /// The next record's topic is likely the same.
    last_found: usize,
}

impl Topics {
    pub fn find(&mut self, name: &str) -> Option<usize> {
        if self.all.get(self.last_found)?.name != name {
            self.last_found = *self.by_name.get(name)?;
        }
        Some(self.last_found)
    }

    pub fn add(&mut self, name: &str, is_fixed: bool, layout: Layout) {
        let now = Instant::now();
        if self.find(name).is_none() {
            self.by_name.insert(name.to_owned(), self.all.len());
            self.all.push(Topic {
                name: name.to_owned(),
                is_fixed,
                partitions: Vec::new(),
                looked_up_at: now,
                is_used: false,
                contacts: Vec::new(),
                sticky: fastrand::usize(..layout.partitions.len()),
                sticky_since: now,
                sticky_bytes: 0,
            });
        }
        self.update(name, Some(layout));
    }

    /// Without a layout the old one stays, until the next lookup is due.
    pub fn update(&mut self, name: &str, layout: Option<Layout>) {
        let Some(index) = self.find(name) else { return };
        let topic = &mut self.all[index];
        topic.looked_up_at = Instant::now();
        topic.is_used = false;
        if let Some(Layout { partitions, .. }) = layout {
            topic.contacts.resize(partitions.len(), Contact::default());
            topic.sticky %= partitions.len();
            topic.partitions = partitions;
        }
    }

    /// The topic in use that has longest been due for a lookup. `is_held_up` says that records wait in one.
    pub fn most_outdated(&self, max_age: Duration, is_held_up: impl Fn(usize) -> bool) -> Option<&Topic> {
        let is_due = |(index, topic): &(usize, &Topic)| {
            let age = topic.looked_up_at.elapsed();
            let lacks_leader = || topic.partitions.iter().any(|partition| !partition.has_leader);
            age >= LEADERLESS_AGE
                && (is_held_up(*index) || topic.is_used && (age >= max_age || lacks_leader()))
        };
        self.all
            .iter()
            .enumerate()
            .filter(is_due)
            .map(|(_, topic)| topic)
            .min_by_key(|topic| topic.looked_up_at)
    }

    /// Nothing, if the topic has been made again with fewer partitions.
    pub fn layout_of(&self, place: Place) -> Option<PartitionLayout> {
        self.all[place.topic].partitions.get(place.partition).copied()
    }

    pub fn is_leaderless(&self, place: Place) -> bool {
        self.layout_of(place).is_some_and(|partition| !partition.has_leader)
    }

    /// Whether a record that waits there would do better in another partition.
    pub fn is_stranded(&self, place: Place) -> bool {
        place.is_free && self.is_leaderless(place) && self.all[place.topic].has_any_leader()
    }
}

/// The 32-bit MurmurHash2, with Kafka's seed.
fn murmur2(bytes: &[u8]) -> u32 {
    const FACTOR: u32 = 0x5bd1_e995;
    let mut hash = 0x9747_b28c ^ bytes.len() as u32;
    let (words, rest) = bytes.as_chunks();
    for word in words {
        let word = u32::from_le_bytes(*word).wrapping_mul(FACTOR);
        hash = hash.wrapping_mul(FACTOR) ^ (word ^ (word >> 24)).wrapping_mul(FACTOR);
    }
    if !rest.is_empty() {
        let word = rest.iter().rev().fold(0, |word, byte| word << 8 | u32::from(*byte));
        hash = (hash ^ word).wrapping_mul(FACTOR);
    }
    hash = (hash ^ (hash >> 13)).wrapping_mul(FACTOR);
    hash ^ (hash >> 15)
}
