//! Finds where messages end in a stream: at a line feed, or after as many bytes as a count before them says (RFC 6587).

use super::message::{Piece, priority_of};
use crate::config::choice;

const MAX_COUNT_DIGITS: usize = 9;
/// Enough to hold a count, its blank and a priority.
const MAX_HEAD_BYTES: usize = MAX_COUNT_DIGITS + " <191>".len();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// A number is a count only before a priority, as in `52 <13>`.
    Auto,
    Lines,
    /// Any number that begins a message, and is followed by a blank, is a count.
    Counted,
}

choice!(Framing { "auto" => Self::Auto, "lines" => Self::Lines, "counted" => Self::Counted });

/// Where one sender's stream stands.
#[derive(Default)]
pub struct Framer {
    unfinished: Option<Unfinished>,
    /// No line feed lies within this many bytes of what is unparsed.
    searched: usize,
    follows_line: bool,
}

/// A message of which a piece has been taken.
#[derive(Clone, Copy)]
enum Unfinished {
    Line,
    Frame { left: usize },
}

#[derive(Clone, Copy)]
struct Frame {
    /// The length of the count, with its blank.
    start: usize,
    length: usize,
}

impl Framer {
    /// Takes the next message that is not empty, or its next `limit` bytes. A counted message that the
    /// stream's end cuts short stays in `rest`.
    pub fn next<'a>(
        &mut self,
        rest: &mut &'a [u8],
        framing: Framing,
        limit: usize,
        has_ended: bool,
    ) -> Option<Piece<'a>> {
        loop {
            let frame = match self.unfinished {
                Some(Unfinished::Frame { left }) => Some(Frame { start: 0, length: left }),
                Some(Unfinished::Line) => None,
                None => self.frame_at(rest, framing, has_ended),
            };
            let piece = match frame {
                Some(frame) => self.take_frame(rest, frame, limit),
                None => self.take_line(rest, limit, has_ended),
            }?;
            self.searched = 0;
            if !piece.bytes.is_empty() {
                self.follows_line = frame.is_none();
                return Some(piece);
            }
        }
    }

    fn frame_at(&mut self, bytes: &[u8], framing: Framing, has_ended: bool) -> Option<Frame> {
        let frame = count_of(bytes)?;
        match framing {
            Framing::Lines => None,
            Framing::Counted => Some(frame),
            Framing::Auto => {
                priority_of(&bytes[frame.start..])?;
                (!self.follows_line || self.fits(bytes, frame, has_ended)).then_some(frame)
            }
        }
    }

    /// Among lines, what looks like a count may be text. It must then lead to the end of a message.
    fn fits(&mut self, bytes: &[u8], frame: Frame, has_ended: bool) -> bool {
        let Some((message, after)) = bytes.split_at_checked(frame.start + frame.length) else {
            return !has_ended && self.line_end(bytes).is_none();
        };
        let is_too_early_to_tell = after.len() < MAX_HEAD_BYTES && !after.contains(&b'\n');
        let next = count_of(after).map_or(after, |next| &after[next.start..]);
        message.ends_with(b"\n")
            || after.starts_with(b"\n")
            || priority_of(next).is_some()
            || is_too_early_to_tell
    }

    fn take_frame<'a>(&mut self, rest: &mut &'a [u8], frame: Frame, limit: usize) -> Option<Piece<'a>> {
        let length = frame.length.min(limit);
        let bytes = &rest.split_off(..frame.start + length)?[frame.start..];
        let left = frame.length - length;
        let is_continued = self.unfinished.is_some();
        self.unfinished = (left > 0).then_some(Unfinished::Frame { left });
        let bytes = if left == 0 { without_line_end(bytes) } else { bytes };
        Some(Piece { bytes, is_cut: left > 0, is_continued })
    }

    fn take_line<'a>(&mut self, rest: &mut &'a [u8], limit: usize, has_ended: bool) -> Option<Piece<'a>> {
        let within = &rest[..rest.len().min(limit)];
        let end = self.line_end(within);
        let is_cut = end.is_none() && within.len() == limit;
        if rest.is_empty() || (end.is_none() && !is_cut && !has_ended) {
            return None;
        }
        let bytes = &within[..end.unwrap_or(within.len())];
        *rest = &rest[bytes.len() + usize::from(end.is_some())..];
        let is_continued = self.unfinished.is_some();
        self.unfinished = is_cut.then_some(Unfinished::Line);
        Some(Piece { bytes, is_cut, is_continued })
    }

    /// Goes on where the last search ended, so that a long line costs no more for coming in many reads.
    fn line_end(&mut self, bytes: &[u8]) -> Option<usize> {
        let from = self.searched.min(bytes.len());
        let end = memchr::memchr(b'\n', &bytes[from..]).map(|at| from + at);
        self.searched = end.unwrap_or(bytes.len());
        end
    }
}

fn count_of(bytes: &[u8]) -> Option<Frame> {
    let digits = bytes.iter().take(MAX_COUNT_DIGITS).take_while(|byte| byte.is_ascii_digit()).count();
    if digits == 0 || bytes[0] == b'0' || bytes.get(digits) != Some(&b' ') {
        return None;
    }
    Some(Frame { start: digits + 1, length: str::from_utf8(&bytes[..digits]).ok()?.parse().ok()? })
}

