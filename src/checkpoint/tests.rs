//! The journal, with a log of bytes for its input.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use proptest::prelude::*;
use tempfile::TempDir;

use super::histories::Histories;
use super::*;
use crate::event::{Places, StreamId};
use crate::testing::{damaged, numbered, seeded};

struct Log(&'static str);

/// An offset, and a checksum of all before it.
type Mark = (u64, u32);

impl InputKind for Log {
    type Key = String;
    type Position = Mark;

    fn offset((offset, _): Mark) -> u64 {
        offset
    }

    fn content_id(&self) -> Option<String> {
        Some(self.0.to_owned())
    }
}

fn open(path: &Path) -> Arc<Inputs<Log>> {
    Inputs::new(Histories::load(path).unwrap())
}

struct Rig {
    path: PathBuf,
    log: Vec<u8>,
    /// What the source's own store has.
    saved: Option<Mark>,
    inputs: Arc<Inputs<Log>>,
    input: Arc<Input<Log>>,
    receipts: Vec<Receipt>,
    _directory: TempDir,
}

impl Rig {
    fn new(log: &[u8]) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("checkpoints/journal");
        let inputs = open(&path);
        let input = inputs.add("log".into(), (0, 0), StartFrom::New, Log("first"));
        Self {
            path,
            log: log.into(),
            saved: None,
            inputs,
            input,
            receipts: Vec::new(),
            _directory: directory,
        }
    }

    fn mark(&self, offset: u64) -> Option<Mark> {
        Some((offset, crc32c::crc32c(self.log.get(..offset as usize)?)))
    }

    fn holds(&self, mark: Mark) -> bool {
        self.mark(mark.0) == Some(mark)
    }

    /// As after a kill. Gives the offset at which reading goes on.
    fn start(&mut self, content: &'static str) -> u64 {
        self.receipts.clear();
        self.inputs = open(&self.path);
        let start_from = if self.saved.is_some() { StartFrom::Saved } else { StartFrom::New };
        self.input = self.inputs.add("log".into(), self.saved.unwrap_or_default(), start_from, Log(content));
        self.input.lock().read().0
    }

    /// Puts at most so many bytes, and gives the position and the stream of each.
    fn read(&mut self, count: u64) -> Vec<(u64, Option<StreamId>)> {
        let read = self.input.lock().read();
        if !self.holds(read) {
            self.input.restart((0, 0));
        }
        let from = self.input.lock().resume();
        let length = self.log.len() as u64;
        let end = self.mark(length.min(from.0 + count)).unwrap();
        self.input.check_stretches(from, |to| Ok::<_, ()>(self.holds(to))).unwrap();
        if self.input.coverage(end) == Coverage::Unreserved {
            self.input.reserve(self.mark(length));
        }
        self.inputs.sync_journal();
        let mut batch = numbered(from.0..end.0);
        self.input.set_origins(&mut batch, Places::Counted(from.0), end);
        self.receipts.extend(self.input.receipt(end, batch.len()));
        (from.0..).zip(batch.origins().map(|origin| origin.map(|origin| origin.stream))).collect()
    }

    fn deliver(&mut self) {
        for receipt in self.receipts.drain(..) {
            receipt.resolve();
        }
        self.inputs.shared.histories.write().unwrap();
    }

    fn save(&mut self) {
        let pending = self.inputs.begin_save();
        self.saved = Some(self.input.lock().safe());
        self.inputs.note_saved(pending);
        self.inputs.shared.histories.write().unwrap();
    }
}

#[test]
fn a_start_goes_on_at_the_safe_position_unless_the_saved_one_was_moved_back_or_the_input_is_another() {
    for (saved, content, expected) in [
        (Some(2), "first", 5),
        (Some(7), "first", 7),
        (Some(1), "first", 1),
        (None, "first", 0),
        (Some(2), "other", 2),
    ] {
        let mut rig = Rig::new(b"0123456789");
        let stream = rig.read(2)[0].1;
        rig.deliver();
        rig.save();
        rig.read(3);
        rig.deliver();
        rig.saved = saved.and_then(|offset| rig.mark(offset));
        assert_eq!(rig.start(content), expected);
        assert_eq!(rig.read(1)[0].1 == stream, expected >= 5, "from {saved:?} of {content}");
    }
}

#[test]
fn an_input_that_was_never_saved_goes_on_in_its_stream() {
    let mut rig = Rig::new(b"0123");
    let first = rig.read(2);
    rig.deliver();
    assert_eq!(rig.start("first"), 2);
    assert_eq!(rig.read(1), [(2, first[0].1)]);
}

#[test]
fn the_floor_is_what_the_store_has_saved() {
    let mut rig = Rig::new(b"0123");
    let stream = rig.read(1)[0].1.unwrap();
    rig.deliver();
    rig.save();
    rig.read(2);
    rig.deliver();
    assert_eq!(rig.input.coverage(rig.mark(4).unwrap()), Coverage::Covered { stream, floor: 1 });
}

#[test]
fn a_stretch_is_of_no_use_until_it_is_synced() {
    let rig = Rig::new(b"0123");
    let end = rig.mark(4).unwrap();
    assert_eq!(rig.input.coverage(end), Coverage::Unreserved);
    rig.input.reserve(Some(end));
    rig.inputs.shared.histories.write().unwrap();
    assert_eq!(rig.input.coverage(end), Coverage::Unsynced);
}

