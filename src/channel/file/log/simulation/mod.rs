//! The real log on a simulated disk: the power is cut at every write and sync, and bytes are damaged.

mod disk;
mod origins;

use std::collections::BTreeSet;

use fastrand::Rng;
use jiff::Timestamp;
use proptest::prelude::*;

use self::disk::{InjectedFaults, SimulatedDisk};
use super::record::RecordWriter;
use super::*;
use crate::event::Batch;
use crate::testing::{numbered, numbers, seeded};

const ROOM: SegmentLimits = SegmentLimits { segment_bytes: 450, reserved_bytes: 0 };

fn layout() -> LogDirectories {
    LogDirectories::new(["/checkpoint".into()], ["/a".into(), "/b".into()])
}

fn open(disk: &SimulatedDisk) -> Result<Log, Fault> {
    Log::open(Arc::new(disk.clone()), layout()).map(|(log, _)| log)
}

fn append(log: &Log, batches: &[Batch]) -> Result<u64, Fault> {
    log.append(batches.iter(), Timestamp::UNIX_EPOCH, ROOM, OriginPolicy::Replace)
        .map(|appended| appended.position)
}

/// Every event that is left, and the damage on the way.
fn drain(log: &Log) -> (Vec<u64>, Vec<Damage>) {
    let mut reader = Reader::default();
    let mut events = Vec::new();
    let mut damages = Vec::new();
    while let Some(read) = reader.next(log).unwrap() {
        match read {
            Read::Events { batch, .. } => events.extend(numbers(&batch)),
            Read::Damage(mut damage) => {
                log.keep_aside(&mut damage).unwrap();
                damages.push(damage);
            }
        }
    }
    (events, damages)
}

/// What the log's users were told, or did.
#[derive(Default)]
struct History {
    written: u64,
    acknowledged: BTreeSet<u64>,
    delivered: BTreeSet<u64>,
}

/// Puts, takes, settles out of order, saves, reclaims, and is killed and restarted.
fn live(disk: &SimulatedDisk, seed: u64) -> History {
    let mut random = Rng::with_seed(seed);
    let mut history = History::default();
    for _life in 0..3 {
        let Ok(log) = open(disk) else { continue };
        let mut reader = Reader::default();
        let mut leases = Vec::new();
        for _step in 0..30 {
            match random.u8(..10) {
                0..3 => {
                    let first = history.written;
                    let sizes: Vec<u64> = (0..random.u8(1..4)).map(|_| random.u64(1..6)).collect();
                    let mut next_batch = |size: &u64| {
                        history.written += size;
                        numbered(history.written - size..history.written)
                    };
                    if append(&log, &sizes.iter().map(&mut next_batch).collect::<Vec<_>>()).is_ok() {
                        history.acknowledged.extend(first..history.written);
                    }
                }
                3..6 => match reader.next(&log) {
                    Ok(Some(Read::Events { position, batch, .. })) => {
                        leases.extend((position..).zip(numbers(&batch)))
                    }
                    Ok(Some(Read::Damage(mut damage))) => drop(log.keep_aside(&mut damage)),
                    _ => {}
                },
                6..8 => {
                    for (position, number) in leases.extract_if(.., |_| random.u8(..8) > 0) {
                        history.delivered.insert(number);
                        log.settle(std::slice::from_ref(&(position..position + 1)));
                    }
                    let _ = log.save_progress();
                }
                8 => drop(log.save_checkpoint()),
                _ => drop(log.reclaim(random.bool().then_some(0))),
            }
        }
    }
    history
}

/// Lives until the power goes, boots, and checks what the log then holds.
fn survives(trouble: InjectedFaults, seed: u64) -> Result<(), String> {
    let before = SimulatedDisk::with(trouble);
    let history = live(&before, seed);
    let log =
        open(&before.after_power_cut(&mut Rng::with_seed(seed ^ trouble.power_cut_at.unwrap_or(0) as u64)))
            .map_err(|fault| fault.to_string())?;
    append(&log, &[numbered([history.written])]).map_err(|fault| fault.to_string())?;
    let backlog = log.backlog();
    let (events, damages) = drain(&log);
    let lost: u64 = damages.iter().map(|damage| damage.lost).sum();

    if let Some(number) =
        history.acknowledged.difference(&history.delivered).find(|number| !events.contains(number))
    {
        return Err(format!("the acknowledged event {number} is lost"));
    }
    if !events.is_sorted_by(|a, b| a < b) || events.last() != Some(&history.written) {
        return Err(format!("events are out of order or invented, or a new one does not flow: {events:?}"));
    }
    // When a checkpoint fails, spent segments are deleted all the same, and may then be missed.
    if backlog != events.len() as u64 + lost || (lost > 0 && trouble.failure_at.is_none()) {
        return Err(format!(
            "the books are wrong: {backlog} found, {} read, {lost} reported lost",
            events.len()
        ));
    }
    Ok(())
}

