//! A sink that writes files, and the directory that it writes them to.

use std::fs;
use std::path::PathBuf;

use super::WRITER;
use crate::support::*;

/// How a line is stored, whatever the codec.
#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    /// The only one that can be read without Hadoop.
    PlainText,
    CompressedText,
    HeaderAndText,
    AvroEvents,
    AvroBodies,
    SequenceOfBytes,
    SequenceOfText,
}

#[derive(Clone)]
pub struct Sink {
    is_file_roll: bool,
    settings: String,
    format: Format,
    /// The URL of a directory in a cluster, in place of the local disk.
    cluster: Option<String>,
}

pub struct Output {
    /// Also that of its sink.
    pub name: String,
    sink: Sink,
}

impl Sink {
    /// It rolls every second.
    pub fn file_roll() -> Self {
        let settings = "type=file_roll;sink.rollInterval=1".to_owned();
        Self { is_file_roll: true, settings, format: Format::PlainText, cluster: None }
    }

    pub fn hdfs(roll_count: u64) -> Self {
        let settings = format!("{NO_ROLLS};hdfs.rollCount={roll_count};hdfs.fileType=DataStream");
        Self { is_file_roll: false, settings, format: Format::PlainText, cluster: None }
    }

    pub fn writing(self, format: Format, settings: &str) -> Self {
        Self { format, settings: format!("{};{settings}", self.settings), ..self }
    }

    pub fn in_cluster(self, url: String) -> Self {
        Self { cluster: Some(url), ..self }
    }
}

impl Output {
    pub(super) fn new(name: String, sink: Sink) -> Self {
        Self { name, sink }
    }

    pub(super) fn settings(&self, batch_size: usize) -> String {
        let (settings, directory) = (&self.sink.settings, self.url().unwrap_or_else(|| self.directory()));
        if self.sink.is_file_roll {
            format!("{settings};sink.directory={directory};sink.batchSize={batch_size}")
        } else {
            format!("{settings};hdfs.path={directory};hdfs.batchSize={batch_size}")
        }
    }

    pub fn directory(&self) -> String {
        format!("{WRITER}/out/{}", self.name)
    }

    /// Of its directory, if that is in a cluster.
    pub fn url(&self) -> Option<String> {
        self.sink.cluster.as_ref().map(|url| format!("{url}/{}", self.name))
    }

    pub fn format(&self) -> Format {
        self.sink.format
    }

    pub fn is_local_text(&self) -> bool {
        self.sink.cluster.is_none() && self.sink.format == Format::PlainText
    }

    /// What its files hold, open or not.
    pub fn text(&self, scratch: &Scratch) -> String {
        String::from_utf8_lossy(&scratch.output(&self.directory())).into_owned()
    }

    /// The bytes in its local files.
    pub fn size(&self, scratch: &Scratch) -> u64 {
        let entries = fs::read_dir(scratch.path(&self.directory())).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.metadata().ok()).map(|metadata| metadata.len()).sum()
    }

    /// Those that someone may take without knowing whether the agent runs. file_roll has no name for a file
    /// in use, so there it is all but the newest.
    pub fn finished_files(&self, scratch: &Scratch) -> Vec<PathBuf> {
        let mut files = self.files_after_stop(scratch);
        if self.sink.is_file_roll {
            files.pop();
        }
        files
    }

    pub fn files_after_stop(&self, scratch: &Scratch) -> Vec<PathBuf> {
        let mut files = scratch.files(&self.directory());
        files.retain(|path| path.extension().is_none_or(|extension| extension != "tmp"));
        files
    }
}
