//! The rows of the checkpoint table that one transaction reads and changes. `docs/formats.md` has the layout.
//!
//! A stream has a head row with its floor, and a row for each page of positions in which a stored event starts. So a
//! transaction handles little, however many gaps a stream has.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;

use crate::event::{Ledger, Origin, StreamId};

pub const VERSION: u32 = 1;
pub const HEAD: i64 = -1;
const PAGE_POSITIONS: u64 = 65_536;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub stream: StreamId,
    pub page: i64,
}

impl Key {
    fn head(stream: StreamId) -> Self {
        Self { stream, page: HEAD }
    }

    fn of(origin: Origin) -> Self {
        Self { stream: origin.stream, page: page_of(origin.place.range().start) }
    }

    /// In the order in which every sink locks them.
    pub fn all_for(origins: &[Origin]) -> Vec<Self> {
        let keys = origins.iter().flat_map(|origin| [Self::head(origin.stream), Self::of(*origin)]);
        Vec::from_iter(BTreeSet::from_iter(keys))
    }
}

fn page_of(position: u64) -> i64 {
    (position / PAGE_POSITIONS) as i64
}

#[derive(Debug, PartialEq)]
pub struct PageRow {
    pub key: Key,
    /// Of a head row.
    pub floor: u64,
    /// Empty in a head row, and in one that has only just been made.
    pub ledger: Vec<u8>,
}

/// Pages that are to be deleted.
#[derive(Debug, PartialEq)]
pub struct Obsolete {
    pub stream: StreamId,
    pub pages: Range<i64>,
}

#[derive(Default)]
pub struct Pages {
    heads: BTreeMap<StreamId, Head>,
    ledgers: BTreeMap<Key, Ledger>,
    /// Whether a row was passed over, so that its events repeat.
    pub has_damage: bool,
}

#[derive(Default)]
struct Head {
    /// As the table has it.
    stored_floor: u64,
    floor: u64,
    is_forgotten: bool,
}

impl Pages {
    /// From the rows that these origins need. Fails if a newer flumen has written one.
    pub fn read(rows: Vec<PageRow>, origins: &[Origin]) -> io::Result<Self> {
        let mut pages = Self::default();
        for PageRow { key, floor, ledger } in rows {
            if key.page == HEAD {
                pages.heads.insert(key.stream, Head { stored_floor: floor, floor, is_forgotten: false });
            } else if !ledger.is_empty() {
                match decode(&ledger) {
                    Ok(ledger) => drop(pages.ledgers.insert(key, ledger)),
                    Err(error) if error.kind() == io::ErrorKind::Unsupported => return Err(error),
                    Err(_) => pages.has_damage = true,
                }
            }
        }
        for origin in origins {
            let head = pages.heads.entry(origin.stream).or_default();
            // The sender has gone back in time, so its positions may mean other events now.
            if origin.place.range().start < head.floor {
                *head = Head { is_forgotten: true, ..Head::default() };
                pages.ledgers.retain(|key, _| key.stream != origin.stream);
            }
        }
        Ok(pages)
    }

    pub fn has(&self, origin: Origin) -> bool {
        self.ledgers.get(&Key::of(origin)).is_some_and(|ledger| ledger.has(origin))
    }

    pub fn add(&mut self, origin: Origin) {
        let head = self.heads.entry(origin.stream).or_default();
        head.floor = head.floor.max(origin.floor);
        self.ledgers.entry(Key::of(origin)).or_default().add(origin);
    }

    /// To be deleted before [`Self::rows`] are written.
    pub fn obsolete(&self) -> impl Iterator<Item = Obsolete> {
        let obsolete = self.heads.iter().map(|(stream, head)| {
            let below_floor = page_of(head.stored_floor)..page_of(head.floor);
            Obsolete { stream: *stream, pages: if head.is_forgotten { 0..i64::MAX } else { below_floor } }
        });
        obsolete.filter(|obsolete| !obsolete.pages.is_empty())
    }

    pub fn rows(&self) -> Vec<PageRow> {
        let mut rows = Vec::new();
        for (stream, head) in &self.heads {
            if head.is_forgotten || head.floor != head.stored_floor {
                rows.push(PageRow { key: Key::head(*stream), floor: head.floor, ledger: Vec::new() });
            }
        }
        for (key, ledger) in &self.ledgers {
            if self.heads.get(&key.stream).is_some_and(|head| key.page >= page_of(head.floor)) {
                rows.push(PageRow { key: *key, floor: 0, ledger: encode(ledger) });
            }
        }
        rows
    }
}

