//! What an entry of the journal notes about its file, and what those notes add up to.
//!
//! Each piece is noted before it is written, so a piece that is noted may be missing from the file, or torn.

use std::collections::VecDeque;
use std::fs::Metadata;

use prost::{Message, Oneof};

use crate::event::{Batch, Ledger};
use crate::file_metadata::FileId;

/// So many of a piece's first bytes are kept, to tell a torn piece from someone else's bytes.
const FIRST_BYTES: usize = 32;

#[derive(Clone, PartialEq, Oneof)]
pub enum Note {
    #[prost(message, tag = "1")]
    Created(Created),
    #[prost(message, tag = "2")]
    Piece(Piece),
    /// The pieces up to the one with this number are durable.
    #[prost(uint64, tag = "3")]
    Durable(u64),
    #[prost(message, tag = "4")]
    SyncFailed(SyncFailure),
}

#[derive(Clone, PartialEq, Message)]
struct Envelope {
    #[prost(oneof = "Note", tags = "1, 2, 3, 4")]
    note: Option<Note>,
}

impl Note {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.encoded_len());
        self.encode(&mut bytes);
        bytes
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Envelope::decode(bytes).ok()?.note
    }
}

/// Tells the file and its entry from copies of them.
#[derive(Clone, PartialEq, Message)]
pub struct Created {
    #[prost(message, required, tag = "1")]
    pub file: NotedFileId,
    #[prost(message, required, tag = "2")]
    pub entry: NotedFileId,
    /// Changes when the host restarts.
    #[prost(string, tag = "3")]
    pub boot: String,
}

impl Created {
    pub fn is_on_one_file_system(&self) -> bool {
        self.file.device == self.entry.device
    }
}

/// A local file's [`FileId`] as a note has it, or the id of a file in a cluster.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct NotedFileId {
    /// The inode's, which a NameNode gives too.
    #[prost(uint64, tag = "1")]
    pub number: u64,
    /// In nanoseconds since 1970, or 0.
    #[prost(uint64, tag = "2")]
    pub born: u64,
    #[prost(uint64, tag = "3")]
    pub device: u64,
}

impl NotedFileId {
    pub fn of(metadata: &Metadata) -> Self {
        let FileId { device, inode, born } = FileId::of(metadata);
        Self { number: inode, born: born.unwrap_or(0), device }
    }

    /// A disk may get another device number each time that it is mounted.
    pub fn is_same_file(self, other: Self) -> bool {
        self.number == other.number && self.born == other.born
    }
}

/// The bytes of one write. A file that ends after any piece can be read to its end.
#[derive(Clone, PartialEq, Message)]
pub struct Piece {
    /// From 1, in the order of writing.
    #[prost(uint64, tag = "1")]
    pub number: u64,
    #[prost(uint64, tag = "2")]
    pub start: u64,
    #[prost(uint64, tag = "3")]
    pub length: u64,
    /// CRC-32. It covers all output, and is twice as quick as CRC-32C.
    #[prost(fixed32, tag = "4")]
    pub checksum: u32,
    #[prost(bytes = "vec", tag = "5")]
    pub first_bytes: Vec<u8>,
    /// A ledger, or nothing.
    #[prost(bytes = "vec", tag = "6")]
    pub origins: Vec<u8>,
    /// Some of its events have no origin, so nobody may send them again.
    #[prost(bool, tag = "7")]
    pub lacks_origins: bool,
}

impl Piece {
    /// Its number is still to be set.
    pub fn new(start: u64, bytes: &[u8], origins: &PieceOrigins) -> Self {
        Self {
            number: 0,
            start,
            length: bytes.len() as u64,
            checksum: crc32fast::hash(bytes),
            first_bytes: bytes[..bytes.len().min(FIRST_BYTES)].into(),
            origins: if origins.ledger.is_empty() { Vec::new() } else { origins.ledger.to_bytes() },
            lacks_origins: origins.lacks_any,
        }
    }

    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.length)
    }

    /// Origins that cannot be read are none, which can only cause repeats.
    pub fn add_origins_to(&self, ledger: &mut Ledger) {
        if !self.origins.is_empty() {
            ledger.merge(&Ledger::from_bytes(&self.origins).unwrap_or_default());
        }
    }
}

/// Of the events that go into one piece.
#[derive(Default)]
pub struct PieceOrigins {
    pub ledger: Ledger,
    pub lacks_any: bool,
}

impl PieceOrigins {
    pub fn add(&mut self, events: &Batch) {
        self.ledger.record(events);
        self.lacks_any |= events.lacks_origins();
    }
}

/// From then on the file may read well and yet not be on the disk.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct SyncFailure {
    /// All the events that were not durable have gone back to their channel.
    #[prost(bool, tag = "1")]
    pub is_served_again: bool,
}

/// What is known of a file.
#[derive(Default)]
pub struct Contents {
    pub created: Option<Created>,
    /// Absent while none is durable, and after someone has emptied the file.
    pub last_durable: Option<Piece>,
    /// Of all the durable pieces.
    pub durable_origins: Ledger,
    /// The later pieces, in order.
    pub pending: VecDeque<Piece>,
    pub last_number: u64,
    /// Whether any piece has lacked origins.
    pub lacks_origins: bool,
    pub sync_failure: Option<SyncFailure>,
}

impl Contents {
    pub fn apply(&mut self, note: Note) {
        match note {
            Note::Created(created) => self.created = Some(created),
            Note::Piece(piece) => {
                // It takes the place of those that a failed write took back, or that someone has cut off.
                while self.pending.back().is_some_and(|earlier| earlier.end() > piece.start) {
                    self.pending.pop_back();
                }
                self.last_durable.take_if(|earlier| earlier.end() > piece.start);
                self.last_number = piece.number;
                self.lacks_origins |= piece.lacks_origins;
                self.pending.push_back(piece);
            }
            Note::Durable(number) => drop(self.make_durable(number)),
            Note::SyncFailed(failure) => _ = self.sync_failure.get_or_insert(failure),
        }
    }

    /// Gives the origins of the pieces that were not durable before.
    pub fn make_durable(&mut self, number: u64) -> Ledger {
        let mut origins = Ledger::default();
        while let Some(piece) = self.pending.pop_front_if(|piece| piece.number <= number) {
            piece.add_origins_to(&mut origins);
            self.last_durable = Some(piece);
        }
        self.durable_origins.merge(&origins);
        origins
    }

    pub fn pending_origins(&self) -> Ledger {
        let mut origins = Ledger::default();
        for piece in &self.pending {
            piece.add_origins_to(&mut origins);
        }
        origins
    }

    /// The fewest notes that say the same of the pieces. The last durable one stands for all before it.
    pub fn summary(&self) -> Vec<Note> {
        let mut notes = Vec::new();
        if let Some(piece) = &self.last_durable {
            let origins = self.durable_origins.to_bytes();
            notes.push(Note::Piece(Piece { origins, lacks_origins: self.lacks_origins, ..piece.clone() }));
            notes.push(Note::Durable(piece.number));
        }
        notes.extend(self.pending.iter().cloned().map(Note::Piece));
        notes.extend(self.sync_failure.map(Note::SyncFailed));
        notes
    }
}