/// The failures among runs that cut the power at each change to the disk in turn.
fn cut_everywhere(trouble: impl Fn(u64, usize) -> InjectedFaults) -> Vec<String> {
    let mut failures = Vec::new();
    for seed in 0..12 {
        let untroubled = SimulatedDisk::default();
        live(&untroubled, seed);
        assert!(untroubled.changes() > 100, "the run is too tame to show anything");
        for cut in 0..=untroubled.changes() {
            let trouble = InjectedFaults { power_cut_at: Some(cut), ..trouble(seed, cut) };
            failures.extend(
                survives(trouble, seed).err().map(|failure| format!("seed {seed}, {trouble:?}: {failure}")),
            );
        }
    }
    failures
}

#[test]
fn nothing_acknowledged_is_lost_wherever_the_power_is_cut() {
    assert_eq!(cut_everywhere(|_, _| InjectedFaults::default()).first(), None);
}

#[test]
fn nor_if_a_write_or_sync_failed_before_that() {
    let shortly_before = |seed: u64, cut: usize| InjectedFaults {
        failure_at: cut.checked_sub(1 + seed as usize * 2),
        ..InjectedFaults::default()
    };
    assert_eq!(cut_everywhere(shortly_before).first(), None);
}

#[test]
fn the_simulation_notices_when_either_sync_is_removed() {
    for trouble in [
        InjectedFaults { skips_file_syncs: true, ..InjectedFaults::default() },
        InjectedFaults { skips_directory_syncs: true, ..InjectedFaults::default() },
    ] {
        assert!(
            cut_everywhere(|_, _| trouble).iter().any(|failure| failure.ends_with("is lost")),
            "{trouble:?}"
        );
    }
}

/// Twenty puts of five events over several segments, stopped cleanly with the first seven delivered.
fn stopped_log() -> (SimulatedDisk, Vec<Segment>) {
    let disk = SimulatedDisk::default();
    let log = open(&disk).unwrap();
    for put in 0..20 {
        assert_eq!(append(&log, &[numbered(put * 5..put * 5 + 5)]), Ok(put * 5));
    }
    log.settle(std::slice::from_ref(&(0..7)));
    log.save_checkpoint().unwrap();
    (disk, log.segments())
}

#[test]
fn segments_take_turns_among_the_directories_and_go_when_spent() {
    let (disk, segments) = stopped_log();
    assert!(segments.len() > 3 && segments.windows(2).all(|pair| pair[0].directory() != pair[1].directory()));
    let log = open(&disk).unwrap();
    log.settle(std::slice::from_ref(&(0..segments[2].first + 1)));
    log.reclaim(Some(0)).unwrap();
    assert_eq!(Log::list(&disk, &layout()).unwrap(), segments[2..]);
}

#[test]
fn a_segment_that_was_missing_is_delivered_when_it_comes_back() {
    let (disk, segments) = stopped_log();
    let absent = &segments[1];
    let elsewhere = PathBuf::from("/elsewhere");
    disk.rename(&absent.path, &elsewhere).unwrap();
    let log = open(&disk).unwrap();
    assert_eq!(drain(&log).1[0].lost, segments[2].first - absent.first);
    log.settle(std::slice::from_ref(&(0..100)));
    log.reclaim(Some(0)).unwrap();

    disk.rename(&elsewhere, &absent.path).unwrap();
    assert_eq!(drain(&open(&disk).unwrap()), (Vec::from_iter(absent.first..segments[2].first), Vec::new()));
}

#[test]
fn so_is_the_rest_of_one_that_was_partly_delivered() {
    let (disk, segments) = stopped_log();
    let elsewhere = PathBuf::from("/elsewhere");
    let log = open(&disk).unwrap();
    disk.rename(&segments[0].path, &elsewhere).unwrap();
    assert_eq!(log.missing_segments(), segments[..1]);
    let loss = log.give_up(&segments[0], &mut Reader::default()).unwrap().loss.unwrap();
    assert_eq!((loss.lost, drain(&log).0.len() as u64), (segments[1].first - 7, 100 - segments[1].first));

    disk.rename(&elsewhere, &segments[0].path).unwrap();
    log.settle(std::slice::from_ref(&(0..100)));
    log.reclaim(Some(0)).unwrap();
    assert_eq!(drain(&open(&disk).unwrap()), (Vec::from_iter(7..segments[1].first), Vec::new()));
}

