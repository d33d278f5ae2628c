//! The log between a sender that repeats itself and a target that keeps a ledger.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;

use super::disk::{InjectedFaults, SimulatedDisk};
use super::{append, layout, open};
use crate::channel::file::log::{Disk, Log, LogDirectories, Read, Reader, RealDisk};
use crate::event::{Batch, Ledger, Places, StreamId};
use crate::fault::Fault;
use crate::testing::{numbered, numbered_from, numbers};

const SENDER: StreamId = StreamId::from_bytes([7; 16]);
const SNAPSHOT: &str = "/a/flumen.ledger";

/// Each event's number is its position at the sender.
fn sent(positions: Range<u64>, floor: u64) -> Batch {
    numbered_from(SENDER, floor, positions)
}

/// As the store does it.
fn put(log: &Log, batches: &[Batch]) -> Result<(), Fault> {
    let mut new = log.without_repeats(batches);
    new.retain(|batch| !batch.is_empty());
    if !new.is_empty() {
        append(log, &new)?;
    }
    Ok(())
}

#[derive(Default)]
struct Target {
    ledger: Ledger,
    events: Vec<u64>,
    keeps_no_origins: bool,
}

impl Target {
    /// Stores what the reader has next, and gives its positions.
    fn take(&mut self, log: &Log, reader: &mut Reader) -> Option<Range<u64>> {
        match reader.next(log).ok()?? {
            Read::Events { position, batch, .. } => {
                self.events.extend(numbers(&batch.without(&self.ledger.repeats(&batch))));
                if !self.keeps_no_origins {
                    self.ledger.record(&batch);
                }
                Some(position..position + batch.len() as u64)
            }
            Read::Damage(mut damage) => log.keep_aside(&mut damage).ok().map(|()| 0..0),
        }
    }

    fn drain(&mut self, log: &Log) {
        let mut reader = Reader::default();
        while self.take(log, &mut reader).is_some() {}
    }

    fn distinct(&self) -> Vec<u64> {
        let mut events = self.events.clone();
        events.sort_unstable();
        events.dedup();
        events
    }
}

#[derive(Default)]
struct Pipeline {
    /// The sender goes back as far as this at any time.
    floor: u64,
    acknowledged: u64,
    target: Target,
    sends_no_origins: bool,
}

impl Pipeline {
    /// A group of puts, each of which may begin with repeats.
    fn send(&mut self, log: &Log, random: &mut Rng) {
        let mut end = self.acknowledged;
        let mut batches = Vec::new();
        for _put in 0..random.u8(1..4) {
            let start = if random.bool() { end } else { random.u64(self.floor..=end) };
            let positions = start..start + random.u64(1..6);
            end = end.max(positions.end);
            batches.push(if self.sends_no_origins {
                numbered(positions)
            } else {
                sent(positions, self.floor)
            });
        }
        if put(log, &batches).is_ok() {
            self.acknowledged = end;
        }
    }

    /// Is killed and restarted twice.
    fn live(&mut self, disk: &SimulatedDisk, seed: u64) {
        let mut random = Rng::with_seed(seed);
        for _life in 0..3 {
            let Ok(log) = open(disk) else { continue };
            let mut reader = Reader::default();
            let mut taken = Vec::new();
            for _step in 0..25 {
                match random.u8(..14) {
                    0..3 => self.send(&log, &mut random),
                    3..8 => taken.extend(self.target.take(&log, &mut reader)),
                    8 | 9 => log.settle(&Vec::from_iter(taken.extract_if(.., |_| random.u8(..8) > 0))),
                    10 => self.floor = random.u64(self.floor..=self.acknowledged),
                    11 => drop(if random.bool() { log.save_snapshot() } else { log.save_checkpoint() }),
                    _ => drop(log.reclaim(random.bool().then_some(0))),
                }
            }
        }
    }

    /// Lives until the power goes, boots, and sends all again that it may. Gives how many events arrived twice.
    fn repeats_after(mut self, trouble: InjectedFaults, seed: u64) -> usize {
        let disk = SimulatedDisk::with(trouble);
        self.live(&disk, seed);
        let mut random = Rng::with_seed(seed ^ trouble.power_cut_at.unwrap_or(0) as u64);
        let log = open(&disk.after_power_cut(&mut random)).unwrap();
        let end = self.acknowledged + 20;
        put(&log, &[sent(self.floor..end, self.floor)]).unwrap();
        self.target.drain(&log);
        assert_eq!(self.target.distinct(), Vec::from_iter(0..end), "seed {seed}, {trouble:?}");
        self.target.events.len() - end as usize
    }
}

/// Calls `check` with each seed, and each of its changes to the disk.
fn for_each_cut(check: impl Fn(u64, usize)) {
    for seed in 0..8 {
        let untroubled = SimulatedDisk::default();
        Pipeline::default().live(&untroubled, seed);
        assert!(untroubled.changes() > 45, "the run is too tame to show anything");
        for cut in 0..=untroubled.changes() {
            check(seed, cut);
        }
    }
}

#[test]
fn each_event_arrives_once_wherever_the_power_is_cut() {
    for_each_cut(|seed, cut| {
        let trouble = InjectedFaults { power_cut_at: Some(cut), ..InjectedFaults::default() };
        assert_eq!(Pipeline::default().repeats_after(trouble, seed), 0, "seed {seed}, {trouble:?}");
    });
}

#[test]
fn no_event_is_held_back_for_a_write_or_sync_that_failed() {
    for_each_cut(|seed, cut| {
        let failure_at = cut.checked_sub(1 + seed as usize * 3);
        let trouble = InjectedFaults { power_cut_at: Some(cut), failure_at, ..InjectedFaults::default() };
        Pipeline::default().repeats_after(trouble, seed);
    });
}

