//! Turns the pieces that a cutter finds into events, whatever the charset and however the bytes arrive.

use std::io::{self, Read};

use super::coding::Coding;
use super::csv::CsvCutter;
use super::json::JsonCutter;
use super::settings::Records;
use super::text::{Kind, Piece, Rest, Text, is_own_outline, outline};
use crate::event::{Batch, BatchBuilder, Headers, Place};
use crate::fault::Reason;
use crate::java::Charset;

/// A cut ends with the record that passes this.
const MAX_CUT_BYTES: usize = 1 << 20;
/// A cutter may see so much past the longest record, to find its end.
const LOOK_AHEAD: usize = 256;
/// How much is outlined at first, where that means a copy.
const FIRST_WINDOW: usize = 16 << 10;

#[derive(Debug, Default)]
pub struct Cut {
    pub batch: Batch,
    /// The bytes of the file that each event came from, with its line end. Empty if the events are of no file.
    pub places: Vec<Place>,
    pub bad: Vec<BadRecord>,
    /// Headers, titles and empty rows.
    pub left_out: u64,
    /// Zero if more must come first.
    pub consumed: usize,
}

impl From<Batch> for Cut {
    fn from(batch: Batch) -> Self {
        Self { batch, ..Self::default() }
    }
}

#[derive(Debug)]
pub struct BadRecord {
    /// Those that its event would have had, which a replay needs.
    pub headers: Headers,
    pub is_part: bool,
    pub body: Vec<u8>,
    pub reason: Reason,
}

/// Reads one file.
pub struct RecordReader {
    records: Records,
    cutter: Cutter,
    headers: Headers,
    offset_header: Option<String>,
    offset: u64,
    /// Known once the file's first bytes are.
    coding: Option<Coding>,
    /// The last piece ended in a CR, to which a line feed would belong.
    is_after_cr: bool,
    is_in_overlong_line: bool,
}

enum Cutter {
    Csv(Box<CsvCutter>),
    Json(JsonCutter),
}

/// A cut in the making.
#[derive(Default)]
struct Found {
    batch: BatchBuilder,
    cut: Cut,
}

impl RecordReader {
    /// A reader that goes on at `offset`. It reads what comes before that from `file`, since any line there could be
    /// the header that holds now. Of JSON it reads only the first bytes.
    pub fn at(records: &Records, headers: Headers, file: impl Read, offset: u64) -> io::Result<Self> {
        let cutter = match &records.csv {
            Some(rules) => Cutter::Csv(Box::new(CsvCutter::new(rules.clone(), headers.clone()))),
            None => Cutter::Json(JsonCutter::default()),
        };
        let mut reader = Self {
            records: records.clone(),
            cutter,
            headers,
            offset_header: None,
            offset: 0,
            coding: None,
            is_after_cr: false,
            is_in_overlong_line: false,
        };
        if offset > 0 {
            reader.pass_over(file.take(offset))?;
            reader.offset = offset;
        }
        Ok(reader)
    }

    /// Gives each event a header with the offset of its record.
    pub fn add_offset_header(&mut self, name: &str) {
        self.offset_header = Some(name.to_owned());
    }

    /// Where the bytes of the next cut must begin.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Takes at most so many records off the front of `bytes`. Fails for a file that is not text in its charset.
    pub fn cut(&mut self, bytes: &[u8], rest: Rest, max_records: usize) -> io::Result<Cut> {
        let mut found = Found::default();
        let Some(coding) = self.coding_of(bytes, rest)? else { return Ok(found.cut) };
        let charset = self.charset(coding);
        let mut window = if is_own_outline(charset) { bytes.len() } else { FIRST_WINDOW };
        loop {
            let start = found.cut.consumed;
            let end = bytes.len().min(start + window);
            let rest = if end == bytes.len() { rest } else { Rest::Coming };
            let bytes_seen = &bytes[start..end];
            let outline = outline(bytes_seen, charset, rest);
            let mut text = Text { outline: &outline, bytes: bytes_seen, charset, rest, is_full: false };
            // A line feed may follow, and a record's place must not depend on where a read has ended.
            if rest == Rest::Coming
                && let Some(before) = outline.strip_suffix(b"\r")
            {
                text = Text { outline: before, bytes: text.bytes_of(0..before.len()), ..text };
            }
            let is_enough = self.cut_text(text, coding, max_records, &mut found);
            if is_enough || end == bytes.len() {
                return Ok(Cut { batch: found.batch.finish(), ..found.cut });
            }
            window *= 2;
        }
    }

    fn pass_over(&mut self, mut file: impl Read) -> io::Result<()> {
        let mut buffer = Vec::new();
        if let Cutter::Json(_) = self.cutter {
            file.take(Coding::HEAD_BYTES as u64).read_to_end(&mut buffer)?;
            return self.coding_of(&buffer, Rest::Finished).map(drop);
        }
        loop {
            let wanted = buffer.len().max(256 << 10);
            if (&mut file).take(wanted as u64).read_to_end(&mut buffer)? == 0 {
                break;
            }
            self.discard(&mut buffer, Rest::Coming)?;
        }
        let is_overlong =
            buffer.len() >= self.records.max_bytes && memchr::memchr2(b'\n', b'\r', &buffer).is_none();
        let is_in_overlong_line = self.is_in_overlong_line || is_overlong;
        self.discard(&mut buffer, Rest::Finished)?;
        self.is_in_overlong_line = is_in_overlong_line;
        Ok(())
    }

