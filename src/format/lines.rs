//! Cuts a stream that cannot be read twice, such as a pipe or a socket, into lines in bounded memory.

/// What the splitter found next.
#[derive(Debug, PartialEq, Eq)]
pub enum Line<'a> {
    Whole(&'a [u8]),
    /// One piece of a line that is longer than the limit. All of its pieces come in order.
    Overlong(&'a [u8]),
}

#[derive(Debug)]
pub struct LineSplitter {
    buffer: Vec<u8>,
    start: usize,
    /// No line end lies between `start` and here.
    searched: usize,
    max_line_bytes: usize,
    cr_ends_line: bool,
    after_cr: bool,
    in_overlong: bool,
    ended: bool,
}

impl LineSplitter {
    /// Lines end at LF, and a CR is part of its line.
    pub fn at_lf(max_line_bytes: usize) -> Self {
        Self {
            buffer: Vec::new(),
            start: 0,
            searched: 0,
            max_line_bytes,
            cr_ends_line: false,
            after_cr: false,
            in_overlong: false,
            ended: false,
        }
    }

    /// Lines end at LF, CR or CRLF, as Java's `readLine` has it.
    pub fn at_any_end(max_line_bytes: usize) -> Self {
        Self { cr_ends_line: true, ..Self::at_lf(max_line_bytes) }
    }

    /// Adds what was read. Nothing read means that the stream has ended, which also ends a line.
    pub fn feed(&mut self, bytes: &[u8]) {
        self.buffer.drain(..self.start);
        self.searched -= self.start;
        self.start = 0;
        self.buffer.extend_from_slice(bytes);
        self.ended = bytes.is_empty();
    }

    /// What has been fed, and not yet taken as lines.
    pub fn rest(&self) -> &[u8] {
        let unread = &self.buffer[self.start..];
        unread.strip_prefix(b"\n").filter(|_| self.after_cr).unwrap_or(unread)
    }

    /// The next line, or `None` if more must be fed first.
    pub fn next_line(&mut self) -> Option<Line<'_>> {
        if self.after_cr && self.start < self.buffer.len() {
            self.after_cr = false;
            self.start += usize::from(self.buffer[self.start] == b'\n');
            self.searched = self.start;
        }
        let second_end = if self.cr_ends_line { b'\r' } else { b'\n' };
        let found =
            memchr::memchr2(b'\n', second_end, &self.buffer[self.searched..]).map(|at| self.searched + at);
        let start = self.start;
        let end = found.unwrap_or(self.buffer.len());
        let too_long = end - start > self.max_line_bytes;
        if found.is_none() && !too_long && !(self.ended && end > start) {
            self.searched = end;
            return None;
        }
        self.after_cr = found.is_some_and(|at| self.buffer[at] == b'\r');
        self.start = found.map_or(end, |at| at + 1);
        self.searched = self.start;
        let overlong = too_long || self.in_overlong;
        self.in_overlong = overlong && found.is_none();
        let line = &self.buffer[start..end];
        Some(if overlong { Line::Overlong(line) } else { Line::Whole(line) })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The whole lines, and the bytes of all overlong ones.
    fn split(mut splitter: LineSplitter, text: &str, read_size: usize) -> (Vec<String>, String) {
        let mut whole = Vec::new();
        let mut overlong = String::new();
        for bytes in text.as_bytes().chunks(read_size).chain([&[][..]]) {
            splitter.feed(bytes);
            while let Some(line) = splitter.next_line() {
                match line {
                    Line::Whole(line) => whole.push(String::from_utf8_lossy(line).into()),
                    Line::Overlong(piece) => overlong += &String::from_utf8_lossy(piece),
                }
            }
        }
        (whole, overlong)
    }

    #[test]
    fn a_cr_stays_unless_it_ends_lines() {
        assert_eq!(split(LineSplitter::at_lf(9), "a\r\n\nb", 2).0, ["a\r", "", "b"]);
        assert_eq!(split(LineSplitter::at_any_end(9), "a\r\n\nb\rc", 2).0, ["a", "", "b", "c"]);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(512))]

        #[test]
        fn the_size_of_reads_changes_nothing(text in "[ab\r\n]{0,40}", read_size in 1..9_usize) {
            let unified = text.replace("\r\n", "\n").replace('\r', "\n");
            let (whole, overlong): (Vec<_>, Vec<_>) = unified.lines().map(String::from).partition(|line| line.len() <= 3);
            prop_assert_eq!(split(LineSplitter::at_any_end(3), &text, read_size), (whole, overlong.concat()));
        }
    }
}
