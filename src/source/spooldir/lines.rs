//! The `LINE` deserializer: the lines of a finished file, in any charset.

use std::borrow::Cow;
use std::io;

use super::content::{Content, Deserializer};
use super::settings::Spooldir;
use crate::event::{Batch, BatchBuilder, Headers};
use crate::format::{Joined, Multiline};
use crate::java::Charset;
use crate::source::mark::Mark;
use crate::text;

const MAX_BATCH_BYTES: usize = 1 << 20;

pub struct LineReader<'a> {
    settings: &'a Spooldir,
    multiline: Option<Multiline>,
    content: Content<'a>,
    headers: Headers,
    charset: Charset,
    has_split_a_line: bool,
}

impl<'a> LineReader<'a> {
    pub fn new(
        settings: &'a Spooldir,
        headers: Headers,
        mark: Mark,
        open: impl Fn(Mark) -> io::Result<Content<'a>>,
    ) -> io::Result<Self> {
        let mut content = open(Mark::default())?;
        let (charset, skipped) = settings.input_charset.at_start_of(content.peek(2)?);
        if mark.offset == 0 {
            content.consume(skipped);
        } else {
            content = open(mark)?;
        }
        Ok(Self {
            settings,
            multiline: settings.multiline.rule(),
            content,
            headers,
            charset,
            has_split_a_line: false,
        })
    }

    /// Adds the line that begins at this index of the unread bytes, and tells where the next begins.
    fn push_line(&mut self, start: usize, batch: &mut BatchBuilder) -> io::Result<Option<usize>> {
        let Some((end, next)) = self.find_line(start)? else { return Ok(None) };
        let line = self.decode(start, end)?;
        let limit = self.settings.max_line_length.0;
        let (mut rest, mut is_split) = (&*line, false);
        loop {
            let (piece, after) = rest.split_at(index_after_units(rest, limit));
            batch.push(&self.headers, &self.settings.output_charset.encode(piece));
            if after.is_empty() {
                break;
            }
            rest = after;
            is_split = true;
        }
        self.has_split_a_line |= is_split;
        Ok(Some(next))
    }

    /// As [`Self::push_line`], for all the lines of one event.
    fn push_joined(
        &mut self,
        mut start: usize,
        rule: &Multiline,
        batch: &mut BatchBuilder,
    ) -> io::Result<Option<usize>> {
        let mut event = Joined::default();
        while let Some((end, next)) = self.find_line(start)?
            && event.add(self.decode(start, end)?.as_bytes(), rule)
        {
            start = next;
        }
        if event.is_empty() {
            return Ok(None);
        }
        batch.push(
            &self.headers,
            &self.settings.output_charset.encode(&Charset::UTF_8.decode_lossy(&event.body)),
        );
        Ok(Some(start))
    }

    fn decode(&self, start: usize, end: usize) -> io::Result<Cow<'_, str>> {
        let line = &self.content.unread()[start..end];
        self.charset.decode(line, self.settings.on_bad_bytes).map_err(|bad| {
            let offset = self.content.offset() + (start + bad) as u64;
            let charset = self.charset.name();
            let keys =
                if line.starts_with(b"\x1f\x8b") { "gzip" } else { "inputCharset and decodeErrorPolicy" };
            io::Error::other(format!("the byte at offset {offset} is not valid {charset}; see {keys}"))
        })
    }

    /// Where the line at `start` ends and the next begins, or nothing at the file's end.
    fn find_line(&mut self, start: usize) -> io::Result<Option<(usize, usize)>> {
        let newline = self.charset.newline();
        let limit = self.settings.max_line_bytes.0;
        let mut from = start;
        loop {
            let unread = self.content.unread();
            let found = match newline {
                [byte] => memchr::memchr(*byte, &unread[from..]),
                _ => unread[from..].chunks_exact(2).position(|unit| unit == newline).map(|unit| unit * 2),
            };
            let end = found.map_or(unread.len(), |found| from + found);
            if end - start > limit {
                let offset = self.content.offset() + start as u64;
                let limit = text::bytes(limit as u64);
                return Err(io::Error::other(format!(
                    "the line at offset {offset} is past the limit of {limit} (maxLineBytes)"
                )));
            }
            if found.is_some() {
                return Ok(Some((end, end + newline.len())));
            }
            if !self.content.read_more()? {
                return Ok((end > start).then_some((end, end)));
            }
            from = end - (end - start) % newline.len();
        }
    }
}

impl Deserializer for LineReader<'_> {
    fn next_batch(&mut self) -> io::Result<Option<(Batch, Mark)>> {
        let mut batch = BatchBuilder::default();
        let mut at = 0;
        let multiline = self.multiline.clone();
        while batch.len() < self.settings.batch_size.0 && at < MAX_BATCH_BYTES {
            let pushed = match &multiline {
                Some(rule) => self.push_joined(at, rule, &mut batch),
                None => self.push_line(at, &mut batch),
            };
            match pushed {
                Ok(Some(next)) => at = next,
                Err(error) if at == 0 => return Err(error),
                Ok(None) | Err(_) => break,
            }
        }
        Ok((at > 0).then(|| (batch.finish(), self.content.consume(at))))
    }

    fn remark(&self) -> Option<String> {
        let limit = self.settings.max_line_length.0;
        self.has_split_a_line
            .then(|| format!("split lines of more than {limit} characters (deserializer.maxLineLength)"))
    }
}

/// The index after so many of Java's characters, which are UTF-16 units. A pair is kept whole.
fn index_after_units(text: &str, units: usize) -> usize {
    if text.len() <= units {
        return text.len();
    }
    let mut counted = 0;
    let mut past_the_limit = text.char_indices().skip_while(|(_, c)| {
        let is_within = counted < units;
        counted += c.len_utf16();
        is_within
    });
    past_the_limit.next().map_or(text.len(), |(index, _)| index)
}
