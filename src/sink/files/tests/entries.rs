//! The journal's entries, and what an inspection makes of them.

use std::fs::{self, File};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use proptest::prelude::*;
use tempfile::TempDir;

use super::{held_back, traced};
use crate::event::Ledger;
use crate::sink::files::entry::{Entry, OpenFileRecord};
use crate::sink::files::file_system::{FileSystem, Leftover, LocalDisk};
use crate::sink::files::inspection::{Repair, inspect};
use crate::sink::files::journal::OpenFileJournal;
use crate::sink::files::notes::{Created, Note, NotedFileId, Piece, PieceOrigins, SyncFailure};
use crate::sink::files::records::Layout;
use crate::sink::files::stored_origins::StoredOrigins;
use crate::status::Kind;
use crate::testing::{self, damaged, numbered, seeded};

/// Each event is a line of this length.
const LINE: u64 = 4;

fn lines(events: Range<u64>) -> String {
    events.map(|number| format!("{number:03}\n")).collect()
}

fn piece(number: u64, events: Range<u64>, has_origins: bool) -> Note {
    let mut origins = PieceOrigins::default();
    origins.add(&if has_origins { traced(events.clone()) } else { numbered(events.clone()) });
    Note::Piece(Piece { number, ..Piece::new(events.start * LINE, lines(events).as_bytes(), &origins) })
}

fn frozen(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/frozen").join(name)
}

/// A file of a series and its entry, as a run has left them.
struct Left {
    directory: TempDir,
    file: PathBuf,
    entry: PathBuf,
}

impl Left {
    fn new(content: &str, has_restarted: bool, notes: &[Note]) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let stem = format!("{}/log-", directory.path().display());
        let record = OpenFileRecord {
            file_system: "file://".into(),
            in_use: format!("{stem}1"),
            stem,
            number: 1,
            is_series: true,
            is_lines: true,
            ..OpenFileRecord::default()
        };
        let file = PathBuf::from(&record.in_use);
        fs::write(&file, content).unwrap();
        let mut entry = OpenFileJournal::new(directory.path(), "k1").add(record).unwrap();
        let mut created = entry.created(NotedFileId::of(&fs::metadata(&file).unwrap())).unwrap();
        if let (true, Note::Created(created)) = (has_restarted, &mut created) {
            created.boot = "an earlier one".into();
        }
        for note in [&created].into_iter().chain(notes) {
            entry.append(note).unwrap();
        }
        Self { directory, file, entry: entry.path.clone() }
    }

    fn replace_by_copy(&self, path: &Path) {
        let copy = self.directory.path().join("copy");
        fs::copy(path, &copy).unwrap();
        fs::rename(copy, path).unwrap();
    }

    fn put_on_two_file_systems(&self) {
        let mut entry = Entry::adopt(&self.entry).unwrap().unwrap();
        let mut created = entry.contents.created.clone().unwrap();
        created.entry.device += 1;
        entry.append(&Note::Created(created)).unwrap();
    }

    /// How many events are proved, and the repair.
    fn inspect(&self) -> (u64, Repair) {
        let entry = Entry::adopt(&self.entry).unwrap().unwrap();
        let mut assessment =
            inspect(&entry, &LocalDisk.take_over(&entry.record.in_use, None).unwrap().unwrap()).unwrap();
        (held_back(&mut assessment.origins), assessment.repair)
    }
}

/// Two durable events, and then two pieces of two.
fn three_pieces(has_origins: bool) -> [Note; 4] {
    [piece(1, 0..2, true), Note::Durable(1), piece(2, 2..4, true), piece(3, 4..6, has_origins)]
}

#[test]
fn the_frozen_entries_open_and_one_is_adopted_only_once_it_is_left() {
    let directory = tempfile::tempdir().unwrap();
    let record = OpenFileRecord {
        file_system: "hdfs://nn:8020".into(),
        in_use: "/logs/web.1709615229124.lzo.tmp".into(),
        stem: "/logs/web.".into(),
        number: 1_709_615_229_124,
        suffix: ".lzo".into(),
        trailer: vec![0; 4],
        ..OpenFileRecord::default()
    };
    let journal = OpenFileJournal::new(directory.path(), "../k1");
    let mut entry = journal.add(record.clone()).unwrap();
    let file = NotedFileId { number: 7, ..NotedFileId::default() };
    let created = Note::Created(Created {
        file,
        entry: NotedFileId { number: 8, born: 9, device: 1 },
        boot: "b".into(),
    });
    let failed = Note::SyncFailed(SyncFailure { is_served_again: true });
    for note in [created].iter().chain(&three_pieces(false)).chain([&failed]) {
        entry.append(note).unwrap();
    }
    let [path] = &journal.list().unwrap()[..] else { panic!("one entry") };
    assert!(path.starts_with(directory.path().join("open-files/___k1")));
    assert_eq!(fs::read(path).unwrap(), fs::read(frozen("open-file-v2.notes")).unwrap());
    assert!(Entry::adopt(path).unwrap().is_none());
    drop(entry);

    let mut entry = Entry::adopt(path).unwrap().unwrap();
    assert_eq!((&entry.record, held_back(&mut entry.contents.durable_origins)), (&record, 2));
    assert!(entry.contents.pending.len() == 2 && entry.contents.sync_failure.is_some());

    let first = directory.path().join("first.json");
    fs::copy(frozen("open-file-v1.json"), &first).unwrap();
    let entry = Entry::adopt(&first).unwrap().unwrap();
    assert_eq!(entry.record, record);
    let repair = |length| inspect(&entry, &Leftover { id: file, length, content: None }).unwrap().repair;
    assert_eq!([100, 104, 249, 250].map(repair), [100, 100, 100, 250].map(Repair::Cut));
    assert_eq!([60, 254, 255].map(repair), [Repair::Leave, Repair::None, Repair::Leave]);
}

