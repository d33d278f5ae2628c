//! The `LINE` deserializer: the lines of a finished file, in any charset.

use std::borrow::Cow;
use std::io;

use super::content::{Content, Deserializer};
use super::settings::Spooldir;
use crate::event::{BatchBuilder, Headers, Place};
use crate::format::records::{Coding, Cut, Rest};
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
    coding: Coding,
    /// Otherwise its last event may not be whole.
    is_finished: bool,
    has_split_a_line: bool,
}

#[derive(Default)]
struct Events {
    batch: BatchBuilder,
    places: Vec<Place>,
}

impl<'a> LineReader<'a> {
    pub fn new(
        settings: &'a Spooldir,
        headers: Headers,
        mark: Mark,
        rest: Rest,
        open: impl Fn(Mark) -> io::Result<Content<'a>>,
    ) -> io::Result<Self> {
        let mut content = open(Mark::default())?;
        // An error comes again, after the lines that are before it.
        _ = content.peek(Coding::HEAD_BYTES);
        let (coding, skipped) = settings.coding().at_start_of(content.unread())?;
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
            coding,
            is_finished: rest == Rest::Finished,
            has_split_a_line: false,
        })
    }

    /// For these indexes of the unread bytes.
    fn push(&self, events: &mut Events, body: &[u8], start: usize, end: usize) {
        let offset = self.content.offset();
        events.batch.push(&self.headers, body);
        events.places.push(Place::of(offset + start as u64..offset + end as u64));
    }

    /// Adds the line that begins at this index of the unread bytes, and tells where the next begins.
    fn push_line(&mut self, start: usize, events: &mut Events) -> io::Result<Option<usize>> {
        let Some((end, next)) = self.find_line(start)? else { return Ok(None) };
        let line = self.decode(start, end)?;
        // Fails before any piece is added.
        let body = self.encode(&line, start)?;
        let limit = self.settings.max_line_length.map_or(usize::MAX, |limit| limit.0);
        if index_after_units(&line, limit) == line.len() {
            self.push(events, &body, start, next);
            return Ok(Some(next));
        }
        let mut rest = &*line;
        let mut from = start;
        while !rest.is_empty() {
            let (piece, after) = rest.split_at(index_after_units(rest, limit));
            // In any charset a character has at least one byte, so the pieces' places lie within the line.
            let to = if after.is_empty() { next } else { from + limit };
            self.push(events, &self.encode(piece, start)?, from, to);
            rest = after;
            from = to;
        }
        self.has_split_a_line = true;
        Ok(Some(next))
    }

    /// As [`Self::push_line`], for all the lines of one event.
    fn push_joined(
        &mut self,
        mut start: usize,
        rule: &Multiline,
        events: &mut Events,
    ) -> io::Result<Option<usize>> {
        let first = start;
        let mut event = Joined::default();
        while let Some((end, next)) = self.find_line(start)?
            && event.add(&self.decode(start, end)?, rule)
        {
            start = next;
        }
        if event.is_empty() || (!self.is_finished && self.find_line(start)?.is_none()) {
            return Ok(None);
        }
        self.push(events, &self.encode(&event.body, first)?, first, start);
        Ok(Some(start))
    }

    /// The line as UTF-8, or as it is if no charset is set.
    fn decode(&self, start: usize, end: usize) -> io::Result<Cow<'_, [u8]>> {
        let coding = Coding { output: self.coding.output.map(|_| Charset::UTF_8), ..self.coding };
        let offset = self.content.offset() + start as u64;
        coding.convert(&self.content.unread()[start..end], offset).map_err(with_hint_of_policy)
    }

    /// The body for what [`Self::decode`] made of the text at `start`.
    fn encode<'t>(&self, text: &'t [u8], start: usize) -> io::Result<Cow<'t, [u8]>> {
        let coding = Coding { input: None, ..self.coding };
        coding.convert(text, self.content.offset() + start as u64).map_err(with_hint_of_policy)
    }

    /// Where the line at `start` ends and the next begins, or nothing at the file's end.
    fn find_line(&mut self, start: usize) -> io::Result<Option<(usize, usize)>> {
        let newline = self.coding.newline();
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
                return Ok((end > start && self.is_finished).then_some((end, end)));
            }
            from = end - (end - start) % newline.len();
        }
    }
}

impl Deserializer for LineReader<'_> {
    fn next_cut(&mut self) -> io::Result<Option<(Cut, Mark)>> {
        let mut events = Events::default();
        let mut at = 0;
        let multiline = self.multiline.clone();
        while events.batch.len() < self.settings.batch_size.0 && at < MAX_BATCH_BYTES {
            let pushed = match &multiline {
                Some(rule) => self.push_joined(at, rule, &mut events),
                None => self.push_line(at, &mut events),
            };
            match pushed {
                Ok(Some(next)) => at = next,
                Err(error) if at == 0 => return Err(error),
                Ok(None) | Err(_) => break,
            }
        }
        let cut = Cut { places: events.places, ..events.batch.finish().into() };
        Ok((at > 0).then(|| (cut, self.content.consume(at))))
    }

    fn remark(&self) -> Option<String> {
        let limit = self.settings.max_line_length?.0;
        self.has_split_a_line
            .then(|| format!("split lines of more than {limit} characters (deserializer.maxLineLength)"))
    }
}

fn with_hint_of_policy(cause: String) -> io::Error {
    io::Error::other(format!("{cause} and decodeErrorPolicy"))
}

/// The index after so many of Java's characters, which are UTF-16 units. A pair is kept whole, and a byte that is
/// not UTF-8 counts as one.
fn index_after_units(text: &[u8], units: usize) -> usize {
    if text.len() <= units {
        return text.len();
    }
    let (mut index, mut counted) = (0, 0);
    while counted < units && index < text.len() {
        let first = text[index..text.len().min(index + 4)].utf8_chunks().next();
        let character = first.and_then(|chunk| chunk.valid().chars().next());
        index += character.map_or(1, char::len_utf8);
        counted += character.map_or(1, char::len_utf16);
    }
    index
}
