//! Shows that the simulation can fail: with any one safeguard taken off the disk, it finds the harm.

use std::collections::HashSet;
use std::path::Path;

use super::disk::Image;
use super::pipeline::{Flaw, Pipeline, Recording, Source};
use super::stores::Store;
use super::{Cut, Kept, LOG, hdfs, random, straight};
use crate::support::*;
use crate::topology::{SENDER, Sink, WRITER};

/// Of a file channel's segment, and of each of its records. `docs/formats.md` has the layout.
const SEGMENT_HEADER_BYTES: usize = 16;
const RECORD_HEADER_BYTES: usize = 60;

/// Where a store keeps origins. A channel's tier is given.
#[derive(Clone, Copy, Debug)]
enum Origins {
    SourceJournal,
    /// Those of the events that it has taken in.
    ChannelLedger(&'static str),
    /// The stream that it gives to the events that it serves.
    ChannelStream(&'static str),
    OpenFiles,
    FinishedFiles,
}

impl Origins {
    /// Every event stays on the disk.
    fn take_off(self, image: &mut Image) {
        let mut remove = |ending: &str| image.retain(|path, _| !path.to_string_lossy().ends_with(ending));
        match self {
            Self::SourceJournal => remove(".journal"),
            Self::OpenFiles => remove(".notes"),
            Self::FinishedFiles => remove("finished.origins"),
            Self::ChannelLedger(tier) => {
                image.retain(|path, _| !(path.starts_with(tier) && path.ends_with("flumen.ledger")));
                edit_records(image, tier, |header, payload| {
                    let start = payload.len() - number_at(header, 56);
                    payload[start..].fill(0);
                });
            }
            Self::ChannelStream(tier) => edit_records(image, tier, |header, _| header[36] ^= 1),
        }
    }
}

/// Shows `edit` the header and the payload of each record, and then mends their checksums.
fn edit_records(image: &mut Image, tier: &str, edit: impl Fn(&mut [u8], &mut [u8])) {
    for (path, content) in image.iter_mut().filter(|(path, _)| path.starts_with(tier)) {
        let name = path.file_name().unwrap().to_string_lossy();
        let Some(stem) = name.strip_prefix("flumen-").and_then(|rest| rest.strip_suffix(".log")) else {
            continue;
        };
        let log_id = u32::from_str_radix(&stem[..8], 16).unwrap();
        let mut rest = content.as_mut().unwrap().get_mut(SEGMENT_HEADER_BYTES..).unwrap_or_default();
        while let Some((header, after)) = rest.split_at_mut_checked(RECORD_HEADER_BYTES) {
            let (payload, after) = after.split_at_mut(number_at(header, 28));
            edit(header, payload);
            header[32..36].copy_from_slice(&crc32c::crc32c(payload).to_le_bytes());
            let checksum = crc32c::crc32c_append(log_id, &header[8..]);
            header[4..8].copy_from_slice(&checksum.to_le_bytes());
            rest = after;
        }
    }
}

fn number_at(header: &[u8], offset: usize) -> usize {
    u32::from_le_bytes(header[offset..][..4].try_into().unwrap()) as usize
}

/// Cuts that leave different disks, in a random order.
fn cuts<'a>(recording: &'a Recording, kept: &[Store]) -> Vec<Cut<'a>> {
    let cut = |&line| Cut { run: "the first run", recording, line, kept: Kept::Stores(kept.to_vec()) };
    let mut cuts = Vec::from_iter(recording.cuts.iter().map(cut));
    let mut seen = HashSet::new();
    cuts.retain(|cut| seen.insert(cut.image()));
    random().shuffle(&mut cuts);
    cuts
}

fn tally(pipeline: &Pipeline, cut: &Cut, image: &Image) -> Tally {
    match pipeline.restart_on(cut.recording, cut.line, image, false) {
        Some(Flaw::Differs { tally, .. }) => tally,
        Some(Flaw::Changed(_)) | None => Tally::default(),
    }
}

#[test]
fn lines_are_lost_without_either_sync_of_the_output() {
    for (source, channel, sink) in
        [(Source::Spooldir, MEMORY, Sink::file_roll()), (Source::Avro, LOG, hdfs())]
    {
        let scratch = Scratch::new();
        let pipeline = Pipeline::new(&scratch, source, straight(channel, sink));
        let recording = pipeline.record_first_run();
        let directory = Path::new(WRITER).join("out/c0k0");
        for (what, history) in [
            ("files", recording.history.without_syncs(|path| path.parent() == Some(&directory))),
            ("their names", recording.history.without_syncs(|path| path == directory)),
        ] {
            let recording = recording.with_history(history);
            let loses = |cut: &Cut| !tally(&pipeline, cut, &cut.image()).lost.is_empty();
            let cuts = cuts(&recording, &[Store::Source, Store::WriterChannel]);
            assert!(cuts.iter().any(loses), "{what} need no sync");
        }
    }
}

#[test]
fn lines_repeat_without_the_origins_of_any_one_store() {
    let scratch = Scratch::new();
    let pipeline = Pipeline::new(&scratch, Source::Taildir, straight(LOG, Sink::file_roll()).behind_hop(LOG));
    let recording = pipeline.record_first_run();
    // Each with the first store that keeps all that it had. The one before it sends again.
    for (origins, first_kept) in [
        (Origins::SourceJournal, Store::SenderChannel),
        (Origins::ChannelLedger(SENDER), Store::SenderChannel),
        (Origins::ChannelStream(SENDER), Store::WriterChannel),
        (Origins::ChannelLedger(WRITER), Store::WriterChannel),
        (Origins::ChannelStream(WRITER), Store::SinkJournal),
        (Origins::OpenFiles, Store::SinkJournal),
        (Origins::FinishedFiles, Store::SinkJournal),
    ] {
        let repeats = |cut: &&Cut| {
            let mut image = cut.image();
            origins.take_off(&mut image);
            image != cut.image() && !tally(&pipeline, cut, &image).repeated.is_empty()
        };
        let cuts = cuts(&recording, &Store::ALL[first_kept as usize..]);
        let cut = cuts.iter().find(repeats).unwrap_or_else(|| panic!("nothing repeats without {origins:?}"));
        let with_origins = tally(&pipeline, cut, &cut.image());
        assert!(with_origins.is_exact(), "even with {origins:?} there are {with_origins} after {cut}");
    }
}
