//! Joins lines into events, such as a log message and its stack trace.

use crate::config::{Checked, Count, Section, key, settings};
use crate::java::{Charset, Regex};

settings! {
    pub struct MultilineSettings {
        /// Joins lines into events. A line in which this regex is found begins an event, as with `^\\d{4}-`.
        start: Option<Regex> = key("multiline.start"),
        /// The other way to join lines: one in which this regex is found belongs to the event before it, as with `^(\\s|Caused by:)`.
        continuation: Option<Regex> = key("multiline.continuation"),
        /// Most lines in such an event. The next line begins another.
        max_lines: Count = key("multiline.maxLines").default("10000"),
        /// Most bytes in such an event. A line that does not fit begins another.
        max_bytes: Count<{ 1 << 28 }> = key("multiline.maxBytes").default("4194304"),
    }
}

#[derive(Clone, Debug)]
pub struct Multiline {
    regex: Regex,
    marks_start: bool,
    max_lines: usize,
    max_bytes: usize,
}

impl MultilineSettings {
    /// `None` if each line is an event.
    pub fn check(&self, section: &mut Section) -> Checked<Option<Multiline>> {
        if self.start.is_some() && self.continuation.is_some() {
            return Err(
                section.error("multiline.continuation", "is set beside `multiline.start`; keep one of them")
            );
        }
        let rule = self.rule();
        for key in ["multiline.maxLines", "multiline.maxBytes", "multiline.timeout"] {
            if rule.is_none() && section.text(key).is_some() {
                section.warn(key, "has no effect without `multiline.start` or `multiline.continuation`");
            }
        }
        Ok(rule)
    }

    pub fn rule(&self) -> Option<Multiline> {
        let regex = self.start.as_ref().or(self.continuation.as_ref())?.clone();
        Some(Multiline {
            regex,
            marks_start: self.start.is_some(),
            max_lines: self.max_lines.0,
            max_bytes: self.max_bytes.0,
        })
    }
}

/// The lines of one event so far, separated by line feeds.
#[derive(Default)]
pub struct Joined {
    pub body: Vec<u8>,
    lines: usize,
}

impl Joined {
    pub fn is_empty(&self) -> bool {
        self.lines == 0
    }

    pub fn clear(&mut self) {
        self.body.clear();
        self.lines = 0;
    }

    /// Whether a line of so many bytes is certain to begin the next event.
    pub fn has_no_room(&self, length: usize, rule: &Multiline) -> bool {
        !self.is_empty() && (self.lines >= rule.max_lines || self.body.len() + 1 + length > rule.max_bytes)
    }

    /// Adds a line that belongs to this event, less its CR. False if it begins the next.
    pub fn add(&mut self, line: &[u8], rule: &Multiline) -> bool {
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        if !self.is_empty() {
            // If the pattern gives up, the line stands alone.
            let is_found =
                || rule.regex.is_found(&Charset::UTF_8.decode_lossy(line)).unwrap_or(rule.marks_start);
            if self.has_no_room(line.len(), rule) || is_found() == rule.marks_start {
                return false;
            }
            self.body.push(b'\n');
        }
        self.body.extend_from_slice(line);
        self.lines += 1;
        true
    }
}