#[test]
fn the_frozen_ledger_opens_and_a_newer_one_is_refused() {
    let load = |bytes: &[u8]| {
        let directory = tempfile::tempdir().unwrap();
        fs::create_dir(directory.path().join("open-files")).unwrap();
        fs::write(directory.path().join("open-files/finished.origins"), bytes).unwrap();
        let origins = StoredOrigins::of(directory.path());
        origins.load(&testing::probe(Kind::Sink)).map(|()| held_back(&mut origins.ledger.lock()))
    };
    let directory = tempfile::tempdir().unwrap();
    let origins = StoredOrigins::of(directory.path());
    for events in [0..5, 5..9] {
        let mut added = Ledger::default();
        added.record(&traced(events));
        origins.add(&added);
        origins.save(&added, &testing::probe(Kind::Sink));
    }
    let bytes = fs::read(frozen("finished-v1.origins")).unwrap();
    assert_eq!(fs::read(directory.path().join("open-files/finished.origins")).unwrap(), bytes);
    assert_eq!([bytes.len(), bytes.len() - 1, 9].map(|length| load(&bytes[..length]).unwrap()), [9, 5, 0]);

    let newer = Layout { magic: *b"FLUMENFO", version: 2 }.head();
    assert!(load(&newer).unwrap_err().to_string().contains("version 2, from a newer flumen"));
}

#[test]
fn after_a_kill_whole_pieces_are_proved_and_only_a_torn_one_is_cut() {
    let all = lines(0..6);
    let found = |length: usize| Left::new(&all[..length], false, &three_pieces(true)).inspect();
    assert_eq!(
        [8, 13, 16, 23, 24].map(found),
        [(2, Repair::None), (2, Repair::Cut(8)), (4, Repair::None), (4, Repair::Cut(16)), (6, Repair::None)]
    );
    let without_origins = Left::new(&all[..23], false, &three_pieces(false));
    assert_eq!(without_origins.inspect(), (4, Repair::Cut(20)), "nobody sends its whole line again");
}

#[test]
fn a_file_that_someone_else_has_written_to_is_left() {
    let found = |content: &str| Left::new(content, false, &three_pieces(true)).inspect();
    assert_eq!(found(""), (0, Repair::Leave));
    assert_eq!(found(&lines(1..7)), (0, Repair::Leave));
    assert_eq!(found(&format!("{}x", lines(0..2))), (2, Repair::Leave));
    assert_eq!(found(&lines(0..6).replace("003", "xyz")), (2, Repair::Leave));
    assert_eq!(found(&lines(0..7)), (6, Repair::Leave));
    assert_eq!(Left::new("other", true, &[piece(1, 0..2, true)]).inspect(), (0, Repair::Leave));
}

#[test]
fn an_unknown_tail_is_cut_only_if_a_power_cut_explains_it_and_its_events_come_again() {
    let found = |change: &dyn Fn(&Left)| {
        let left = Left::new(&lines(0..8), true, &three_pieces(true));
        change(&left);
        left.inspect()
    };
    assert_eq!(found(&|_| {}), (6, Repair::CutUnknown(24)));
    assert_eq!(found(&|left| left.replace_by_copy(&left.entry)), (6, Repair::Leave));
    assert_eq!(found(&|left| left.replace_by_copy(&left.file)), (6, Repair::Leave));
    let copy_both = |left: &Left| {
        left.replace_by_copy(&left.entry);
        left.replace_by_copy(&left.file);
    };
    assert_eq!(found(&copy_both), (6, Repair::Leave));
    assert_eq!(found(&Left::put_on_two_file_systems), (6, Repair::Leave), "the entry may be a snapshot's");
    let zeros = Left::new(&lines(0..6).replace("003", "\0\0\0"), true, &three_pieces(true));
    zeros.put_on_two_file_systems();
    assert_eq!(zeros.inspect(), (2, Repair::CutUnknown(8)));
    assert_eq!(found(&|left| fs::write(left.file.with_file_name("log-2"), "").unwrap()), (6, Repair::Leave));
    let an_hour_ago = SystemTime::now() - Duration::from_secs(3600);
    let age = |left: &Left| File::open(&left.entry).unwrap().set_modified(an_hour_ago).unwrap();
    assert_eq!(found(&age), (6, Repair::Leave));
    let restore_with_times = |left: &Left| {
        age(left);
        File::open(&left.file).unwrap().set_modified(an_hour_ago).unwrap();
    };
    assert_eq!(
        found(&restore_with_times),
        (6, Repair::Leave),
        "the entry was changed an hour after the file"
    );
    assert_eq!(Left::new(&lines(0..8), true, &three_pieces(false)).inspect(), (4, Repair::Leave));

    let left = Left::new(&lines(0..6), true, &[&three_pieces(true)[..], &[Note::Durable(3)]].concat());
    let mut bytes = fs::read(&left.entry).unwrap();
    let in_last_piece = bytes.len() - 15;
    bytes[in_last_piece] ^= 1;
    fs::write(&left.entry, bytes).unwrap();
    assert_eq!(left.inspect(), (4, Repair::Leave), "the damaged note was of a durable piece");
}