    /// Takes all that can be cut off the front of `buffer`.
    fn discard(&mut self, buffer: &mut Vec<u8>, rest: Rest) -> io::Result<()> {
        let mut start = 0;
        while let consumed @ 1.. = self.cut(&buffer[start..], rest, usize::MAX)?.consumed {
            start += consumed;
        }
        buffer.drain(..start);
        Ok(())
    }

    /// Nothing while the file is too short to tell.
    fn coding_of(&mut self, head: &[u8], rest: Rest) -> io::Result<Option<Coding>> {
        // In UTF-16 the byte after a line feed tells.
        let has_line = head.len() > 2 && head[1] != 0 && head.ends_with(b"\n");
        let can_tell =
            head.len() >= Coding::HEAD_BYTES || has_line || (rest != Rest::Coming && head.len() > 2);
        if self.coding.is_none() && (can_tell || rest == Rest::Finished && !head.is_empty()) {
            if head.starts_with(b"PK\x03\x04") || head.starts_with(b"\xd0\xcf\x11\xe0") {
                return Err(io::Error::other(
                    "it is not text but a workbook or a zip archive; save it as CSV",
                ));
            }
            self.coding = Some(self.records.coding.at_start_of(head)?.0);
        }
        Ok(self.coding)
    }

    /// That of the file.
    fn charset(&self, coding: Coding) -> Charset {
        match coding.input {
            Some(charset) => charset,
            None if coding.changes_nothing() && self.records.charset.newline() == b"\n" => {
                self.records.charset
            }
            None => Charset::UTF_8,
        }
    }

    /// Tells whether the cut is big enough. Otherwise the text has no further whole piece.
    fn cut_text(&mut self, mut text: Text, coding: Coding, max_records: usize, found: &mut Found) -> bool {
        while !text.outline.is_empty() {
            let is_within_head = matches!(&self.cutter, Cutter::Csv(cutter) if cutter.is_within_head());
            let is_enough =
                found.batch.len() + found.cut.bad.len() >= max_records || found.cut.consumed >= MAX_CUT_BYTES;
            if is_enough && !is_within_head {
                return true;
            }
            let piece = match is_within_head {
                true => self.cutter.next(&text),
                false => self.next_piece(&text, coding),
            };
            let Some(piece) = piece else { return false };
            let length = text.bytes_of(0..piece.next).len();
            self.is_after_cr = text.outline[..piece.next].ends_with(b"\r");
            let next = piece.next;
            self.take(piece, &text, coding, found);
            self.offset += length as u64;
            found.cut.consumed += length;
            text = text.after(next);
        }
        false
    }

    fn next_piece(&mut self, text: &Text, coding: Coding) -> Option<Piece> {
        let unit = coding.newline().len();
        let punctuation = |next| Some(Piece { kind: Kind::Punctuation, body: 0..0, next });
        if self.is_after_cr && text.outline.starts_with(b"\n") {
            return punctuation(1);
        }
        let limit = self.records.max_bytes.div_ceil(unit);
        let text = text.up_to(limit + LOOK_AHEAD);
        let too_long = || {
            let limit = crate::text::bytes(self.records.max_bytes as u64);
            format!("is past the limit of {limit} (maxLineBytes), and is kept in pieces")
        };
        if self.is_in_overlong_line {
            if let Some(line) = text.line(true) {
                self.is_in_overlong_line = false;
                return Some(line.of(Kind::Part(too_long())));
            }
        } else {
            // Files that were joined have one each.
            let mark = coding.byte_order_mark();
            if !mark.is_empty() && text.bytes.starts_with(mark) {
                return punctuation(mark.len() / unit);
            }
            match self.cutter.next(&text) {
                Some(piece) if piece.body.len() > limit => return Some(piece.of(Kind::Bad(too_long()))),
                Some(piece) => return Some(piece),
                None => {}
            }
        }
        self.is_in_overlong_line |= text.is_full;
        text.is_full.then(|| Piece { kind: Kind::Part(too_long()), body: 0..limit, next: limit })
    }

    fn take(&self, piece: Piece, text: &Text, coding: Coding, found: &mut Found) {
        let offset = self.offset + text.bytes_of(0..piece.body.start).len() as u64;
        let place = Place::of(self.offset..self.offset + text.bytes_of(0..piece.next).len() as u64);
        let bytes = text.bytes_of(piece.body);
        let headers = match &self.cutter {
            Cutter::Csv(cutter) => cutter.headers(),
            Cutter::Json(_) => &self.headers,
        };
        let with_offset = self.offset_header.as_ref().map(|name| headers.with(name, &offset.to_string()));
        let headers = with_offset.as_ref().unwrap_or(headers);
        let is_part = matches!(piece.kind, Kind::Part(_));
        let bad = |body, reason: String| BadRecord {
            headers: headers.clone(),
            is_part,
            body,
            reason: reason.into(),
        };
        match piece.kind {
            Kind::Punctuation => {}
            Kind::LeftOut => found.cut.left_out += 1,
            Kind::Bad(cause) | Kind::Part(cause) => {
                let body = coding.convert(bytes, offset).unwrap_or(bytes.into()).into_owned();
                found.cut.bad.push(bad(body, format!("the record at offset {offset} {cause}")));
            }
            Kind::Record => match coding.convert(bytes, offset) {
                Ok(body) => {
                    found.batch.push(headers, &body);
                    found.cut.places.push(place);
                }
                Err(cause) => found.cut.bad.push(bad(bytes.to_vec(), cause)),
            },
        }
    }
}

impl Cutter {
    fn next(&mut self, text: &Text) -> Option<Piece> {
        match self {
            Self::Csv(cutter) => cutter.next(text),
            Self::Json(cutter) => cutter.next(text),
        }
    }
}