#[test]
fn events_have_no_origin_for_as_long_as_the_journal_cannot_be_written() {
    let mut rig = Rig::new(b"0123");
    fs::create_dir_all(&rig.path).unwrap();
    assert_eq!(rig.read(1), [(0, None)]);
    fs::remove_dir(&rig.path).unwrap();
    rig.inputs.shared.histories.sync().unwrap();
    assert!(rig.read(1)[0].1.is_some());
}

#[test]
fn a_write_has_only_the_inputs_that_have_changed() {
    let mut rig = Rig::new(b"0123");
    for number in 0..1000 {
        rig.inputs.add(number.to_string(), (0, 0), StartFrom::New, Log("first"));
    }
    rig.read(1);
    let lines = |path: &Path| fs::read_to_string(path).unwrap().lines().count();
    let before = lines(&rig.path);
    rig.deliver();
    rig.save();
    // The first save notes every input, and a second only what has moved.
    let noted = lines(&rig.path);
    rig.read(1);
    rig.deliver();
    rig.save();
    assert_eq!((before, lines(&rig.path) - noted), (1001, 2));
}

#[test]
fn the_frozen_journal_opens() {
    let mut rig = Rig::new(b"0123456789");
    crate::files::replace(&rig.path, include_bytes!("../../tests/frozen/checkpoint-v1.journal")).unwrap();
    rig.saved = rig.mark(2);
    assert_eq!(rig.start("first"), 3);
    let stream = |digit: &str| digit.repeat(32).parse().ok();
    assert_eq!(rig.read(3), [(3, stream("1")), (4, stream("2")), (5, stream("2"))]);
    assert_eq!(rig.inputs.positions(|_| true)[0].epoch, 4503599627370497);
    assert!(!rig.inputs.has_history(&"forgotten".into()) && rig.inputs.is_ended(&"ended".into()));
}

#[derive(Clone, Debug)]
enum Step {
    Append(Vec<u8>),
    Read(u64),
    Deliver,
    Save,
    Kill,
    /// These leave doubt.
    Truncate(usize),
    Backup,
    Restore {
        log: bool,
        saved: bool,
    },
    Tear(usize),
    Damage(u64),
}

fn harmless_step() -> impl Strategy<Value = Step> {
    prop_oneof![
        3 => prop::collection::vec(0..2_u8, 1..4).prop_map(Step::Append),
        4 => (1..6_u64).prop_map(Step::Read),
        1 => Just(Step::Deliver),
        1 => Just(Step::Save),
        2 => Just(Step::Kill),
    ]
}

fn any_step() -> impl Strategy<Value = Step> {
    prop_oneof![
        11 => harmless_step(),
        2 => (1..5_usize).prop_map(Step::Truncate),
        1 => Just(Step::Backup),
        2 => any::<(bool, bool)>().prop_map(|(log, saved)| Step::Restore { log, saved }),
        1 => (1..400_usize).prop_map(Step::Tear),
        1 => any::<u64>().prop_map(Step::Damage),
    ]
}

/// Gives each event that was put: its position, its stream and all of the log up to its end.
fn play(steps: Vec<Step>) -> Vec<(u64, Option<StreamId>, Vec<u8>)> {
    let mut rig = Rig::new(b"");
    let mut events = Vec::new();
    let mut backup = (Vec::new(), Vec::new(), None);
    for step in steps {
        let mut journal = fs::read(&rig.path).unwrap_or_default();
        match step {
            Step::Append(bytes) => rig.log.extend(bytes),
            Step::Read(count) => {
                for (position, stream) in rig.read(count) {
                    events.push((position, stream, rig.log[..=position as usize].to_vec()));
                }
            }
            Step::Deliver => rig.deliver(),
            Step::Save => rig.save(),
            Step::Truncate(bytes) => rig.log.truncate(rig.log.len().saturating_sub(bytes)),
            Step::Backup => backup = (journal, rig.log.clone(), rig.saved),
            Step::Kill | Step::Restore { .. } | Step::Tear(_) | Step::Damage(_) => {
                match step {
                    Step::Restore { log, saved } => {
                        journal = backup.0.clone();
                        rig.log = if log { backup.1.clone() } else { rig.log };
                        rig.saved = if saved { backup.2 } else { rig.saved };
                    }
                    Step::Tear(bytes) => journal.truncate(journal.len().saturating_sub(bytes)),
                    Step::Damage(seed) if !journal.is_empty() => journal = damaged(&journal, seed),
                    _ => {}
                }
                fs::create_dir_all(crate::files::parent(&rig.path)).unwrap();
                fs::write(&rig.path, journal).unwrap();
                rig.start("first");
            }
        }
    }
    events
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn whatever_happens_an_origin_stands_for_one_content(steps in prop::collection::vec(any_step(), 60)) {
        let mut contents = HashMap::new();
        for (position, stream, content) in play(steps) {
            prop_assert_eq!(&*contents.entry((stream.unwrap(), position)).or_insert(content.clone()), &content);
        }
    }

    #[test]
    fn through_kills_an_event_keeps_its_origin_and_none_is_skipped(steps in prop::collection::vec(harmless_step(), 30)) {
        let mut streams = HashMap::new();
        for (position, stream, _) in play(steps) {
            prop_assert!(stream.is_some() && position <= streams.len() as u64);
            prop_assert_eq!(*streams.entry(position).or_insert(stream), stream);
        }
    }
}
