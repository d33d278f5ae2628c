//! The ways to cut a file into events.

use std::fs::File;
use std::io;

use super::avro::AvroReader;
use super::content::{self, Content, Deserializer};
use super::lines::LineReader;
use super::settings::{Format, Spooldir};
use crate::event::{Batch, Event, Headers};
use crate::source::mark::Mark;

impl Spooldir {
    pub fn unpacks(&self, file: &File) -> io::Result<bool> {
        Ok(self.gzip && content::is_gzip(file)?)
    }

    pub fn deserializer<'a>(
        &'a self,
        file: &'a File,
        headers: Headers,
        mark: Mark,
        size: u64,
    ) -> io::Result<Box<dyn Deserializer + 'a>> {
        let unpacks = self.unpacks(file)?;
        let open = |mark| Content::open(file, mark, size, unpacks);
        Ok(match self.format {
            Format::Lines => Box::new(LineReader::new(self, headers, mark, open)?),
            Format::Avro => Box::new(AvroReader::new(self, headers, mark, open)?),
            Format::Blob => {
                Box::new(BlobReader { content: open(mark)?, headers, max_bytes: self.max_blob_bytes.0 })
            }
        })
    }
}

struct BlobReader<'a> {
    content: Content<'a>,
    headers: Headers,
    max_bytes: usize,
}

impl Deserializer for BlobReader<'_> {
    fn next_batch(&mut self) -> io::Result<Option<(Batch, Mark)>> {
        let body = self.content.peek(self.max_bytes)?;
        let length = body.len();
        let batch = Batch::of_events([Event { headers: &self.headers, body }].into_iter());
        Ok((length > 0).then(|| (batch, self.content.consume(length))))
    }
}