#[test]
fn the_simulation_notices_when_either_side_has_no_origins() {
    let forgetful = || Target { keeps_no_origins: true, ..Target::default() };
    let repeats = |pipeline: Pipeline| pipeline.repeats_after(InjectedFaults::default(), 1);
    assert!(repeats(Pipeline { sends_no_origins: true, ..Pipeline::default() }) > 0);
    assert!(repeats(Pipeline { target: forgetful(), ..Pipeline::default() }) > 0);
}

/// Events 0 to 99 over several segments, with a snapshot of them all.
fn filled(disk: &SimulatedDisk) -> Log {
    let log = open(disk).unwrap();
    for first in (0..100).step_by(5) {
        put(&log, &[sent(first..first + 5, 0)]).unwrap();
    }
    log.save_snapshot().unwrap();
    log
}

/// What a target gets once the sender has sent everything again.
fn after_resending(log: &Log) -> Target {
    put(log, &[sent(0..100, 0)]).unwrap();
    let mut target = Target::default();
    target.drain(log);
    target
}

#[test]
fn events_that_went_with_a_segment_are_taken_again() {
    for harm in ["deleted", "cut short", "deleted while open", "given up"] {
        let disk = SimulatedDisk::default();
        let mut log = filled(&disk);
        let segment = &log.segments()[1];
        match harm {
            "cut short" => disk.edit(&segment.path, |bytes| bytes.truncate(bytes.len() - 1)),
            _ => disk.remove(&segment.path).unwrap(),
        }
        if harm == "given up" {
            log.give_up(segment, &mut Reader::default());
            log.settle(std::slice::from_ref(&(0..segment.first)));
            log.save_progress().unwrap();
        }
        if harm != "deleted while open" {
            log = open(&disk).unwrap();
        }
        assert_eq!(after_resending(&log).distinct(), Vec::from_iter(0..100), "{harm}");
    }
}

#[test]
fn so_are_damaged_ones_although_an_older_snapshot_has_them() {
    let disk = SimulatedDisk::default();
    let log = filled(&disk);
    disk.edit(&log.segments()[1].path, |bytes| bytes[100] ^= 1);
    let mut first = Target::default();
    first.drain(&log);
    assert_eq!(first.events.len(), 95);
    log.save_progress().unwrap();
    assert_eq!(after_resending(&open(&disk).unwrap()).distinct(), Vec::from_iter(0..100));
}

#[test]
fn a_snapshot_that_is_ahead_of_its_log_is_not_believed_even_when_the_log_has_grown() {
    let disk = SimulatedDisk::default();
    drop(open(&disk).unwrap());
    let restored = disk.after_power_cut(&mut Rng::with_seed(0));
    let log = filled(&disk);
    log.settle(std::slice::from_ref(&(0..100)));
    log.save_snapshot().unwrap();
    log.save_snapshot().unwrap();
    restored.replace(Path::new(SNAPSHOT), &disk.read_small(Path::new(SNAPSHOT)).unwrap().unwrap()).unwrap();

    let log = open(&restored).unwrap();
    append(&log, &[numbered(1000..1200)]).unwrap();
    log.settle(std::slice::from_ref(&(0..200)));
    log.save_checkpoint().unwrap();
    assert_eq!(after_resending(&open(&restored).unwrap()).events, Vec::from_iter(0..100));
}

#[test]
fn the_records_stand_in_for_a_snapshot_that_is_damaged() {
    let disk = SimulatedDisk::default();
    drop(filled(&disk));
    disk.edit(Path::new(SNAPSHOT), |bytes| *bytes.last_mut().unwrap() ^= 1);
    assert_eq!(after_resending(&open(&disk).unwrap()).events, Vec::from_iter(0..100));
}

#[test]
fn the_ledger_outlasts_its_segments() {
    let disk = SimulatedDisk::default();
    let log = open(&disk).unwrap();
    put(&log, &[sent(0..90, 0)]).unwrap();
    log.settle(std::slice::from_ref(&(0..90)));
    log.reclaim(Some(0)).unwrap();
    assert_eq!(Log::list(&disk, &layout()).unwrap(), []);
    assert_eq!(after_resending(&open(&disk).unwrap()).events, Vec::from_iter(90..100));
}

#[test]
fn clones_share_their_backlog_and_nothing_later() {
    let disk = SimulatedDisk::default();
    drop(filled(&disk));
    let mut target = Target::default();
    for first in [100, 110] {
        let log = open(&disk.after_power_cut(&mut Rng::with_seed(0))).unwrap();
        append(&log, &[numbered(first..first + 10)]).unwrap();
        target.drain(&log);
    }
    assert_eq!(target.events, Vec::from_iter(0..120));
}

#[test]
fn past_its_bound_the_ledger_forgets_the_oldest_sender_and_still_fits_its_snapshot() {
    let from_each = |senders: Range<u64>| {
        let mut batch = Batch::default();
        for sender in senders {
            let mut one = numbered([sender]);
            one.set_origin(StreamId::from_bytes(u128::from(sender).to_be_bytes()), 0, Places::Counted(0));
            batch.append(&one);
        }
        batch
    };
    let directory = tempfile::tempdir().unwrap();
    let layout = LogDirectories::new([directory.path().into()], [directory.path().into()]);
    let open = || Log::open(Arc::new(RealDisk), layout.clone()).unwrap().0;
    let last = Ledger::MAX_STREAMS as u64;
    let log = open();
    put(&log, &[from_each(0..last + 1)]).unwrap();
    log.settle(std::slice::from_ref(&(0..last + 1)));
    log.reclaim(Some(0)).unwrap();
    let new = open().without_repeats(&[from_each(0..1), from_each(last..last + 1)]);
    assert_eq!((numbers(&new[0]), new[1].len()), (vec![0], 0));
}
