//! Shows that the simulation can fail: with any one safeguard taken off the disk, it finds the harm.

use std::path::Path;

use super::disk::Image;
use super::pipeline::{Flaw, Pipeline, Recording, Source};
use super::stores::Store;
use super::{Cut, Kept, LOG, hdfs, random, straight};
use crate::support::*;
use crate::topology::{Sink, WRITER};

/// Cuts at every call, in a random order.
fn cuts<'a>(recording: &'a Recording, kept: &[Store]) -> Vec<Cut<'a>> {
    let cut = |&line| Cut { run: "the first run", recording, line, kept: Kept::Stores(kept.to_vec()) };
    let mut cuts = Vec::from_iter(recording.cuts.iter().map(cut));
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