#[test]
fn after_a_failed_sync_nothing_more_is_proved_and_what_comes_again_is_cut() {
    let found = |has_origins, is_served_again| {
        let failed = Note::SyncFailed(SyncFailure { is_served_again });
        Left::new(&lines(0..6), false, &[&three_pieces(has_origins)[..], &[failed]].concat()).inspect()
    };
    assert_eq!(found(true, true), (2, Repair::Cut(8)));
    assert_eq!([found(false, true), found(true, false)], [(2, Repair::None); 2]);
}

#[test]
fn a_long_entry_shrinks_and_says_the_same() {
    let left = Left::new(&lines(0..8), true, &three_pieces(true));
    let mut entry = Entry::adopt(&left.entry).unwrap().unwrap();
    entry.contents.apply(Note::Durable(2));
    entry.append(&Note::Piece(Piece { origins: vec![0; 5 << 20], ..Piece::default() })).unwrap();
    entry.compact_if_long().unwrap();
    assert!(Entry::adopt(&left.entry).unwrap().is_none());
    drop(entry);
    assert!(fs::metadata(&left.entry).unwrap().len() < 1000);
    assert_eq!(left.inspect(), (6, Repair::CutUnknown(24)));
}

proptest! {
    #![proptest_config(seeded(64))]

    /// The entry and the file each keep what was synced, and any part of the rest. The file may have zeros there.
    #[test]
    fn after_a_power_cut_the_file_has_just_the_events_that_are_proved(
        sizes in prop::collection::vec(1..5_u64, 1..8),
        (durable, entry_part, file_part, hole) in any::<(usize, u64, usize, Option<usize>)>(),
    ) {
        let durable = durable % (sizes.len() + 1);
        let (mut notes, mut ends) = (Vec::new(), vec![0]);
        for (index, size) in sizes.iter().enumerate() {
            ends.push(ends[index] + size);
            notes.push(piece(index as u64 + 1, ends[index]..ends[index + 1], true));
        }
        let mut content = lines(0..ends[sizes.len()]).into_bytes();
        let synced = (ends[durable] * LINE) as usize;
        content.truncate(synced + file_part % (content.len() - synced + 1));
        if let Some(hole) = hole.filter(|_| content.len() > synced) {
            let start = synced + hole % (content.len() - synced);
            for byte in content[start..].iter_mut().take(5) { *byte = 0; }
        }
        let (synced_notes, later_notes) = notes.split_at(durable.max(1));
        let left = Left::new(std::str::from_utf8(&content).unwrap(), true, synced_notes);
        let synced_length = fs::metadata(&left.entry).unwrap().len();
        let mut entry = Entry::adopt(&left.entry).unwrap().unwrap();
        for note in [Note::Durable(durable as u64)].iter().chain(later_notes) {
            entry.append(note).unwrap();
        }
        drop(entry);
        let entry = File::options().write(true).open(&left.entry).unwrap();
        entry.set_len(synced_length + entry_part % (entry.metadata().unwrap().len() - synced_length + 1)).unwrap();

        let (proved, repair) = left.inspect();
        if let Repair::Cut(length) | Repair::CutUnknown(length) = repair {
            content.truncate(length as usize);
        }
        prop_assert!(proved >= ends[durable]);
        prop_assert_eq!(content, lines(0..proved).into_bytes());
    }

    #[test]
    fn a_damaged_entry_proves_no_more_and_has_no_whole_piece_cut(seed: u64) {
        let left = Left::new(&lines(0..4), false, &three_pieces(true));
        fs::write(&left.entry, damaged(&fs::read(&left.entry).unwrap(), seed)).unwrap();
        if Entry::adopt(&left.entry).is_ok() {
            let (proved, repair) = left.inspect();
            prop_assert!(proved <= 4 && matches!(repair, Repair::None | Repair::Leave | Repair::NotOurs));
        }
    }
}