/// Many senders end a message with a line feed, though its length is known.
fn without_line_end(message: &[u8]) -> &[u8] {
    message.strip_suffix(b"\n").unwrap_or(message)
}

/// The message in a datagram. `logger --octet-count` puts a count even there.
pub fn message_of(datagram: &[u8]) -> &[u8] {
    let is_count = |frame: &Frame| {
        frame.start + frame.length == datagram.len() && priority_of(&datagram[frame.start..]).is_some()
    };
    without_line_end(count_of(datagram).filter(is_count).map_or(datagram, |frame| &datagram[frame.start..]))
}

/// How many messages lie in these bytes, an unfinished one included.
pub fn count_messages(mut bytes: &[u8]) -> u64 {
    let mut framer = Framer::default();
    let whole = std::iter::from_fn(|| framer.next(&mut bytes, Framing::Auto, usize::MAX, true)).count();
    whole as u64 + u64::from(!bytes.is_empty())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{damaged, seeded};

    /// Each piece with whether it is cut.
    fn pieces(stream: &[u8], framing: Framing, limit: usize, read_size: usize) -> Vec<(String, bool)> {
        let mut framer = Framer::default();
        let mut buffer = Vec::new();
        let mut pieces = Vec::new();
        for read in stream.chunks(read_size).chain([&[][..]]) {
            buffer.extend(read);
            let mut rest = &buffer[..];
            while let Some(piece) = framer.next(&mut rest, framing, limit, read.is_empty()) {
                pieces.push((String::from_utf8_lossy(piece.bytes).into_owned(), piece.is_cut));
            }
            buffer = rest.to_vec();
        }
        pieces
    }

    fn messages(stream: &str, framing: Framing) -> Vec<String> {
        pieces(stream.as_bytes(), framing, 1000, 1000).into_iter().map(|(text, _)| text).collect()
    }

    #[test]
    fn a_line_that_merely_begins_with_digits_is_a_line() {
        let stream =
            "404 not found\n2024-01-02 up\n3 <b>\n7\n012 <1>a\n200 <13>text\n5 <13>more than five\n<1>z\n";
        assert_eq!(messages(stream, Framing::Auto), Vec::from_iter(stream.lines()));
    }

    #[test]
    fn a_sender_may_change_its_framing() {
        let stream = "6 <1>a\nb404 not found\n6 <2>c\nd5 <3>e\n\n<4>f\n4 <5>g";
        let expected = ["<1>a\nb", "404 not found", "<2>c\nd", "<3>e", "<4>f", "<5>g"];
        assert_eq!(messages(stream, Framing::Auto), expected);
    }

    #[test]
    fn the_setting_decides_where_it_is_given() {
        assert_eq!(messages("2 {}3 a\nb", Framing::Counted), ["{}", "a\nb"]);
        assert_eq!(messages("4 <1>a4 <1>b", Framing::Lines), ["4 <1>a4 <1>b"]);
    }

    #[test]
    fn a_frame_that_is_cut_short_is_no_message_but_counts_as_one_lost() {
        assert_eq!(messages("4 <1>a9 <1>b\n", Framing::Auto), ["<1>a"]);
        assert_eq!(count_messages(b"4 <1>a4 <1>a9 <1>b\n"), 3);
    }

    #[test]
    fn a_datagram_loses_only_a_true_count_and_its_last_line_feed() {
        assert_eq!(message_of(b"7 <1>a\nb\n"), b"<1>a\nb");
        assert_eq!(message_of(b"3 <1>a"), b"3 <1>a");
    }

    proptest! {
        #![proptest_config(seeded(512))]

        #[test]
        fn the_size_of_reads_changes_no_line(text in "[a1 \n]{0,40}", read_size in 1..9_usize) {
            let expected = text.lines().flat_map(|line| line.as_bytes().chunks(3));
            let expected = expected.map(|piece| (String::from_utf8_lossy(piece).into_owned(), piece.len() == 3));
            prop_assert_eq!(pieces(text.as_bytes(), Framing::Auto, 3, read_size), Vec::from_iter(expected));
        }

        #[test]
        fn counted_messages_come_whole_or_in_pieces_of_the_limit(
            sent in prop::collection::vec("<13>[a1 <>\n]{0,40}z", 0..6),
            limit in 16..60_usize,
            read_size in 1..70_usize,
            damage: u64,
        ) {
            let stream: String = sent.iter().map(|message| format!("{} {message}", message.len())).collect();
            let mut expected = Vec::new();
            for message in &sent {
                for start in (0..message.len()).step_by(limit) {
                    let end = message.len().min(start + limit);
                    expected.push((message[start..end].to_owned(), end < message.len()));
                }
            }
            prop_assert_eq!(pieces(stream.as_bytes(), Framing::Auto, limit, read_size), expected);
            pieces(&damaged(format!("x\n{stream}").as_bytes(), damage), Framing::Auto, limit, read_size);
        }
    }
}
