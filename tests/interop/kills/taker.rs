//! Someone who takes finished files away, as a loader does, and reads them in the end.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;
use crate::topology::{Format, Output, Topology};

pub struct Taker<'a> {
    scratch: &'a Scratch,
    topology: &'a Topology,
    /// The content of each finished file that is still in its place.
    seen: HashMap<PathBuf, Vec<u8>>,
    taken: u64,
}

impl<'a> Taker<'a> {
    pub fn new(scratch: &'a Scratch, topology: &'a Topology) -> Self {
        Self { scratch, topology, seen: HashMap::new(), taken: 0 }
    }

    /// Notes what each finished file holds, and leaves it in its place.
    pub fn look(&mut self) {
        for path in self.topology.outputs().flat_map(|output| output.finished_files(self.scratch)) {
            self.seen.entry(path).or_insert_with_key(|path| fs::read(path).unwrap());
        }
    }

    pub fn take_finished(&mut self) {
        self.take(Output::finished_files);
    }

    /// Requires that no file is left in use.
    pub fn take_all(&mut self) {
        self.take(Output::files_after_stop);
        for output in self.topology.outputs() {
            assert_eq!(self.scratch.files(&output.directory()), Vec::<PathBuf>::new());
        }
    }

    /// Requires that no file has changed since it was seen.
    fn take(&mut self, files: fn(&Output, &Scratch) -> Vec<PathBuf>) {
        for (path, content) in self.seen.drain() {
            assert!(
                fs::read(&path).ok() == Some(content),
                "{} changed after it was finished",
                path.display()
            );
        }
        for output in self.topology.outputs() {
            let directory = self.scratch.path(&format!("taken/{}", output.name));
            fs::create_dir_all(&directory).unwrap();
            for path in files(output, self.scratch) {
                // A name is free to be used again once its file is gone.
                self.taken += 1;
                let name = format!("{}-{}", self.taken, path.file_name().map(Path::new).unwrap().display());
                fs::rename(path, directory.join(name)).unwrap();
            }
        }
    }

    /// The lines of an output. Hadoop's own classes read all that is not plain text on the local disk.
    pub fn read(&self, output: &Output, hadoop: Option<&Cluster>) -> String {
        let directory = format!("taken/{}", output.name);
        if output.is_local_text() {
            return String::from_utf8_lossy(&self.scratch.output(&directory)).into_owned();
        }
        let url = output.url().unwrap_or_else(|| format!("file://{}", self.scratch.absolute(&directory)));
        let mut lines = String::new();
        for (name, text) in hadoop.expect("a cluster").read(&url) {
            assert!(!name.ends_with(".tmp"), "{url}/{name} is left in use");
            let has_heading = !matches!(
                output.format(),
                Format::PlainText | Format::CompressedText | Format::HeaderAndText
            );
            for record in text.lines().skip(usize::from(has_heading)) {
                lines += &body(output.format(), record).unwrap_or_else(|| panic!("{name} holds {record:?}"));
                lines.push('\n');
            }
        }
        lines
    }
}

/// From a record as Hadoop and Avro print it.
fn body(format: Format, record: &str) -> Option<String> {
    match format {
        Format::PlainText | Format::CompressedText => Some(record.to_owned()),
        Format::HeaderAndText => Some(record.split_once("} ")?.1.to_owned()),
        Format::AvroEvents => Some(record.split_once("\"body\": \"")?.1.strip_suffix("\"}")?.to_owned()),
        Format::AvroBodies => characters(record.trim_matches(['[', ']']).split(", "), 10),
        Format::SequenceOfBytes => characters(record.split_once('\t')?.1.split(' '), 16),
        Format::SequenceOfText => Some(record.split_once('\t')?.1.to_owned()),
    }
}

fn characters<'a>(codes: impl Iterator<Item = &'a str>, radix: u32) -> Option<String> {
    codes.map(|code| u8::from_str_radix(code, radix).ok().map(char::from)).collect()
}