/// With a checksum, because a dump in the wrong charset changes bytes.
fn encode(ledger: &Ledger) -> Vec<u8> {
    let bytes = ledger.to_bytes();
    [&crc32c::crc32c(&bytes).to_le_bytes(), &bytes[..]].concat()
}

fn decode(stored: &[u8]) -> io::Result<Ledger> {
    match stored.split_first_chunk() {
        Some((checksum, bytes)) if *checksum == crc32c::crc32c(bytes).to_le_bytes() => {
            Ledger::from_bytes(bytes)
        }
        _ => Err(io::ErrorKind::InvalidData.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Place;

    /// A table in memory.
    #[derive(Default)]
    struct Stored(BTreeMap<Key, PageRow>);

    impl Stored {
        /// Stores an event of ten positions at each start, and gives the starts of those that were new.
        fn store(&mut self, floor: u64, starts: &[u64]) -> Vec<u64> {
            let stream = StreamId::from_bytes([7; 16]).branch(b"`test`.`logs`");
            let origin = |start: &u64| Origin { stream, floor, place: Place::of(*start..start + 10) };
            let mut origins = Vec::from_iter(starts.iter().map(origin));
            let copy = |row: &PageRow| PageRow { ledger: row.ledger.clone(), ..*row };
            let rows = Key::all_for(&origins).iter().filter_map(|key| self.0.get(key)).map(copy).collect();
            let mut pages = Pages::read(rows, &origins).unwrap();
            origins.retain(|origin| !pages.has(*origin));
            for origin in &origins {
                pages.add(*origin);
            }
            for obsolete in pages.obsolete() {
                self.0.retain(|key, _| !obsolete.pages.contains(&key.page));
            }
            self.0.extend(pages.rows().into_iter().map(|row| (row.key, row)));
            origins.iter().map(|origin| origin.place.range().start).collect()
        }

        fn pages(&self) -> Vec<i64> {
            self.0.keys().map(|key| key.page).collect()
        }
    }

    #[test]
    fn events_are_known_across_pages_and_pages_below_the_floor_go() {
        let mut table = Stored::default();
        table.store(0, &[0, 20, 65_530, 200_000]);
        assert_eq!(table.store(0, &[0, 10, 20, 65_530, 65_540, 200_000]), [10, 65_540]);
        assert_eq!(table.pages(), [0, 1, 3]);
        assert_eq!(table.store(200_000, &[200_000, 200_010]), [200_010]);
        assert_eq!(table.pages(), [HEAD, 3]);
    }

    #[test]
    fn the_frozen_sample_has_its_events() {
        let frozen = include_str!("../../../../tests/frozen/checkpoint-table-v1.sql");
        let pattern = regex::Regex::new(r"\('(\w+)',(-?\d+),1,(\d+),x'(\w*)'").unwrap();
        let rows = pattern.captures_iter(frozen).map(|row| {
            let byte = |at: usize| u8::from_str_radix(&row[4][at..at + 2], 16).unwrap();
            let key = Key { stream: row[1].parse().unwrap(), page: row[2].parse().unwrap() };
            let ledger = (0..row[4].len()).step_by(2).map(byte).collect();
            (key, PageRow { key, floor: row[3].parse().unwrap(), ledger })
        });
        let mut table = Stored(rows.collect());
        assert_eq!(table.store(100, &[100, 110, 120, 70_000, 70_010]), [110, 70_010]);
        assert_eq!(table.store(0, &[90, 100]), [90, 100]);
    }

    #[test]
    fn a_sender_that_goes_back_below_its_floor_repeats_all() {
        let mut table = Stored::default();
        table.store(100, &[100, 70_000]);
        assert_eq!(table.store(0, &[90, 100]), [90, 100]);
        assert_eq!(table.store(0, &[90, 100, 70_000]), [70_000]);
    }

    #[test]
    fn the_events_of_a_damaged_page_repeat() {
        let mut table = Stored::default();
        table.store(0, &[0, 70_000]);
        *table.0.values_mut().next().unwrap().ledger.last_mut().unwrap() = 20;
        assert_eq!(table.store(0, &[0, 10, 70_000]), [0, 10]);
    }
}
