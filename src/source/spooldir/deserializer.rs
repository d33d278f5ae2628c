//! The ways to cut a file into events.

use std::fs::File;
use std::io;
use std::path::Path;

use super::avro::AvroReader;
use super::content::{self, Content, Deserializer};
use super::lines::LineReader;
use super::records::RecordFile;
use super::settings::{Format, Plan, Spooldir};
use crate::event::{Batch, Event, Headers, Place};
use crate::format::records::{Cut, Rest};
use crate::source::mark::Mark;

const MAX_UNSPLIT_BLOB_BYTES: usize = 100_000_000;

impl Spooldir {
    pub fn headers_of(&self, path: &Path) -> io::Result<Headers> {
        let Self { file_header, file_header_key, basename_header, basename_header_key, .. } = self;
        let absolute = std::path::absolute(path)?;
        let headers = [
            file_header.then(|| (file_header_key.as_str(), absolute.to_string_lossy())),
            basename_header.then(|| {
                (basename_header_key.as_str(), path.file_name().unwrap_or_default().to_string_lossy())
            }),
        ];
        Ok(headers.into_iter().flatten().collect())
    }

    pub fn unpacks(&self, file: &File) -> io::Result<bool> {
        Ok(self.gzip && content::is_gzip(file)?)
    }

    /// Whether the beginning of a file gives whole events, without its end.
    pub fn can_read_unfinished(&self, file: &File) -> io::Result<bool> {
        Ok(!matches!(self.format, Format::Avro | Format::Blob) && !self.unpacks(file)?)
    }
}

impl Plan {
    /// Reads from `mark` up to `size`, after which comes `rest`.
    pub fn deserializer<'a>(
        &'a self,
        file: &'a File,
        headers: Headers,
        mark: Mark,
        size: u64,
        rest: Rest,
    ) -> io::Result<Box<dyn Deserializer + 'a>> {
        let unpacks = self.settings.unpacks(file)?;
        self.deserializer_over(|mark| Content::open(file, mark, size, unpacks), headers, mark, size, rest)
    }

    /// `open` gives the content from a mark on.
    pub fn deserializer_over<'a>(
        &'a self,
        open: impl Fn(Mark) -> io::Result<Content<'a>>,
        headers: Headers,
        mark: Mark,
        size: u64,
        rest: Rest,
    ) -> io::Result<Box<dyn Deserializer + 'a>> {
        let settings = &*self.settings;
        Ok(match (&self.records, settings.format) {
            (Some(records), _) => {
                Box::new(RecordFile::new(records, settings.batch_size.0, headers, mark, rest, open)?)
            }
            (None, Format::Avro) => Box::new(AvroReader::new(settings, headers, mark, open)?),
            (None, Format::Blob) => {
                let split_at = settings.max_blob_bytes.map(|bytes| bytes.0);
                Box::new(BlobReader { content: open(mark)?, headers, split_at, file_size: size })
            }
            (None, _) => Box::new(LineReader::new(settings, headers, mark, rest, open)?),
        })
    }
}

struct BlobReader<'a> {
    content: Content<'a>,
    headers: Headers,
    split_at: Option<usize>,
    file_size: u64,
}

impl Deserializer for BlobReader<'_> {
    fn next_cut(&mut self) -> io::Result<Option<(Cut, Mark)>> {
        // Only a packed file has to be read to tell.
        if self.split_at.is_none()
            && (self.file_size > MAX_UNSPLIT_BLOB_BYTES as u64
                || self.content.peek(MAX_UNSPLIT_BLOB_BYTES + 1)?.len() > MAX_UNSPLIT_BLOB_BYTES)
        {
            return Err(io::Error::other(
                "it is past the limit of 100,000,000 bytes for one event; deserializer.maxBlobLength raises that, \
                 and splits what is longer still",
            ));
        }
        let start = self.content.offset();
        let body = self.content.peek(self.split_at.unwrap_or(MAX_UNSPLIT_BLOB_BYTES))?;
        let length = body.len();
        let batch = Batch::of_events([Event { headers: &self.headers, body }].into_iter());
        let cut = Cut { places: vec![Place::of(start..start + length as u64)], ..batch.into() };
        Ok((length > 0).then(|| (cut, self.content.consume(length))))
    }
}
