use std::io::Write;
use std::path::PathBuf;

use proptest::prelude::*;

use super::content::Content;
use super::cursor::{Cursor, Found};
use super::*;
use crate::event::Headers;
use crate::source::mark::Mark;
use crate::testing::{seeded, with_section};

/// Reads all that is there from `mark` on, as a new run would, and moves the mark.
fn read_on(plan: &Plan, file: &std::fs::File, mark: &mut Mark, is_finished: bool) -> Vec<String> {
    let content = Content::new(file.try_clone().unwrap()).unwrap();
    let mut cursor = Cursor::new(*mark, Headers::default());
    let end = cursor.padding.data_end(file, &file.metadata().unwrap(), mark.offset, plan.unit()).unwrap();
    let mut bodies = Vec::new();
    while let Found::Piece(piece) = cursor.read(&content, end, plan, is_finished).unwrap() {
        bodies.extend(piece.cut.batch.iter().map(|event| String::from_utf8_lossy(event.body).into_owned()));
        cursor.advance(&piece);
        *mark = piece.end;
    }
    bodies
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn neither_a_restart_nor_the_size_of_writes_splits_an_event(
        lines in prop::collection::vec((any::<bool>(), prop_oneof![0..4_usize, 3000..5000_usize]), 1..12),
        write_size in 1..40_usize,
        is_utf_16: bool,
    ) {
        let settings = "filegroups=g\nbatchSize=2\nmultiline.start=^S\nmultiline.maxLines=4\nmultiline.timeout=999999";
        let settings = format!("{settings}\n{}", if is_utf_16 { "inputCharset=UTF-16" } else { "" });
        let settings: Taildir = with_section(&settings, |section| section.read()).0.unwrap();
        let plan = Plan { multiline: settings.multiline.rule(), records: None, settings, groups: Vec::new(), position_file: PathBuf::new() };
        let lines: Vec<_> = lines.iter().map(|&(starts, length)| format!("{}{}", if starts { "S" } else { "-" }, "x".repeat(length))).collect();
        let text = format!("\u{feff}{}", lines.join("\r\n"));
        let text = if is_utf_16 { text.encode_utf16().flat_map(u16::to_le_bytes).collect() } else { text.into_bytes() };

        let mut file = tempfile::Builder::new().append(true).tempfile().unwrap().into_file();
        let mut mark = Mark::default();
        let mut bodies = Vec::new();
        for bytes in text.chunks(text.len().div_ceil(write_size)) {
            file.write_all(bytes).unwrap();
            bodies.extend(read_on(&plan, &file, &mut mark, false));
        }
        bodies.extend(read_on(&plan, &file, &mut mark, true));
        let events = lines.chunk_by(|_, line| !line.starts_with('S')).flat_map(|event| event.chunks(4));
        prop_assert_eq!(bodies, events.map(|event| event.join("\n")).collect::<Vec<_>>());
    }
}