#[test]
fn nothing_is_acknowledged_into_a_segment_that_has_lost_its_name() {
    let disk = SimulatedDisk::default();
    let log = open(&disk).unwrap();
    append(&log, &[numbered([0])]).unwrap();
    disk.remove(&log.segments()[0].path).unwrap();
    assert!(append(&log, &[numbered([1])]).unwrap_err().cause.contains("deleted"));
    append(&log, &[numbered([1])]).unwrap();
    let (events, damages) = drain(&open(&disk).unwrap());
    assert_eq!((events, damages[0].lost), (vec![1], 1));
}

#[test]
fn a_missing_empty_or_stale_checkpoint_costs_repeats_at_most() {
    let copies = [PathBuf::from("/checkpoint/flumen.checkpoint"), PathBuf::from("/a/flumen.progress")];
    let stale =
        Checkpoint { synced: LogOffset { position: 5, segment: 1, offset: 16 }, ..Checkpoint::default() };
    for harm in ["missing", "empty", "stale"] {
        for (harmed, first_event) in [(&copies[..1], 7), (&copies[1..], 7), (&copies[..], 0)] {
            let (disk, segments) = stopped_log();
            let stale = Checkpoint { log_id: segments[0].log_id, ..stale.clone() };
            for path in harmed.iter() {
                match harm {
                    "missing" => disk.remove(path).unwrap(),
                    "empty" => disk.edit(path, Vec::clear),
                    _ => disk.edit(path, |bytes| *bytes = checkpoint::to_line(&stale)),
                };
            }
            assert_eq!(
                drain(&open(&disk).unwrap()),
                (Vec::from_iter(first_event..100), Vec::new()),
                "{harm} {harmed:?}"
            );
        }
    }
}

#[test]
fn an_event_that_holds_another_logs_records_is_not_mistaken_for_them() {
    let mut foreign = Vec::new();
    let writer = RecordWriter {
        log_id: 0,
        stream: StreamId::random(),
        time: Timestamp::UNIX_EPOCH,
        policy: OriginPolicy::Replace,
    };
    writer.put(&mut foreign, 1, &numbered([666]));
    let disk = SimulatedDisk::default();
    let log = open(&disk).unwrap();
    append(&log, &[Batch::of_bodies([foreign]), numbered([1])]).unwrap();
    disk.edit(&log.segments()[0].path, |bytes| bytes[segment::HEADER_BYTES as usize] ^= 1);
    assert_eq!(drain(&log).0, [1]);
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn damage_costs_only_the_puts_that_it_touches_and_is_counted_exactly(seed in any::<u64>(), harm in 0..4_usize) {
let (disk, segments) = stopped_log();let mut random = Rng::with_seed(seed);
        let most_lost = [5, 5, 35, 0][harm];
        disk.edit(&random.choice(&segments).unwrap().path, |bytes| {
            let at = random.usize(..bytes.len());
            match harm {
                0 => bytes[at] ^= 1 << random.u8(..8),
                1 => drop(bytes.splice(at..at, std::iter::repeat_with(|| random.u8(..)).take(3))),
                2 => bytes.truncate(at),
                _ => bytes.extend(std::iter::repeat_with(|| random.u8(..)).take(at)),
            }
        });

        let log = open(&disk).unwrap();
        let (events, damages) = drain(&log);

        let missing: Vec<u64> = (7..100).filter(|number| !events.contains(number)).collect();
        prop_assert!(events.is_sorted_by(|a, b| a < b) && events.iter().all(|number| (7..100).contains(number)), "{:?}", events);
        prop_assert_eq!(damages.iter().map(|damage| damage.lost).sum::<u64>(), missing.len() as u64);
        prop_assert!(missing.len() <= most_lost, "{:?}", missing);
        for damage in damages.iter().filter(|damage| !damage.bytes.is_empty()) {
            let kept = disk.read_small(&damage.path.with_extension(format!("{}.damaged", damage.bytes.start))).unwrap().unwrap();
            prop_assert_eq!(&kept[..], &disk.read_small(&damage.path).unwrap().unwrap()[damage.bytes.start as usize..damage.bytes.end as usize]);
        }
    }
}
