use std::fs;

use proptest::prelude::*;
use tempfile::TempDir;

use super::scribe::{Field, INTEGER, Scribe, VARCHAR};
use super::*;
use crate::cdc::{Cell, Column, ColumnType, Position, Table, TableName};

const COLUMNS: &[scribe::ColumnSpec] = &[("ID", INTEGER), ("NOTE", VARCHAR)];

fn written(files: &[&[u8]]) -> (TempDir, Trail) {
    let directory = tempfile::tempdir().unwrap();
    let trail = Trail::new(&directory.path().join("tr"));
    for (number, bytes) in (0..).zip(files) {
        fs::write(trail.name(number, 9), bytes).unwrap();
    }
    (directory, trail)
}

fn open(trail: &Trail, from: Position) -> Reader {
    Reader::open(trail, from, Default::default()).unwrap()
}

/// Adds the first column of each operation, and the position after it.
fn drain(trail: &Trail, reader: &mut Reader, read: &mut Vec<(String, Position)>) -> Result<(), Fault> {
    loop {
        match reader.step()? {
            Step::Change(change) => {
                let image = change.images.after.or(change.images.before).unwrap_or_default();
                let cells = change.record.decode(image, change.table, None);
                match cells.map_err(|cause| trail.fault(change.record.position.place, cause))?.first() {
                    Some(Cell::Number(id)) => read.push((id.to_string(), change.next)),
                    other => read.push((format!("{other:?}"), change.next)),
                }
            }
            Step::End(_) => return reader.ahead().check_end(),
            _ => {}
        }
    }
}

fn ids(read: &[(String, Position)]) -> String {
    Vec::from_iter(read.iter().map(|(id, _)| id.as_str())).join(" ")
}

fn read_all(files: &[&[u8]]) -> (String, Option<String>) {
    let (_directory, trail) = written(files);
    let mut read = Vec::new();
    let ended = Reader::open(&trail, Position::default(), Default::default())
        .and_then(|mut reader| drain(&trail, &mut reader, &mut read));
    (ids(&read), ended.err().map(|fault| fault.to_string()))
}

fn started() -> Scribe {
    let mut scribe = Scribe::new();
    scribe.define(1, "S.T", COLUMNS).insert(1, 3, &[Field::Int(1)]);
    scribe
}

/// Transactions of these sizes, with a new file after every `per_file` records. Gives the files, and for each
/// operation the file and offset by which it has committed.
fn transactions(
    sizes: &[usize],
    per_file: usize,
    is_little_endian: bool,
) -> (Vec<Vec<u8>>, Vec<(usize, usize)>) {
    let mut files = Vec::new();
    let mut commits = Vec::new();
    let mut id = 0;
    let mut scribe = Scribe::in_order(is_little_endian);
    scribe.define(1, "S.T", COLUMNS);
    for &size in sizes {
        scribe.transaction(0..size, |scribe, place, _| {
            if id > 0 && id % per_file == 0 {
                files.push(std::mem::replace(scribe, Scribe::in_order(is_little_endian)).bytes);
                scribe.define(1, "S.T", COLUMNS);
            }
            scribe.insert(1, place, &[Field::Int(id as i64), Field::Text(&"Z".repeat(id % 7))]);
            id += 1;
        });
        commits.resize(id, (files.len(), scribe.bytes.len()));
    }
    files.push(scribe.bytes);
    (files, commits)
}

fn counting(range: std::ops::Range<usize>) -> String {
    Vec::from_iter(range.map(|id| id.to_string())).join(" ")
}

proptest! {
    #![proptest_config(crate::testing::seeded(48))]

    #[test]
    fn a_trail_cut_anywhere_yields_just_what_has_committed_and_the_rest_as_it_grows(
        sizes in prop::collection::vec(1..6_usize, 1..8), per_file in 1..20_usize, is_little_endian: bool, piece in 1..200_usize,
    ) {
let (files, commits) = transactions(&sizes, per_file, is_little_endian);let (_directory, trail) = written(&[b""]);
let mut reader = open(&trail, Position::default());let mut read = Vec::new();
        for (number, bytes) in files.iter().enumerate() {
            let mut file = fs::File::options().create(true).append(true).open(trail.name(number as u32, 9)).unwrap();
            for (index, more) in bytes.chunks(piece).enumerate() {
                std::io::Write::write_all(&mut file, more).unwrap();
                drain(&trail, &mut reader, &mut read).unwrap();
                let committed = commits.iter().filter(|&&commit| commit <= (number, index * piece + more.len())).count();
                prop_assert_eq!(ids(&read), counting(0..committed));
            }
        }
    }

    #[test]
    fn reading_goes_on_from_the_position_after_any_operation(sizes in prop::collection::vec(1..6_usize, 1..6), per_file in 1..20_usize) {
        let (files, commits) = transactions(&sizes, per_file, false);
let (_directory, trail) = written(&Vec::from_iter(files.iter().map(Vec::as_slice)));let mut read = Vec::new();
        drain(&trail, &mut open(&trail, Position::default()), &mut read).unwrap();
        prop_assert_eq!(read.len(), commits.len());
        for (index, (_, position)) in read.iter().enumerate() {
            let mut rest = Vec::new();
            drain(&trail, &mut open(&trail, *position), &mut rest).unwrap();
            prop_assert_eq!(&rest[..], &read[index + 1..]);
        }
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded(1024))]

    /// A trail has no checksums, so a changed value cannot be told. A lost operation can.
    #[test]
    fn an_altered_trail_loses_no_operation_in_silence(seed: u64, is_little_endian: bool) {
        let (files, _) = transactions(&[2, 3, 1, 1], 5, is_little_endian);
        let (read, fault) = read_all(&[&crate::testing::damaged(&files[0], seed), &files[1]]);
        match fault {
            Some(fault) => prop_assert!(fault.contains("/tr00000000") && fault.contains("at offset "), "{}", fault),
            None => prop_assert_eq!(read.split(' ').count(), 7),
        }
    }
}

