//! Cuts JSON into its objects: one on each line, one after the other, or the members of an array.

use serde::de::IgnoredAny;

use super::text::{Kind, Piece, Rest, Text};

/// An object that is cut off takes in the lines after it, and they are read again. This bounds how often.
const MAX_RECORDS_READ_AGAIN: usize = 100;

#[derive(Default)]
pub struct JsonCutter {
    /// Of the next piece in its line.
    column: usize,
    is_in_array: bool,
    /// The column of a bad object whose lines may go on. The objects within it are no records.
    damaged_at: Option<usize>,
}

impl JsonCutter {
    /// Nothing if more must come first.
    pub fn next(&mut self, text: &Text) -> Option<Piece> {
        let piece = self.piece(text)?;
        self.column = match memchr::memrchr2(b'\n', b'\r', &text.outline[..piece.next]) {
            Some(line_end) => piece.next - line_end - 1,
            None => self.column + piece.next,
        };
        Some(piece)
    }

    fn piece(&mut self, text: &Text) -> Option<Piece> {
        let outline = text.outline;
        let start = skip_blanks(outline, 0);
        if let Some(column) = self.damaged_at
            && let Some(first) = outline.get(start).filter(|first| !is_line_end(**first))
        {
            if continues(*first, start, column) {
                return Some(self.damage(text, 0, column)?.bad("is the rest of a bad object"));
            }
            self.damaged_at = None;
        }
        let punctuation = || {
            let next = after_blanks_and_line_end(text, start + 1)?;
            Some(Piece { kind: Kind::Punctuation, body: 0..0, next })
        };
        match outline.get(start) {
            None | Some(b'\r' | b'\n') => Some(text.line(true)?.of(Kind::LeftOut)),
            Some(b',' | b'\x1a') => punctuation(),
            Some(b']') => punctuation().inspect(|_| self.is_in_array = false),
            Some(b'[') if opens_records(&text.after(start))? => {
                punctuation().inspect(|_| self.is_in_array = true)
            }
            Some(_) => self.value(text, start),
        }
    }

    fn value(&mut self, text: &Text, start: usize) -> Option<Piece> {
        let outline = text.outline;
        let is_object = outline[start] == b'{';
        let mut values = serde_json::Deserializer::from_slice(&outline[start..]).into_iter::<IgnoredAny>();
        let cause = match values.next()? {
            Ok(_) => {
                let end = start + values.byte_offset();
                match self.after_value(text, end, is_object)? {
                    Follows::Next(next) if is_object => {
                        return Some(Piece { kind: Kind::Record, body: start..end, next });
                    }
                    Follows::Next(next) => {
                        return Some(Piece {
                            kind: Kind::Bad("is JSON, but not an object".into()),
                            body: start..end,
                            next,
                        });
                    }
                    Follows::Other if is_object => "goes on after its closing brace".to_owned(),
                    Follows::Other => "is not a JSON object".to_owned(),
                }
            }
            Err(error) => {
                let column = self.column + start;
                let taken_in = later_records(&outline[start..], error.line(), column);
                let is_paused = text.rest == Rest::Paused && outline.ends_with(b"\n") && !taken_in.is_empty();
                if error.is_eof() && !text.is_finished() && !is_paused {
                    if text.is_full && is_object {
                        self.damaged_at = Some(column);
                    }
                    return None;
                }
                let cause = cause_of(&error, &outline[start..]);
                if let [.., last] = taken_in[..]
                    && taken_in.len() > MAX_RECORDS_READ_AGAIN
                {
                    let piece = text.ending_at(start + last - 1);
                    return Some(piece.bad(cause));
                }
                // One bad member of an array that is all on one line costs no other.
                if let Some(length) = balanced_length(&outline[start..])
                    && let Follows::Next(next) = self.after_value(text, start + length, is_object)?
                {
                    return Some(Piece { kind: Kind::Bad(cause), body: start..start + length, next });
                }
                if is_object {
                    return Some(self.damage(text, start, column)?.bad(cause));
                }
                cause
            }
        };
        // An object that spans lines is set aside whole, with the rest of its last line.
        let end = start + values.byte_offset();
        let line = text
            .after(end)
            .line(true)
            .or_else(|| text.is_finished().then(|| text.after(end).ending_at(0)))?;
        Some(Piece { kind: Kind::Bad(cause), body: start..end + line.body.end, next: end + line.next })
    }

    /// What the line has after the value that ends at `end`. A brace too many must not make a record of half an object.
    fn after_value(&self, text: &Text, end: usize, is_object: bool) -> Option<Follows> {
        let outline = text.outline;
        let mut at = skip_blanks(outline, end);
        let has_comma = outline.get(at) == Some(&b',');
        let after_comma = if has_comma { at + 1 } else { end };
        at = skip_blanks(outline, after_comma);
        let is_sound = match outline.get(at) {
            None | Some(b'\r' | b'\n') => true,
            _ if !is_object && !self.is_in_array => false,
            Some(b'{' | b'[' | b']' | b'\x1a') => true,
            Some(_) if has_comma => {
                let mut values =
                    serde_json::Deserializer::from_slice(&outline[at..]).into_iter::<IgnoredAny>();
                let is_whole = matches!(values.next()?, Ok(IgnoredAny));
                let following = outline.get(skip_blanks(outline, at + values.byte_offset()));
                if (following.is_none() || !is_whole) && text.after(at).line(true).is_none() {
                    return None;
                }
                is_whole && following != Some(&b':')
            }
            Some(_) => false,
        };
        Some(if is_sound {
            Follows::Next(after_blanks_and_line_end(text, after_comma)?)
        } else {
            Follows::Other
        })
    }

