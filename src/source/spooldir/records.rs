//! The `CSV` and `JSON` deserializers.

use std::io;

use super::content::{Content, Deserializer};
use crate::event::Headers;
use crate::format::records::{Cut, RecordReader, Records, Rest};
use crate::source::mark::Mark;

pub struct RecordFile<'a> {
    content: Content<'a>,
    reader: RecordReader,
    /// What follows the unread bytes, and what follows the whole content.
    rest: Rest,
    rest_at_end: Rest,
    batch_size: usize,
}

impl<'a> RecordFile<'a> {
    pub fn new(
        records: &Records,
        batch_size: usize,
        headers: Headers,
        mark: Mark,
        rest_at_end: Rest,
        open: impl Fn(Mark) -> io::Result<Content<'a>>,
    ) -> io::Result<Self> {
        let reader = RecordReader::at(records, headers, open(Mark::default())?, mark.offset)?;
        Ok(Self { content: open(mark)?, reader, rest: Rest::Coming, rest_at_end, batch_size })
    }
}

impl Deserializer for RecordFile<'_> {
    fn next_cut(&mut self) -> io::Result<Option<(Cut, Mark)>> {
        loop {
            let cut = self.reader.cut(self.content.unread(), self.rest, self.batch_size)?;
            if cut.consumed > 0 {
                let mark = self.content.consume(cut.consumed);
                return Ok(Some((cut, mark)));
            }
            if self.rest != Rest::Coming {
                return Ok(None);
            }
            // Twice as much each time, since a long record is searched from its start again.
            let had = self.content.unread().len();
            if !self.content.read_more()? {
                self.rest = self.rest_at_end;
            }
            while self.content.unread().len() < had * 2 && self.content.read_more().unwrap_or(false) {}
        }
    }
}