#[test]
fn what_is_not_understood_stops_with_file_offset_and_cause_after_what_precedes_it() {
    let offset = started().bytes.len();
    let row = Scribe::new().image(&[Field::Int(2)]);
    let altered = |at: usize, byte: u8| {
        let mut bytes = started().change(5, b'A', 1, 3, &row).take();
        bytes[offset + at] = byte;
        bytes
    };
    let cases = [
        (started().change(77, b'A', 1, 3, &row).take(), "type 77, which is not known"),
        (started().change(116, b'A', 1, 3, &row).take(), "a piece of a large object"),
        (started().change(5, b'A', 1, 3, &[0x9c; 32]).take(), "encrypted"),
        (started().change(5, b'A', 9, 3, &row).take(), "table 9, which the file has not defined"),
        (
            started().insert(1, 3, &[Field::Int(2), Field::Bytes(b"\xd6\xd0")]).take(),
            "NOTE of S.T holds text that is not UTF-8",
        ),
        (altered(8 + 1, 0x08), "NonStop"),
        (altered(8 + 31, 1), "split row"),
        (altered(2, 0x7f), "does not end where its length says"),
        (altered(0, 0), "no record begins with the byte 0x00"),
    ];
    for (bytes, cause) in cases {
        let (read, fault) = read_all(&[&bytes]);
        let fault = fault.expect(cause);
        assert!(
            read == "1"
                && fault.contains(&format!("tr000000000: at offset {offset}, "))
                && fault.contains(cause),
            "{fault}"
        );
    }
    let unknown = started().define(2, "S.U", &[("F", [141, 0, 0])]).insert(2, 3, &[Field::Int(0)]).take();
    assert!(
        read_all(&[&unknown])
            .1
            .unwrap()
            .ends_with("F of S.U has the data type 141 with the sub-type 0, which is not known")
    );
}

#[test]
fn only_a_restart_record_excuses_an_unfinished_transaction_or_record() {
    let mut crashed = started().insert(1, 0, &[Field::Int(2)]).insert(1, 1, &[Field::Int(3)]).take();
    let again = |scribe: &mut Scribe| {
        scribe.define(1, "S.T", COLUMNS).insert(1, 0, &[Field::Int(2)]).insert(1, 2, &[Field::Int(3)]).take()
    };
    let restarted = again(Scribe::new().change(150, b'A', 0, 3, &[]));
    let unannounced = again(&mut Scribe::new());
    for cause in ["has not ended", "the file ends within a record"] {
        assert_eq!(read_all(&[&crashed, &restarted]), ("1 2 3".into(), None));
        assert!(read_all(&[&crashed, &unannounced]).1.unwrap().contains(cause));
        crashed.pop();
    }
}

#[test]
fn a_missing_or_replaced_file_is_a_fault() {
    let bytes = started().take();
    let (_directory, trail) = written(&[&bytes, &bytes, &bytes]);
    let mut read = Vec::new();
    fs::remove_file(trail.name(1, 9)).unwrap();
    let fault = drain(&trail, &mut open(&trail, Position::default()), &mut read).unwrap_err();
    assert!(fault.target.ends_with("tr000000001") && fault.cause.contains("missing"), "{fault}");
    for position in [
        Position { file_created: Some(1), ..read[0].1 },
        Position { place: TrailOffset { file: 0, offset: 50 }, ..read[0].1 },
    ] {
        assert!(Reader::open(&trail, position, Default::default()).err().unwrap().cause.contains("replaced"));
    }
}

#[test]
fn a_table_can_be_defined_by_reference_and_within_a_transaction() {
    let bytes =
        started().insert(1, 0, &[Field::Int(2)]).refer(1, "S.U").insert(2, 2, &[Field::Int(3)]).take();
    assert_eq!(read_all(&[&bytes]), ("1 2 3".into(), None));
}

#[test]
fn a_load_is_read_back_across_files_and_is_known_to_be_unfinished() {
    let column = |name: &str, kind| Column { name: name.into(), kind, length: 9, is_key: name == "id" };
    let columns = vec![
        column("id", ColumnType::from_codes(134, 3, 0)),
        column("blob", ColumnType::Binary { varying: true }),
    ];
    let table = Table { name: TableName::parse("shop.\"a.b\""), columns, charset: None };
    let (_directory, trail) = written(&[]);
    let mut read = Vec::new();
    let mut writer = Writer::create(&trail, 0, 100_000, jiff::Timestamp::now()).unwrap();
    let mut row = Row::default();
    writer.begin_table(&table).unwrap();
    for id in 0..5_i64 {
        row.fixed(&id.to_be_bytes());
        row.varying(&vec![7; Row::MAX_BYTES - 14 - Row::COLUMN_OVERHEAD]);
        writer.insert(&mut row).unwrap();
    }
    writer.sync().unwrap();
    let mut reader = open(&trail, Position::default());
    drain(&trail, &mut reader, &mut read).unwrap();
    assert_eq!((ids(&read), trail.files().unwrap().len()), (counting(0..5), 3));
    assert!(reader.ahead().is_being_written());

    row.varying(&vec![7; Row::MAX_BYTES - Row::COLUMN_OVERHEAD + 1]);
    assert_eq!(writer.insert(&mut row).unwrap_err().cause, "a record cannot have 65536 bytes");
    let mut records = Records::open(&trail, 2).unwrap();
    records.next().unwrap();
    assert_eq!(*Definitions::default().learn(&records.next().unwrap().unwrap()).unwrap().unwrap(), table);
}