    /// The first line of a bad object, and those of its further lines that have come.
    fn damage(&mut self, text: &Text, start: usize, column: usize) -> Option<Piece> {
        let mut piece: Option<Piece> = None;
        loop {
            let from = piece.as_ref().map_or(0, |piece| piece.next);
            let rest = text.after(from);
            let Some(line) = rest.line(true) else { return piece };
            let indent = skip_blanks(rest.outline, 0);
            let first = rest.outline.get(indent).copied().unwrap_or(b'\n');
            if piece.is_some() && !continues(first, indent, column) {
                return piece;
            }
            let piece_to =
                |end, next| Piece { kind: Kind::Record, body: start..from + end, next: from + next };
            if first == b'}' && indent <= column && (piece.is_some() || self.damaged_at.is_some()) {
                self.damaged_at = None;
                let next = after_blanks_and_line_end(&rest, indent + 1).unwrap_or(indent + 1);
                return Some(piece_to(indent + 1, next));
            }
            self.damaged_at = Some(column);
            piece = Some(piece_to(line.body.end, line.next));
        }
    }
}

enum Follows {
    /// The next piece, at this index.
    Next(usize),
    Other,
}

/// Completes the sentence "the record ...".
fn cause_of(error: &serde_json::Error, record: &[u8]) -> String {
    let (line, column) = (error.line(), error.column());
    let line_start = line.checked_sub(2).and_then(|before| memchr::memchr_iter(b'\n', record).nth(before));
    let at = line_start.map_or(0, |line_end| line_end + 1) + column.saturating_sub(1);
    let (before, after) = record.split_at(at.min(record.len()));
    match after {
        _ if error.is_eof() => "is cut off".into(),
        [b'/' | b'#', ..] => "has a comment, which JSON does not allow".into(),
        [b'`', ..] if before.is_empty() => "is a Markdown fence, and not JSON".into(),
        [b'}' | b']', ..] if before.trim_ascii_end().ends_with(b",") => {
            "has a comma before a closing bracket, which JSON does not allow".into()
        }
        _ => format!("is not JSON: {error} of the record"),
    }
}

fn is_line_end(byte: u8) -> bool {
    byte == b'\n' || byte == b'\r'
}

fn skip_blanks(outline: &[u8], from: usize) -> usize {
    from + outline[from..].iter().take_while(|byte| b" \t".contains(byte)).count()
}

/// Passes the end of the line, if nothing else is left in it.
fn after_blanks_and_line_end(text: &Text, from: usize) -> Option<usize> {
    let at = skip_blanks(text.outline, from);
    match text.outline.get(at) {
        None => text.is_finished().then_some(at),
        Some(byte) if is_line_end(*byte) => Some(text.ending_at(at).next),
        Some(_) => Some(from),
    }
}

/// Whether a line that has `first` at `indent` belongs to the object that began at `column`.
fn continues(first: u8, indent: usize, column: usize) -> bool {
    first == b'"' || first == b'}' || (indent > column && !is_line_end(first))
}

/// Where those of the first so many `lines` begin that could be records of their own.
fn later_records(outline: &[u8], lines: usize, column: usize) -> Vec<usize> {
    let starts =
        memchr::memchr_iter(b'\n', outline).take(lines.saturating_sub(1)).map(|line_end| line_end + 1);
    let could_be_record = |start: &usize| {
        let first = skip_blanks(outline, *start);
        outline.get(first) == Some(&b'{') && first - start <= column
    };
    starts.filter(could_be_record).collect()
}

/// Whether the array that `text` begins with holds records. `["A1","Tea"]` and `[INFO]` are bad records themselves.
fn opens_records(text: &Text) -> Option<bool> {
    let mut rest = &text.outline[1..];
    loop {
        match rest.get(skip_blanks(rest, 0)) {
            None => return text.is_finished().then_some(true),
            Some(b'{' | b']' | b'\r' | b'\n') => return Some(true),
            Some(b'[') => return Some(false),
            Some(_) => {}
        }
        let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<IgnoredAny>();
        let is_whole = matches!(values.next(), Some(Ok(IgnoredAny)));
        match rest[values.byte_offset()..].trim_ascii_start().strip_prefix(b",") {
            Some(after) if is_whole => rest = after,
            _ => return text.line(true).map(|_| false),
        }
    }
}

/// The length of the object that `outline` begins with, if its braces pair up within the line.
fn balanced_length(outline: &[u8]) -> Option<usize> {
    let mut depth = 0_usize;
    let (mut is_in_string, mut is_escaped) = (false, false);
    for (index, byte) in outline.iter().take_while(|byte| !is_line_end(**byte)).enumerate() {
        is_in_string ^= *byte == b'"' && !is_escaped;
        is_escaped = *byte == b'\\' && !is_escaped;
        match byte {
            b'{' if !is_in_string => depth += 1,
            b'}' if !is_in_string && depth == 1 => return Some(index + 1),
            _ if depth == 0 => return None,
            b'}' if !is_in_string => depth -= 1,
            _ => {}
        }
    }
    None
}
