//! Importing, from logs in Flume's format that are written here. The interop suite has real ones.

use std::fs;
use std::path::Path;

use bytes::BufMut;
use proptest::prelude::*;
use prost::Message;

use super::flume::proto;
use super::{LogDirectories, offline};
use crate::testing::{damaged, numbers, seeded};

/// Writes `log-1`.
#[derive(Default)]
struct FlumeLog {
    bytes: Vec<u8>,
    writes: i64,
}

impl FlumeLog {
    fn record(&mut self, kind: i32, transaction: i64, body: &impl Message) -> i32 {
        self.writes += 1;
        let header = proto::RecordHeader { kind, transaction, write_order: self.writes };
        let payload =
            [header.encode_length_delimited_to_vec(), body.encode_length_delimited_to_vec(), vec![0]]
                .concat();
        let offset = self.bytes.len() as i32;
        self.bytes.put_u8(0x7f);
        self.bytes.put_u32(payload.len() as u32);
        self.bytes.extend(payload);
        offset
    }

    fn put(&mut self, transaction: i64, number: u64) -> i32 {
        let body = number.to_string().into_bytes();
        let checksum = Some(crc32fast::hash(&body).into());
        self.record(
            1,
            transaction,
            &proto::Put { event: proto::Event { headers: Vec::new(), body }, checksum },
        )
    }

    fn take(&mut self, transaction: i64, offset: i32) {
        self.record(2, transaction, &proto::Take { log: 1, offset });
    }

    fn commit(&mut self, transaction: i64, kind: i32) {
        self.record(4, transaction, &proto::Commit { kind });
    }

    /// Holds 2, 3 and 4: 0 was rolled back, 1 delivered, and 5 never committed.
    fn tangled() -> Self {
        let mut log = Self::default();
        log.put(10, 4);
        log.put(11, 0);
        let taken = [1, 2, 3].map(|number| log.put(12, number));
        log.record(3, 11, &());
        log.commit(12, 1);
        log.take(13, taken[0]);
        log.take(14, taken[1]);
        log.commit(13, 2);
        log.commit(10, 1);
        log.put(15, 5);
        log
    }

    fn save(&self, directory: &Path) -> LogDirectories {
        fs::write(directory.join("log-1"), [&self.bytes[..], &[0x80; 100]].concat()).unwrap();
        LogDirectories::new([directory.join("checkpoint")], [directory.to_owned()])
    }
}

/// What an agent would deliver, and how many events are reported lost.
fn waiting(layout: &LogDirectories) -> (Vec<u64>, u64) {
    let mut events = Vec::new();
    let mut collect = |batch| {
        events.extend(numbers(&batch));
        true
    };
    let lost = offline::examine(layout, Some(&mut collect), &mut |_, _| true).unwrap().lost;
    (events, lost)
}

#[test]
fn committed_and_undelivered_puts_come_in_the_order_of_their_commits() {
    let directory = tempfile::tempdir().unwrap();
    assert_eq!(waiting(&FlumeLog::tangled().save(directory.path())), (vec![2, 3, 4], 0));
}

#[test]
fn an_import_happens_once_wherever_it_is_interrupted() {
    for steps in 0.. {
        let directory = tempfile::tempdir().unwrap();
        let layout = FlumeLog::tangled().save(directory.path());
        let mut left = 0..steps;
        let first_try = offline::import(&layout, &mut |_, _| left.next().is_some());
        for _start in 0..2 {
            offline::import(&layout, &mut |_, _| true).unwrap();
            assert_eq!(waiting(&layout), (vec![2, 3, 4], 0), "interrupted after {steps} steps");
        }
        if first_try.is_ok() {
            fs::remove_file(directory.path().join("log-1")).unwrap();
            assert_eq!(waiting(&layout).0, [2, 3, 4]);
            return assert!(steps > 10);
        }
    }
}

#[test]
fn if_flume_runs_again_only_its_new_events_are_imported() {
    let directory = tempfile::tempdir().unwrap();
    let mut log = FlumeLog::tangled();
    offline::import(&log.save(directory.path()), &mut |_, _| true).unwrap();
    log.put(20, 6);
    log.commit(20, 1);
    let layout = log.save(directory.path());
    offline::import(&layout, &mut |_, _| true).unwrap();
    assert_eq!(waiting(&layout).0, [2, 3, 4, 6]);
}

#[test]
fn a_damaged_body_is_reported_and_the_rest_is_kept() {
    let directory = tempfile::tempdir().unwrap();
    let mut log = FlumeLog::tangled();
    let body = log.bytes.windows(3).position(|bytes| bytes == b"\x12\x013").unwrap();
    log.bytes[body + 2] = b'9';
    assert_eq!(waiting(&log.save(directory.path())), (vec![2, 4], 1));
}

#[test]
fn encrypted_logs_are_refused() {
    let directory = tempfile::tempdir().unwrap();
    let meta = proto::LogMeta { encryption: Some(Vec::new()) };
    fs::write(directory.path().join("log-1.meta"), meta.encode_length_delimited_to_vec()).unwrap();
    let refusal =
        offline::import(&FlumeLog::tangled().save(directory.path()), &mut |_, _| true).err().unwrap();
    assert!(refusal.cause.contains("encrypted"), "{refusal}");
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn an_altered_log_never_yields_an_event_that_was_not_put(seed in any::<u64>()) {
let directory = tempfile::tempdir().unwrap();let mut log = FlumeLog::tangled();
        log.bytes = damaged(&log.bytes, seed);
        prop_assert!(waiting(&log.save(directory.path())).0.iter().all(|&number| number <= 5));
    }
}
