//! A sink's ledger, as its transactions store it: in the notes of offsets, each of which holds a page.
//!
//! Each page has a group of its own, and costs two requests. So a transaction writes only page 0, the head, with the
//! streams that have changed since the last snapshot. When those no longer fit, it writes a new snapshot to the
//! pages behind. `docs/formats.md` has the layout.

use std::collections::HashSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::{Deserialize, Serialize};

use crate::event::{Ledger, StreamId};
use crate::sys::kafka_groups::Note;

const VERSION: u32 = 1;
/// The default of the brokers' `offset.metadata.max.bytes`.
const PAGE_CHARACTERS: usize = 4096;
const PAGE_BYTES: usize = PAGE_CHARACTERS / 4 * 3;
const SNAPSHOT_PAGES: usize = 16;
pub const SNAPSHOT_BYTES: usize = SNAPSHOT_PAGES * PAGE_BYTES;
/// No snapshot has more, and it has fewer if they do not fit.
pub const MOST_STREAMS: usize = 1500;
pub const MOST_RANGES: usize = 15_000;

pub fn group_of_page(transactional_id: &str, page: usize) -> String {
    format!("{transactional_id}.flumen.{page}")
}

#[derive(Serialize, Deserialize)]
struct Head {
    #[serde(rename = "flumen")]
    version: u32,
    cluster: String,
    commit: u64,
    snapshot: Option<Snapshot>,
    /// A ledger, in base64. Its streams replace the snapshot's.
    recent: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct Snapshot {
    topic: String,
    pages: usize,
    checksum: u32,
}

/// What is stored, as far as the next transaction builds on it.
#[derive(Clone, Default)]
pub struct Position {
    /// A mirror copies notes to a cluster that may not have their records.
    cluster: String,
    /// Counts the transactions, of all producers with this id.
    pub commit: u64,
    snapshot: Option<Snapshot>,
    recent: HashSet<StreamId>,
}

impl Position {
    /// `read` gives the notes of a page. What is missing, damaged or of another version is left out, and so repeats.
    pub fn load<E>(
        cluster: String,
        mut read: impl FnMut(usize) -> Result<Vec<Note>, E>,
    ) -> Result<(Self, Ledger), E> {
        let heads = read(0)?.into_iter().filter_map(|note| serde_json::from_str::<Head>(&note.text).ok());
        let own = heads.filter(|head| head.version == VERSION && head.cluster == cluster);
        let head = own.max_by_key(|head| head.commit);
        let mut position = Self { cluster, ..Self::default() };
        let mut ledger = Ledger::default();
        let Some(head) = head else { return Ok((position, ledger)) };
        position.commit = head.commit;
        let recent = BASE64.decode(&head.recent).ok().and_then(|bytes| Ledger::from_bytes(&bytes).ok());
        let Some(recent) = recent else { return Ok((position, ledger)) };
        position.recent = recent.by_stream().map(|(stream, _)| stream).collect();
        if let Some(snapshot) = head.snapshot
            && let Some(older) = snapshot.load(read)?
        {
            position.snapshot = Some(snapshot);
            ledger = streams_of(&older, |stream| !position.recent.contains(&stream));
        }
        ledger.merge(&recent);
        Ok((position, ledger))
    }

    /// Moves on by a transaction that adds `added` to `ledger`. Returns the text of its pages, from page 0, which are
    /// to be noted in `topic`.
    pub fn advance(&mut self, topic: &str, mut ledger: Ledger, added: &Ledger) -> Vec<String> {
        ledger.merge(added);
        self.commit = self.commit.saturating_add(1);
        self.recent.extend(added.by_stream().map(|(stream, _)| stream));
        let head = self.head(&streams_of(&ledger, |stream| self.recent.contains(&stream)));
        if head.len() <= PAGE_CHARACTERS {
            return vec![head];
        }
        let bytes = shrunk_to_fit(ledger);
        let pages = bytes.chunks(PAGE_BYTES);
        self.snapshot =
            Some(Snapshot { topic: topic.to_owned(), pages: pages.len(), checksum: crc32c::crc32c(&bytes) });
        self.recent.clear();
        let mut texts = vec![self.head(&Ledger::default())];
        texts.extend(pages.map(|page| BASE64.encode(page)));
        texts
    }

    fn head(&self, recent: &Ledger) -> String {
        let head = Head {
            version: VERSION,
            cluster: self.cluster.clone(),
            commit: self.commit,
            snapshot: self.snapshot.clone(),
            recent: BASE64.encode(recent.to_bytes()),
        };
        serde_json::to_string(&head).unwrap_or_default()
    }
}

impl Snapshot {
    /// Nothing, if a page has expired or has gone with its topic.
    fn load<E>(&self, mut read: impl FnMut(usize) -> Result<Vec<Note>, E>) -> Result<Option<Ledger>, E> {
        let mut bytes = Vec::new();
        for page in 1..=self.pages.min(SNAPSHOT_PAGES) {
            let note = read(page)?.into_iter().find(|note| note.topic == self.topic);
            bytes.extend(note.and_then(|note| BASE64.decode(note.text).ok()).unwrap_or_default());
        }
        Ok(Ledger::from_bytes(&bytes).ok().filter(|_| crc32c::crc32c(&bytes) == self.checksum))
    }
}

fn streams_of(ledger: &Ledger, is_wanted: impl Fn(StreamId) -> bool) -> Ledger {
    let mut wanted = Ledger::default();
    for (_, part) in ledger.by_stream().filter(|(stream, _)| is_wanted(*stream)) {
        wanted.merge(&part);
    }
    wanted
}

fn shrunk_to_fit(mut ledger: Ledger) -> Vec<u8> {
    let (mut streams, mut ranges) = (MOST_STREAMS, MOST_RANGES);
    loop {
        ledger.shrink_to(streams, ranges);
        let bytes = ledger.to_bytes();
        if bytes.len() <= SNAPSHOT_BYTES {
            return bytes;
        }
        streams = streams * 7 / 8;
        ranges = ranges * 7 / 8;
    }
}
